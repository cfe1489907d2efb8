"""A corpus: tokenized documents with random access, in a folder, in a Megatron pair, in a flat file or in memory."""

import functools
import hashlib
import itertools
import operator
import os
from collections.abc import Iterable
from pathlib import Path
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from glmjax.core import checks
from glmjax.core.flat import Ids, boundaries, flatten
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.corpus import flat, locating, megatron
from glmjax.host.corpus.arrays import blocks, damaged
from glmjax.host.corpus.checksums import check, checked
from glmjax.host.corpus.manifest import APPENDED_IDS, Manifest, vocabulary_of
from glmjax.host.corpus.prepared import PreparedFiles
from glmjax.host.files.remote import as_path
from glmjax.host.tokenizers import AnyTokenizer, Tokenizer, load_tokenizer

_SAMPLED_DOCUMENTS = 64
_HASHED_RUNS, _HASHED_TOKENS = 256, 2**14


class Corpus:
    """Documents laid end to end. Get one from `Corpus.open`, `Corpus.from_lists` or `prepare`.

    Attributes:
        tokens: Every id, in one flat read-only array. Only indexing the corpus, or a loader, checks them for damage.
        starts: Where each document starts in `tokens`, then the count of tokens, as int64.
        loss_mask: For each token 1 if it is scored and 0 if not, as uint8; None if all are scored.
        vocabulary: The tokenizer's size and terminators, or None if the tokenizer is unknown.
        tokenizer_digest: That tokenizer's `digest`, or None.
        manifest: What `prepare` recorded, or None.
        path: Where the corpus lies, or None if in memory. A corpus on disk pickles as its path.
        eod_id: The id that closes each stored document, if `open` was told of one. See `closed_by`.
        open_ended: Whether the last document lacks that id, as where a flat file stops in the middle of a text.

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
    open_ended = False

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the content, which does not depend on paths or times.

        Of a Megatron pair or a flat file it covers every document's length and, past 2**22, a sample of the tokens.
        """
        digest = hashlib.sha256(self.starts.data)
        for start in range(0, len(self.tokens), max(_HASHED_TOKENS, len(self.tokens) // _HASHED_RUNS)):
            digest.update(self.tokens[start : start + _HASHED_TOKENS].astype("<i4").data)
        return digest.hexdigest()

    @staticmethod
    def open(
        path: str | os.PathLike,
        tokenizer: AnyTokenizer | None = None,
        *,
        eod_id: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> "Corpus":
        """Map a folder that `prepare` wrote, a Megatron pair given by its prefix or either file, or a flat token file.

        A flat file is a `.npy` array or a `.bin` file of bare ids. Opening reads it once, to find its documents.
        A URL is downloaded once, to `glmjax/downloads` in the user's cache folder.

        Args:
            tokenizer: Refused unless it matches the corpus. It gives a pair or a flat file its terminators.
            eod_id: The id that ends each document of a flat file, or of a pair where that is not the config's own.
                Without it, each row of a two-dimensional array is a document.
            dtype: The type of the ids in a flat file that does not state it, such as "uint16".

        >>> np.save("ids.npy", [5, 6, 0, 7, 0])
        >>> [ids.tolist() for ids in Corpus.open("ids.npy", eod_id=0)]
        [[5, 6, 0], [7, 0]]
        """
        eod_id = None if eod_id is None else checks.integer("eod_id", eod_id)
        stated = None if dtype is None else flat.integer_type(dtype)
        found, kind = locating.locate(locating.on_disk(as_path(path)).absolute())
        corpus: Corpus
        if kind == "flat":
            corpus = _FlatCorpus(found, eod_id, stated)
        else:
            corpus = _PreparedCorpus(found) if kind == "prepared" else _MegatronCorpus(found)
            if eod_id is not None and not corpus._ends_in(eod_id):
                raise ValueError(f"eod_id is {eod_id}, but the documents of {as_path(path)} do not end in that id")
        if stated is not None and stated != corpus.tokens.dtype:
            raise ValueError(
                f"dtype is {stated}, but {as_path(path)} says that it holds {corpus.tokens.dtype}; leave dtype out"
            )
        corpus.eod_id = eod_id
        if tokenizer is not None:
            corpus._set_tokenizer(tokenizer)
        return corpus

    @staticmethod
    def is_at(path: str | os.PathLike) -> bool:
        """Say whether `path` is for `Corpus.open`, rather than a data file."""
        return locating.is_corpus(as_path(path))

    @staticmethod
    def from_lists(
        documents: Iterable[Ids],
        loss_masks: Iterable[Ids] | None = None,
        *,
        tokenizer: AnyTokenizer | None = None,
    ) -> "Corpus":
        """Hold documents in memory. Leave out ENC and eos: the loader adds them."""
        corpus = _MemoryCorpus(documents, loss_masks)
        if tokenizer is not None:
            corpus._set_tokenizer(tokenizer)
        return corpus

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, document: int) -> np.ndarray:
        """Return a document's ids as they are stored, or raise if they are damaged."""
        document = self._number(document)
        start, stop = checked(self.starts, document, document + 2).tolist()
        if self.loss_mask is not None:
            checked(self.loss_mask, start, stop)
        return checked(self.tokens, start, stop)

    def __repr__(self) -> str:
        return f"<corpus {self.path or 'in memory'}: {len(self):,} documents, {len(self.tokens):,} tokens>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if self.path is None:
            return super().__reduce_ex__(protocol)
        return _reopen, (self.path, self.digest, self.vocabulary, self.tokenizer_digest, self.eod_id, self.tokens.dtype)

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
            if not tokenizer.made(entry):
                raise ValueError(
                    f"{self.path} was made with the tokenizer {entry['name']} (hash {entry['sha256'][:12]}), not with "
                    f"{tokenizer.name} (hash {tokenizer.digest[:12]}); give that tokenizer, or prepare the text again"
                )
            return
        step = max(2**12, len(self.tokens) // _SAMPLED_DOCUMENTS)
        runs = (checked(self.tokens, start, start + 2**12) for start in range(0, len(self.tokens), step))
        largest = max((int(run.max()) for run in runs), default=0)
        check_ids(largest, tokenizer.vocabulary.size, tokenizer.name, self.path or "the corpus")

    def verify(self) -> None:
        """Read everything, and raise if it is damaged. Opening checks only the files' sizes."""
        for start, stop in blocks(len(self.tokens)):
            low, high = int(self.tokens[start:stop].min()), int(self.tokens[start:stop].max())
            if low < 0 or high > checks.INT32_MAX:
                raise damaged(self.path or Path("the corpus"), f"it holds ids from {low} to {high}")
        self.starts  # noqa: B018 (a plain pair checks its index here)

    def spot_check(self) -> None:
        """Check as much as can be checked at once, before a run starts."""

    def _set_tokenizer(self, source: AnyTokenizer) -> None:
        tokenizer = load_tokenizer(source)
        self.check_tokenizer(tokenizer)
        self.vocabulary, self.tokenizer_digest = Vocabulary.of(self, tokenizer), tokenizer.digest

    def _ends_in(self, id_: int) -> bool:
        sample = np.linspace(0, len(self) - 1, min(len(self), _SAMPLED_DOCUMENTS)).astype(np.int64)
        check(self.starts, sample, 2)
        stops = self.starts[sample + 1]
        stops = stops[stops > self.starts[sample]]
        check(self.tokens, stops - 1)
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
    path: Path, digest: str, vocabulary: Vocabulary | None, tokenizer: str | None, eod_id: int | None, dtype: np.dtype
) -> Corpus:
    corpus = Corpus.open(path, eod_id=eod_id, dtype=dtype)
    if corpus.digest != digest:
        raise ValueError(f"{path} has changed since it was opened")
    corpus.vocabulary, corpus.tokenizer_digest = vocabulary, tokenizer
    return corpus


class _PreparedCorpus(Corpus):
    path: Path
    manifest: Manifest

    def __init__(self, folder: Path) -> None:
        self.path, self.manifest = folder, Manifest.read(folder)
        self.vocabulary = vocabulary_of(self.manifest.tokenizer)
        self.tokenizer_digest = self.manifest.tokenizer["sha256"] if self.manifest.tokenizer else None
        self._files = PreparedFiles(folder, self.manifest)
        self._files.check_ends()
        arrays = self._files.arrays
        self.tokens, self.starts, self.loss_mask = arrays["bin"], arrays["starts"], arrays.get("mask")

    @functools.cached_property
    def digest(self) -> str:
        return self.manifest.digest

    def origin(self, document: int) -> str:
        document, sources = self._number(document), self.manifest.sources
        stops = itertools.accumulate(source["documents"] for source in sources)
        source = next(source for source, stop in zip(sources, stops, strict=True) if document < stop)
        return f"{source['name']}, {source['unit']} {self._files.line(document)}"

    def verify(self) -> None:
        self._files.check_hashes()
        if (sums := self._files.path("sums")).exists() and not self._files.has_sums():
            raise ValueError(f"{sums} is cut or damaged, but the corpus is whole; remove it, or run prepare again")

    def spot_check(self) -> None:
        self._files.check_small()


class _MegatronCorpus(megatron.MegatronPair, Corpus):
    path: Path
    starts: np.ndarray

    def __len__(self) -> int:
        return self.documents  # without `starts`, which reads the whole index

    def verify(self) -> None:
        self.spot_check()
        super().verify()

    def spot_check(self) -> None:
        self.refuse_media()


class _FlatCorpus(Corpus):
    def __init__(self, path: Path, eod_id: int | None, dtype: np.dtype | None) -> None:
        self.path, (self.tokens, self.starts) = path, flat.read_flat(path, eod_id, dtype)
        self.open_ended = eod_id is not None and int(self.tokens[-1]) != eod_id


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
