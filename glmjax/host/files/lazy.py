"""GLM's `.lazy` folders: for each field, a file of joined documents and a pickled list of their lengths."""

import io
import pickle
import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from glmjax.host.atomic import naming_errors
from glmjax.host.files.paths import size_of
from glmjax.host.files.records import BadRecord, BadRecords, Record
from glmjax.host.files.remote import AnyPath

# The opcodes of a list of integers, and no others: protocol, frame, list, memo, mark, append, int, stop.
_LIST_OF_INTEGERS = re.compile(rb"(?:K.|M..|J....|[(ea]|\x95.{8}|\x80.|\](?:\x94|q.)?)*+\.", re.DOTALL)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}")


def _read_lengths(path: AnyPath) -> np.ndarray:
    with naming_errors(path):
        stored = path.read_bytes()
    try:
        lengths = _Unpickler(io.BytesIO(stored)).load() if _LIST_OF_INTEGERS.fullmatch(stored) else None
    except (pickle.UnpicklingError, ValueError, EOFError, AttributeError, OverflowError, MemoryError):
        lengths = None
    if not isinstance(lengths, list) or not set(map(type, lengths)) <= {int} or min(lengths, default=0) < 0:
        raise ValueError(f"{path} is cut or damaged, or holds more than a list of lengths. Nothing in it was run")
    return np.array(lengths, np.int64)


class _LazyField:
    """One field of every document. The file's size tells ids from text: four bytes a unit, or one."""

    def __init__(self, folder: AnyPath, name: str) -> None:
        self.path, index = folder / name, folder / f"{name}.len.pkl"
        for path in (self.path, index):
            if not path.is_file():
                raise FileNotFoundError(f"{path} is missing; was {folder} written and copied to the end?")
        self.lengths = _read_lengths(index)
        self.total, size = int(self.lengths.sum()), size_of(self.path)
        if size not in (self.total, 4 * self.total):
            raise ValueError(
                f"{self.path} is cut or damaged: it has {size:,} bytes, "
                f"and its lengths call for {4 * self.total:,} of ids or {self.total:,} of text"
            )
        self.width = 4 if size > self.total else 1

    def __iter__(self) -> Iterator[bytes]:
        with naming_errors(self.path), self.path.open("rb") as file:
            yield from map(file.read, self.lengths * self.width)


def _document(tokenized: bool, parts: dict[str, bytes]) -> dict[str, str] | dict[str, np.ndarray]:
    if not tokenized:
        return {name: part.decode() for name, part in parts.items()}
    document: dict[str, np.ndarray] = {name: np.frombuffer(part, "<i4") for name, part in parts.items()}
    if (runs := document.pop("mask", None)) is not None:
        if runs.min(initial=0) < 0 or runs.sum() != len(document["text"]):
            raise ValueError(f"its mask's runs do not cover its {len(document['text'])} ids")
        document["loss_mask"] = (np.arange(len(runs)) % 2).astype(np.uint8).repeat(runs)
    return document


def read_lazy(folder: AnyPath, bad: BadRecords) -> Iterator[Record]:
    """Yield each document's `text`, as ids or a string, with its `prompt` or, in a key corpus, its `loss_mask`."""
    stored = {path.name.removesuffix(".len.pkl") for path in folder.iterdir()}
    fields = {name: _LazyField(folder, name) for name in ["text", *sorted(stored & {"prompt", "mask"})]}
    widths = {field.width for field in fields.values() if field.total}
    if len({len(field.lengths) for field in fields.values()}) > 1 or len(widths) > 1:
        raise ValueError(f"{folder} is damaged: its {' and '.join(fields)} do not hold the same documents")
    for number, parts in enumerate(zip(*fields.values(), strict=True), 1):
        try:
            document = _document(widths != {1}, dict(zip(fields, parts, strict=True)))
        except ValueError as error:
            bad.add(BadRecord(str(folder), number, str(error), "document"))
        else:
            yield Record(str(folder), number, document, "document")
