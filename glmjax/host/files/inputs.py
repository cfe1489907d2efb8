"""The parts that a source consists of: files, and records that are in memory or streamed."""

import abc
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glmjax.host.atomic import naming_errors
from glmjax.host.files.fields import Fields
from glmjax.host.files.paths import entries_of, is_pipe, named_format
from glmjax.host.files.records import BadRecords, RecordTuple
from glmjax.host.files.remote import AnyPath
from glmjax.host.files.streams import binary_format_of, compression_of


class Content(NamedTuple):
    """What an input holds.

    Attributes:
        size: Its bytes.
        lines: About the number of its last line or record, or 0 if unknown.
    """

    sha256: str
    size: int
    lines: int


class Input(abc.ABC):
    """One part of a source, as `find_inputs` gives it. It is a source itself, and so is a list of them.

    Attributes:
        name: For messages and origins: the path as it was given, the URL, or the likes of "<Dataset>".
        path: The file or folder, if it is on a local disk.
        rereadable: False for a pipe or an iterator, which the first reading uses up.
    """

    name: str
    path: Path | None = None
    rereadable: bool = True

    def __repr__(self) -> str:
        return self.name

    @abc.abstractmethod
    def content(self) -> Content | None:
        """Read all of it and hash it. Return None if another reading may give something else, as a stream's may."""

    def preview(self) -> "Input | None":
        """Return an input that begins as this one does, and whose reading takes nothing from it. A pipe has none."""
        return self if self.rereadable else None


class RecordInput(Input):
    """An input that has no file format, and gives its records itself."""

    @abc.abstractmethod
    def records(self, bad: BadRecords, fields: Fields) -> Iterator[RecordTuple]:
        """Yield each record, with at least the columns that hold `fields`."""


def _files_in(path: AnyPath) -> Iterator[AnyPath]:
    if path.is_dir():
        for _, entry in sorted(entries_of(path).items()):
            yield from _files_in(entry)
    else:
        yield path


class FileInput(Input):
    """A file, a pipe or a `.lazy` folder, local or remote."""

    def __init__(self, location: AnyPath) -> None:
        self.location, self.name, self.rereadable = location, str(location), not is_pipe(location)
        self.path = location if isinstance(location, Path) else None

    def content(self) -> Content | None:
        if not self.rereadable:
            return None
        digest, size, lines = hashlib.sha256(), 0, 0
        binary = self.location.is_dir() or named_format(self.location) == "mindrecord"
        for part in _files_in(self.location):
            with naming_errors(part), part.open("rb") as file:
                binary = binary or bool(compression_of(start := file.peek(12)) or binary_format_of(start))
                while block := file.read(2**20):
                    digest.update(block)
                    size += len(block)
                    lines += 0 if binary else int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        return Content(digest.hexdigest(), size, lines)
