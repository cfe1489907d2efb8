"""Parquet, through pyarrow, a few rows and only the wanted columns at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from glmjax.core import checks
from glmjax.host.files.arrow import BATCH_ROWS, arrow_records, explaining_damage, wanted_columns
from glmjax.host.files.fields import Fields
from glmjax.host.files.paths import ByteStream
from glmjax.host.files.records import BadRecords, Record
from glmjax.host.files.streams import seekable

if TYPE_CHECKING:
    from pyarrow import RecordBatch


def _batches(path: str, stream: ByteStream, fields: Fields) -> Iterator["RecordBatch"]:
    parquet = checks.extra("pyarrow.parquet")
    with seekable(stream) as whole, explaining_damage(path, "Parquet"):
        file = parquet.ParquetFile(whole, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        columns = wanted_columns(path, file.schema_arrow.names, fields)
        yield from file.iter_batches(BATCH_ROWS, columns=columns, use_threads=False)


def read_parquet(path: str, stream: ByteStream, bad: BadRecords, fields: Fields) -> Iterator[Record]:
    """Yield each row's fields."""
    return arrow_records(path, _batches(path, stream, fields), bad, fields)
