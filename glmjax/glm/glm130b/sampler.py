"""Draws every random choice of one text row: its objective, its samples, their spans and the spans' order.

A sample of m tokens and k spans takes m + 2k tokens of the row. So to fill its room it draws span lengths until they
reach `mask_ratio` of the text that so many spans leave room for, and then takes that text. Here is a room of 40 at a
ratio of 0.25. The third length reaches the quota, so the sample takes 34 tokens.

    lengths          2  4  3  1
    total            2  6  9 10
    text            38 36 34 32
    quota            9  9  8  8

The next sample goes on with the fourth length. With `full_rows=False` the text is fixed instead, and the layout cuts
what overflows the room.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmjax.core.draws import Stream, below, chance, pick
from glmjax.core.status import Status
from glmjax.device.arithmetic import draws, share_of
from glmjax.device.blanks import Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.ordering import sort
from glmjax.device.partition import Partition
from glmjax.device.tables import flags, iota, offsets, running_sum, take, total
from glmjax.glm.glm130b.config import GMASK, MASK, Config
from glmjax.glm.objectives import order_keys

SHORTEST = 32
"""The least that a shortened sample keeps."""


class Samples(NamedTuple):
    """What the sampler decides of a row. Tables of samples have `config.max_samples` entries, and spare ones are empty.

    Attributes:
        segments: The text of each sample.
        spans: Their spans. That of a gMASK sample is its suffix.
        rooms: The most tokens that each sample may take of the row.
    """

    segments: Segments
    spans: Spans
    rooms: Array
    objective: Array
    status: Array


def _equal_shares(config: Config, length: Array, each: int, count: int) -> Array:
    """Cut a text of `length` into `count` samples of `each` tokens, as far as it lasts."""
    sample = iota(config.max_samples)
    return jnp.where(sample < count, jnp.clip(length - sample * each, 0, each), 0)


def _shorten(config: Config, stream: Stream, sizes: Array, least_saved: int) -> Array:
    """Replace some `sizes` with a uniform draw from `SHORTEST` to `least_saved` below the size, if there is room."""
    if not config.short_seq_prob:
        return sizes
    coin, bits = map(materialize, stream.pair("shorten", iota(len(sizes))))
    choices = sizes - least_saved - SHORTEST + 1
    shortened = chance(coin, config.short_seq_prob) & (choices > 0)
    return materialize(jnp.where(shortened, SHORTEST + below(bits, choices), sizes))


def _count_spans(
    config: Config, lengths: Array, single: Array, sizes: Array, text: Array
) -> tuple[Array, Array, Array]:
    """Let the samples take their spans in turn from the list of `lengths`, and their text from the row's `text` tokens.

    Args:
        single: The samples that want one span only.
        sizes: Each sample's room in a full row, and otherwise the length of its text.

    Returns:
        For each sample its text's length, how many spans it takes, and how many it wanted.
    """
    totals, cost = running_sum(jnp.pad(lengths, (1, 0))), 2 * config.full_rows

    def visit(state: tuple[Array, Array], sample: tuple[Array, ...]) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        (first, left), (one_span, size, last) = state, sample
        # Each entry of the list is tried as the sample's last span.
        count, blanked = iota(len(lengths)) + 1 - first, totals[1:] - take(totals, first)
        taken = jnp.minimum(size - cost * count, left)
        short_of_quota = (count > 0) & (blanked < share_of(config.mask_ratio, taken, config.text_length))
        present = (size > cost) & (left > 0)
        wanted = present * jnp.where(one_span, 1, total(short_of_quota) + 1)
        fitting = total((count > 0) & (blanked + count - 1 <= taken))  # spans never touch
        kept = present * jnp.clip(jnp.minimum(fitting, last - first), 1, wanted)
        length = present * jnp.minimum(size - cost * kept, left)
        return (first + kept, left - length), (length, kept, wanted)

    reserved = iota(len(sizes))[::-1]  # one entry for each later sample
    length, kept, wanted = lax.scan(visit, (jnp.zeros_like(text), text), (single, sizes, len(lengths) - reserved))[1]
    return materialize(length), materialize(kept), wanted


def _place(config: Config, stream: Stream, segments: Segments, counts: Array, lengths: Array) -> tuple[Spans, Array]:
    """Shuffle each sample's lengths and place them. Also say whether a span was longer than its sample."""
    table = Partition(counts, len(lengths))
    # Only the length that reached the quota is biased, so swapping it with a random one shuffles the whole list.
    last = table.spread(table.stops - 1)
    other = table.spread(table.starts + below(draws(stream, "swap", len(counts)), counts))
    entry = iota(table.size)
    drawn = take(lengths, jnp.where(entry == other, last, jnp.where(entry == last, other, entry))) * table.live
    lengths = materialize(jnp.minimum(drawn, table.spread(segments.length)))

    # Packed tightly, a sample's spans leave `slack` tokens free. Sorted draws from 0 .. slack shift them apart.
    slack = segments.length - table.sums(lengths) - counts + 1
    shift = table.spread(segments.start) + below(draws(stream, "place", table.size), table.spread(slack + 1))
    beyond = max(config.seq_length, config.text_length)
    start = sort(jnp.where(table.live, shift, beyond), beyond + 1) + table.sum_ahead(lengths) + table.offset
    return Spans(materialize(table.live * start), lengths, counts), total(drawn - lengths) > 0


