"""A set of MindRecord files as one table with random access."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from glmjax.core import checks
from glmjax.core.flat import boundaries
from glmjax.host.files.fields import Fields
from glmjax.host.files.mindrecord_file import MindRecordFile, Undecodable
from glmjax.host.files.mindrecord_paths import mindrecord_files
from glmjax.host.files.paths import Paths
from glmjax.host.files.records import BadRecord, Record

_BLOCK_VALUES = 2**15  # decoded at once: few enough that the scratch arrays stay in the cache
_HASHED_RUNS, _HASHED_RUN = 4096, 2**14


class MindRecord:
    """The rows of MindRecord files, numbered from 0. It holds no open file, and can be pickled.

    Attributes:
        columns: The names of the array columns.
    """

    def __init__(self, source: Paths, data_start_index: int = 0, *, nested: bool = False) -> None:
        self.files = [MindRecordFile(path.absolute()) for path in mindrecord_files(source, data_start_index, nested)]
        self.columns = list(self.files[0].columns)
        self._pages = [(file, number) for file in self.files for number in range(len(file.pages))]
        self._first = boundaries([file.pages[number].rows for file, number in self._pages])
        self.nbytes = sum(file.pages[number].size for file, number in self._pages)
        for file in self.files:
            if file.columns != self.files[0].columns:
                raise ValueError(
                    f"{file.path} and {self.files[0].path} differ in their columns' names, types or shapes"
                )

    def __len__(self) -> int:
        return int(self._first[-1])

    def __getitem__(self, number: int) -> dict[str, np.ndarray]:
        """Return the arrays of one row."""
        arrays = self.read(np.array([range(len(self))[number]]), dict.fromkeys(self.columns))
        return {name: array[0] for name, array in arrays.items()}

    def id_columns(self, fields: Sequence[str], columns: Mapping[str, str] | None) -> dict[str, str]:
        """Return the column of each field, which must hold integers."""
        try:
            found = Fields(fields, (), columns).find(self.columns)
            for name in found.values():
                if (dtype := self.files[0].columns[name].dtype).kind != "i":
                    raise ValueError(f"{name} must hold integers, not {dtype}")
        except ValueError as error:
            raise ValueError(f"{self.files[0].path}: {error}") from None
        return found

    def blocks(self, rows: int) -> Iterator[np.ndarray]:
        """Yield all the row numbers, about `rows` at a time."""
        rows = max(rows, 1)
        return (np.arange(start, min(start + rows, len(self))) for start in range(0, len(self), rows))

    def place(self, number: int) -> Record:
        """Return the file that holds a row, and the row's number in it, from 1."""
        page = int(self._first.searchsorted(range(len(self))[number], "right")) - 1
        file, within = self._pages[page]
        return Record(str(file.path), int(number - self._first[page - within]) + 1, None, "row")

    def _rows(self, numbers: np.ndarray) -> list[memoryview]:
        """Fetch rows' bytes, opening each file once."""
        order = numbers.argsort()
        pages = self._first.searchsorted(numbers[order], "right") - 1
        rows = [memoryview(b"")] * len(numbers)
        wanted = zip(pages.tolist(), (numbers[order] - self._first[pages]).tolist(), order.tolist(), strict=True)
        for file, group in itertools.groupby(wanted, lambda each: self._pages[each[0]][0]):
            found = [(file.bounds(self._pages[page][1]), row, place) for page, row, place in group]
            starts = [bounds.item(row) + 8 for bounds, row, _ in found]
            stops = [bounds.item(row + 1) for bounds, row, _ in found]
            for (_, _, place), row in zip(found, file.read(starts, stops), strict=True):
                rows[place] = row
        return rows

    def read(self, numbers: np.ndarray, sizes: Mapping[str, int | None]) -> dict[str, np.ndarray]:
        """Return columns of one or more rows, each as one array.

        Args:
            sizes: For each column wanted, how many values every row must hold; None for as many as the first.
        """
        if not (len(numbers) and 0 <= numbers.min() <= numbers.max() < len(self)):
            raise IndexError(f"row numbers must lie between 0 and {len(self) - 1}, got {numbers}")
        rows, arrays = self._rows(numbers), {}
        step = max(_BLOCK_VALUES // max(len(rows[0]) // 2, 1), 1)
        for name, size in sizes.items():
            column, blocks = self.files[0].columns[checks.choice("column", name, self.columns)], []
            for start in range(0, len(rows), step):
                try:
                    blocks.append(column.decode(rows[start : start + step], size))
                except Undecodable as error:
                    place, cause = error.args
                    raise self.place(numbers[start + place]).error(f"{name} is damaged or uneven: {cause}") from None
                size = blocks[0][0].size
            arrays[name] = np.concatenate(blocks)
        return arrays

    def records(self, columns: Iterable[str]) -> Iterator[Record]:
        """Yield these columns of every row as plain values. Scalars and strings need the msgpack extra."""
        columns, numbers = list(columns), iter(range(len(self)))
        arrays = dict.fromkeys(name for name in columns if name in self.columns)
        for file in self.files:
            scalars = file.scalar_rows()
            for row, number in zip(range(1, file.rows + 1), numbers, strict=False):
                value = {name: array[0].tolist() for name, array in self.read(np.array([number]), arrays).items()}
                if len(arrays) < len(columns):
                    try:
                        stored = checks.extra("msgpack").unpackb(next(scalars, b""))
                        value |= {name: stored[name] for name in columns if name not in arrays}
                    except (ValueError, TypeError, LookupError):
                        raise BadRecord(str(file.path), row, "its scalars and strings are damaged", "row") from None
                yield Record(str(file.path), row, value, "row")

    @functools.cached_property
    def digest(self) -> str:
        """Hash each page's size and rows, and the bytes: all up to 64 MiB, and beyond that evenly spread runs."""
        digest, step = hashlib.sha256(), max(_HASHED_RUN, self.nbytes // _HASHED_RUNS)
        for file, number in self._pages:
            offset, size, rows = file.pages[number]
            starts = range(offset, offset + size, step)
            digest.update(f"{size} {rows} ".encode())
            for run in file.read(starts, [min(start + _HASHED_RUN, offset + size) for start in starts]):
                digest.update(run)
        return digest.hexdigest()
