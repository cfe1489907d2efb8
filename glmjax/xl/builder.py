"""Transformer-XL: next-token targets, and a mask whose keys are the memory and then the row."""

import jax
import jax.numpy as jnp

from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.device.status import status_of
from glmjax.device.tables import iota
from glmjax.xl.config import Config
from glmjax.xl.rows import XLRows


def build(config: Config, row: XLRows) -> Batch:
    """Lay out one row. A query sees only its own document."""
    width, memory = config.seq_length, config.mem_length
    if row.tokens.shape != (width + 1,):
        raise ValueError(f"with seq_length={width}, rows must have {width + 1} tokens, got {row.tokens.shape[0]}")
    length, query = jnp.clip(row.lengths, 0, width), iota(width)
    real, ends, own_key = query < length, row.ends[:-1], query + memory
    weights = real & (ends | row.loss_mask[1:])
    opens = jnp.where(jnp.pad(ends[:-1], (1, 0)), own_key, jnp.maximum(memory - row.history, 0))
    start = jax.lax.associative_scan(jnp.maximum, opens)
    if config.same_length:
        start = jnp.maximum(start, own_key + 1 - width)
    return Batch(
        tokens=jnp.where(real, row.tokens[:-1], config.eos_id),
        targets=jnp.where(real & ~ends, row.tokens[1:], config.eos_id),
        weights=weights.astype(jnp.float32),
        positions=query,
        mask=Mask(jnp.where(real, start, own_key), own_key + 1, memory + width).with_form(None if memory else "causal"),
        lengths=length,
        status=status_of(filler=length == 0, bad_length=length != row.lengths, no_loss=~weights.any()),
        objective=jnp.int32(0),
        config=config,
    )
