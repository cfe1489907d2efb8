"""Draws the words that infilling blanks. Changing this file changes the batches of every seed."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.draws import Stream, below
from glmjax.device.bitset import BitSet
from glmjax.device.examples import ExampleLayout
from glmjax.device.fusion import materialize
from glmjax.device.tables import chain, iota
from glmjax.seq2seq.config import InfillConfig

_LANES = 32
_BYTE_SHIFTS = np.arange(0, 32, 8, dtype=np.uint32)


def _half_draws(stream: Stream, size: int) -> Array:
    """Return 16 random bits for each of `size` tokens, four from one counter, whatever the row's width."""
    blocks, part = -(-size // (4 * _LANES)), iota(4)[None, :, None]
    first, second = (
        materialize(each).reshape(blocks, 1, _LANES) for each in stream.pair("word", iota(blocks * _LANES))
    )
    halves = jnp.where(part < 2, first, second) >> (16 * (part & 1)).astype(jnp.uint32)
    return materialize(halves.astype(jnp.uint16)).ravel()[:size]


def _choose_eight(state: Array, *entries: Array) -> Array:
    """Go through eight tokens. The state is how many words the text has had chosen, then a bit for each token.

    An entry is twice a limit, plus 1 where a text begins. A word is chosen if fewer than its limit were, and the
    limit -1 continues a word.
    """
    count, chosen, bits = state >> 8, state >> 7 & 1, jnp.int32(0)
    for bit, entry in enumerate(entries):
        count, limit = jnp.where(entry & 1 == 1, 0, count), entry >> 1
        taken = (count < limit).astype(jnp.int32)
        count, chosen = count + taken, jnp.where(limit < 0, chosen, taken)
        bits |= chosen << bit
    return count << 8 | bits


def draw_words(config: InfillConfig, texts: ExampleLayout, starts: Array, words: Array, stream: Stream) -> BitSet:
    """Return the chosen tokens. Each word is chosen with the chance (words still wanted) / (words left).

    That makes all sets of the right size equally likely, and needs none of the words that the loader left out.
    """
    size, openers = len(starts), BitSet.where(starts)
    left = jnp.maximum(texts.spread(words + 1 + openers.rank(texts.starts)) - openers.running_count(size), 1)
    draws = below(_half_draws(stream, size).astype(jnp.uint32) << 16, left)
    limits = jnp.where(starts, jnp.clip(texts.spread(config.chosen_count(words)) - draws, 0, size), -1)
    entries = (2 * limits + (texts.position == 0)).astype(jnp.int16 if size < 2**14 else jnp.int32)
    states = chain(_choose_eight, jnp.int32(0), *jnp.pad(materialize(entries), (0, -size % 32)).reshape(-1, 8).T)
    bits = materialize(states.astype(jnp.uint8)).reshape(-1, 4).astype(jnp.uint32) << _BYTE_SHIFTS[None]
    return BitSet(materialize(bits.sum(1, dtype=jnp.uint32)))
