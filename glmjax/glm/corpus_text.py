"""A corpus as GLM's readers see it: the size of each document's text, its sentence ends, and rows copied from it."""

import numpy as np

from glmjax.core.rows import Rows, row_index
from glmjax.glm.config import Config
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import check
from glmjax.host.loader.excerpts import ExcerptReader, Excerpts, windows

_FIRST_WINDOW = 32
"""How many tokens the search for a sentence end reads at first. Each further round reads twice as many."""


class CorpusText(ExcerptReader):
    """Base of the readers of rows `ENC … eos ENC … eos`.

    Attributes:
        closed: Whether the stored documents end in an eos, which is no part of their text.
        has_sentences: Whether any id ends a sentence.
    """

    def __init__(self, corpus: Corpus, config: Config) -> None:
        self.corpus, self.config, self.closed = corpus, config, corpus.closed_by(config.ids.eos)
        self._tokens, self._starts = corpus.tokens, corpus.starts
        ends = list(config.sentence_ends or (corpus.vocabulary.sentence_ends if corpus.vocabulary else ()))
        self.has_sentences = bool(ends)
        self._is_end = np.zeros(max(ends, default=-1) + 2, bool)  # the last entry answers for all larger ids
        self._is_end[ends] = True

    def extents(self, documents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where the text of each document begins in the corpus's tokens, and how long it is."""
        offset = self._starts[documents]
        size = self._starts[documents + 1] - offset - self.closed
        if self.closed and self.corpus.open_ended:
            size += documents == len(self.corpus) - 1
        return offset, size

    def distance(self, offset: np.ndarray, direction: int, limit: np.ndarray) -> np.ndarray:
        """Count the steps from each token to the nearest terminator in a direction, up to `limit`."""
        steps = limit.copy()
        rows, seen, window = np.flatnonzero(limit * self.has_sentences), 0, _FIRST_WINDOW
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
        tokens = self._tokens
        check(tokens, offset.clip(0, max(len(tokens) - width, 0)), min(width, len(tokens)))
        if offset.min() < 0 or offset.max() + width > len(tokens):
            return tokens[np.clip(offset[:, None] + np.arange(width), 0, len(tokens) - 1)]
        return windows(tokens, width)[offset].view(tokens.dtype).reshape(-1, width)

    def read(self, excerpts: Excerpts) -> Rows:
        """Copy the planned rows out of the corpus."""
        tokens = excerpts.copy(self._tokens).astype(np.int32, copy=False)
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
