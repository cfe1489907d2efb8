"""Cuts overlapping windows from a corpus. It keeps two numbers for each document, and none for a window."""

import numpy as np

from glmjax.core.flat import boundaries
from glmjax.core.rows import row_index
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import checked
from glmjax.host.loader.excerpts import ExcerptReader, Excerpts
from glmjax.host.loader.order import Order
from glmjax.host.loader.split import Subset
from glmjax.scoring.config import WindowConfig
from glmjax.scoring.rows import WindowRows


def _has_end_markers(corpus: Corpus, config: WindowConfig) -> bool:
    if not config.causal:
        return corpus.closed_by(config.ids.eos)
    return corpus.closed_by(corpus.vocabulary.end_of_text) if corpus.vocabulary else corpus.eod_id is not None


class WindowReader(ExcerptReader):
    """Reads the windows of each document in turn. A document of fewer than two tokens has none.

    A stored end of document is no text, so a flat token file scores as the text that it was made from.

    Attributes:
        lengths: How many tokens each of the part's documents has.
        first_windows: The number of each document's first window, and then how many there are.
    """

    order = Order

    def __init__(self, corpus: Corpus, part: Subset, config: WindowConfig) -> None:
        self.corpus, self.part, self.width, self.stride = corpus, part, config.text_length, config.overlapping_eval
        if corpus.tokens[:1].tolist() == [config.bos_id]:
            raise ValueError(f"{corpus!r} already opens with bos_id={config.bos_id}; give the preset bos_id=None")
        lengths = np.diff(checked(corpus.starts))
        if _has_end_markers(corpus, config):
            lengths[: len(lengths) - corpus.open_ended] -= 1
        self.lengths = lengths if len(part) == len(corpus) else lengths[part[np.arange(len(part))]]
        later = -(np.minimum(self.width - self.lengths, 0) // self.stride)
        self.first_windows = boundaries((self.lengths > 1) + later)
        self.size = int(self.first_windows[-1])

    def plan(self, numbers: np.ndarray) -> Excerpts:
        """Find each window's document, and its place there."""
        real = numbers >= 0
        member = self.first_windows.searchsorted(numbers[real], "right") - 1
        start, document = (numbers[real] - self.first_windows[member]) * self.stride, self.part[member]
        rest, lengths = self.lengths[member] - start, np.zeros(len(numbers), np.int32)
        lengths[real] = size = np.minimum(rest, self.width)
        at, offset = np.flatnonzero(real) * self.width, self.corpus.starts[document] + start
        return Excerpts(self.width, boundaries(real), lengths, document, at, offset, size, rest == size)

    def read(self, excerpts: Excerpts) -> WindowRows:
        """Copy the windows out. A document's first token is context, and so is what earlier windows score."""
        count, corpus = len(excerpts.lengths), self.corpus
        opens, context = excerpts.offset == corpus.starts[excerpts.document], np.zeros(count, np.int32)
        context[excerpts.lengths > 0] = np.where(opens, 1, self.width - self.stride)
        tokens = excerpts.copy(corpus.tokens).astype(np.int32, copy=False).reshape(count, self.width)
        mask = None if corpus.loss_mask is None else excerpts.copy(corpus.loss_mask).view(bool).reshape(tokens.shape)
        return WindowRows(tokens, excerpts.lengths.copy(), row_index(count), mask, context)
