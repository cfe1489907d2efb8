"""GLM's placement of span lengths across the documents of a row."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from glmjax.device.arithmetic import share_of
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.ordering import count_at_most, rank, sort
from glmjax.device.partition import Partition
from glmjax.device.tables import IN_BOUNDS, chain, iota, look_up, previous, put, running_sum, take
from glmjax.glm.config import Config
from glmjax.glm.text import Stretches


class Regions(NamedTuple):
    """The maskable part of each document, by segment and from left to right.

    Attributes:
        turn: When the region is visited: by segment, shortest first, equal ones right to left.
        packed_start: `start` in the segments laid end to end.
        longest: [C], the size of each segment's longest region.
    """

    slots: Partition
    start: Array
    size: Array
    turn: Array
    packed_start: Array
    longest: Array


def regions_of(config: Config, documents: Stretches, segments: Segments) -> Regions:
    """Strip documents of one leading ENC and of the segment's last token, and order them."""
    slots = documents.slots
    start = documents.start + documents.has_enc
    size = materialize(jnp.maximum(documents.stop - documents.open - start, 0))
    keys = jnp.where(slots.live, slots.spread(segments.packed_start) + size, config.room.input)
    turn = rank(keys[::-1], config.room.input + 1)[::-1]
    turn = materialize(turn)
    longest = slots.maxima(size)
    return Regions(slots, start, size, turn, start + slots.spread(segments.packed_start - segments.start), longest)


def _deal(config: Config, regions: Regions, drawn: Partition, totals: Array, bound: int) -> tuple[Array, Array]:
    """Deal the list of lengths to the regions in turn. Return the slots [first, stop) that each gets.

    A region takes lengths while their sum fits its quota, and a segment's final region takes the rest.
    The lengths 2 3 1 4 have the `totals` 0 2 5 6 10. Quotas of 4, 4 and the rest reach the totals 2, 6
    and 10, so the regions get the slots [0, 1), [1, 3) and [3, 4).
    """
    slots_within = BitSet.of(jnp.where(drawn.live, totals[1:], bound), bound).running_count(bound)
    slots = regions.slots  # turns stay within their segment's slots, so these describe turns too
    is_final = slots.offset == slots.spread(slots.stops - slots.starts) - 1
    quota = put(slots.size, regions.turn, share_of(config.bert_ratio, regions.size, config.seq_length))

    def visit(first: Array, quota: Array, limit: Array) -> Array:
        reach = jnp.minimum(totals.at[first].get(**IN_BOUNDS) + quota, bound - 1)
        return jnp.minimum(slots_within.at[reach].get(**IN_BOUNDS), limit)

    stop = chain(visit, jnp.zeros_like(totals[0]), jnp.where(is_final, bound, quota), slots.spread(drawn.stops))
    return look_up(materialize(previous(stop)), regions.turn), look_up(stop, regions.turn)


def place(
    config: Config, regions: Regions, drawn: Partition, lengths: Array, bound: int, draw: Callable[[Array], Array]
) -> Spans:
    """Place each segment's shuffled `lengths` in its regions. Those that fit nowhere are left out.

    Args:
        drawn: The slots of `lengths` by segment. Spare slots hold 0.
        bound: More than the lengths can total.
        draw: Takes a bound for each span, from left to right, and returns a uniform value below it.
    """
    totals = running_sum(jnp.pad(lengths, (1, 0)))
    first, stop = _deal(config, regions, drawn, totals, bound)
    # Spans never touch, so each needs a gap after it; the last one's gap may lie past the region.
    spaced = materialize(totals + iota(len(totals)))
    before = look_up(spaced, first)
    reach = materialize(jnp.minimum(before + regions.size + 1, bound + drawn.size))
    stop = materialize(jnp.minimum(stop, count_at_most(spaced[1:], reach, bound + drawn.size + 1)))
    slack = regions.size + 1 - (look_up(spaced, stop) - before)

    slots = Partition(stop - first, drawn.size)
    source = slots.spread(first - slots.starts) + iota(drawn.size)
    origin = slots.spread(regions.packed_start)
    beyond = config.room.input
    shift = sort(jnp.where(slots.live, origin + draw(slots.spread(slack) + 1), beyond), beyond + 1)
    start = shift + take(spaced, source) + slots.spread(regions.start - regions.packed_start - before)
    return Spans(
        materialize(slots.live * start),
        materialize(slots.live * take(lengths, source)),
        regions.slots.sums(stop - first),
    )
