"""Rows cut at equal steps from documents joined end to end."""

import numpy as np

from glmjax.core.flat import boundaries, exclusive_sum
from glmjax.core.rows import Rows, row_index
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import check
from glmjax.host.loader.excerpts import ExcerptReader, Excerpts, JoinedText
from glmjax.host.loader.order import Order
from glmjax.host.loader.split import Subset


class EvenCuts(ExcerptReader):
    """Plans `size` rows of a joined text. Row n holds `width` places, starting at place `n * stride`."""

    order = Order

    def __init__(self, text: JoinedText, width: int, stride: int, size: int) -> None:
        self.text, self.corpus, self.width, self.stride, self.size = text, text.corpus, width, stride, size

    def plan(self, numbers: np.ndarray) -> Excerpts:
        """Find the documents that each row touches."""
        text, start = self.text, np.maximum(numbers, 0) * self.stride
        lengths = np.clip(text.size - start, 0, self.width) * (numbers >= 0)
        edges = np.minimum(np.stack([start, start + np.maximum(lengths - 1, 0)]), text.size - 1)
        _, (first, last), (skip, _) = text.find(edges)
        counts = (last + 1 - first) * (lengths > 0)
        bounds, row = boundaries(counts), np.arange(len(numbers)).repeat(counts)
        nth = np.arange(len(row)) - bounds[row]
        document = text.part[first[row] + nth]
        check(text.starts, document, 2)
        offset = text.starts[document] + skip[row] * (nth == 0)
        rest = text.starts[document + 1] - offset + text.gap
        column = exclusive_sum(rest)
        column -= column[bounds[row]]
        space = lengths[row] - column
        size, ends = np.minimum(rest - text.gap, space), (rest > 0) & (rest <= space)
        at = row * self.width + column
        return Excerpts(self.width, bounds, lengths.astype(np.int32), document, at, offset, size, ends)


def closed_documents(corpus: Corpus, excerpts: Excerpts, end_id: int, stored: int = 0) -> Rows:
    """Copy excerpts into rows, with `end_id` after each document, or in place of its `stored` last token."""
    shape, loss_mask = (len(excerpts.lengths), excerpts.width), None
    ends = excerpts.ends
    if stored and corpus.open_ended:  # its last token is text, and the rows stop there
        ends = ends & (excerpts.document != len(corpus) - 1)
    closes = (excerpts.at + excerpts.size)[ends] - stored
    tokens = excerpts.copy(corpus.tokens).astype(np.int32, copy=False)
    tokens[closes] = end_id
    if corpus.loss_mask is not None:
        loss_mask = excerpts.copy(corpus.loss_mask).view(bool).reshape(shape)
        loss_mask.flat[closes] = True
    return Rows(tokens.reshape(shape), excerpts.lengths.copy(), row_index(shape[0]), loss_mask)


class JoinedRows(EvenCuts):
    """Reads rows of `width` ids from documents that are each closed by `end_id`.

    Consecutive rows share `overlap` ids: one, if a row's last id is only a label.
    """

    def __init__(self, corpus: Corpus, part: Subset, end_id: int, width: int, overlap: int = 0) -> None:
        text, stride = JoinedText(corpus, part, gap=0 if corpus.closed_by(end_id) else 1), width - overlap
        super().__init__(text, width, stride, -(-max(text.size - overlap, 0) // stride))
        self.end_id = end_id

    def read(self, excerpts: Excerpts) -> Rows:
        """Copy the planned rows out of the corpus."""
        return closed_documents(self.corpus, excerpts, self.end_id, stored=1 - self.text.gap)
