"""The rows that a loader cuts from a document."""

import dataclasses

import jax

from glmjax.core.draws import AnyArray
from glmjax.core.rows import Rows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class WindowRows(Rows):
    """`Rows` whose first tokens are only context.

    Attributes:
        context_lengths: int32 [B], how many tokens of each row are not to be scored. None stands for one.

    >>> import glmjax
    >>> config = glmjax.scoring.WindowConfig(seq_length=5, overlapping_eval=2)
    >>> rows, _ = glmjax.Loader(glmjax.Corpus.from_lists([[11, 12, 13, 14, 15, 16]]), config, 2)[0]
    >>> rows.tokens.tolist(), rows.context_lengths.tolist()
    ([[11, 12, 13, 14], [13, 14, 15, 16]], [1, 2])
    """

    context_lengths: AnyArray | None = None
