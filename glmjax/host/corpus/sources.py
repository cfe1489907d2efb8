"""What `prepare` reads: data files, and corpora that are already tokenized."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
import reprlib
import uuid
from collections.abc import Generator, Mapping
from pathlib import Path

import numpy as np

from glmjax.core import checks
from glmjax.host.corpus.chunks import RawDocument
from glmjax.host.corpus.locating import describes_corpus
from glmjax.host.corpus.manifest import NAME, UNFINISHED, TokenizerEntry, hash_json
from glmjax.host.corpus.reading import Corpus, check_ids
from glmjax.host.files import BadRecord, BadRecords, Paths, Record, as_paths, data_files, read_records
from glmjax.host.files.paths import is_gzip, is_pipe, named_format
from glmjax.host.tokenizers import Tokenizer

_FIELDS = {"text": ("text", "content", "input_ids", "tokens"), "prompt": "prompt", "loss_mask": "loss_mask"}
_BINARY = ("parquet", "tfrecord", "mindrecord")
_OPTIONAL = ("prompt", "loss_mask")
_new = tuple.__new__


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """How to read the sources.

    Attributes:
        tokenizer: None if the sources hold ids and none was named.
        tokenizer_entry: The manifest's entry for the tokenizer, which a stored corpus can also supply.
    """

    tokenizer: Tokenizer | None
    tokenizer_entry: TokenizerEntry | None
    columns: Mapping[str, str] | None
    encoding: str
    eod_id: int | None


@dataclasses.dataclass
class InputFile:
    """One input of `prepare`: a data file, a `.lazy` folder or a stored corpus.

    Attributes:
        size: Its bytes.
        lines: About the number of its last line, or 0 if unknown. For the progress bar.
        unit: What a document's line number counts. Known once a record has been read.
    """

    path: Path
    sha256: str
    size: int
    lines: int
    corpus: Corpus | None = None
    unit: str = "line"

    @classmethod
    def scan(cls, path: Path) -> "InputFile":
        """Hash a source, so that work is resumed only on the same content."""
        if Corpus.is_at(path):
            corpus = Corpus.open(path)
            corpus.verify()
            sha256 = hash_json([corpus.digest, hashlib.sha256(corpus.tokens.data).hexdigest()])
            return cls(path, sha256, corpus.tokens.nbytes, len(corpus), corpus, "document")
        if is_pipe(path):  # it cannot be read twice, so a random hash keeps it from resuming
            return cls(path, uuid.uuid4().hex, 0, 0)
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
            records = read_records(
                self.path, _FIELDS, optional=_OPTIONAL, columns=options.columns, encoding=options.encoding, skip_bad=bad
            )
        with contextlib.closing(records):
            for record in records:
                _, line, value, self.unit = record
                text = value["text"]
                # A short record costs as much here as in the tokenizer, so plain text skips the general checks.
                if type(text) is str and len(value) == 1 and options.tokenizer is not None and not text.isspace():
                    yield _new(RawDocument, (line, text, "", None))
                    continue
                try:
                    document = _checked(options, _document(record)) if check else _document(record)
                except ValueError as error:
                    bad.add(error if isinstance(error, BadRecord) else record.error(str(error)))
                else:
                    yield document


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


def _integers(field: str, value: object, high: int) -> np.ndarray:
    if isinstance(value, np.ndarray):
        whole = value.ndim == 1 and value.dtype.kind in "iub"
    else:
        whole = isinstance(value, list) and set(map(type, value)) <= ({int, bool} if high == 1 else {int})
    if not whole:
        raise ValueError(f"{field} must be a list of integers, got {reprlib.repr(value)}")
    array = np.asarray(value)
    if array.size and not 0 <= array.min() <= array.max() <= high:
        raise ValueError(f"{field} must lie between 0 and {high}, got {array.min()} to {array.max()}")
    return array.astype(np.int32)


def _document(record: Record) -> RawDocument:
    value = record.value
    if isinstance(value["text"], RawDocument):  # from a corpus, which has been verified whole
        return value["text"]
    if not isinstance(value["text"], list | np.ndarray):
        if "loss_mask" in value:
            raise ValueError("loss_mask goes with ids; put the text that is not scored in prompt")
        return RawDocument(record.line, record.text("text"), record.text("prompt"))
    ids = _integers("the ids", value["text"], checks.INT32_MAX)
    mask = _integers("loss_mask", value["loss_mask"], 1) if "loss_mask" in value else None
    if mask is not None and len(mask) != len(ids):
        raise ValueError(f"there are {len(ids)} ids, but loss_mask has {len(mask)} values")
    if "prompt" in value and len(prompt := _integers("prompt", value["prompt"], checks.INT32_MAX)):
        mask = np.concatenate([np.zeros_like(prompt), np.ones_like(ids) if mask is None else mask])
        ids = np.concatenate([prompt, ids])
    return RawDocument(record.line, ids, loss_mask=mask)


def _checked(options: InputOptions, document: RawDocument) -> RawDocument:
    """Check a document against the tokenizer, and remove its `eod_id`. White space alone counts as empty."""
    line, text, prompt, mask = document
    if isinstance(text, str):
        if options.tokenizer is None:
            raise ValueError("this is text, but earlier documents are ids; name the tokenizer that made them")
        return RawDocument(line, "", prompt) if text.isspace() else document
    if len(text) and (entry := options.tokenizer_entry):
        check_ids(int(text.max()), entry["size"], entry["name"], "it")
    if len(text) and int(text[-1]) == options.eod_id:
        return RawDocument(line, text[:-1], loss_mask=None if mask is None else mask[:-1])
    return document
