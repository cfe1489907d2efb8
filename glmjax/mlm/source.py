"""Cuts rows of the form `[CLS] text [SEP]` from a corpus."""

import numpy as np

from glmjax.core.rows import Rows
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.excerpts import Excerpts, Origin
from glmjax.mlm.config import Config
from glmjax.mlm.segmenter import segmenter_of


class FramedRows:
    """Joins the documents with `sep_id`, cuts the text at equal steps, and frames each cut with `cls_id` and `sep_id`.

    Only the last row of an epoch can be short.
    """

    def __init__(self, config: Config, documents: Documents) -> None:
        if config.whole_word and config.piece_edges is None:
            raise ValueError("whole_word must read the pieces of the corpus; give mlm.preset its tokenizer=")
        self.config, self.segmenter = config, segmenter_of(config) if config.segmenter else None
        self.text = documents.joined(config.seq_length - 2, config.sep_id)
        self.order, self.size = self.text.order, self.text.size
        if self.size and self.text.read(self.plan(np.array([self.size - 1]))).lengths[0] == 1:
            self.size -= 1  # the last row would hold only the last document's separator

    def plan(self, numbers: np.ndarray) -> Excerpts:
        return self.text.plan(numbers)

    def origins(self, plan: Excerpts) -> list[list[Origin]]:
        return self.text.origins(plan)

    def read(self, plan: Excerpts) -> Rows:
        config, text = self.config, self.text.read(plan)
        # A short row ends with the last document's separator, and needs no second one.
        lengths = text.lengths + (text.lengths > 0) + (text.lengths == config.seq_length - 2)
        tokens = _framed(text.tokens, config.cls_id, config.sep_id)
        loss_mask = None if text.loss_mask is None else _framed(text.loss_mask, True, True)
        rows = Rows(tokens, lengths, text.index, loss_mask)
        return self.segmenter(rows) if self.segmenter else rows


def _framed(values: np.ndarray, first: int, last: int) -> np.ndarray:
    framed = np.empty((len(values), values.shape[1] + 2), values.dtype)
    framed[:, 0], framed[:, 1:-1], framed[:, -1] = first, values, last
    return framed
