"""Tables in memory: Hugging Face's datasets, and whatever exports Arrow, such as a data frame."""

import abc
import hashlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from glmjax.core import checks
from glmjax.host.files.arrow import arrow_records, wanted_columns
from glmjax.host.files.fields import Fields
from glmjax.host.files.inputs import Content, RecordInput
from glmjax.host.files.iterables import Collected
from glmjax.host.files.records import BadRecords, RecordTuple

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset
    from pyarrow import RecordBatch

_FETCHED_ROWS = 1024


class _ArrowInput(RecordInput):
    """Rows that come as Arrow's batches."""

    columns: list[str]

    @abc.abstractmethod
    def batches(self, columns: list[str]) -> Iterator["RecordBatch"]:
        """Yield these columns of every row."""

    def records(self, bad: BadRecords, fields: Fields) -> Iterator[RecordTuple]:
        return arrow_records(self.name, self.batches(wanted_columns(self.name, self.columns, fields)), bad, fields)

    def content(self) -> Content | None:
        # A dataset's fingerprint will not do: it hashes the steps that made the rows, and misses what they read.
        arrow, digest, size, rows = checks.extra("pyarrow"), hashlib.sha256(), 0, 0
        for batch in self.batches(self.columns):
            batch = batch.replace_schema_metadata()
            with arrow.ipc.new_stream(sink := arrow.BufferOutputStream(), batch.schema) as writer:
                writer.write_batch(batch)
            digest.update(stored := sink.getvalue())
            size, rows = size + len(stored), rows + len(batch)
        return Content(digest.hexdigest(), size, rows)


class _Frame(_ArrowInput):
    def __init__(self, frame: object, name: str) -> None:
        arrow = checks.extra("pyarrow")
        try:
            self.table = arrow.table(frame)
        except arrow.ArrowException as error:
            raise ValueError(f"{name} has a column of mixed types; give it one type, or drop it: {error}") from None
        self.name, self.columns = name, self.table.column_names

    def batches(self, columns: list[str]) -> Iterator["RecordBatch"]:
        return iter(self.table.select(columns).to_batches(_FETCHED_ROWS))


class _Dataset(_ArrowInput):
    def __init__(self, dataset: "Dataset | IterableDataset", name: str, columns: list[str]) -> None:
        self.dataset, self.name, self.columns = dataset, name, columns

    def batches(self, columns: list[str]) -> Iterator["RecordBatch"]:
        for table in self.dataset.with_format("arrow").select_columns(columns).iter(_FETCHED_ROWS):
            yield from table.combine_chunks().to_batches()  # after a shuffle, each row is a chunk


class _StreamingDataset(_Dataset):
    def content(self) -> None:
        return None


def _is(source: object, *kinds: str) -> bool:
    """Say whether `source` is of one of these classes of `datasets`, which nobody has without importing it."""
    library = sys.modules.get("datasets")
    return any(isinstance(source, getattr(library, kind, ())) for kind in kinds)


def is_dataset_dict(source: object) -> bool:
    """Say whether `source` holds datasets by split."""
    return _is(source, "DatasetDict", "IterableDatasetDict")


def is_table(source: object) -> bool:
    """Say whether `table_input` takes `source`."""
    exports_rows = hasattr(source, "__arrow_c_stream__") and (hasattr(source, "columns") or hasattr(source, "schema"))
    return exports_rows or _is(source, "Dataset", "IterableDataset")


def is_column(source: object) -> bool:
    """Say whether `source` is one column of a dataset, whose strings are therefore texts."""
    return _is(source, "Column", "IterableColumn")


def table_input(table: "Dataset | IterableDataset", name: str) -> RecordInput:
    """Return the input for a table. Its rows are those that a loop over a dataset gives, in that order."""
    if _is(table, "Dataset"):
        shown = table.format
        if shown["type"] == "custom":  # a transform, which may make any columns
            return Collected(table, name)
        return _Dataset(table, name, table.column_names if shown["output_all_columns"] else shown["columns"])
    if _is(table, "IterableDataset"):
        known = table.column_names
        return _StreamingDataset(table, name, known) if known else Collected(table.with_format(None), name)
    return _Frame(table, name)
