"""Arrow's batches as records, and its files in both the stream format and the file format (Feather)."""

import contextlib
import itertools
import json
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING

from glmjax.core import checks
from glmjax.host.files.fields import Fields
from glmjax.host.files.paths import ByteStream
from glmjax.host.files.records import BadRecord, BadRecords, Record, RecordTuple
from glmjax.host.files.streams import seekable

if TYPE_CHECKING:
    from pyarrow import Array, DataType, RecordBatch

BATCH_ROWS = 256
_BAD_CELL = (ValueError, OverflowError, NotImplementedError)
_DAMAGE = (OSError, UnicodeError, KeyError, MemoryError, OverflowError)


def _holds_json(kind: "DataType") -> bool:
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return getattr(kind, "extension_name", None) == "arrow.json" or any(map(_holds_json, inner))


def _parsed(cell: object, kind: "DataType") -> object:
    """Return a cell with its JSON parsed. Hugging Face stores objects of mixed shapes so, such as messages."""
    if isinstance(cell, dict):
        return {name: _parsed(part, kind.field(name).type) for name, part in cell.items()}
    if isinstance(cell, list):
        return [_parsed(part, kind.field(0).type) for part in cell]
    return json.loads(cell) if isinstance(cell, str) and _holds_json(kind) else cell


def _cells(column: "Array") -> list[object]:
    """Return a column's values. Dates, decimals and bytes become text, as they are in every other format."""
    arrow = checks.extra("pyarrow")
    kinds = arrow.types
    if kinds.is_dictionary(column.type):
        column = column.dictionary_decode()
    binary = (kinds.is_binary, kinds.is_large_binary, kinds.is_binary_view, kinds.is_fixed_size_binary)
    if any(test(column.type) for test in binary):
        return [cell if cell is None else cell.decode() for cell in column.to_pylist()]
    if any(test(column.type) for test in (kinds.is_temporal, kinds.is_decimal, kinds.is_float32)):
        column = column.cast(arrow.large_string())
    cells = column.to_pylist()
    return [_parsed(cell, column.type) for cell in cells] if _holds_json(column.type) else cells


def _rows(batch: "RecordBatch") -> list[dict[str, object]]:
    rows: list[dict[str, object]] = [{} for _ in range(len(batch))]
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        for row, cell in zip(rows, _cells(column), strict=True):
            row[name] = cell
    return rows


def arrow_records(name: str, batches: Iterable["RecordBatch"], bad: BadRecords) -> Generator[RecordTuple, None, None]:
    """Yield each row as a dict. Only a few rows at a time become Python's objects."""
    first = 1
    for whole in batches:
        for start in range(0, len(whole), BATCH_ROWS):
            batch = whole.slice(start, BATCH_ROWS)
            try:
                rows = _rows(batch)
            except _BAD_CELL:
                yield from _one_by_one(name, batch, first, bad)
            else:
                yield from zip(itertools.repeat(name), itertools.count(first), rows, itertools.repeat("row"))
            first += len(batch)


def _one_by_one(name: str, batch: "RecordBatch", first: int, bad: BadRecords) -> Iterator[RecordTuple]:
    for row in range(len(batch)):
        try:
            (value,) = _rows(batch.slice(row, 1))
        except _BAD_CELL as error:
            cause = "a cell is not UTF-8 text" if isinstance(error, UnicodeError) else f"a cell is not valid: {error}"
            bad.add(BadRecord(name, first + row, cause, "row"))
        else:
            yield name, first + row, value, "row"


def wanted_columns(name: str, columns: list[str], fields: Fields) -> list[str]:
    """Return those of a table's columns that hold `fields`."""
    return fields.columns_to_read(columns, Record(name, 1, None, "row"))


@contextlib.contextmanager
def explaining_damage(path: str, format: str) -> Iterator[None]:
    """Turn pyarrow's errors into one that names the file. Those of the disk, which have a number, pass."""
    try:
        yield
    except (checks.extra("pyarrow").ArrowException, *_DAMAGE) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"{path} is cut or damaged, or not {format}: {error}") from None


def _batches(path: str, stream: ByteStream, fields: Fields) -> Iterator["RecordBatch"]:
    ipc = checks.extra("pyarrow.ipc")
    with contextlib.ExitStack() as stack, explaining_damage(path, "Arrow"):
        if stream.peek(6).startswith(b"ARROW1"):
            file = ipc.open_file(stack.enter_context(seekable(stream)), options=ipc.IpcReadOptions(use_threads=False))
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = file = ipc.open_stream(stream, options=ipc.IpcReadOptions(use_threads=False))
        columns = wanted_columns(path, file.schema.names, fields)
        for batch in batches:
            batch = batch.select(columns)
            batch.validate(full=True)  # a damaged offset would otherwise crash the process
            yield batch


def read_arrow(path: str, stream: ByteStream, bad: BadRecords, fields: Fields) -> Generator[RecordTuple, None, None]:
    """Yield each row as a dict."""
    return arrow_records(path, _batches(path, stream, fields), bad)
