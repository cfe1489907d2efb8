"""`collate_step`: the micro-batches of one optimizer step, and what its loss is divided by."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from glmjax.core.batch import AnyBatch
from glmjax.core.collate import collate
from glmjax.core.config import BaseConfig
from glmjax.core.mapping import Key
from glmjax.core.rows import BaseRows


def collate_step(
    config: BaseConfig, rows: BaseRows, key: Key | None = None, **ratios: ArrayLike
) -> tuple[AnyBatch, Array]:
    """Build a step's micro-batches, stacked for `lax.scan`, and return them with their total weight.

    Divide each micro-batch's `sum(weights * nll)` by that total, and add up the results. A mean of the micro-batches'
    own means would depend on how the step is cut. If nothing has a weight, the total is given as 1.

    Args:
        rows, key: From `loader.by_step[step]`. With global arrays, the total is that of all ranks.
        ratios: As in `collate`.

    >>> import glmjax
    >>> corpus, config = glmjax.Corpus.from_lists([range(10, 90)]), glmjax.causal.Config(eod_id=9, seq_length=4)
    >>> loader = glmjax.Loader(corpus, config, batch_size=6, accumulation=2, order="sequential")
    >>> batches, weight = collate_step(config, *loader.by_step[0])
    >>> batches.tokens.shape, float(weight)
    ((2, 3, 4), 24.0)
    """
    if not isinstance(rows, BaseRows) or rows.index.ndim != 2:
        raise TypeError(
            "collate_step takes stacked rows, such as those of loader.by_step[step]; for others, use collate"
        )
    batches = jax.vmap(lambda micro_batch: collate(config, micro_batch, key, **ratios))(rows)
    total = batches.weights.sum()
    return batches, jnp.where(total > 0, total, 1)
