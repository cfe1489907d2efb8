"""What `prepare` reads: data files, and corpora that are already tokenized."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Generator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from glmjax.host.corpus.chunks import RawDocument
from glmjax.host.corpus.documents import InputOptions, as_documents, read_document_records
from glmjax.host.corpus.locating import describes_corpus, is_flat
from glmjax.host.corpus.manifest import NAME, UNFINISHED, hash_json
from glmjax.host.corpus.reading import Corpus
from glmjax.host.files import BadRecords, Paths, Record, as_paths, data_files
from glmjax.host.files.paths import is_gzip, is_pipe, named_format

_BINARY = ("parquet", "tfrecord", "mindrecord")


@dataclasses.dataclass
class InputFile:
    """One input of `prepare`: a data file, a `.lazy` folder or a stored corpus.

    Attributes:
        size: Its bytes.
        lines: About the number of its last line, or 0 if unknown. For the progress bar.
        unit: What a document's line number counts. Known once a record has been read.
    """

    path: Path
    sha256: str | None
    size: int
    lines: int
    corpus: Corpus | None = None
    unit: str = "line"

    @classmethod
    def scan(cls, path: Path, eod_id: int | None, dtype: DTypeLike | None) -> "InputFile":
        """Hash a source, so that work is resumed only on the same content."""
        if Corpus.is_at(path):
            corpus = Corpus.open(path, eod_id=eod_id if is_flat(path) else None, dtype=dtype)
            corpus.verify()
            sha256 = hash_json([corpus.digest, hashlib.sha256(corpus.tokens.data).hexdigest()])
            return cls(path, sha256, corpus.tokens.nbytes, len(corpus), corpus, "document")
        if is_pipe(path):
            return cls(path, None, 0, 0)
        digest, size, lines, binary = hashlib.sha256(), 0, 0, path.is_dir() or named_format(path) in _BINARY
        for part in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            with part.open("rb") as file:
                binary |= is_gzip(file)
                while block := file.read(2**20):
                    digest.update(block)
                    size += len(block)
                    lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        return cls(path, digest.hexdigest(), size, 0 if binary else lines)

    def holds_ids(self, options: InputOptions) -> bool | None:
        """Say whether the first document is ids rather than text; None if there is none. A pipe is taken for text."""
        if self.corpus is not None or is_pipe(self.path):
            return self.corpus is not None
        first = next(self.documents(options, BadRecords(), check=False), None)
        return None if first is None else not isinstance(first.text, str)

    def documents(
        self, options: InputOptions, bad: BadRecords, check: bool = True
    ) -> Generator[RawDocument, None, None]:
        """Yield the documents in order. Unless `check` is False, they are checked against the tokenizer."""
        if self.corpus is not None:
            records = _stored(self.path, self.corpus)
        else:
            records = read_document_records(self.path, options, bad)
        with contextlib.closing(records):
            if (first := next(records, None)) is not None:
                self.unit = first.unit
                yield from as_documents(itertools.chain([first], records), options, bad, check)


def find_sources(paths: Paths, out: Path) -> list[Path]:
    """List the sources. Corpora that lie in a folder of data files are no part of it."""
    own = {(out / name).resolve() for name in (NAME, UNFINISHED)}

    def below(path: Path) -> list[Path]:
        return [file for file in data_files(path) if not (file.resolve() in own or describes_corpus(file))]

    found = [file for path in as_paths(paths) for file in ([path] if Corpus.is_at(path) else below(path))]
    if not found:
        raise ValueError("there is no data file besides those of prepared corpora; to join corpora, name each one")
    return found


def short_names(sources: list[InputFile]) -> list[str]:
    """Name the sources from the folder that they share, so that a corpus does not depend on where it was made."""
    paths = [Path(os.path.abspath(source.path)) for source in sources]
    root = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(root).as_posix() for path in paths]


def _stored(path: Path, corpus: Corpus) -> Generator[Record, None, None]:
    for number, (start, stop) in enumerate(itertools.pairwise(corpus.starts)):
        mask = None if corpus.loss_mask is None else corpus.loss_mask[start:stop]
        yield Record(str(path), number, {"text": RawDocument(number, corpus.tokens[start:stop], "", mask)}, "document")
