"""CSV and TSV. Every cell stays text."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence

from glmjax.host.files import text as limits
from glmjax.host.files.fields import Fields
from glmjax.host.files.headers import LaterHeaders, TableFormat, csv, filled, find_format
from glmjax.host.files.records import BadRecord, BadRecords, Record, RecordTuple
from glmjax.host.files.text import TextFile

_REREADS = 16  # after a quote that never closes, lines are read again; this bounds how often on average


class _RowSplitter:
    """Splits lines into rows. After a bad row it goes on at the next line, so a stray quote costs no other row."""

    def __init__(self, lines: Iterator[str], table: TableFormat, quoted: bool | None) -> None:
        self.source, self.table, self.names, self.quoted = lines, table, table.names, quoted
        self.put_back: collections.deque[str] = collections.deque()
        self.rereads_left = 10_000
        self.taken: list[str] = []
        self._restart()
        self.opens = re.compile(f'(?:^|{re.escape(table.separator)}){" *" * table.spaced}"').search

    def next_line(self) -> str | None:
        """Return the next line, those put back first, or None at the end."""
        if self.put_back:
            self.rereads_left -= 1
            return self.put_back.popleft()
        self.rereads_left += _REREADS
        return next(self.source, None)

    def _feed(self) -> Iterator[str]:
        """Give the csv module each row's first line, and as many more as it asks for."""
        while True:
            taken = self.taken
            size = len(taken[0])
            yield taken[0] + "\n"
            while taken is self.taken:
                if size > limits.MAX_RECORD or (line := self.next_line()) is None:
                    return
                taken.append(line)
                size += len(line) + limits.LINE_COST
                yield line + "\n"

    def _restart(self) -> None:
        table = self.table
        self.reader = csv.reader(self._feed(), delimiter=table.separator, skipinitialspace=table.spaced, strict=True)

    def _unquote(self, taken: list[str]) -> list[str] | None:
        """Read the quoted row that begins with `taken`, and add the lines that it runs over."""
        self.taken = taken
        try:
            return next(self.reader)
        except csv.Error:
            self._restart()
            return None

    def _plain(self, line: str) -> list[str]:
        cells = line.split(self.table.separator)
        return [cell.lstrip(" ") for cell in cells] if self.table.spaced else cells

    def _fits(self, cells: list[str]) -> bool:
        names = self.names
        return len(cells) == len(names) or not (filled(cells[len(names) :]) or any(names[len(cells) :]))

    def _is_quoting(self, cells: list[str], taken: list[str]) -> bool:
        """Say whether a TSV row's quotes enclose cells. A writer adds them wherever they are needed."""
        source = "\n".join(taken)
        if not all('"' + cell.replace('"', '""') + '"' in source for cell in cells if '"' in cell):
            return False
        if len(taken) > 1:
            return len(cells) == 1 or not all(self._fits(self._plain(line)) for line in taken)
        return any('"' in cell or "\t" in cell for cell in cells)

    def row(self, line: str) -> tuple[list[str], list[str]]:
        """Return the cells and the lines of the row that begins with `line`, or raise ValueError."""
        table, taken, cells = self.table, [line], None
        if '"' not in line and not table.spaced and len(plain := line.split(table.separator)) == len(self.names):
            return plain, taken
        if '"' in line and self.quoted is not False and self.opens(line):
            sure = self.quoted or table.separator != "\t" or table.all_quoted
            cells = self._unquote(taken)
            if cells is not None and self._fits(cells) and (sure or self._is_quoting(cells, taken)):
                return cells, taken
            self.put_back.extendleft(reversed(taken[1:]))
            if not sure:
                cells = None
            elif cells is None:
                raise ValueError('a quoted cell is not closed where it ends; inside quotes, write a quote as ""')
        cells = cells or self._plain(line)
        if not self._fits(cells) and filled(cells):
            hint = f"; put quotes around text that holds {table.separator!r}" * (len(cells) > len(self.names))
            raise ValueError(f"expected {len(self.names)} cells, got {len(cells)}{hint}")
        return cells, [line]


def read_table(
    text: TextFile, bad: BadRecords, usual: str, fields: Fields, names: Sequence[str] | None, quoted: bool | None
) -> Iterator[RecordTuple]:
    """Yield each row as a dict. `usual` is the separator that the file's name suggests."""
    table = find_format(text, usual, fields, names, quoted)
    if table.names:
        fields.columns_to_read(table.names, Record(text.path, table.header_line or 1, None))
    rows = _RowSplitter(itertools.islice(text.lines(), table.header_line, None), table, quoted)
    headers, number = LaterHeaders(text.path, table, fields, quoted), table.header_line + 1
    is_data = headers.lowered.isdisjoint
    cells: list[str] = []
    while (line := rows.next_line()) is not None:
        if rows.rereads_left < 0:
            raise BadRecord(text.path, number, "too many quotes are never closed; if they are text, pass quoted=False")
        line = line.removeprefix("\ufeff")
        above = cells
        try:
            cells, taken = rows.row(line)
            cause = text.has_bad_text and text.fault("\n".join(taken))
        except ValueError as error:
            taken, cause = [line], text.fault(line) or str(error)
        suspect = len(line) < headers.longest and (cause or not is_data(map(str.lower, cells)))
        if suspect and len(taken) == 1 and (order := headers.columns(line, number, above)):
            rows.names = order
        elif cause:
            bad.add(BadRecord(text.path, number, cause))
        elif cells[0].strip() or filled(cells):
            yield text.path, number, dict(zip(rows.names, cells, strict=False)), "line"
        number += len(taken)
