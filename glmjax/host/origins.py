"""Where each example came from, in twelve bytes an example."""

import array
from collections.abc import Iterable, Sequence
from typing import overload

from glmjax.host.files import Record

Place = tuple[str, int, str]
"""A record's path, line and unit."""


def place_of(record: Record) -> Place:
    """Return where a record lies, so that its content can be freed."""
    return record.path, record.line, record.unit


class RecordOrigins(Sequence[str]):
    """A growing list of `Record.origin`s, which are put into words only when they are read.

    >>> origins = RecordOrigins()
    >>> origins.extend([("a.jsonl", 3, "line"), ("b.parquet", 1, "row")])
    >>> list(origins)
    ['a.jsonl, line 3', 'b.parquet, row 1']
    """

    def __init__(self) -> None:
        self._files: list[tuple[str, str]] = []
        self._file_numbers, self._lines = array.array("i"), array.array("q")

    def extend(self, places: Iterable[Place]) -> None:
        """Add the places of some more examples."""
        for path, line, unit in places:
            if not self._files or self._files[-1] != (path, unit):
                self._files.append((path, unit))
            self._file_numbers.append(len(self._files) - 1)
            self._lines.append(line)

    def __len__(self) -> int:
        return len(self._lines)

    @overload
    def __getitem__(self, number: int) -> str: ...
    @overload
    def __getitem__(self, number: slice) -> list[str]: ...
    def __getitem__(self, number: int | slice) -> str | list[str]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        path, unit = self._files[self._file_numbers[number]]
        return Record(path, self._lines[number], None, unit).origin
