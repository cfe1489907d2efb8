"""GLM's three objectives. Each draws the spans of one row's segments."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmjax.core.draws import Stream, below, chance
from glmjax.core.mapping import group_max
from glmjax.device.arithmetic import draws, small_draws
from glmjax.device.blanks import ORDER_BITS, Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.tables import iota, offsets, put, running_sum, take, total
from glmjax.glm import ratios
from glmjax.glm.config import Config
from glmjax.glm.placement import place, regions_of, share_evenly
from glmjax.glm.text import InputRow, Intervals

LONGEST_SENTENCE = 128
"""A longer one is taken for text without terminators, and gives a blank of about the quota."""
Result = TypeVar("Result")


class GroupChoices(NamedTuple):
    """What the rows of a group share: an objective, whether it is a `single` span, and the shortening.

    Crops are `exact` if they must hold each token of the row once.
    """

    objective: Array
    single: Array
    shortened: Array
    crop_length: Array
    exact: bool = False


class SampledRow(NamedTuple):
    """A row's segments and spans, as `Blanks` has them, and whether text or spans had to be left out."""

    segments: Segments
    opens_crop: Array
    spans: Spans
    suffix: Array | None
    cut: Array
    fewer: Array
    evenly: Array | None = None


class SampledSpans(NamedTuple):
    """An objective's spans, and whether some had to be left out."""

    spans: Spans
    fewer: Array


def for_objective(objective: Array, results: dict[int, Result]) -> Result:
    """Keep the result of the row's own objective."""
    chosen = jnp.clip(sum(objective >= name for name in results) - 1, 0).astype(jnp.int32)
    return jax.tree.map(lambda *each: materialize(lax.select_n(chosen, *each)), *(results[n] for n in sorted(results)))


def shorten_blanks(start: Array, length: Array, too_long: Array, quota: Array, bits: Array) -> tuple[Array, Array]:
    """Replace the blanks that are `too_long` by `quota` of their tokens, from a random place."""
    kept = jnp.where(too_long, jnp.minimum(length, quota), length)
    return materialize(start + below(bits, length - kept + 1)), materialize(kept)


def order_keys(stream: Stream, purpose: str, count: int) -> Array:
    """Draw keys that shuffle a table of `count`."""
    return small_draws(stream, purpose, count, lambda bits: bits >> (32 - ORDER_BITS), 2**ORDER_BITS)


