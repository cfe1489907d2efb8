"""Draws the words that infilling blanks. Changing this file changes the batches of every seed."""

import jax.numpy as jnp
from jax import Array

from glmjax.core.draws import Stream, below
from glmjax.device.bitset import BitSet
from glmjax.device.fusion import materialize
from glmjax.device.tables import chain, iota
from glmjax.seq2seq.config import InfillConfig

_LANES = 32


def _half_draws(stream: Stream, size: int) -> Array:
    """Return 16 random bits for each of `size` tokens, four from one counter, whatever the row's width."""
    blocks, part = -(-size // (4 * _LANES)), iota(4)[None, :, None]
    first, second = (
        materialize(each).reshape(blocks, 1, _LANES) for each in stream.pair("word", iota(blocks * _LANES))
    )
    halves = jnp.where(part < 2, first, second) >> (16 * (part & 1)).astype(jnp.uint32)
    return materialize(halves.astype(jnp.uint16)).ravel()[:size]


def draw_words(config: InfillConfig, starts: Array, words: Array, stream: Stream) -> Array:
    """Say which tokens are chosen. Each word is, with the chance (words still wanted) / (words left).

    That makes all sets of the right size equally likely, and needs none of the words that the loader left out.
    """
    size = len(starts)
    kind = jnp.int16 if size < 2**14 else jnp.int32
    left = jnp.maximum(words + 1 - BitSet.where(starts).running_count(size), 1)
    draws = below(_half_draws(stream, size).astype(jnp.uint32) << 16, left)
    limits = jnp.where(starts, jnp.clip(config.chosen_count(words) - draws, 0, size), -1)

    def step(state: Array, limit: Array) -> Array:
        """A word is chosen if fewer than its `limit` were. The state is twice that count, less 1 inside one."""
        count = (state + 1) >> 1
        return jnp.where(limit < 0, state, 2 * count + (count < limit))

    return chain(step, jnp.zeros((), kind), materialize(limits.astype(kind))) & 1 == 1
