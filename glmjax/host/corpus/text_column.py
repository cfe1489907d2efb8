"""Reads a table that gives only a column of text, a batch at a time: a short row costs less than a record of it."""

import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from glmjax.host.corpus import long_texts
from glmjax.host.corpus.chunks import Chunk, ChunkEncoder, RawDocument
from glmjax.host.corpus.columns import OPTIONAL, DocumentFields
from glmjax.host.corpus.documents import InputOptions, as_documents
from glmjax.host.files import BadRecords, Record
from glmjax.host.files.fields import Fields

if TYPE_CHECKING:
    from pyarrow import RecordBatch


@runtime_checkable
class BatchedRows(Protocol):
    """An input whose rows come as Arrow's batches, such as a dataset."""

    name: str
    columns: list[str]

    def batches(self, columns: list[str]) -> Iterator["RecordBatch"]: ...


@dataclasses.dataclass(frozen=True)
class TextRun:
    """Documents on consecutive lines that are plain text: not blank, not long, and without a prompt."""

    line: int
    texts: list[str]
    characters: int

    def __iter__(self) -> Iterator[RawDocument]:
        return map(RawDocument, itertools.count(self.line), self.texts)

    def cut(self, size: int) -> Iterator["TextRun"]:
        """Divide the run into parts that have about `size` characters on average."""
        step = -(-len(self.texts) // max(self.characters // size, 1))
        for start in range(0, len(self.texts), step):
            yield TextRun(self.line + start, self.texts[start : start + step], size)


ChunkInput = list[RawDocument] | TextRun


class RunEncoder(ChunkEncoder):
    """Also takes a `TextRun`, and makes no object for each of its documents."""

    def __call__(self, documents: ChunkInput) -> Chunk:
        if self.keep or not isinstance(documents, TextRun):
            return super().__call__(list(documents))
        tokens, lengths = self._tokenize(documents.texts)
        full = np.flatnonzero(lengths)
        lines = (documents.line + full).astype("<i8")
        return Chunk(tokens.astype(self.dtype, copy=False), None, lengths[full], lines, 0, len(lengths) - len(full))


class TextColumn:
    """The documents of such rows, just as `as_documents` would give them."""

    def __init__(self, rows: BatchedRows, options: InputOptions) -> None:
        self._rows, self._options = rows, options
        self._fields = Fields(DocumentFields(options.columns), OPTIONAL, options.columns)
        self._found = self._fields.find(rows.columns)

    def is_all(self) -> bool:
        """Say whether a column of plain strings is all that the documents are made of."""
        if self._options.tokenizer is None or self._found.keys() != {"text"}:
            return False
        first = next(self._rows.batches([self._found["text"]]), None)
        return first is not None and str(first.schema.types[0]) in ("string", "large_string", "string_view")

    def runs(self, bad: BadRecords) -> Generator[Iterable[RawDocument], None, None]:
        """Yield the documents, many at a time."""
        line = 1
        for batch in self._rows.batches([self._found["text"]]):
            texts = batch.column(0).to_pylist()
            lengths = list(map(len, texts)) if all(texts) else []
            if lengths and max(lengths) < long_texts.WINDOW and not any(map(str.isspace, texts)):
                yield TextRun(line, texts, sum(lengths))
            else:
                yield self._with_checks(line, texts, bad)
            line += len(texts)

    def _with_checks(self, first: int, texts: list[str | None], bad: BadRecords) -> Iterator[RawDocument]:
        for line, text in enumerate(texts, first):
            if text and len(text) < long_texts.WINDOW and not text.isspace():
                yield RawDocument(line, text)
                continue
            with bad.at(record := Record(self._rows.name, line, {self._found["text"]: text}, "row")):
                picked = record._replace(value=self._fields.pick(record.value))
                yield from as_documents([picked], self._options, bad, check=True)
