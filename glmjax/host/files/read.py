"""Detects a file's format, and yields its records."""

import contextlib
import dataclasses
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import TypedDict

from glmjax.core import checks
from glmjax.host.files.arrow import PickedRecords, read_arrow
from glmjax.host.files.fields import FieldNames, Fields
from glmjax.host.files.inputs import FileInput, Input, RecordInput
from glmjax.host.files.lazy import read_lazy
from glmjax.host.files.mindrecord import MindRecord
from glmjax.host.files.parquet import read_parquet
from glmjax.host.files.paths import FORMATS, named_format
from glmjax.host.files.records import BadRecord, BadRecords, Record, RecordTuple, skipping
from glmjax.host.files.remote import AnyPath
from glmjax.host.files.sources import Source, find_inputs
from glmjax.host.files.streams import binary_format_of, opened
from glmjax.host.files.text import TextFile
from glmjax.host.files.text_formats import TextOptions, read_text
from glmjax.host.files.tfrecords import read_tfrecord
from glmjax.host.files.transfer import local_copy

_NOT_DATA = {
    b"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Office file; save it as CSV or text",
}
_BINARY_READERS = {"parquet": read_parquet, "arrow": read_arrow, "tfrecord": read_tfrecord}


class ReadOptions(TypedDict, total=False):
    """The options of `read_records` that a recipe's `load` passes on."""

    columns: Mapping[str, str] | None
    encoding: str
    skip_bad: bool | BadRecords
    names: Sequence[str] | None
    quoted: bool | None
    format: str | None


def _read_mindrecord(file: AnyPath, fields: Fields) -> Iterator[Record]:
    table = MindRecord([local_copy(file)])
    names = table.columns + table.files[0].scalars
    return table.records(fields.columns_to_read(names, Record(str(file), 1, None, "row")))


@dataclasses.dataclass(frozen=True)
class _RecordReader(TextOptions):
    """The options of one call of `read_records`, with which it picks a reader for each file."""

    def _of_file(self, file: AnyPath, bad: BadRecords, stack: contextlib.ExitStack) -> Iterator[RecordTuple]:
        kind = self.format or named_format(file)
        if file.is_dir():
            return read_lazy(file, bad)
        if kind == "mindrecord":
            return _read_mindrecord(file, self.fields)
        stream = stack.enter_context(opened(file))
        start = stream.peek(64)
        if not (binary := binary_format_of(start)):
            for magic, what in _NOT_DATA.items():
                if start.startswith(magic):
                    raise ValueError(f"{file} is {what}")
        if read := _BINARY_READERS.get(binary or kind or ""):
            return read(str(file), stream, bad, self.fields)
        text = stack.enter_context(contextlib.closing(TextFile(str(file), stream, self.encoding)))
        return read_text(text, kind, bad, self)

    def _of_input(self, part: Input, bad: BadRecords, stack: contextlib.ExitStack) -> Iterator[RecordTuple]:
        if isinstance(part, FileInput):
            return self._of_file(part.location, bad, stack)
        assert isinstance(part, RecordInput)
        return part.records(bad, self.fields)

    def records(self, inputs: list[Input], skip_bad: bool | BadRecords) -> Generator[Record, None, None]:
        pick = self.fields.pick if self.fields.names else lambda value: value
        with skipping(skip_bad) as bad:
            for part in inputs:
                with contextlib.ExitStack() as stack:
                    if isinstance(records := self._of_input(part, bad, stack), PickedRecords):
                        yield from records
                        continue
                    for path, line, value, unit in records:
                        try:
                            value = pick(value)
                        except ValueError as error:
                            bad.add(BadRecord(path, line, str(error), unit))
                        else:
                            yield tuple.__new__(Record, (path, line, value, unit))  # half the cost of a call


def read_records(
    path: Source,
    fields: FieldNames | None = None,
    *,
    optional: Collection[str] = (),
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    skip_bad: bool | BadRecords = False,
    names: Sequence[str] | None = None,
    quoted: bool | None = None,
    format: str | None = None,
) -> Generator[Record, None, None]:
    """Yield the records of any source: files in one of `FORMATS`, a dataset or an iterable. See docs/sources.md.

    Args:
        path: A file, folder, glob or URL, a dataset, a list of these, or an iterable of records or texts.
        fields: The fields wanted, or for each one the columns that may hold it, such as
            `{"prompt": ("prompt", "content")}`. A record's `value` is then a dict by field. Without
            fields it is whatever the file holds: any JSON value, a row's dict, or a line.
        optional: Fields that a record may lack. They are then left out of its `value`.
        columns: The user's own column for some fields. "#2" is the second of a table without a header.
        skip_bad: True skips bad records and warns of their count; a `BadRecords` collects them.
            By default the first one raises `BadRecord`.
        names: The columns of a table, in case it has no header.
        quoted: Whether a table's cells may be in quotes. By default CSV's may, and TSV's where they must be.
        format: One of `FORMATS`, in place of what the file's name and beginning suggest.

    The file being read is closed at its end, on an error, or when the generator is closed or dropped.

    >>> from pathlib import Path
    >>> _ = Path("train.csv").write_text("Question;Answer\\nWhich agent?;007\\n")
    >>> for record in read_records("train.csv", ["answer"]):
    ...     print(record.origin, record.value)
    train.csv, line 2 {'answer': '007'}
    """
    wanted = Fields(fields, optional, columns)
    if format is not None:
        checks.choice("format", format, FORMATS)
    inputs = find_inputs(path)
    # One input of several may be read with the options of them all.
    has_files = isinstance(path, Input) or any(isinstance(part, FileInput) for part in inputs)
    if not has_files and (format is not None or encoding != "utf-8"):
        raise TypeError(f"encoding and format apply to files, not to {inputs[0]}; leave them out")
    return _RecordReader(wanted, encoding, names, quoted, format).records(inputs, skip_bad)
