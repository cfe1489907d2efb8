"""GLM's placement of span lengths across the documents of a row. `glmjax.glm.sampler` has an example."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.draws import below
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.ordering import count_at_most, rank, sort
from glmjax.device.partition import Partition
from glmjax.device.tables import chain, get_in_bounds, iota, look_up, previous, put, running_sum, take
from glmjax.glm import ratios
from glmjax.glm.config import Config
from glmjax.glm.text import Intervals

_STEPS = 256
"""Fractions of a span are counted in so many steps."""


class Regions(NamedTuple):
    """The maskable part of each document, by segment and from left to right.

    Attributes:
        turn: When the region is visited: by segment, shortest first, equal ones right to left.
        packed_start: `start` in the segments laid end to end.
        longest: [C], the size of each segment's longest region.
    """

    by_segment: Partition
    start: Array
    size: Array
    turn: Array
    packed_start: Array
    longest: Array


class Assignment(NamedTuple):
    """Each region gets the entries [first, stop) of the list of lengths."""

    first: Array
    stop: Array


def regions_of(config: Config, documents: Intervals, segments: Segments) -> Regions:
    """Strip documents of one leading ENC and of the segment's last token, and order them."""
    by_segment, start = documents.by_segment, documents.start + documents.has_enc
    size = materialize(jnp.maximum(documents.stop - documents.open - start, 0))
    keys = jnp.where(by_segment.live, by_segment.spread(segments.packed_start) + size, config.room.input)
    turn = materialize(rank(keys[::-1], config.room.input + 1)[::-1])
    packed_start = start + by_segment.spread(segments.packed_start - segments.start)
    return Regions(by_segment, start, size, turn, packed_start, by_segment.maxima(size))


def _assign(config: Config, regions: Regions, spans: Partition, totals: Array, bound: int) -> Assignment:
    """Assign the list of lengths to the regions in turn, as the original does.

    A region takes lengths while their sum fits its quota, and a segment's final region takes the rest.
    The lengths 2 3 1 4 have the `totals` 0 2 5 6 10. Quotas of 4, 4 and the rest reach the totals 2, 6
    and 10, so the regions get the entries [0, 1), [1, 3) and [3, 4).
    """
    spans_within = BitSet.of(jnp.where(spans.live, totals[1:], bound), bound).running_count(bound)
    turns = regions.by_segment  # a segment's regions have consecutive turns, so the same partition describes those
    is_final = turns.offset == turns.spread(turns.stops - turns.starts) - 1
    quota = put(turns.size, regions.turn, ratios.quota(config, "bert_ratio", regions.size))

    def visit(first: Array, quota: Array, limit: Array) -> Array:
        reach = jnp.minimum(get_in_bounds(totals, first) + quota, bound - 1)
        return jnp.minimum(get_in_bounds(spans_within, reach), limit)

    stop = chain(visit, jnp.zeros_like(totals[0]), jnp.where(is_final, bound, quota), turns.spread(spans.stops))
    return Assignment(look_up(materialize(previous(stop)), regions.turn), look_up(stop, regions.turn))


def share_evenly(regions: Regions, spans: Partition, segments: Segments, documents: Array, bits: Array) -> Assignment:
    """Give each region a number of spans in proportion to its size, rounded up or down at random.

    The original's quotas round down, so short documents get no span. ENC and eos are much of such a row, so here
    the spans are as much fewer as the text between them is shorter. Each segment has so many `documents`.
    """
    by_segment = regions.by_segment
    text = jnp.maximum(segments.length - 2 * documents + 1, 0)
    counts = jnp.maximum(_scaled(spans.counts * _STEPS, text, segments.length), jnp.minimum(spans.counts, 1) * _STEPS)
    sizes = materialize(by_segment.sum_ahead(regions.size) + regions.size)
    reached = _scaled(by_segment.spread(counts), sizes, by_segment.sums(regions.size), by_segment)
    stop = by_segment.spread(spans.starts) + (reached + 1 + below(bits, _STEPS - 1)) // _STEPS
    stop = materialize(jnp.minimum(stop, by_segment.spread(spans.stops)))
    return Assignment(
        materialize(jnp.where(by_segment.offset == 0, by_segment.spread(spans.starts), previous(stop))), stop
    )


def _scaled(values: Array, part: Array, whole: Array, by_segment: Partition | None = None) -> Array:
    """Return just under `values * part / whole`, with one division for each segment and no overflow."""
    unit = np.uint32(2**32 - 1) // jnp.maximum(whole, 1).astype(jnp.uint32)
    return below(part.astype(jnp.uint32) * (unit if by_segment is None else by_segment.spread(unit)), values)


def place(
    config: Config,
    regions: Regions,
    spans: Partition,
    lengths: Array,
    bound: int,
    draw: Callable[[Array], Array],
    fallback: Assignment | None = None,
) -> tuple[Spans, Array]:
    """Place each segment's shuffled `lengths` in its regions. Those that fit nowhere are left out.

    Args:
        spans: The entries of `lengths` by segment. Spare entries hold 0.
        bound: More than the lengths can total.
        draw: Takes a bound for each span, from left to right, and returns a uniform value below it.
        fallback: Takes the place of the original's assignment if that would leave a span out. A region then
            keeps its first span, shortened if need be.

    Returns:
        The spans, and whether the fallback placed them.
    """
    totals = running_sum(jnp.pad(lengths, (1, 0)))
    # Spans never touch, so each needs a gap after it; the last one's gap may lie past the region.
    spaced = materialize(totals + iota(len(totals)))
    first, stop = _assign(config, regions, spans, totals, bound)
    falls_back = jnp.zeros((), bool)
    if fallback is not None:
        falls_back = (look_up(spaced, stop) - look_up(spaced, first) > regions.size + 1).any()
        first, stop = (materialize(jnp.where(falls_back, *both)) for both in zip(fallback, (first, stop), strict=True))
    before = look_up(spaced, first)
    reach = materialize(jnp.minimum(before + regions.size + 1, bound + spans.size))
    fitting = jnp.maximum(count_at_most(spaced[1:], reach, bound + spans.size + 1), first + falls_back)
    stop = materialize(jnp.minimum(stop, fitting))
    slack = jnp.maximum(regions.size + 1 - (look_up(spaced, stop) - before), 0)

    # Packed tightly, a region's spans leave `slack` tokens free. Sorted draws from 0 .. slack shift them apart.
    by_region = Partition(stop - first, spans.size)
    source = by_region.spread(first - by_region.starts) + iota(spans.size)
    origin, beyond = by_region.spread(regions.packed_start), config.room.input
    shift = sort(jnp.where(by_region.live, origin + draw(by_region.spread(slack) + 1), beyond), beyond + 1)
    start = shift + take(spaced, source) + by_region.spread(regions.start - regions.packed_start - before)
    length = jnp.minimum(take(lengths, source), by_region.spread(regions.size))
    start, length = materialize(by_region.live * start), materialize(by_region.live * length)
    return Spans(start, length, regions.by_segment.sums(stop - first)), falls_back
