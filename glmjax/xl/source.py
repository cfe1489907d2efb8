"""Cuts Transformer-XL rows from a corpus."""

import numpy as np

from glmjax.core.rows import row_index
from glmjax.host.corpus import Corpus
from glmjax.host.loader.excerpts import Excerpts, JoinedText
from glmjax.host.loader.joined import EvenCuts
from glmjax.host.loader.split import Subset
from glmjax.xl.config import Config
from glmjax.xl.rows import XLRows


class XLReader(EvenCuts):
    """Reads Transformer-XL rows: `seq_length` tokens and the next, with nothing between documents."""

    def __init__(self, corpus: Corpus, part: Subset, config: Config) -> None:
        text, length = JoinedText(corpus, part), config.seq_length
        # GLM counts one more row than there are full ones, even if it is empty. The lanes' starts depend on that.
        super().__init__(text, length + 1, length, text.size and text.size // length + 1)

    def read(self, excerpts: Excerpts) -> XLRows:
        """Copy the planned rows out of the corpus."""
        count, real = len(excerpts.lengths), excerpts.lengths > 0
        tokens = excerpts.copy(self.text.tokens).astype(np.int32, copy=False)
        masks = self.corpus.loss_mask
        loss_mask = excerpts.real() if masks is None else excerpts.copy(masks).view(bool)
        ends = np.zeros(len(tokens), bool)
        ends[(excerpts.at + excerpts.size - 1)[excerpts.ends]] = True
        history, first = np.zeros(count, np.int32), excerpts.bounds[:-1][real]
        history[real] = np.minimum(excerpts.offset[first] - self.text.starts[excerpts.document[first]], 2**31 - 1)
        shape, lengths = (count, self.width), np.minimum(excerpts.lengths, self.stride)
        return XLRows(
            tokens.reshape(shape), lengths, row_index(count), loss_mask.reshape(shape), ends.reshape(shape), history
        )
