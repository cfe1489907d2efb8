"""CSV and TSV. Every cell stays text."""

import collections
import dataclasses
import importlib.util
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType

from glmjax.host.files import text as limits
from glmjax.host.files.fields import Fields, fold
from glmjax.host.files.records import BadRecord, BadRecords, Record, RecordTuple
from glmjax.host.files.text import TextFile

SEPARATORS = ",\t;|"
HEAD_ROWS = 30
"""How many rows are searched for the header."""
_REREADS = 16  # after a quote that never closes, lines are read again; this bounds how often on average
_LINE_COST = 64  # about the bytes that Python needs to hold a line, so that a run of short lines is limited too


def _private_csv() -> ModuleType:
    """Load a second instance of the module behind `csv`, with a limit on a cell's size that is ours alone.

    The usual limit is too low for a long document, and `csv.field_size_limit` would raise it for the whole process.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.MAX_RECORD)
    return module


csv = _private_csv()


@dataclasses.dataclass(frozen=True)
class _TableFormat:
    separator: str
    names: list[str]
    header_line: int = 0  # 0 for a file without a header
    spaced: bool = False  # typed with a space after each separator
    all_quoted: bool = False


def _split(line: str, separator: str, quoted: bool | None) -> list[str]:
    if quoted is False:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _find_format(
    text: TextFile, usual: str, fields: Fields, names: Sequence[str] | None, quoted: bool | None
) -> _TableFormat:
    """Find the separator and the header: the first row that names the wanted fields, under any title."""
    numbered = enumerate(text.head.split("\n"), 1)
    lines = dict(itertools.islice(((n, line) for n, line in numbered if line.strip(SEPARATORS + ' "')), HEAD_ROWS))
    if not lines:
        return _TableFormat(usual, [])
    tables = {mark: {n: _split(line, mark, quoted) for n, line in lines.items()} for mark in usual + SEPARATORS}
    counts = {mark: collections.Counter(map(len, rows.values())) for mark, rows in tables.items()}

    def header(mark: str, number: int) -> _TableFormat:
        line = lines[number]
        cells = [cell.strip() for cell in tables[mark][number]]
        return _TableFormat(mark, cells, number, f"{mark} " in line, line.startswith('"'))

    def is_header(cells: list[str]) -> bool:
        if fields.required:
            return fields.fit(cells)
        return names is not None and list(map(fold, cells)) == list(map(fold, names))

    firsts = {mark: next((n for n, cells in rows.items() if is_header(cells)), 0) for mark, rows in tables.items()}
    if found := {mark: tables[mark][n] for mark, n in firsts.items() if n}:
        mark = max(found, key=lambda mark: len(found[mark]))
        # One word, such as "text", may as well be a cell of data. It is if a whole row comes before it.
        whole = any(_filled(cells) >= max(len(found[mark]), 2) for n, cells in tables[mark].items() if n < firsts[mark])
        if len(fields.required) > 1 or not whole:
            return header(mark, firsts[mark])
    if names is not None:
        return _TableFormat(max(counts, key=lambda mark: counts[mark][len(names)]), list(names))
    splits = {
        mark: max(((n, width) for width, n in counts[mark].items() if width > 1), default=(0, 1)) for mark in counts
    }
    mark = max(splits, key=lambda mark: splits[mark][0])
    mark, width = (mark, splits[mark][1]) if 2 * splits[mark][0] >= len(lines) else (usual, 1)
    if fields.fit(numbers := [f"#{n + 1}" for n in range(width)]) and fields.required:
        return _TableFormat(mark, numbers)
    full = (n for n, cells in tables[mark].items() if len(cells) == width and _filled(cells) >= min(width, 2))
    number = next(full, min(lines))
    if cause := text.fault(lines[number]):
        raise BadRecord(text.path, number, cause)
    return header(mark, number)


class _RowSplitter:
    """Splits lines into rows. After a bad row it goes on at the next line, so a stray quote costs no other row."""

    def __init__(self, lines: Iterator[str], table: _TableFormat, quoted: bool | None) -> None:
        self.source, self.table, self.quoted = lines, table, quoted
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
                size += len(line) + _LINE_COST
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
        names = self.table.names
        return len(cells) == len(names) or not (_filled(cells[len(names) :]) or any(names[len(cells) :]))

    def _is_quoting(self, cells: list[str], taken: list[str]) -> bool:
        """Say whether a TSV row's quotes enclose cells. A writer adds them only where they are needed."""
        if len(taken) > 1:
            return len(cells) == 1 or not all(self._fits(self._plain(line)) for line in taken)
        return any('"' in cell or "\t" in cell for cell in cells)

    def row(self, line: str) -> tuple[list[str], list[str]]:
        """Return the cells and the lines of the row that begins with `line`, or raise ValueError."""
        table, taken, cells = self.table, [line], None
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
        if not self._fits(cells) and _filled(cells):
            hint = f"; put quotes around text that holds {table.separator!r}" * (len(cells) > len(table.names))
            raise ValueError(f"expected {len(table.names)} cells, got {len(cells)}{hint}")
        return cells, [line]


def read_table(
    text: TextFile, bad: BadRecords, usual: str, fields: Fields, names: Sequence[str] | None, quoted: bool | None
) -> Iterator[RecordTuple]:
    """Yield each row as a dict. `usual` is the separator that the file's name suggests."""
    table = _find_format(text, usual, fields, names, quoted)
    if table.names:
        fields.columns_to_read(table.names, Record(text.path, table.header_line or 1, None))
    rows = _RowSplitter(itertools.islice(text.lines(), table.header_line, None), table, quoted)
    header = table.names if table.header_line and len(table.names) > 1 else None
    number = table.header_line + 1
    while (line := rows.next_line()) is not None:
        if rows.rereads_left < 0:
            raise BadRecord(text.path, number, "too many quotes are never closed; if they are text, pass quoted=False")
        taken = [line]
        try:
            cells, taken = rows.row(line.removeprefix("\ufeff"))
            cause = text.has_bad_text and text.fault("\n".join(taken))
        except ValueError as error:
            cause = text.fault(line) or str(error)
        if cause:
            bad.add(BadRecord(text.path, number, cause))
        elif cells != header and any(map(str.strip, cells)):  # joined files repeat their header
            yield text.path, number, dict(zip(table.names, cells, strict=False)), "line"
        number += len(taken)
