"""GLM's three objectives. Each draws the spans of one row's segments."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from glmjax.core.draws import Stream, below, chance, pick
from glmjax.core.mapping import group_max
from glmjax.device.arithmetic import draws, share_of
from glmjax.device.blanks import ORDER_BITS, Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.tables import iota, previous, put, running_sum, take, total
from glmjax.glm.config import Config
from glmjax.glm.placement import place, regions_of
from glmjax.glm.text import Stretches, Text


class SampledSpans(NamedTuple):
    """An objective's spans, and whether some had to be left out."""

    spans: Spans
    fewer: Array


def order_keys(stream: Stream, purpose: str, count: int) -> Array:
    """Draw keys that shuffle a table of `count`."""
    return (draws(stream, purpose, count) >> (32 - ORDER_BITS)).astype(jnp.int32)


def _within_room(config: Config, segments: Segments, counts: Array) -> Array:
    """Lower span counts until the row fits its width. Every segment keeps its first span."""
    if config.sentinel_token and not config.masked_lm:
        counts = jnp.minimum(counts, len(config.ids.sentinel_sop))
    room: Array | int = config.room.spans
    if not config.masked_lm:
        room = jnp.minimum(room, (config.room.tokens - total(segments.length)) // 2)
    first = jnp.minimum(counts, 1)
    return materialize(first + jnp.clip(room - total(first) - previous(running_sum(counts - first)), 0, counts - first))


def _draw_lengths(config: Config, stream: Stream, quotas: Array) -> tuple[Array, Partition, Array]:
    """Draw lengths until they reach each segment's quota. Return them, their slots and how many are needed."""
    # A lone segment needs more slots than the row has spans only if it overflows.
    size = config.room.spans + 8
    if config.room.segments > 1:
        size = (int(config.bert_ratio * config.room.input) + config.room.segments + 7) // 8 * 8
    slots = Partition(quotas, size)
    lengths = materialize((pick(draws(stream, "length", size), config.span_length_weights) + 1) * slots.live)
    return lengths, slots, slots.sums(slots.live & (slots.sum_ahead(lengths) < slots.spread(quotas)))


def bert(config: Config, stream: Stream, segments: Segments, documents: Stretches, single: Array) -> SampledSpans:
    """Blank spans of Poisson lengths until they cover `bert_ratio` of each segment, or a `single` one."""
    quotas = jnp.maximum(share_of(config.bert_ratio, segments.length, config.seq_length) * ~single, 1)
    lengths, supply, wanted = _draw_lengths(config, stream, quotas * (segments.length > 0))
    regions = regions_of(config, documents, segments)
    wanted *= regions.longest > 0
    drawn = Partition(_within_room(config, segments, wanted), config.room.spans)

    # All lengths but the one that reached the quota are exchangeable, so swapping that one shuffles them.
    last = drawn.spread(drawn.counts - 1)
    other = drawn.spread(below(draws(stream, "swap", len(wanted)), drawn.counts))
    offset = jnp.where(drawn.offset == other, last, jnp.where(drawn.offset == last, other, drawn.offset))
    lengths = take(lengths, drawn.spread(supply.starts) + offset) * drawn.live
    # A first length that fits no document would leave the segment with nothing to learn.
    fitting = jnp.where(drawn.offset == 0, jnp.minimum(lengths, drawn.spread(regions.longest)), lengths)

    bits = draws(stream, "place", drawn.size)
    spans = place(
        config, regions, drawn, materialize(fitting), config.room.span_tokens + 1, lambda bounds: below(bits, bounds)
    )
    return SampledSpans(spans, (spans.counts < wanted).any() | (total(lengths - fitting) > 0) | documents.overflow)


def sentence_candidates(text: Text, stretches: Stretches) -> tuple[Array, Array, Array]:
    """Return each stretch's start and length as a blank, and whether it is a sentence.

    Text that reaches eos without a terminator is none; it serves only a segment that has no other.
    """
    is_sentence = stretches.open | (take(text.tokens, stretches.stop) != text.config.ids.eos)
    # The original strips only the row's first ENC, so a sentence may begin with a later one.
    start = stretches.start + (stretches.has_enc & ((stretches.slots.offset == 0) | ~is_sentence))
    stop = stretches.stop + (is_sentence & ~stretches.open)
    return materialize(start), materialize(jnp.maximum(stop - start, 0)), is_sentence


def sentence(text: Text, stream: Stream, segments: Segments, stretches: Stretches) -> SampledSpans:
    """Blank sentences in random order until they cover `gap_sentence_ratio` of each segment."""
    config, slots = text.config, stretches.slots
    start, length, is_sentence = sentence_candidates(text, stretches)
    keys = order_keys(stream, "sentence", slots.size) + ~is_sentence * 2**ORDER_BITS
    ahead = slots.sum_ahead(length, keys, 2 * 2**ORDER_BITS)
    quotas = slots.spread(share_of(config.gap_sentence_ratio, segments.length, config.seq_length))
    taken = (length > 0) & ((ahead == 0) | is_sentence & (ahead < quotas))

    wanted = slots.sums(taken)
    kept = Partition(_within_room(config, segments, wanted), config.room.spans)
    number = slots.sum_ahead(taken)
    slot = jnp.where(taken & (number < slots.spread(kept.counts)), slots.spread(kept.starts) + number, kept.size)
    source = put(kept.size, slot, iota(slots.size))
    spans = Spans(kept.live * take(start, source), kept.live * take(length, source), kept.counts)
    return SampledSpans(spans, (kept.counts < wanted).any() | stretches.overflow)


def gpt(text: Text, group: Stream, stream: Stream, segments: Segments, opens_crop: Array) -> tuple[SampledSpans, Array]:
    """Blank one long span in each segment. Also return which of them are suffixes."""
    config, sizes = text.config, segments.length
    shortest = -group_max(config, jnp.where(sizes > 0, -sizes, -config.seq_length).max())
    most = jnp.maximum(group_max(config, sizes.max()) - 2, 1)
    least = jnp.clip(share_of(config.gpt_min_ratio, shortest, config.seq_length), 1, most)
    length = jnp.clip(sizes - 2, 0, materialize(least + below(group.bits("generation"), most - least + 1)))

    coin, bits = map(materialize, stream.pair("infill", iota(len(sizes))))
    ends = text.document_ends
    several_documents = ends.rank(jnp.maximum(segments.stop - 1, 0)) > ends.rank(segments.start + opens_crop)
    suffix = (length > 0) & (several_documents | chance(coin, config.gpt_infill_prob))  # sic: the original's sense
    first = segments.start + text.starts_with_enc(segments.start, opens_crop)
    start = jnp.where(suffix, segments.stop - length, first + below(bits, segments.stop - length - first))

    slots = Partition(jnp.minimum(length, 1), config.room.spans)
    spans = Spans(slots.live * slots.spread(start), slots.live * slots.spread(length), slots.counts)
    return SampledSpans(spans, jnp.zeros((), bool)), suffix
