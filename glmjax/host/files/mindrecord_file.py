"""The bytes of one MindRecord file. MindSpore and the `.db` index are not needed."""

import json
import math
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glmjax.core import checks
from glmjax.host.atomic import naming_errors

MAX_HEADER = 2**27
"""Bytes. MindSpore itself allows no more."""
_LENGTH = struct.Struct("<Q")
_TYPES = {"int32": "<i4", "int64": "<i8", "float32": "<f4", "float64": "<f8", "bytes": "u1"}
# A byte holds the 2-bit codes of four integers, high bits first. Each entry here packs their widths in bytes.
_WIDTHS = (1 << (np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3)).astype(np.uint8).view(np.uint32).ravel()


class Undecodable(ValueError):
    """A cell cannot be decoded. The arguments are its index among the cells, and the cause."""


class Page(NamedTuple):
    """A part of the file that holds whole rows, each preceded by its length."""

    offset: int
    size: int
    rows: int


def _decode_integers(cells: Sequence[memoryview], dtype: np.dtype) -> np.ndarray:
    """Decode cells of one count: the count, a code for each value's width, and then the values."""
    count = int.from_bytes(cells[0][:4], "big")
    split = 4 + -(-count // 4)
    for place, cell in enumerate(cells):
        if len(cell) < split + count:
            raise Undecodable(place, f"it has {len(cell)} bytes, too few for {count} integers")
    codes = np.frombuffer(b"".join([cell[4:split] for cell in cells]), np.uint8).reshape(len(cells), -1)
    widths = _WIDTHS.take(codes).view(np.uint8)[:, :count].ravel()
    if not count:
        return np.empty((len(cells), 0), dtype)
    ends = widths.astype(np.intp)
    np.cumsum(ends, out=ends)
    wrong = ends[count - 1 :: count] != np.cumsum([len(cell) - split for cell in cells])
    if wrong.any() or widths.max() > dtype.itemsize:
        wrong |= widths.reshape(-1, count).max(1) > dtype.itemsize
        raise Undecodable(int(wrong.argmax()), "its integers' widths do not match its size")
    # Load the word that ends where each value does. Shifting out the bytes before the value extends its sign.
    packed = b"".join([bytes(dtype.itemsize), *[cell[split:] for cell in cells]])
    values = np.ndarray(len(packed) - dtype.itemsize + 1, dtype, packed, strides=(1,)).take(ends)
    values >>= (dtype.itemsize - widths) * 8
    return values.reshape(-1, count)


class ArrayColumn(NamedTuple):
    """An array column: its place among a row's `arrays`, its type and its shape."""

    place: int
    arrays: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def cell(self, row: memoryview) -> memoryview | None:
        """Return this column's bytes, or None if the row's lengths do not add up. A lone column has no length."""
        if self.arrays == 1:
            return row
        cells, at = [], 0
        for _ in range(self.arrays):
            start = at + 8
            at = start + int.from_bytes(row[at:start], "big")
            cells.append(row[start:at])
        return cells[self.place] if at == len(row) else None

    def size(self, cell: memoryview) -> int:
        """Return how many values a cell says it holds."""
        return int.from_bytes(cell[:4], "big") if self.dtype.kind == "i" else len(cell) // self.dtype.itemsize

    def decode(self, rows: Sequence[memoryview], size: int | None = None) -> np.ndarray:
        """Return this column of rows that all hold `size` values, by default as many as the first."""
        cells = []
        for place, row in enumerate(rows):
            if (cell := self.cell(row)) is None or (self.dtype.kind == "f" and len(cell) % self.dtype.itemsize):
                raise Undecodable(place, "its columns' lengths do not add up")
            size = self.size(cell) if size is None else size
            if self.size(cell) != size:
                raise Undecodable(place, f"it has {self.size(cell)} values, but the first row has {size}")
            cells.append(cell)
        if self.dtype.kind == "i":
            values = _decode_integers(cells, self.dtype)
        else:
            values = np.frombuffer(bytearray().join(cells), self.dtype).reshape(len(cells), -1)
        known = math.prod(length for length in self.shape if length >= 0)
        shape = [values.shape[1] // max(known, 1) if length < 0 else length for length in self.shape]
        if math.prod(shape) != values.shape[1]:
            raise Undecodable(0, f"its {values.shape[1]} values do not fill the shape {list(self.shape)}")
        return values.reshape(len(cells), *shape)


class MindRecordFile:
    """One file's header. A page is searched for its rows when one of them is first read.

    Attributes:
        columns: The array columns.
        pages: The pages of those columns, in the order of their rows.
        shards: The names of all the files that were written together with this one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bounds: dict[int, np.ndarray] = {}
        size = path.stat().st_size
        with naming_errors(path), path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            if not 0 < length <= min(size - 8, MAX_HEADER):
                raise self.damaged("it does not begin with a whole MindRecord header")
            try:
                self._read_header(json.loads(file.read(length)))
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
                raise self.damaged(f"its header cannot be read ({type(error).__name__}: {error})") from None
        needed = max((page.offset + page.size for page in (*self.pages, *self._scalar_pages)), default=0)
        if size < needed:
            raise self.damaged(f"it has {size:,} bytes and should have {needed:,}")

    def _read_header(self, header: dict[str, Any]) -> None:
        checks.choice("format version", header["version"], ["3.0"])
        names, schema = header["schema"][0]["blob_fields"] or [], header["schema"][0]["schema"]
        self.columns = {}
        for place, name in enumerate(names):
            shape = tuple(checks.integer("a shape", length, -1) for length in schema[name].get("shape", [-1]))
            self.columns[name] = ArrayColumn(place, len(names), np.dtype(_TYPES[schema[name]["type"]]), shape)
        self.scalars = [name for name in schema if name not in names]
        self.shards = [Path(address).name for address in header["shard_addresses"]]
        first, step = (checks.integer(name, header[name], 1) for name in ("header_size", "page_size"))
        self.pages: list[Page] = []
        self._scalar_pages: list[Page] = []
        self.rows = 0
        for entry in sorted(header["page"] or [], key=lambda entry: (entry["start_row_id"], entry["page_id"])):
            offset = first + checks.integer("page_id", entry["page_id"]) * step
            size = checks.integer("a page's size", entry["page_size"], high=step)
            if checks.choice("page type", entry["page_type"], ["BLOB_DATA", "RAW_DATA"]) == "RAW_DATA":
                self._scalar_pages.append(Page(offset, size, 0))
                continue
            checks.integer("start_row_id", entry["start_row_id"], self.rows, self.rows)
            rows = checks.integer("a page's rows", entry["end_row_id"] - self.rows, high=size // 8)
            self.pages.append(Page(offset, size, rows))
            self.rows += rows

    def damaged(self, cause: str) -> ValueError:
        """Return the error for a file that cannot be right."""
        return ValueError(f"{self.path} is cut or damaged, or is no MindRecord file: {cause}. Copy it again")

    def read(self, starts: Sequence[int], stops: Sequence[int]) -> list[memoryview]:
        """Return byte ranges of the file. It is not kept open, since a folder may hold thousands."""
        parts = []
        with naming_errors(self.path), open(self.path, "rb", buffering=0) as file:
            for start, stop in zip(starts, stops, strict=True):
                file.seek(start)
                parts.append(memoryview(file.read(stop - start)))
                if len(parts[-1]) < stop - start:
                    raise self.damaged("it has become shorter since it was opened")
        return parts

    def _walk(self, page: Page) -> np.ndarray:
        (content,) = self.read([page.offset], [page.offset + page.size])
        bounds, at, last, unpack = [0], 0, page.size - 8, _LENGTH.unpack_from
        while at <= last:
            at += 8 + unpack(content, at)[0]
            bounds.append(at)
        if at != page.size or (page.rows and len(bounds) != page.rows + 1):
            raise self.damaged(f"the lengths of the rows from byte {page.offset:,} on do not fill their page")
        return np.array(bounds) + page.offset

    def bounds(self, page: int) -> np.ndarray:
        """Return where each row of a page begins, with its length, and last where the page ends."""
        if page not in self._bounds:
            self._bounds[page] = self._walk(self.pages[page])
        return self._bounds[page]

    def scalar_rows(self) -> Iterator[memoryview]:
        """Yield each row's scalars and strings, as a MessagePack map."""
        for page in self._scalar_pages:
            bounds = self._walk(page)
            yield from self.read((bounds[:-1] + 8).tolist(), bounds[1:].tolist())
