"""Which tokens GLM shows as dBLOCK."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.draws import Stream
from glmjax.device.arithmetic import short_threshold
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import ORDER_BITS, Segments, Spans, covered, packed_bounds
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.tables import iota
from glmjax.glm import ratios
from glmjax.glm.config import Config
from glmjax.glm.objectives import order_keys


def _choose(config: Config, *bits: Array) -> Array:
    """Make a choice from each half of the draws `bits`. Return a byte for each counter, with a bit for each choice."""
    halves = [half for each in bits for half in (each & 0xFFFF, each >> 16)]
    limit = short_threshold(config.block_mask_prob)
    chosen = [(half < limit).astype(jnp.uint8) for half in halves]
    return materialize(functools.reduce(jnp.bitwise_or, [flag << place for place, flag in enumerate(chosen)]))


def in_spans(config: Config, stream: Stream, width: int) -> Array:
    """Choose each output token with probability `block_mask_prob`. Each takes 16 bits, so a draw serves two."""
    if config.full_rows:  # a pair of draws serves four neighbours
        chosen = _choose(config, *stream.pair("hidden", iota(-(-width // 4))))
        return materialize(chosen[:, None] & np.array([[1, 2, 4, 8]], np.uint8)).reshape(-1)[:width] > 0
    # Runs of 32 tokens take the low and the high halves of 32 draws in turn.
    chosen = _choose(config, stream.bits("hidden", iota(-(-width // 64) * 32)))
    words = [BitSet.where(chosen & half > 0).words for half in (1, 2)]
    return BitSet(materialize(jnp.stack(words, 1).ravel())).as_bools(width)


def in_context(config: Config, stream: Stream, segments: Segments, spans: Spans) -> Array:
    """Choose `context_mask_ratio` of each segment's tokens among those near a blank or its end."""
    size, reach = config.room.input, config.context_mask_range
    tokens, position = Partition(segments.length, size), iota(size)
    starts, stops = packed_bounds(segments, spans, size)
    last_stop = stops.running_last(size)
    after_blank = (last_stop > tokens.spread(tokens.starts)) & (position - last_stop < reach)
    edges = starts | BitSet.of(jnp.where(segments.length > 0, tokens.stops, size + 1), size + 1)
    before_edge = edges.rank(position + reach + 1) > edges.rank(position + 1)
    candidate = tokens.live & ~covered(segments, spans, size) & (after_blank | before_edge)
    number = tokens.sum_ahead(candidate.astype(jnp.int32), order_keys(stream, "context", size), 2**ORDER_BITS)
    return candidate & (number < tokens.spread(ratios.quota(config, "context_mask_ratio", segments.length)))
