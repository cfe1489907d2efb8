"""A corpus: tokenized documents with random access, in a folder, in a Megatron pair or in memory."""

import abc
import functools
import hashlib
import itertools
import operator
import os
from collections.abc import Iterable
from pathlib import Path
from typing import SupportsIndex

import numpy as np

from glmjax.core import checks
from glmjax.core.flat import Ids, boundaries, flatten
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.corpus import locating, megatron
from glmjax.host.corpus.arrays import blocks, damaged, mapped
from glmjax.host.corpus.manifest import Manifest, hash_file, vocabulary_of
from glmjax.host.tokenizers import Tokenizer, load_tokenizer

APPENDED_IDS = 512
"""How many special ids past the tokenizer's own a corpus may hold."""
CHECKED_BYTES = 2**25
"""The largest array that is compared with its hash before a run reads it."""
_SAMPLED_DOCUMENTS = 64


class Corpus(abc.ABC):
    """Documents laid end to end. Get one from `Corpus.open`, `Corpus.from_lists` or `prepare`.

    Attributes:
        tokens: Every id, in one flat read-only array.
        starts: Where each document starts in `tokens`, then the count of tokens, as int64.
        loss_mask: For each token 1 if it is scored and 0 if not, as uint8; None if all are scored.
        vocabulary: The tokenizer's size and terminators, or None if the tokenizer is unknown.
        tokenizer_digest: That tokenizer's `digest`, or None.
        manifest: What `prepare` recorded, or None.
        path: Where the corpus lies, or None if in memory. A corpus on disk pickles as its path.
        eod_id: The id that closes each stored document, if `open` was told of one. See `closed_by`.

    >>> corpus = Corpus.from_lists([[5, 6, 7], [8, 9]])
    >>> corpus
    <corpus in memory: 2 documents, 5 tokens>
    >>> corpus[1].tolist()
    [8, 9]
    """

    tokens: np.ndarray
    starts: np.ndarray
    loss_mask: np.ndarray | None = None
    vocabulary: Vocabulary | None = None
    tokenizer_digest: str | None = None
    manifest: Manifest | None = None
    path: Path | None = None
    eod_id: int | None = None

    @functools.cached_property
    @abc.abstractmethod
    def digest(self) -> str:
        """A hash of the content, which does not depend on paths or times."""

    @staticmethod
    def open(
        path: str | os.PathLike, tokenizer: Tokenizer | str | os.PathLike | None = None, *, eod_id: int | None = None
    ) -> "Corpus":
        """Map a folder that `prepare` wrote, or a plain Megatron pair given by its prefix or either file.

        Args:
            tokenizer: Refused unless it matches the corpus. It gives a plain pair its terminators.
            eod_id: The id that ends each document of a plain pair, where that is not the config's own.
        """
        found, prepared = locating.locate(Path(path).expanduser().absolute())
        corpus = _PreparedCorpus(found) if prepared else _MegatronCorpus(found)
        if eod_id is not None:
            if not corpus._ends_in(checks.integer("eod_id", eod_id)):
                raise ValueError(f"eod_id is {eod_id}, but the documents of {path} do not end in that id")
            corpus.eod_id = int(eod_id)
        if tokenizer is not None:
            corpus._set_tokenizer(tokenizer)
        return corpus

    @staticmethod
    def is_at(path: str | os.PathLike) -> bool:
        """Say whether `path` is for `Corpus.open`, rather than a data file."""
        return locating.is_corpus(Path(path).expanduser())

    @staticmethod
    def from_lists(
        documents: Iterable[Ids],
        loss_masks: Iterable[Ids] | None = None,
        *,
        tokenizer: Tokenizer | str | os.PathLike | None = None,
    ) -> "Corpus":
        """Hold documents in memory. Leave out ENC and eos: the loader adds them."""
        corpus = _MemoryCorpus(documents, loss_masks)
        if tokenizer is not None:
            corpus._set_tokenizer(tokenizer)
        return corpus

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, document: int) -> np.ndarray:
        """Return a document's ids as they are stored."""
        document = self._number(document)
        return self.tokens[self.starts[document] : self.starts[document + 1]]

    def __repr__(self) -> str:
        return f"<corpus {self.path or 'in memory'}: {len(self):,} documents, {len(self.tokens):,} tokens>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if self.path is None:
            return super().__reduce_ex__(protocol)
        return _reopen, (self.path, self.digest, self.vocabulary, self.tokenizer_digest, self.eod_id)

    def origin(self, document: int) -> str:
        """Say where a document came from, such as "news.jsonl, line 97"."""
        return f"{self.path.name + ', ' if self.path else ''}document {self._number(document)}"

    def closed_by(self, end_id: int) -> bool:
        """Say whether each stored document's last token is an end marker, for which the loader puts `end_id`.

        That is so if `open` was given `eod_id`, or if the documents end in `end_id` itself, as those of
        Megatron's `--append-eod` do.
        """
        return self.eod_id is not None or self._ends_in(end_id)

    def check_tokenizer(self, tokenizer: Tokenizer) -> None:
        """Refuse a tokenizer other than the one that made this corpus or, if that is unknown, one too small."""
        if self.manifest and (entry := self.manifest.tokenizer):
            if entry["sha256"] != tokenizer.digest:
                raise ValueError(
                    f"{self.path} was made with the tokenizer {entry['name']} (hash {entry['sha256'][:12]}), not with "
                    f"{tokenizer.name} (hash {tokenizer.digest[:12]}); give that tokenizer, or prepare the text again"
                )
            return
        step = max(2**12, len(self.tokens) // _SAMPLED_DOCUMENTS)
        runs = (self.tokens[start : start + 2**12] for start in range(0, len(self.tokens), step))
        largest = max((int(run.max()) for run in runs), default=0)
        check_ids(largest, tokenizer.vocabulary.size, tokenizer.name, self.path or "the corpus")

    def verify(self) -> None:
        """Read everything, and raise if it is damaged. Opening checks only the files' sizes."""
        for start, stop in blocks(len(self.tokens)):
            low, high = int(self.tokens[start:stop].min()), int(self.tokens[start:stop].max())
            if low < 0 or high > checks.INT32_MAX:
                raise damaged(self.path or Path("the corpus"), f"it holds ids from {low} to {high}")
        self.starts  # noqa: B018 (a plain pair checks its index here)

    def spot_check(self) -> None:  # noqa: B027 (only a prepared corpus has hashes to compare with)
        """Check the hashes of the arrays that are small enough to check at once."""

    def _set_tokenizer(self, source: Tokenizer | str | os.PathLike) -> None:
        tokenizer = load_tokenizer(source)
        self.check_tokenizer(tokenizer)
        self.vocabulary, self.tokenizer_digest = self.vocabulary or tokenizer.vocabulary, tokenizer.digest

    def _ends_in(self, id_: int) -> bool:
        sample = np.linspace(0, len(self) - 1, min(len(self), _SAMPLED_DOCUMENTS)).astype(np.int64)
        stops = self.starts[sample + 1]
        stops = stops[stops > self.starts[sample]]
        return bool(len(stops) and (self.tokens[stops - 1] == id_).all())

    def _number(self, document: int) -> int:
        if not -len(self) <= operator.index(document) < len(self):
            raise IndexError(f"there is no document {document} in a corpus of {len(self):,}")
        return int(document) % len(self)


def check_ids(largest: int, size: int, name: str, where: object) -> None:
    """Refuse an id that neither the tokenizer nor the special ids appended to it can explain."""
    if largest >= size + APPENDED_IDS:
        raise ValueError(
            f"{where} holds the id {largest}, but the tokenizer {name} has only {size} ids; "
            "give the tokenizer that made it"
        )


def _reopen(
    path: Path, digest: str, vocabulary: Vocabulary | None, tokenizer: str | None, eod_id: int | None
) -> Corpus:
    corpus = Corpus.open(path, eod_id=eod_id)
    if corpus.digest != digest:
        raise ValueError(f"{path} has changed since it was opened")
    corpus.vocabulary, corpus.tokenizer_digest = vocabulary, tokenizer
    return corpus


class _PreparedCorpus(Corpus):
    path: Path
    manifest: Manifest

    def __init__(self, folder: Path) -> None:
        self.path, self.manifest = folder, Manifest.read(folder)
        self.vocabulary, self._checked = vocabulary_of(self.manifest.tokenizer), False
        self.tokenizer_digest = self.manifest.tokenizer["sha256"] if self.manifest.tokenizer else None
        documents, tokens = self.manifest.documents, self.manifest.tokens
        self.tokens = mapped(self._file("bin"), np.dtype(self.manifest.dtype).newbyteorder("<"), tokens)
        self.starts = mapped(self._file("starts"), "<i8", documents + 1)
        self._lines = mapped(self._file("lines"), "<i8", documents)
        if "mask" in self.manifest.sha256:
            self.loss_mask = mapped(self._file("mask"), np.uint8, tokens)
        if self.starts[0] != 0 or self.starts[-1] != tokens:
            raise damaged(self._file("starts"), f"it does not run from 0 to {tokens:,}")

    def _file(self, suffix: str) -> Path:
        return self.path / f"{self.manifest.prefix}.{suffix}"

    @functools.cached_property
    def digest(self) -> str:
        return self.manifest.digest

    def origin(self, document: int) -> str:
        document, sources = self._number(document), self.manifest.sources
        stops = itertools.accumulate(source["documents"] for source in sources)
        source = next(source for source, stop in zip(sources, stops, strict=True) if document < stop)
        return f"{source['name']}, {source['unit']} {self._lines[document]}"

    def verify(self) -> None:
        for suffix in self.manifest.sha256:
            self._compare(suffix, hash_file(self._file(suffix)))

    def spot_check(self) -> None:
        arrays = {"bin": self.tokens, "starts": self.starts, "mask": self.loss_mask}
        for suffix in () if self._checked else self.manifest.sha256:
            if (array := arrays.get(suffix)) is not None and array.nbytes <= CHECKED_BYTES:
                self._compare(suffix, hashlib.sha256(array.data).hexdigest())
        self._checked = True

    def _compare(self, suffix: str, found: str) -> None:
        if found != self.manifest.sha256[suffix]:
            raise damaged(self._file(suffix), "its hash is not the one in the manifest")


class _MegatronCorpus(megatron.MegatronPair, Corpus):
    path: Path
    starts: np.ndarray

    def __len__(self) -> int:
        return len(self.boundaries) - 1  # without `starts`, which reads the whole index


class _MemoryCorpus(Corpus):
    def __init__(self, documents: Iterable[Ids], loss_masks: Iterable[Ids] | None) -> None:
        self.tokens, lengths = flatten("documents", documents)
        self.tokens.flags.writeable = False
        self.starts = boundaries(lengths)
        if loss_masks is not None:
            flags, counts = flatten("loss_masks", map(np.asarray, loss_masks))
            for number, (ids, mask) in enumerate(itertools.zip_longest(lengths.tolist(), counts.tolist())):
                if ids != mask:
                    raise ValueError(f"documents[{number}] has {ids} ids, but loss_masks[{number}] has {mask} values")
            if flags.max(initial=0) > 1:
                number = int(self.starts.searchsorted(flags.argmax(), "right")) - 1
                raise ValueError(f"loss_masks[{number}] must lie between 0 and 1, got {flags.max()}")
            self.loss_mask = flags.astype(np.uint8)

    @functools.cached_property
    def digest(self) -> str:
        arrays = (self.starts, self.tokens, self.loss_mask)
        hashes = (hashlib.sha256(array.data).digest() for array in arrays if array is not None)
        return hashlib.sha256(b"".join(hashes)).hexdigest()
