"""Rows that hold several whole examples or documents. Each epoch has every one once, in new combinations."""

import copy
from typing import NamedTuple

import numpy as np

from glmjax.core.config import BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.flat import boundaries, exclusive_sum, ranges
from glmjax.core.packed import Packed
from glmjax.core.rows import Rows
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import checked
from glmjax.host.examples import Examples
from glmjax.host.loader.excerpts import ExcerptReader, Excerpts, Origin, example_origins
from glmjax.host.loader.joined import closed_documents
from glmjax.host.loader.order import EpochOrder, draw
from glmjax.host.loader.split import Subset
from glmjax.host.packing import PackedExamples
from glmjax.host.planner import PackingPlan
from glmjax.host.ragged import Ragged


def _rows_and_keys(numbers: np.ndarray, size: int, stream: Stream) -> np.ndarray:
    """Return [rows, 3]: each row's place in an epoch of `size` rows, and the two words of that epoch's key."""
    epoch, row = np.divmod(numbers, size)
    keys = draw(stream.fork("partners"), epoch)
    return np.stack([np.where(numbers < 0, -1, row), *np.divmod(keys, 2**32)], 1, dtype=np.int64, casting="unsafe")


def _streams(places: np.ndarray) -> Stream:
    return Stream(*places[:, 1:].T.astype(np.uint32))


class PackedRows:
    """Reads several examples a row."""

    order = EpochOrder

    def __init__(
        self, examples: Examples, part: Subset, config: BaseConfig, stream: Stream, length: int | tuple[int, ...]
    ) -> None:
        if not isinstance(examples, Ragged):
            raise ValueError(f"pack={length} does not apply to these examples, which take a row each; omit it")
        self.examples, self.part, self.config, self.stream = examples, part, config, stream
        chosen = examples if len(part) == len(examples) else examples.subset(part[np.arange(len(part))])
        self.packed = PackedExamples(config, chosen, length)
        self.size = len(self.packed)

    def plan(self, numbers: np.ndarray) -> np.ndarray:
        """Find the examples of each row."""
        places = _rows_and_keys(numbers, self.size, self.stream)
        return self.packed.members(places[:, 0], _streams(places))

    def read(self, plan: np.ndarray) -> Packed:
        """Copy the planned rows out of the examples."""
        return self.packed.rows_of(plan)

    def origins(self, plan: np.ndarray) -> list[list[Origin]]:
        """Name the examples of each row."""
        return [example_origins(self.examples, members) for members in self.part[plan].tolist()]

    def contents(self, numbers: np.ndarray) -> Subset:
        """Return the examples that some rows of one epoch hold."""
        members = self.plan(numbers)
        held = self.part[np.sort(members[members >= 0])]
        return Subset(held, held + 1)

    def only(self, part: Subset) -> "PackedRows":
        """Return a reader that packs just these examples."""
        reader = PackedRows(self.examples, part, self.config, self.stream, self.packed.widths)
        reader.packed.widen_to(self.packed)  # or each batch would be copied, to widen it
        return reader


class Stretches(NamedTuple):
    """Stretches of documents. Each has `targets` ids to predict, after the one at `skip`."""

    document: np.ndarray
    skip: np.ndarray
    targets: np.ndarray


class PackedDocuments(ExcerptReader):
    """Reads rows of whole documents, each closed by `end_id`.

    Only a document longer than a row is cut. Its stretches share one id, so that no target is lost.
    """

    order = EpochOrder

    def __init__(self, corpus: Corpus, part: Subset, end_id: int, stream: Stream, length: int) -> None:
        self.corpus, self.end_id, self.stream, self.width = corpus, end_id, stream, length
        documents = ranges(part.first, part.stop - part.first)
        self._pack(Stretches(documents, np.zeros_like(documents), self._targets(documents).clip(0)))

    def _targets(self, documents: np.ndarray) -> np.ndarray:
        """Return how many ids follow each document's first, with the one that closes it."""
        corpus, starts = self.corpus, checked(self.corpus.starts)
        sizes = starts[documents + 1] - starts[documents] - corpus.closed_by(self.end_id)
        return sizes + (documents == len(corpus) - 1) if corpus.open_ended else sizes

    def _pack(self, text: Stretches) -> None:
        stride = self.width - 1
        counts = -(-text.targets // stride)
        inside = ranges(np.zeros_like(counts), counts) * stride
        self._document, self._skip = text.document.repeat(counts), text.skip.repeat(counts) + inside
        rest = text.targets.repeat(counts) - inside
        closed = text.skip + text.targets == self._targets(text.document)
        self._ends = (rest <= stride) & closed.repeat(counts)
        self._lengths = (rest.clip(0, stride) + 1).astype(np.int32)
        self.size = 0
        if len(rest):
            self._plan = PackingPlan.of([self._lengths], [self.width])
            self.size, self._slots = self._plan.rows, self._plan.columns

    def _members(self, numbers: np.ndarray) -> np.ndarray:
        places = _rows_and_keys(numbers, self.size, self.stream)
        return self._plan.members(places[:, 0], self._slots, _streams(places))

    def contents(self, numbers: np.ndarray) -> Stretches:
        """Return the text that some rows of one epoch hold, with a document's neighbouring stretches joined."""
        members = self._members(numbers)
        held = np.sort(members[members >= 0])
        document, skip, targets = self._document[held], self._skip[held], self._lengths[held] - 1
        follows = (np.diff(document) == 0) & (np.diff(skip) == targets[:-1])
        opens = np.flatnonzero(np.append(True, ~follows))
        return Stretches(document[opens], skip[opens], np.add.reduceat(targets, opens, dtype=np.int64))

    def only(self, text: Stretches) -> "PackedDocuments":
        """Return a reader that packs just this text."""
        reader = copy.copy(self)
        reader._pack(text)
        reader._slots = max(reader._slots, self._slots)  # or each batch would be copied, to widen it
        return reader

    def plan(self, numbers: np.ndarray) -> Excerpts:
        """Find the documents of each row."""
        members = self._members(numbers)
        held = members >= 0
        lengths, chosen = self._lengths[members] * held, members[held]
        at = np.arange(len(numbers))[:, None] * self.width + exclusive_sum(lengths)
        document, ends, bounds = self._document[chosen], self._ends[chosen], boundaries(held.sum(1))
        offset, size = self.corpus.starts[document] + self._skip[chosen], lengths[held] - ends
        return Excerpts(self.width, bounds, lengths.sum(1, dtype=np.int32), document, at[held], offset, size, ends)

    def read(self, excerpts: Excerpts) -> Packed:
        """Copy the planned rows out of the corpus."""
        rows = closed_documents(self.corpus, excerpts, self.end_id)
        held = np.arange(self._slots) < np.diff(excerpts.bounds)[:, None]
        lengths, index = np.zeros(held.shape, np.int32), np.full(held.shape, -1, np.int32)
        lengths[held], index[held] = excerpts.size + excerpts.ends, excerpts.document
        # Always with a mask, so that corpora with and without one can share a batch.
        loss_mask = excerpts.real().reshape(rows.tokens.shape) if rows.loss_mask is None else rows.loss_mask
        examples = Rows(rows.tokens, lengths, index, loss_mask)
        return Packed(examples, {"lengths": lengths.copy()}, rows.index, (self.width,))
