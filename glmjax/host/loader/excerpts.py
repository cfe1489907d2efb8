"""Rows as stretches of a corpus: finding documents by token offset, and copying the stretches out."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from glmjax.core.flat import boundaries
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import check
from glmjax.host.examples import Examples
from glmjax.host.loader.split import Subset


class Origin(NamedTuple):
    """Where a row, or a stretch of one, came from.

    Attributes:
        where: The file and line, as far as they are known.
        document: The number of the document or example in its source.
        start, stop: The document's tokens that the row holds. None for an example.
        source: The source's name in a `Mixture`.
    """

    where: str
    document: int
    start: int | None = None
    stop: int | None = None
    source: str | None = None

    def __str__(self) -> str:
        source = "" if self.source is None else f"source {self.source}: "
        stretch = "" if self.start is None else f" (document {self.document}, tokens {self.start}:{self.stop})"
        return f"{source}{self.where}{stretch}"


def example_origins(examples: Examples, numbers: list[int]) -> list[Origin]:
    """Name some examples. Filler, -1, has no origin."""
    return [Origin(examples.origin(number), number) for number in numbers if number >= 0]


class JoinedText:
    """The documents of a part of a corpus, laid end to end with `gap` places for markers after each.

    Attributes:
        size: How many places there are: tokens and gaps together.
    """

    def __init__(self, corpus: Corpus, part: Subset, gap: int = 0) -> None:
        self.corpus, self.part, self.gap = corpus, part, gap
        self.tokens, self.starts = corpus.tokens, corpus.starts
        check(self.starts, np.concatenate([part.first, part.stop]))
        stored = self._stored(part.first)
        self._before = boundaries(self._stored(part.stop) - stored) - part.skip
        self._skipped = stored - self._before[:-1]
        self.size = int(self._before[-1])

    def _stored(self, documents: np.ndarray) -> np.ndarray:
        """Return where documents would start if the part were the whole corpus."""
        return self.starts[documents] + documents * self.gap if self.gap else self.starts[documents]

    def places(self, members: np.ndarray) -> np.ndarray:
        """Return where the part's n-th documents start. The first starts before 0 by the part's `skip`."""
        documents = self.part[members]
        check(self.starts, documents, 2)
        return self._stored(documents) - self._skipped[self.part.before.searchsorted(members, "right") - 1]

    def find(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each place its document, that document's number in the part, and the offset in it."""
        run = self._before.searchsorted(places, "right") - 1
        places = places + self._skipped[run]
        first, last = self.part.first[run], self.part.stop[run] - 1
        # All places bisect in step, which overlaps their cache misses and needs no array of `_stored`.
        documents = first.copy()
        for bit in reversed(range(int((last - first).max(initial=0)).bit_length())):
            probe = np.minimum(documents + (1 << bit), last)
            np.maximum(documents, probe * (self._stored(probe) <= places), out=documents)
        check(self.starts, documents, 2)  # a search that damage misleads ends beside the damage
        return documents, documents - first + self.part.before[run], places - self._stored(documents)


_FEW_EXCERPTS = 64
"""Up to this many, copying excerpts one by one beats sorting them by size."""


@functools.lru_cache(maxsize=256)
def _item(size: int) -> np.dtype:
    """Return the type of an item of `size` bytes, which takes longer to make than a gather of such items."""
    return np.dtype((np.void, size))


def windows(values: np.ndarray, width: int) -> np.ndarray:
    """View every `width` consecutive values as one item, so that indexing copies whole stretches."""
    return np.ndarray(len(values) - width + 1, _item(width * values.itemsize), values, 0, values.strides)


@dataclasses.dataclass(frozen=True)
class Excerpts:
    """The stretches of documents that make up some rows. Those of a row are together, in order.

    Attributes:
        bounds: Row r has the excerpts from `bounds[r]` to `bounds[r + 1]`.
        lengths: Each row's length, with what the reader puts between the excerpts.
        at: Where an excerpt begins in the flattened rows.
        offset: Where it begins in the corpus's tokens.
        size: How many tokens it has.
        ends: Whether the row goes on to its document's end.
    """

    width: int
    bounds: np.ndarray
    lengths: np.ndarray
    document: np.ndarray
    at: np.ndarray
    offset: np.ndarray
    size: np.ndarray
    ends: np.ndarray

    def __getitem__(self, rows: slice) -> "Excerpts":
        bounds = self.bounds[rows.start : rows.stop + 1]
        own = slice(bounds[0], bounds[-1])
        at = self.at[own] - rows.start * self.width
        return Excerpts(
            self.width,
            bounds - bounds[0],
            self.lengths[rows],
            self.document[own],
            at,
            self.offset[own],
            self.size[own],
            self.ends[own],
        )

    def copy(self, values: np.ndarray) -> np.ndarray:
        """Return the flattened rows, with the excerpts of `values` in place and 0 elsewhere. Damage is an error.

        Two windows of the same power of two cover an excerpt exactly, one from each end. So there is
        one gather for each power of two, however many excerpts there are, and no index for each token.
        """
        check(values, self.offset, self.size)
        rows = np.zeros(len(self.lengths) * self.width, values.dtype)
        if len(self.size) <= _FEW_EXCERPTS:
            for place, first, size in zip(self.at.tolist(), self.offset.tolist(), self.size.tolist(), strict=True):
                rows[place : place + size] = values[first : first + size]
            return rows
        bits = np.frexp(self.size)[1].astype(np.uint8)
        order = bits.argsort(kind="stable")
        shifts = np.zeros((len(order), 2), np.int64)
        shifts[:, 1] = (self.size - (np.int64(1) << bits >> 1))[order]
        at, offset = (self.at[order, None] + shifts).ravel(), (self.offset[order, None] + shifts).ravel()
        edges = (2 * np.bincount(bits).cumsum()).tolist()
        for power in range(len(edges) - 1):
            if (start := edges[power]) < (stop := edges[power + 1]):
                windows(rows, 1 << power)[at[start:stop]] = windows(values, 1 << power)[offset[start:stop]]
        return rows

    def origins(self, corpus: Corpus) -> list[list[Origin]]:
        """Name the excerpts of each row."""
        start = self.offset - corpus.starts[self.document]
        stretches = zip(self.document.tolist(), start.tolist(), (start + self.size).tolist(), strict=True)
        named = [Origin(corpus.origin(document), document, *tokens) for document, *tokens in stretches]
        return [named[first:stop] for first, stop in zip(self.bounds, self.bounds[1:], strict=False)]

    def real(self) -> np.ndarray:
        """Return the flattened rows as bools that are true within each row's length."""
        ramp = np.arange(2 * self.width) < self.width
        return windows(ramp, self.width)[self.width - self.lengths].view(bool)


class ExcerptReader:
    """Base of the readers whose plan is `Excerpts` of a corpus."""

    corpus: Corpus

    def origins(self, excerpts: Excerpts) -> list[list[Origin]]:
        """Name the stretches of each row."""
        return excerpts.origins(self.corpus)