def _limit_counts(config: Config, segments: Segments, counts: Array) -> Array:
    """Lower span counts until the row fits its width. The segments' first spans go last."""
    if config.sentinel_token and not config.masked_lm:
        counts = jnp.minimum(counts, len(config.ids.sentinel_sop))
    most: Array | int = config.room.spans
    if not config.masked_lm:
        most = jnp.minimum(most, (config.room.tokens - total(segments.length)) // 2)
    first = jnp.minimum(counts, 1)
    if config.isolates:  # only so many segments can outnumber the spans
        first = materialize(first * (running_sum(first) <= most))
    return materialize(first + jnp.clip(most - total(first) - offsets(counts - first), 0, (counts - first) * first))


def _draw_lengths(config: Config, stream: Stream, quotas: Array) -> tuple[Array, Partition, Array]:
    """Draw more span lengths than each segment's quota of tokens needs.

    Returns:
        The table of lengths, its entries by segment, and how many of them each segment needs to reach its quota.
    """
    # A lone segment needs more entries than the row has spans only if it overflows.
    size = config.room.spans + 8
    if config.room.segments > 1:
        size = (int(config.static.bert_ratio * config.room.input) + config.room.segments + 7) // 8 * 8
    supply = Partition(quotas, size)
    picked = small_draws(
        stream, "length", size, lambda bits: ratios.pick_lengths(config, bits), ratios.longest_span(config)
    )
    lengths = materialize((picked + 1) * supply.live)
    return lengths, supply, supply.sums(supply.live & (supply.sum_ahead(lengths) < supply.spread(quotas)))


def bert(
    config: Config, stream: Stream, segments: Segments, documents: Intervals, single: Array
) -> tuple[SampledSpans, Array]:
    """Blank spans of Poisson lengths until they cover `bert_ratio` of each segment, or a `single` one.

    The last span is kept whole, so they overshoot by about half of `average_block_length`.
    Also say whether they had to be shared out evenly.
    """
    quotas = jnp.maximum(ratios.quota(config, "bert_ratio", segments.length) * ~single, 1)
    lengths, supply, wanted = _draw_lengths(config, stream, quotas * (segments.length > 0))
    regions = regions_of(config, documents, segments)
    wanted *= regions.longest > 0
    kept = Partition(_limit_counts(config, segments, wanted), config.room.spans)

    # Only the length that reached the quota is biased, so swapping it with a random one shuffles the whole list.
    last = kept.spread(kept.counts - 1)
    other = kept.spread(below(draws(stream, "swap", len(wanted)), kept.counts))
    offset = jnp.where(kept.offset == other, last, jnp.where(kept.offset == last, other, kept.offset))
    lengths = take(lengths, kept.spread(supply.starts) + offset) * kept.live
    # A first length that fits no document would leave the segment with nothing to learn.
    fitting = jnp.where(kept.offset == 0, jnp.minimum(lengths, kept.spread(regions.longest)), lengths)

    longer = ratios.longest_span(config) - len(config.static.span_length_weights)  # under a traced mean
    bits, bound = draws(stream, "place", kept.size), config.room.span_tokens + longer * config.room.segments + 1
    even = share_evenly(regions, kept, segments, documents.found, materialize(stream.bits("share")))
    spans, evenly = place(config, regions, kept, materialize(fitting), bound, lambda bounds: below(bits, bounds), even)
    meant = jnp.where(evenly, total(even.stop - even.first), total(kept.counts))
    fewer = (kept.counts < wanted).any() | (total(spans.counts) < meant) | (total(lengths - fitting) > 0)
    return SampledSpans(spans, fewer), evenly


def sentence_candidates(text: InputRow, intervals: Intervals) -> tuple[Array, Array, Array]:
    """Return each interval's start and length as a blank, and whether it is a sentence.

    Text that reaches eos without a terminator is not a sentence. It is blanked only if its segment has no sentence.
    """
    is_sentence = intervals.open | (take(text.tokens, intervals.stop) != text.config.ids.eos)
    # The original strips only the row's first ENC, so a sentence may begin with a later one.
    start = intervals.start + (intervals.has_enc & ((intervals.by_segment.offset == 0) | ~is_sentence))
    stop = intervals.stop + (is_sentence & ~intervals.open)
    return materialize(start), materialize(jnp.maximum(stop - start, 0)), is_sentence


def sentence(
    text: InputRow, stream: Stream, segments: Segments, opens_crop: Array, intervals: Intervals
) -> SampledSpans:
    """Blank sentences in random order until they cover `gap_sentence_ratio` of each segment."""
    config, found = text.config, intervals.by_segment
    start, length, is_sentence = sentence_candidates(text, intervals)
    keys = order_keys(stream, "sentence", found.size) + ~is_sentence * 2**ORDER_BITS
    ahead = found.sum_ahead(length, keys, 2 * 2**ORDER_BITS)
    quotas = ratios.quota(config, "gap_sentence_ratio", segments.length)
    taken = (length > 0) & ((ahead == 0) | is_sentence & (ahead < found.spread(quotas)))

    wanted = found.sums(taken)
    kept = Partition(_limit_counts(config, segments, wanted), config.room.spans)
    number = found.sum_ahead(taken)
    entry = jnp.where(taken & (number < found.spread(kept.counts)), found.spread(kept.starts) + number, kept.size)
    source = put(kept.size, entry, iota(found.size))
    start, length = kept.live * take(start, source), kept.live * take(length, source)
    whole = length >= (kept.spread(segments.length) if config.isolates else text.length) - 2  # but ENC and eos
    too_long = (length > LONGEST_SENTENCE) | whole & ~opens_crop[0]
    quotas = kept.spread(jnp.maximum(quotas, 1))
    start, length = shorten_blanks(start, length, too_long, quotas, draws(stream, "long sentence", kept.size))
    return SampledSpans(Spans(start, length, kept.counts), (kept.counts < wanted).any())


def gpt_kinds(text: InputRow, stream: Stream, segments: Segments, opens_crop: Array) -> tuple[Array, Array]:
    """Say which segments' long spans are suffixes, and return a draw for placing each of the others."""
    coin, bits = map(materialize, stream.pair("infill", iota(len(segments.start))))
    ends = text.document_ends
    several_documents = ends.rank(jnp.maximum(segments.stop - 1, 0)) > ends.rank(segments.start + opens_crop)
    # Despite its name, gpt_infill_prob is the probability of a suffix, as in the original.
    return several_documents | chance(coin, text.config.gpt_infill_prob), bits


def gpt_starts(
    text: InputRow, segments: Segments, opens_crop: Array, length: Array, suffix: Array, bits: Array
) -> Array:
    """Place a span of `length` at each segment's end, or else anywhere between its ENC and its last token."""
    first = segments.start + text.starts_with_enc(segments.start, opens_crop)
    return jnp.where(suffix, segments.stop - length, first + below(bits, segments.stop - length - first))


def gpt(
    text: InputRow, group: Stream, stream: Stream, segments: Segments, opens_crop: Array
) -> tuple[SampledSpans, Array]:
    """Blank one long span in each segment. Also return which of them are suffixes."""
    config, sizes = text.config, segments.length
    shortest = -group_max(config, jnp.where(sizes > 0, -sizes, -config.seq_length).max())
    most = jnp.maximum(group_max(config, sizes.max()) - 2, 1)
    least = jnp.clip(ratios.quota(config, "gpt_min_ratio", shortest), 1, most)
    length = jnp.clip(sizes - 2, 0, materialize(least + below(group.bits("generation"), most - least + 1)))

    suffix, bits = gpt_kinds(text, stream, segments, opens_crop)
    wanted = jnp.minimum(length, 1)
    counts = _limit_counts(config, segments, wanted) if config.isolates else wanted
    suffix &= counts > 0
    start = gpt_starts(text, segments, opens_crop, length, suffix, bits)

    spans = Spans.one_each(counts, start, length, config.room.spans)
    return SampledSpans(spans, (counts < wanted).any()), suffix
