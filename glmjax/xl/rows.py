"""The rows that the Transformer-XL recipe reads."""

import dataclasses

import jax

from glmjax.core.draws import AnyArray
from glmjax.core.rows import BaseRows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class XLRows(BaseRows):
    """Stretches of documents joined with nothing between them, as a `Loader` gives them.

    Attributes:
        tokens: int32 [B, L+1]. The last is only a target.
        lengths: int32 [B], at most L. A row of length 0 is filler.
        index: int32 [B], each row's number in the global batch.
        loss_mask: bool [B, L+1], False for tokens not to be learnt.
        ends: bool [B, L+1], True for the last token of each document.
        history: int32 [B], how many tokens of the row's first document came before the row.

    >>> import glmjax
    >>> corpus = glmjax.Corpus.from_lists([[11, 12], [21, 22, 23]])
    >>> rows, _ = glmjax.Loader(corpus, glmjax.xl.Config(eos_id=0, seq_length=3), 1, part="all")[0]
    >>> rows.tokens.tolist(), rows.ends.tolist()
    ([[11, 12, 21, 22]], [[False, True, False, False]])
    """

    tokens: AnyArray
    lengths: AnyArray
    index: AnyArray
    loss_mask: AnyArray
    ends: AnyArray
    history: AnyArray

    def id_fields(self) -> list[tuple[AnyArray, AnyArray]]:
        return [(self.tokens, self.lengths + (self.lengths > 0))]
