"""Checking a row inside compiled code. A wrong shape raises, and a wrong value sets a `Status` flag."""

import jax.numpy as jnp
from jax import Array

from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.tables import flags


def text_length(row: Rows, most: int, name: str) -> Array:
    """Return a row's length, clipped to its width. Refuse a width above `most`, which is the option `name`."""
    if row.tokens.ndim != 1 or row.tokens.dtype != jnp.int32 or not 0 < len(row.tokens) <= most:
        raise ValueError(
            f"rows must hold int32 tokens, at most {name}={most} a row, but each is "
            f"{row.tokens.dtype}{list(row.tokens.shape)}; cut them or raise seq_length"
        )
    return jnp.clip(row.lengths, 0, len(row.tokens))


def status_of(*, filler: Array, bad_length: Array, no_loss: Array | bool, cut: Array | bool = False) -> Array:
    """Return the flags that all recipes share. Filler is not meant to have a loss, so it never gets `NO_LOSS`."""
    return flags(
        (filler, Status.FILLER), (bad_length, Status.BAD_LENGTH), (no_loss & ~filler, Status.NO_LOSS), (cut, Status.CUT)
    )


def row_status(row: Rows, length: Array, scored: Array) -> Array:
    """Return the flags of an unpacked row, from its clipped `length` and its count of `scored` tokens."""
    return status_of(filler=row.lengths == 0, bad_length=length != row.lengths, no_loss=scored == 0)
