"""Finds a table's separator and header, under any title, and the headers of files that were joined to it."""

import collections
import dataclasses
import importlib.util
import itertools
import re
from collections.abc import Iterable, Sequence
from types import ModuleType

from glmjax.host.files import text as limits
from glmjax.host.files.fields import Fields, fold
from glmjax.host.files.records import BadRecord
from glmjax.host.files.text import TextFile

SEPARATORS = ",\t;|"
HEAD_ROWS = 30
"""How many rows are searched for the header."""
_TITLE_LINES = 5
_NAME = re.compile(r"[^\W\d][\w.-]{0,39}|")
_COMMON_NAMES = ("id", "idx", "index", "url", "title", "body", "label", "source", "date", "meta", "timestamp")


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
class TableFormat:
    """How a table is written, and its columns' names."""

    separator: str
    names: list[str]
    header_line: int = 0  # 0 for a file without a header
    spaced: bool = False  # typed with a space after each separator
    all_quoted: bool = False


def _split(line: str, separator: str, quoted: bool | None) -> list[str]:
    if quoted is False:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def filled(cells: Iterable[str]) -> int:
    """Count the cells that are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


def begins_with_header(head: str, fields: Fields) -> bool:
    """Say whether a file of any name begins as a table does, with the wanted names. Prose has spaces.

    A column that the user named may also stand under a title.
    """
    first, *others = head.lstrip("\n ").split("\n", HEAD_ROWS)[: HEAD_ROWS if fields.named else 1]
    rows = [
        (mark, line.rstrip().replace('"', "").split(mark))
        for line in (first, *others)
        for mark in SEPARATORS
        if mark in line.rstrip() or (fields.named and line is first)
    ]
    return bool(fields.required) and any(
        fields.fit(cells) and (fields.named or mark == "\t" or all(map(_NAME.fullmatch, cells))) for mark, cells in rows
    )


def _is_under_a_title(rows: dict[int, list[str]], number: int) -> bool:
    """Say whether the lines above row `number` are a title, if there are any, rather than a part of a table.

    Comments are. Otherwise a title is short, and at most one of its lines is as full as a row. A blank line then
    follows the title.
    """
    width = filled(rows[number])
    above = [filled(cells) for n, cells in rows.items() if n < number and not cells[0].startswith(("#", "sep="))]
    full = [count >= min(width, 2) and 2 * count > width for count in above]
    if not any(full):
        return len(above) <= _TITLE_LINES
    if number - 1 in rows:
        return False
    if width == 1:
        return len(above) <= 3 and max(above) == 1
    return len(above) == 1 or (len(above) <= _TITLE_LINES and sum(full) == 1 and not full[0])


def find_format(
    text: TextFile, usual: str, fields: Fields, names: Sequence[str] | None, quoted: bool | None
) -> TableFormat:
    """Find the separator and the header: the first row that names the wanted fields, under any title."""
    numbered = enumerate(text.head.split("\n"), 1)
    lines = dict(itertools.islice(((n, line) for n, line in numbered if line.strip(SEPARATORS + ' "')), HEAD_ROWS))
    if not lines:
        return TableFormat(usual, [])
    tables = {mark: {n: _split(line, mark, quoted) for n, line in lines.items()} for mark in usual + SEPARATORS}
    counts = {mark: collections.Counter(map(len, rows.values())) for mark, rows in tables.items()}

    def header(mark: str, number: int) -> TableFormat:
        line = lines[number]
        cells = [cell.strip() for cell in tables[mark][number]]
        return TableFormat(mark, cells, number, f"{mark} " in line, line.startswith('"'))

    def is_header(cells: list[str]) -> bool:
        if fields.required:
            return fields.fit(cells)
        return names is not None and list(map(fold, cells)) == list(map(fold, names))

    firsts = {mark: next((n for n, cells in rows.items() if is_header(cells)), 0) for mark, rows in tables.items()}
    mark = max(firsts, key=lambda mark: len(tables[mark].get(firsts[mark], ())))
    if (named := firsts[mark]) and _is_under_a_title(tables[mark], named):
        return header(mark, named)
    if names is not None:
        return TableFormat(max(counts, key=lambda mark: counts[mark][len(names)]), list(names))
    splits = {
        mark: max(((n, width) for width, n in counts[mark].items() if width > 1), default=(0, 1)) for mark in counts
    }
    mark = max(splits, key=lambda mark: splits[mark][0])
    mark, width = (mark, splits[mark][1]) if 2 * splits[mark][0] >= len(lines) else (usual, 1)
    if fields.fit(numbers := [f"#{n + 1}" for n in range(width)]) and fields.required:
        return TableFormat(mark, numbers)
    rows, first = tables[mark], min(lines)
    full = (n for n, cells in rows.items() if len(cells) == width and (filled(cells) > 1 or cells[-1].strip()))
    number = next(full, first)
    number = number if _is_under_a_title(rows, number) else first
    if cause := text.fault(lines[number]):
        raise BadRecord(text.path, number, cause)
    try:
        fields.find(rows[number])
    except ValueError as error:
        hint = f". If line {named} is the header, remove the lines above it, which are too like rows to be a title"
        raise BadRecord(text.path, number, str(error) + hint * bool(named)) from None
    return header(mark, number)


class LaterHeaders:
    """Tells the header of a file that was joined to a table from a row of data.

    Attributes:
        longest: A length that no such header reaches.
        lowered: The table's names and common ones, in lower case. A row that fits the table and has none is data.
    """

    def __init__(self, path: str, table: TableFormat, fields: Fields, quoted: bool | None) -> None:
        self.path, self.table, self.fields, self.quoted = path, table, fields, quoted
        self.longest = 200 + sum(len(name) + 4 for name in table.names) if table.header_line else 0
        self._spelled = {fold(name): name for name in table.names if name}
        self._known = set(map(fold, itertools.chain(_COMMON_NAMES, self._spelled, *fields.names.values())))
        names = self._known.union(map(str.lower, self._spelled.values()))
        self.lowered = {space + name for name in names for space in ("", " ")}

    def columns(self, line: str, number: int, above: list[str]) -> list[str] | None:
        """Return the table's names in the order that a header gives them, or None for a row of data.

        A header of other columns, or with another separator, is an error that cannot be skipped.

        Args:
            above: The cells of the row before.
        """
        table = self.table
        for mark in dict.fromkeys(mark for mark in table.separator + SEPARATORS if mark in line):
            typed = [cell.strip() for cell in _split(line, mark, self.quoted)]
            cells, same = list(map(fold, typed)), mark == table.separator
            if same and len(cells) > 1 and sorted(filter(None, cells)) == sorted(map(fold, filter(None, table.names))):
                return [self._spelled.get(cell, "") for cell in cells]
            if not all(map(_NAME.fullmatch, typed)):
                continue
            # A cell such as "text" may be data. It is a name beside other names, or where numbers have stood.
            counted = any(cell in self._known and old.isdigit() for cell, old in zip(cells, above, strict=False))
            misfit = same and len(cells) != len(table.names) and self.fields.fit(cells)
            among_names = len(self._known.intersection(cells)) > 1 and not self._spelled.keys().isdisjoint(cells)
            if among_names or (same and counted) or misfit:
                cause = f"{line!r:.100} looks like the header of another table; give the tables as separate files"
                raise BadRecord(self.path, number, cause)
        return None
