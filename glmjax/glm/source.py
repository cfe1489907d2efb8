"""GLM's pre-training rows, drawn for many rows at once.

A row opens with a document picked in proportion to its length. A long document gives a stretch that
begins and ends near sentence ends. A short one is followed by further picks until the row is full.
"""

import numpy as np

from glmjax.core.draws import Stream, chance
from glmjax.core.flat import boundaries
from glmjax.glm.config import Config
from glmjax.glm.consecutive import ConsecutiveRows
from glmjax.glm.corpus_text import CorpusText
from glmjax.glm.sizes import SHORT_SENTENCE
from glmjax.host.corpus import Corpus
from glmjax.host.loader.excerpts import Excerpts, JoinedText
from glmjax.host.loader.order import SampledOrder, draw
from glmjax.host.loader.split import Subset

START, COINS, FIRST_PICK = range(3)
"""The slots of a row's draws. Its k-th document is picked by slot `FIRST_PICK + k`."""
_SPARE_PICKS = 512
"""About as many picks as cost one more round of NumPy calls. How many are made at once changes no row."""


def _usual_text(config: Config) -> int:
    """Return about how many of a row's tokens reach the batch. In a full row, the blanks' markers displace the last."""
    if not config.full_rows:
        return config.seq_length
    weights = config.span_length_weights
    spans_per_token = max(
        bool(config.shares["bert"]) * config.bert_ratio / np.dot(weights, np.arange(1, len(weights) + 1)),
        bool(config.shares["sentence"]) * config.gap_sentence_ratio / SHORT_SENTENCE,
    )
    return max(int((config.seq_length - config.span_cost) / (1 + config.span_cost * spans_per_token)), 3)


class GlmRows(CorpusText):
    """Reads rows `ENC … eos ENC … eos` of at most `seq_length` tokens. A row's number seeds its draws."""

    order = SampledOrder

    def __init__(self, corpus: Corpus, part: Subset, config: Config, stream: Stream, shards: int = 1) -> None:
        super().__init__(corpus, config)
        self.stream, self.shards = stream, shards
        self.text = JoinedText(corpus, part)
        self.size = max(-(-self.text.size // config.seq_length), shards) if self.text.size >= shards else 0
        self._slots = stream.fork("slot", np.arange(FIRST_PICK + config.seq_length // 2 + 1))
        self._stretch = _usual_text(config)

    def exact(self, evaluation: bool) -> ConsecutiveRows:
        """Return the reader of rows that hold each token once, which serves evaluation and training alike."""
        return ConsecutiveRows(self.corpus, self.text.part, self.config, self.stream)

    def draws(self, numbers: np.ndarray, slots: slice) -> np.ndarray:
        """Return uint64 draws [slots, rows]."""
        return draw(Stream(self._slots.k0[slots, None], self._slots.k1[slots, None]), numbers)

    def plan(self, numbers: np.ndarray) -> Excerpts:
        """Decide which stretches each row holds. Only tokens beside the cuts are read."""
        width = self.config.seq_length
        row, column, document, offset, size = self._pick_documents(numbers)
        ends = column + size + 2 <= width
        cut = np.flatnonzero(~ends)
        space = width - column[cut]
        size[cut] = (space if self.config.full_rows else self._trim(offset[cut], space)) - 1
        lengths = np.bincount(row, 1 + size + ends, len(numbers)).astype(np.int32)
        bounds = boundaries(np.bincount(row, minlength=len(numbers)))
        return Excerpts(width, bounds, lengths, document, row * width + column + 1, offset, size, ends)

    def _pick_documents(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Pick documents until each row is full. Return their row, column, number, offset and size."""
        width = self.config.seq_length
        row = np.flatnonzero(numbers >= 0)
        used, slot, count = np.zeros_like(row), FIRST_PICK, 1 + _SPARE_PICKS // len(numbers)
        only_one = self.config.sample_one_document and not self.config.full_rows
        count = 1 if only_one else count
        found = []
        while True:
            documents = self._pick(numbers[row], slice(slot, slot + count))
            offset, size = self.extents(documents)
            taken = size + 2
            if slot == FIRST_PICK:
                long = np.flatnonzero(size[0] + 1 >= self._stretch)
                skip = self._start(numbers[row[long]], offset[0, long], size[0, long])
                offset[0, long] += skip
                size[0, long] -= skip
                if self.config.full_rows:  # otherwise a long document is alone in its row, however little is left
                    taken = size + 2
            after = used + taken.cumsum(0)
            column = after - taken
            fits = np.flatnonzero(column < width)
            found.append([row[fits % len(row)], *(field.take(fits) for field in (column, documents, offset, size))])
            unfilled = np.flatnonzero(after[-1] < width)
            if only_one or not len(unfilled):
                break
            row, used, slot = row[unfilled], after[-1, unfilled], slot + count
            count = int((width - used.mean()) / np.minimum(size + 2, width).mean()) + 1 + _SPARE_PICKS // len(row)
        fields = [np.concatenate(field) for field in zip(*found, strict=True)]
        order = fields[0].astype(np.min_scalar_type(len(numbers))).argsort(kind="stable")
        return [field[order] for field in fields]

    def _pick(self, numbers: np.ndarray, slots: slice) -> np.ndarray:
        """Pick documents in proportion to their length, each from the shard of its row."""
        draws, size = self.draws(numbers, slots), self.text.size
        if self.shards == 1:
            return self.text.find((draws % np.uint64(size)).astype(np.int64))[0]
        shard = numbers % self.shards
        low, high = shard * size // self.shards, (shard + 1) * size // self.shards
        return self.text.find(low + (draws % (high - low).astype(np.uint64)).astype(np.int64))[0]

    def _start(self, numbers: np.ndarray, offset: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Return how many tokens to skip of documents that are too long for a row. The latest start shows their end."""
        width = self._stretch
        bits, coins = self.draws(numbers, slice(START, COINS + 1))
        start = (bits % (size + 2 - width).astype(np.uint64)).astype(np.int64)
        moves = ~chance((coins >> 32).astype(np.uint32), self.config.non_sentence_start) & self.has_sentences
        leftwards = chance(coins.astype(np.uint32), 0.5)
        left, right = np.flatnonzero(moves & leftwards), np.flatnonzero(moves & ~leftwards)
        start[left] -= self.distance(offset[left] + start[left] - 1, -1, np.minimum(start[left], width // 2))
        at_head = start[right] == 0  # no token precedes it, so it takes its first step unseen
        start[right] += at_head
        start[right] += self.distance(offset[right] + start[right] - 1, 1, width // 2 - at_head)
        return start

    def _trim(self, offset: np.ndarray, space: np.ndarray) -> np.ndarray:
        """Return how many tokens stay, ENC included, of documents that exceed the `space` left in their row."""
        limit = space + 1 - np.maximum(space // 2, 2)
        back = self.distance(offset + space - 2, -1, limit)
        return np.where(back < limit, space - back, np.where(space // 2 > 1, space, 1))
