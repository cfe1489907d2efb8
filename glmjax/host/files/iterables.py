"""Records that Python holds or yields: dicts, texts or lists of ids."""

import hashlib
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from glmjax.host.files.fields import Fields
from glmjax.host.files.inputs import Content, RecordInput
from glmjax.host.files.records import BadRecord, BadRecords, RecordTuple

_PLAIN = (int, float, bool, type(None))


def _plain(value: object) -> object:
    """Return a value as JSON would give it: arrays, tensors and tuples become lists, and their scalars Python's."""
    if isinstance(value, str):
        if not value.isascii():
            value.encode()  # raises on half of a surrogate pair, which no tokenizer takes
        return value if type(value) is str else str.__str__(value)
    if type(value) in _PLAIN:
        return value
    if isinstance(value, dict | Mapping):
        return {str(key): _plain(cell) for key, cell in value.items()}
    if isinstance(value, list | tuple | range):
        return list(value) if set(map(type, value)) <= {int} else list(map(_plain, value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value  # an image, say, in a column that is not wanted
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.tolist()
    if hasattr(value, "as_py"):  # an item of Arrow's array
        return _plain(value.as_py())
    return _plain(value.tolist()) if hasattr(value, "tolist") else value


def plain_records(name: str, items: Iterable[object], bad: BadRecords, fields: Fields) -> Iterator[RecordTuple]:
    """Yield each item as a record. Where one field is wanted, a list stands for it, as a text does."""
    only = fields.names[fields.required[0]][:1] if len(fields.required) == 1 else None
    for number, item in enumerate(items, 1):
        try:
            value = _plain(item)
        except UnicodeEncodeError:
            bad.add(BadRecord(name, number, "it holds half of a character (a lone surrogate)", "record"))
        except RecursionError:
            bad.add(BadRecord(name, number, "it is nested too deep, or holds itself", "record"))
        else:
            yield name, number, {only[0]: value} if only and type(value) is list else value, "record"


class Collected(RecordInput):
    """A list, or any other iterable that begins anew for each loop."""

    def __init__(self, items: Iterable[object], name: str) -> None:
        self.items, self.name = items, name

    def records(self, bad: BadRecords, fields: Fields) -> Iterator[RecordTuple]:
        return plain_records(self.name, self.items, bad, fields)

    def content(self) -> Content | None:
        if not isinstance(self.items, list | tuple | np.ndarray):
            return None
        digest, size, items = hashlib.sha256(), 0, iter(self.items)
        while chunk := list(itertools.islice(items, 64)):
            try:
                digest.update(text := json.dumps(chunk, default=_for_json).encode())
            except (TypeError, ValueError, RecursionError):
                return None
            size += len(text)
        return Content(digest.hexdigest(), size, len(self.items))


def _for_json(value: object) -> object:
    if (plain := _plain(value)) is value:
        raise TypeError
    return plain


class Streamed(RecordInput):
    """An iterator, whose first items have been taken out to see what it yields."""

    rereadable = False

    def __init__(self, head: Collection[object], rest: Iterator[object], name: str) -> None:
        self.head, self.rest, self.name, self.used = head, rest, name, False

    def records(self, bad: BadRecords, fields: Fields) -> Iterator[RecordTuple]:
        if self.used:
            raise ValueError(f"{self.name} can be read only once; make a list of it")
        self.used = True
        return plain_records(self.name, itertools.chain(self.head, self.rest), bad, fields)

    def content(self) -> None:
        return None

    def preview(self) -> Collected:
        return Collected(self.head, self.name)