def _spread_out(stream: Stream, lengths: Array, text: Array) -> Segments:
    """Lay samples of `lengths` over the row's `text` tokens.

    The text that they do not need is skipped before, between or after them at random, so no part goes always unread.
    """
    gap = below(materialize(stream.bits("gap")), total(lengths > 0) + 1)
    return Segments(materialize(offsets(lengths) + (iota(len(lengths)) >= gap) * (text - total(lengths))), lengths)


def _mask_row(config: Config, stream: Stream, text: Array) -> Samples:
    """Blank spans of Poisson lengths in each sample."""
    lengths = materialize(pick(draws(stream, "length", config.max_spans), config.span_length_weights) + 1)
    single = chance(draws(stream, "single", config.max_samples), config.single_span_prob)
    rooms = jnp.full(config.samples, config.slot, jnp.int32)
    if config.full_rows:
        rooms = _shorten(config, stream, rooms, SHORTEST)  # what is saved must make a sample too
        rooms = jnp.append(rooms, config.seq_length - total(rooms))[: config.max_samples]
        taken, counts, wanted = _count_spans(config, lengths, single, rooms, text)
        segments = _spread_out(stream, taken, text)
    else:
        shares = _equal_shares(config, text, config.text_length // config.samples, config.samples)
        taken, counts, wanted = _count_spans(config, lengths, single, _shorten(config, stream, shares, 1), text)
        segments = Segments(offsets(shares), taken)
    spans, too_long = _place(config, stream, segments, counts, lengths)
    status = flags((too_long | (counts < wanted).any(), Status.FEWER_SPANS))
    return Samples(segments, spans, rooms, jnp.int32(MASK), status)


def _gmask_row(config: Config, stream: Stream, text: Array) -> Samples:
    """Blank a suffix of each sample. No eop closes it, so a sample takes only one token more than its text."""
    count = config.samples if config.aggregate_gpt_sample else 1
    room = config.seq_length // count
    taken = _equal_shares(config, text, room - 1 if config.full_rows else config.text_length // count, count)
    segments = _spread_out(stream, taken, text)
    least = jnp.maximum(share_of(config.min_gmask_ratio, taken, config.text_length), 1)
    suffix = materialize(least + below(draws(stream, "suffix", len(taken)), taken - least + 1))
    spans = Spans.one_each(jnp.minimum(taken, 1), segments.stop - suffix, suffix, config.max_spans)
    return Samples(segments, spans, jnp.full_like(taken, room), jnp.int32(GMASK), jnp.int32(Status.OK))


def sample_row(config: Config, stream: Stream, text: Array) -> Samples:
    """Draw the samples of a row that has `text` tokens, from the row's own `stream`."""
    if config.static.gpt_prob == 1:
        return _gmask_row(config, stream, text)
    samples = _mask_row(config, stream, text)
    if config.static.gpt_prob:
        generates = chance(materialize(stream.bits("objective")), config.gpt_prob)
        both = _gmask_row(config, stream, text), samples
        samples = jax.tree.map(lambda gmask, mask: materialize(jnp.where(generates, gmask, mask)), *both)
    order = order_keys(stream, "order", config.max_spans)
    return samples._replace(spans=Spans(samples.spans.start, samples.spans.length, samples.spans.counts, order))
