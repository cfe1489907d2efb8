"""Arrow's batches as records, and its files in both the stream format and the file format (Feather)."""

import contextlib
import functools
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from glmjax.core import checks
from glmjax.host.files.fields import Fields
from glmjax.host.files.paths import ByteStream
from glmjax.host.files.records import BadRecord, BadRecords, Record
from glmjax.host.files.streams import seekable

if TYPE_CHECKING:
    from pyarrow import Array, DataType, RecordBatch

BATCH_ROWS = 256
_SHORT_ROW = 256
"""Rows of fewer bytes are taken in larger batches, since a batch costs as much as many of them."""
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


@functools.lru_cache(64)
def _converter(kind: "DataType") -> Callable[["Array"], list[object]]:
    """Return what gives a column's values. Dates, decimals and bytes become text, as they are in other formats."""
    kinds = checks.extra("pyarrow").types
    if kinds.is_dictionary(kind):
        return lambda column: _converter(kind.value_type)(column.dictionary_decode())
    binary = (kinds.is_binary, kinds.is_large_binary, kinds.is_binary_view, kinds.is_fixed_size_binary)
    if any(test(kind) for test in binary):
        return lambda column: [cell if cell is None else cell.decode() for cell in column.to_pylist()]
    if any(test(kind) for test in (kinds.is_temporal, kinds.is_decimal, kinds.is_float32)):
        return lambda column: column.cast("large_string").to_pylist()
    if _holds_json(kind):
        return lambda column: [_parsed(cell, kind) for cell in column.to_pylist()]
    return lambda column: column.to_pylist()


def _rows(batch: "RecordBatch", columns: Mapping[str, str]) -> Iterator[dict[str, object]]:
    """Convert every cell, and give each row as a dict. `columns` has the column for each of its keys."""
    cells = {key: _converter((column := batch.column(name)).type)(column) for key, name in columns.items()}
    if not cells:
        return iter(())
    first = cells.pop(key := next(iter(cells)))
    if not cells:  # a dict that is made only when it is wanted reuses the last one's memory
        return ({key: cell} for cell in first)
    rows = [{key: cell} for cell in first]
    for key, others in cells.items():
        for row, cell in zip(rows, others, strict=True):
            row[key] = cell
    return iter(rows)


class PickedRecords(itertools.chain[Record]):
    """Records whose fields are picked already. Arrow's are, by whole columns, which is much the faster."""


def arrow_records(name: str, batches: Iterable["RecordBatch"], bad: BadRecords, fields: Fields) -> Iterator[Record]:
    """Yield each row's fields. Only a few rows at a time become Python's objects."""

    def parts() -> Iterator[Iterator[Record]]:
        first, schema = 1, None
        for whole in batches:
            if schema is None or not schema.equals(whole.schema):
                schema = whole.schema
                found = fields.find(schema.names) or {column: column for column in schema.names}
                has_json = any(map(_holds_json, schema.types))  # which has a null of its own
            step = BATCH_ROWS * (8 if whole.get_total_buffer_size() < _SHORT_ROW * len(whole) else 1)
            for start in range(0, len(whole), step):
                batch = whole.slice(start, step)
                records = None if has_json else _all_at_once(name, batch, first, found)
                yield records or _one_by_one(name, batch, first, bad, fields)
                first += len(batch)

    return PickedRecords.from_iterable(parts())


def _all_at_once(name: str, batch: "RecordBatch", first: int, found: Mapping[str, str]) -> Iterator[Record] | None:
    """Return a batch's records, unless a cell is null or bad."""
    if any(column.null_count for column in batch.columns):
        return None
    try:
        rows = _rows(batch, found)
    except _BAD_CELL:
        return None
    parts = zip(itertools.repeat(name), itertools.count(first), rows, itertools.repeat("row"))
    return map(tuple.__new__, itertools.repeat(Record), parts)


def _one_by_one(name: str, batch: "RecordBatch", first: int, bad: BadRecords, fields: Fields) -> Iterator[Record]:
    columns, rows = {column: column for column in batch.schema.names}, []
    with contextlib.suppress(*_BAD_CELL):
        rows = list(_rows(batch, columns))
    for row in range(len(batch)):
        try:
            value = rows[row] if rows else next(_rows(batch.slice(row, 1), columns))
            value = fields.pick(value) if fields.names else value
        except _BAD_CELL as error:
            cause = "a cell is not UTF-8 text" if isinstance(error, UnicodeError) else str(error)
            bad.add(BadRecord(name, first + row, cause, "row"))
        else:
            yield Record(name, first + row, value, "row")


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


def _check_offsets(batch: "RecordBatch") -> None:
    """Refuse a damaged offset, which would crash the process. Text counts as bytes: decoding checks it."""
    batch.validate()
    for column in batch.columns:
        as_bytes = {"string": "binary", "large_string": "large_binary"}.get(str(column.type))
        (column.view(as_bytes) if as_bytes else column).validate(full=True)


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
            _check_offsets(batch)
            yield batch


def read_arrow(path: str, stream: ByteStream, bad: BadRecords, fields: Fields) -> Iterator[Record]:
    """Yield each row's fields."""
    return arrow_records(path, _batches(path, stream, fields), bad, fields)
