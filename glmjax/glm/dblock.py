"""Which tokens GLM shows as dBLOCK."""

import jax.numpy as jnp
from jax import Array

from glmjax.core.draws import Stream
from glmjax.device.arithmetic import draws, share_of
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import ORDER_BITS, Segments, Spans, covered, packed_bounds
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.tables import iota
from glmjax.glm.config import Config
from glmjax.glm.objectives import order_keys


def in_spans(config: Config, stream: Stream, width: int) -> Array:
    """Choose each output token with probability `block_mask_prob`. Each takes 16 bits, so a draw serves two."""
    bits, threshold = draws(stream, "hidden", -(-width // 64) * 32), round(config.block_mask_prob * 2**16)
    low, high = (BitSet.where(half < threshold).words for half in (bits & 0xFFFF, bits >> 16))
    return BitSet(materialize(jnp.stack([low, high], 1).ravel())).as_bools(width)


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
    return candidate & (number < tokens.spread(share_of(config.context_mask_ratio, segments.length, config.seq_length)))
