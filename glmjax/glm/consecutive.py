"""GLM's rows for evaluation and for epochs: consecutive stretches, which hold each token of the text once.

The documents lie end to end, with places for eos and ENC between them. Cuts fall at even steps, and each then moves
back to a sentence's start if one is near. So a row follows from its own two cuts, and any row is as quick to find.
"""

from typing import NamedTuple

import numpy as np

from glmjax.core.draws import Stream, chance
from glmjax.core.flat import boundaries, ranges
from glmjax.glm.config import Config
from glmjax.glm.corpus_text import CorpusText
from glmjax.glm.own import OwnConfig
from glmjax.glm.rows import ExactRows
from glmjax.glm.sizes import SHORTEST_CROP
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import check
from glmjax.host.loader.excerpts import Excerpts, JoinedText
from glmjax.host.loader.order import Order, draw
from glmjax.host.loader.split import Subset

_MARKERS = 2
"""An ENC and an eos."""
_SLACK = 12
"""A cut moves back by up to a row's length divided by this. Changing it changes batches."""
_BLOCKS_AT_ONCE = 2**16


class _Blocks(NamedTuple):
    """Where some blocks of documents start and stop in the joined text, the step between their cuts, and their rows."""

    start: np.ndarray
    stop: np.ndarray
    step: np.ndarray
    rows: np.ndarray


def _sure_text(config: Config) -> tuple[int, int]:
    """Return the longest row of which no blanks displace a token, and what each further document takes from that.

    A full row has no more blanks than its table holds. Nor has it more than its quota of tokens, two for rounding
    and wrapping around, and one for each document's end and each further crop. Such a crop also adds an ENC.
    """
    if not config.full_rows:
        return config.seq_length, 0
    shares, cost = config.shares, config.span_cost
    cuts = (config.seq_length - 1) // SHORTEST_CROP - 1 if config.short_seq_prob else 0
    width = config.seq_length - cuts
    ratio = max(bool(shares["bert"]) * config.bert_ratio, bool(shares["sentence"]) * config.gap_sentence_ratio)
    by_quota = int((width - (2 + cuts) * cost) / (1 + cost * ratio))
    length, reserve = max((width - cost * config.room.spans, 0), (by_quota, cost))
    if length <= _MARKERS:
        raise ValueError(
            f"full rows of seq_length={config.seq_length} cannot hold every token and its blanks; raise it"
        )
    return length, reserve


def _most_documents(config: Config, length: int) -> int | None:
    """Return how many documents a row may hold, or None if as many as fit."""
    if config.sample_one_document and not config.full_rows:
        return 1
    return config.room.segments if config.isolates and config.room.segments < (length + 1) // 3 else None


class ConsecutiveRows(CorpusText):
    """Reads rows `ENC … eos ENC … eos` in the stored order. One that goes on with a document opens with ENC too.

    Where a row may hold only so many documents, each block of so many is cut on its own. Otherwise there is one block.
    """

    order = Order

    def __init__(self, corpus: Corpus, part: Subset, config: Config, stream: Stream) -> None:
        super().__init__(corpus, config)
        self._coins = stream.fork("cut")
        if config.full_rows and config.span_cost and isinstance(config, OwnConfig):
            raise ValueError(
                "full rows cannot hold every token beside the blanks of your own objectives; for evaluation or "
                "epochs, use config.replace(full_rows=False), or train with order='sampled'"
            )
        length, reserve = _sure_text(config)
        self.text = JoinedText(corpus, part, gap=_MARKERS + reserve - self.closed)
        at_sentences = self.has_sentences and config.non_sentence_start < 1 and not config.full_rows
        self._slack = length // _SLACK * at_sentences  # full rows would rather be full

        self._longest_step, self._between = length - _MARKERS - self._slack, _MARKERS + reserve
        self._block_size = _most_documents(config, length) or len(part)

        blocks = -(-len(part) // self._block_size)
        self._first_row = np.zeros(blocks + 1, np.int64)
        for first in range(0, blocks, _BLOCKS_AT_ONCE):
            some = np.arange(first, min(first + _BLOCKS_AT_ONCE, blocks))
            self._first_row[some + 1] = self._first_row[first] + self._measure(some).rows.cumsum()
        self.size = int(self._first_row[-1])

    def _measure(self, blocks: np.ndarray) -> _Blocks:
        part, first = self.text.part, blocks * self._block_size
        last = np.minimum(first + self._block_size, len(part)) - 1
        start, stop = self.text.places(first).clip(0), self.text.places(last) + self.extents(part[last])[1]
        has_text = stop - start > (last - first) * self._between
        rest = np.maximum(stop - start - self._slack, 1)  # a block's first cut stays where it is
        rows = -(-rest // self._longest_step)
        return _Blocks(start, stop, -(-rest // rows), rows * has_text)

    def _cuts(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return [2, rows] for the rows' starts and stops: the document's number in the part, and the offset in it."""
        block = self._first_row.searchsorted(numbers, "right") - 1
        nth = numbers - self._first_row[block] + np.arange(2)[:, None]
        start, stop, step, _ = self._measure(block if len(self._first_row) > 2 else block[:1])
        places = np.where(nth > 0, np.minimum(start + self._slack + nth * step, stop), start)
        document, member, skip = self.text.find(places.ravel())
        if self._slack:
            offset, size = self.extents(document)
            moves = (skip < size) & ((start < places) & (places < stop)).ravel()
            if self.config.non_sentence_start:
                moves &= ~chance(draw(self._coins, places.ravel()).astype(np.uint32), self.config.non_sentence_start)
            back = self.distance(offset + skip - 1, -1, np.minimum(skip, self._slack + 1) * moves)
            skip -= back * (back <= self._slack)
        return member.reshape(places.shape), skip.reshape(places.shape)

    def plan(self, numbers: np.ndarray) -> Excerpts:
        """Find the stretches between each row's cuts."""
        (first, last), (skip, stop) = self._cuts(np.maximum(numbers, 0))
        counts = (last + 1 - first) * (numbers >= 0)
        row, member = np.arange(len(numbers)).repeat(counts), ranges(first, counts)
        document = self.text.part[member]
        check(self.text.starts, document, 2)
        offset, whole = self.extents(document)
        begin, end = skip[row] * (member == first[row]), np.where(member == last[row], stop[row], whole)
        size = np.minimum(end, whole) - begin
        kept = size > 0  # a cut may fall between two documents
        row, size, ends = row[kept], size[kept], (end >= whole)[kept]
        bounds, before = boundaries(np.bincount(row, minlength=len(numbers))), boundaries(1 + size + ends)
        width, row_starts = self.config.seq_length, before[bounds]
        at = row * width + before[:-1] - row_starts[row] + 1
        lengths = np.diff(row_starts).astype(np.int32)
        return Excerpts(width, bounds, lengths, document[kept], at, (offset + begin)[kept], size, ends)

    def read(self, excerpts: Excerpts) -> ExactRows:
        return ExactRows(**vars(super().read(excerpts)))
