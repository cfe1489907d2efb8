"""GLM's pre-training rows, drawn for many rows at once.

A row opens with a document picked in proportion to its length. A long document gives a stretch that
begins and ends near sentence ends. A short one is followed by further picks until the row is full.
"""

import numpy as np

from glmjax.core.draws import Stream, chance
from glmjax.core.flat import boundaries
from glmjax.core.rows import Rows, row_index
from glmjax.glm.config import Config
from glmjax.glm.sizes import SHORT_SENTENCE
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import check
from glmjax.host.loader.excerpts import ExcerptReader, Excerpts, JoinedText, windows
from glmjax.host.loader.order import SampledOrder, draw
from glmjax.host.loader.split import Subset

START, COINS, FIRST_PICK = range(3)
"""The slots of a row's draws. Its k-th document is picked by slot `FIRST_PICK + k`."""
_FIRST_WINDOW = 32
"""How many tokens the search for a sentence end reads at first. Each further round reads twice as many."""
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


class GlmRows(ExcerptReader):
    """Reads rows `ENC … eos ENC … eos` of at most `seq_length` tokens. A row's number seeds its draws."""

    order = SampledOrder

    def __init__(self, corpus: Corpus, part: Subset, config: Config, stream: Stream, shards: int = 1) -> None:
        self.corpus, self.config, self.shards = corpus, config, shards
        self.text = JoinedText(corpus, part)
        self.size = max(-(-self.text.size // config.seq_length), shards) if self.text.size >= shards else 0
        self._slots = stream.fork("slot", np.arange(FIRST_PICK + config.seq_length // 2 + 1))
        self._stretch = _usual_text(config)
        self._closed = corpus.closed_by(config.ids.eos)
        ends = list(config.sentence_ends or (corpus.vocabulary.sentence_ends if corpus.vocabulary else ()))
        self._is_end = np.zeros(max(ends, default=-1) + 2, bool)  # the last entry answers for all larger ids
        self._is_end[ends] = True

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
        width, starts = self.config.seq_length, self.text.starts
        row = np.flatnonzero(numbers >= 0)
        used, slot, count = np.zeros_like(row), FIRST_PICK, 1 + _SPARE_PICKS // len(numbers)
        only_one = self.config.sample_one_document and not self.config.full_rows
        count = 1 if only_one else count
        found = []
        while True:
            documents = self._pick(numbers[row], slice(slot, slot + count))
            offset = starts[documents]
            size = starts[documents + 1] - offset - self._closed
            if self._closed and self.corpus.open_ended:
                size += documents == len(self.corpus) - 1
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
        moves = ~chance((coins >> 32).astype(np.uint32), self.config.non_sentence_start) & (len(self._is_end) > 1)
        leftwards = chance(coins.astype(np.uint32), 0.5)
        left, right = np.flatnonzero(moves & leftwards), np.flatnonzero(moves & ~leftwards)
        start[left] -= self._distance(offset[left] + start[left] - 1, -1, np.minimum(start[left], width // 2))
        at_head = start[right] == 0  # no token precedes it, so it takes its first step unseen
        start[right] += at_head
        start[right] += self._distance(offset[right] + start[right] - 1, 1, width // 2 - at_head)
        return start

    def _trim(self, offset: np.ndarray, space: np.ndarray) -> np.ndarray:
        """Return how many tokens stay, ENC included, of documents that exceed the `space` left in their row."""
        limit = space + 1 - np.maximum(space // 2, 2)
        back = self._distance(offset + space - 2, -1, limit)
        return np.where(back < limit, space - back, np.where(space // 2 > 1, space, 1))

    def _distance(self, offset: np.ndarray, direction: int, limit: np.ndarray) -> np.ndarray:
        """Count the steps from each token to the nearest terminator in a direction, up to `limit`."""
        steps = limit.copy()
        rows, seen, window = np.flatnonzero(limit * (len(self._is_end) > 1)), 0, _FIRST_WINDOW
        while len(rows):
            near = offset[rows] + direction * seen
            tokens = self._stretches(near if direction > 0 else near + 1 - window, window)
            is_end = self._is_end.take(tokens.astype(np.intp), mode="clip")[:, ::direction]
            nearest = is_end.argmax(1)
            hit = is_end[:, 0] | (nearest > 0)
            steps[rows[hit]] = seen + nearest[hit]
            seen += window
            rows = rows[~hit & (limit[rows] > seen)]
            window = min(2 * window, int(limit.max()) - seen)
        return np.minimum(steps, limit)

    def _stretches(self, offset: np.ndarray, width: int) -> np.ndarray:
        """Return `width` tokens from each offset. Those outside the corpus are arbitrary."""
        tokens = self.text.tokens
        check(tokens, offset.clip(0, max(len(tokens) - width, 0)), min(width, len(tokens)))
        if offset.min() < 0 or offset.max() + width > len(tokens):
            return tokens[np.clip(offset[:, None] + np.arange(width), 0, len(tokens) - 1)]
        return windows(tokens, width)[offset].view(tokens.dtype).reshape(-1, width)

    def read(self, excerpts: Excerpts) -> Rows:
        """Copy the planned rows out of the corpus."""
        tokens = excerpts.copy(self.text.tokens).astype(np.int32, copy=False)
        opens, closes = excerpts.at - 1, (excerpts.at + excerpts.size)[excerpts.ends]
        tokens[opens], tokens[closes] = self.config.ids.ENC, self.config.ids.eos
        if self.corpus.loss_mask is None:
            loss_mask = excerpts.real()
            loss_mask[opens] = False
        else:
            loss_mask = excerpts.copy(self.corpus.loss_mask).astype(bool, copy=False)
            loss_mask[closes] = True
        shape = len(excerpts.lengths), excerpts.width
        return Rows(tokens.reshape(shape), excerpts.lengths.copy(), row_index(shape[0]), loss_mask.reshape(shape))
