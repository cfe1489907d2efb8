"""Parquet, through pyarrow, a few rows and only the wanted columns at a time."""

from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING

from glmjax.core import checks
from glmjax.host.files.fields import Fields
from glmjax.host.files.paths import ByteStream
from glmjax.host.files.records import BadRecord, BadRecords, Record, RecordTuple

if TYPE_CHECKING:
    from pyarrow import RecordBatch

_BATCH_ROWS = 256


def _values(arrow: ModuleType, batch: "RecordBatch") -> list[dict[str, object]]:
    """Return a batch's rows. Dates, decimals and bytes become text, as they are in every other format."""
    kinds = arrow.types
    textual = (kinds.is_temporal, kinds.is_decimal, kinds.is_binary, kinds.is_large_binary, kinds.is_float32)
    columns = [
        column.cast(arrow.large_string()) if any(test(column.type) for test in textual) else column
        for column in batch.columns
    ]
    return arrow.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist()


def read_parquet(path: str, stream: ByteStream, bad: BadRecords, fields: Fields) -> Iterator[RecordTuple]:
    """Yield each row as a dict."""
    arrow, parquet = checks.extra("pyarrow"), checks.extra("pyarrow.parquet")
    number = 0
    try:
        file = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        columns = fields.columns_to_read(file.schema_arrow.names, Record(path, 1, None, "row"))
        for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
            try:
                values = _values(arrow, batch)
            except (arrow.ArrowInvalid, UnicodeDecodeError):
                values = None  # one row at a time then, to name the bad ones
            for row in range(len(batch)):
                number += 1
                try:
                    value = values[row] if values else _values(arrow, batch.slice(row, 1))[0]
                except (arrow.ArrowInvalid, UnicodeDecodeError):
                    bad.add(BadRecord(path, number, "a cell is not UTF-8 text", "row"))
                else:
                    yield path, number, value, "row"
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is cut or damaged, or not Parquet, after {number} rows: {error}") from None
