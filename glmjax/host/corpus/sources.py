"""What `prepare` reads: data files, records in memory, and corpora that are already tokenized."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from numpy.typing import DTypeLike

from glmjax.host.corpus.chunks import RawDocument
from glmjax.host.corpus.documents import InputOptions, as_documents, read_document_records
from glmjax.host.corpus.locating import is_corpus, is_flat, on_disk
from glmjax.host.corpus.manifest import TokenizerEntry, hash_json
from glmjax.host.corpus.reading import Corpus
from glmjax.host.corpus.text_column import BatchedRows, TextColumn
from glmjax.host.files import BadRecords, Input, Record
from glmjax.host.files.inputs import FileInput
from glmjax.host.tokenizers import Tokenizer


@dataclasses.dataclass
class ScannedInput:
    """One input of `prepare`, with what a first reading tells of it.

    Attributes:
        sha256: None if another reading may give something else, as a stream's may.
        size: Its bytes.
        lines: About the number of its last line, or 0 if unknown. For the progress bar.
        unit: What a document's line number counts. Known once a record has been read.
    """

    input: Input
    sha256: str | None = None
    size: int = 0
    lines: int = 0
    corpus: Corpus | None = None
    unit: str = "line"

    @classmethod
    def scan(cls, part: Input, eod_id: int | None, dtype: DTypeLike | None) -> "ScannedInput":
        """Hash an input, so that work is resumed only on the same content."""
        if not (isinstance(part, FileInput) and is_corpus(part.location)):
            return cls(part, *content) if (content := part.content()) else cls(part)
        path = on_disk(part.location)
        corpus = Corpus.open(path, eod_id=eod_id if is_flat(path) else None, dtype=dtype)
        corpus.verify()
        sha256 = hash_json([corpus.digest, hashlib.sha256(corpus.tokens.data).hexdigest()])
        return cls(part, sha256, corpus.tokens.nbytes, len(corpus), corpus, "document")

    def holds_ids(self, options: InputOptions) -> bool | None:
        """Say whether the first document is ids rather than text; None if there is none. A pipe is taken for text."""
        if self.corpus is not None or (preview := self.input.preview()) is None:
            return self.corpus is not None
        with contextlib.closing(read_document_records(preview, options, bad := BadRecords())) as records:
            first = next(as_documents(records, options, bad, check=False), None)
        return None if first is None else not isinstance(first.text, str)

    def runs(self, options: InputOptions, bad: BadRecords) -> Iterator[Iterable[RawDocument]]:
        """Yield the documents in order, many at a time, checked against the tokenizer."""
        if isinstance(rows := self.input, BatchedRows) and self.holds_ids(options) is False:
            column, self.unit = TextColumn(rows, options), "row"
            if column.is_all():
                return column.runs(bad)
        return iter([self._documents(options, bad)])

    def _documents(self, options: InputOptions, bad: BadRecords) -> Generator[RawDocument, None, None]:
        if self.corpus is not None:
            records = _stored(self.input.name, self.corpus)
        else:
            records = read_document_records(self.input, options, bad)
        with contextlib.closing(records):
            if (first := next(records, None)) is not None:
                self.unit = first.unit
                yield from as_documents(itertools.chain([first], records), options, bad, check=True)


def short_names(sources: list[ScannedInput]) -> list[str]:
    """Name local files from the folder that they share, so that a corpus does not depend on where it was made."""
    paths = [source.input.path and Path(os.path.abspath(source.input.path)) for source in sources]
    root = os.path.commonpath([path.parent for path in paths if path] or [Path()])
    return [
        path.relative_to(root).as_posix() if path else source.input.name
        for path, source in zip(paths, sources, strict=True)
    ]


def tokenizer_entry(tokenizer: Tokenizer | None, sources: list[ScannedInput]) -> TokenizerEntry | None:
    """Describe the tokenizer for the manifest, and refuse stored corpora that another one made."""
    corpora = [source.corpus for source in sources if source.corpus is not None]
    if tokenizer is None:
        made = {t["sha256"]: t for corpus in corpora if corpus.manifest and (t := corpus.manifest.tokenizer)}
        if len(made) > 1:
            raise ValueError(f"the corpora have different tokenizers: {', '.join(t['name'] for t in made.values())}")
        return next(iter(made.values()), None)
    for corpus in corpora:
        corpus.check_tokenizer(tokenizer)
    return {"name": Path(tokenizer.name).name, "sha256": tokenizer.digest, **tokenizer.vocabulary.to_entry()}


def _stored(name: str, corpus: Corpus) -> Generator[Record, None, None]:
    for number, (start, stop) in enumerate(itertools.pairwise(corpus.starts)):
        mask = None if corpus.loss_mask is None else corpus.loss_mask[start:stop]
        yield Record(name, number, {"text": RawDocument(number, corpus.tokens[start:stop], "", mask)}, "document")
