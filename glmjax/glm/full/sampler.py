"""Draws the blanks of one full row, and decides how much of its text it takes.

A span adds two tokens to the row: its blank and its sop. So a row of 16 with two spans takes 12 tokens of text.
Here ENC is 2 and eos is 1, and the objective has proposed the ranges 4:9 and 13:14.

    index        0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15
    tokens       2 11 12 13 14 15  1  2 21 22 23 24 25 26 27 28
    maskable     .  x  x  x  x  x  .  .  x  x  x  x  x  x  x  x
    proposed     .  .  .  .  x  x  x  x  x  .  .  .  .  x  .  .
    blanked      .  .  .  .  x  x  .  .  x  .  .  .  .  x  .  .
    taken        x  x  x  x  x  x  x  x  x  x  x  x  .  .  .  .

Blanks are the runs of proposed tokens that may be masked, so one that crosses a document's end becomes two. The row
takes spans from the left while they and their markers fit, and then text up to the width. The third span starts
too late, and the row's text ends before it. If the text ends inside a span, that span ends there, with its eop.

The proposals pay no heed to documents, so a token's chance is the same in a short one, and no table of documents
limits them. Shortening and `isolate_documents` only cut the text into consecutive segments, which adds no token.
In `ExactRows`, for which the loader leaves room, each crop's ENC is an added token.
"""

import jax.numpy as jnp
from jax import Array

from glmjax.core.draws import Stream
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.ordering import count_at_most
from glmjax.device.tables import following, iota, previous, take, total
from glmjax.glm.blanks import BERT, GPT, SENTENCE
from glmjax.glm.full import objectives
from glmjax.glm.full.objectives import Ranges
from glmjax.glm.objectives import GroupChoices, SampledRow, for_objective
from glmjax.glm.ratios import compiled_objectives
from glmjax.glm.sizes import SHORTEST_CROP
from glmjax.glm.text import InputRow


def _crop_starts(text: InputRow, choices: GroupChoices) -> Array:
    """Cut a shortened row about every `crop_length` tokens: at a document's start or a sentence's end, if one is near.

    The layout shows each crop's first token as ENC. Spare entries lie at the row's end.
    """
    even = materialize(jnp.minimum(iota(text.config.room.crops) * choices.crop_length, text.length))
    marks = (text.sentence_ends - text.document_ends - text.document_ends.preceding()) | text.document_starts
    near = marks.last(even)
    starts = jnp.where((near >= 0) & (even - near < choices.crop_length // 2), near, even)
    used = (even == 0) | choices.shortened & (even + SHORTEST_CROP // 2 <= text.length)
    return materialize(jnp.where(used, starts, text.length))


def _segments(text: InputRow, choices: GroupChoices) -> tuple[Segments, Array, BitSet]:
    """Cut the whole row into segments. Also return which of them open a crop, and the tokens that may be masked."""
    config, size = text.config, len(text.tokens)
    maskable = text.where(text.tokens != config.ids.ENC) - text.document_ends
    starts, opens_crop = jnp.zeros(1, jnp.int32), jnp.zeros(1, bool)
    exact = bool(config.static.short_seq_prob) and choices.exact
    if config.static.short_seq_prob:
        starts = (
            text.consecutive_crops(choices.shortened, choices.crop_length).start
            if exact
            else _crop_starts(text, choices)
        )
        crops = BitSet.of(jnp.where(choices.shortened & (starts < text.length), starts, size), size)
        maskable, opens_crop = maskable - crops, jnp.full(len(starts), choices.shortened)
    stops = jnp.append(starts[1:], text.length)
    if config.isolates:
        cuts = (BitSet.of(jnp.where(starts < text.length, starts, size), size) | text.document_starts).below(
            text.length
        )
        count = config.room.segments + 1
        edges = materialize(jnp.where(iota(count) < cuts.size, cuts.members(count), text.length))
        starts, stops = edges[:-1], edges[1:]
        opens_crop = crops.rank(starts + 1) > crops.rank(starts) if config.static.short_seq_prob else starts < 0
    if exact:  # a segment also holds the token that the next one shows as ENC
        stops += following(opens_crop) & (stops < text.length) & (take(text.tokens, stops) != config.ids.ENC)
    return Segments(starts, materialize(stops - starts)), opens_crop, maskable


def _blanked(ranges: Ranges, allowed: BitSet, size: int) -> tuple[BitSet, BitSet]:
    """Return the first and the last tokens of the runs that lie in a range and are `allowed`."""
    starts, stops = (BitSet.of(jnp.where(ranges.stop > ranges.start, edge, size), size) for edge in ranges[:2])
    blanked = starts.up_to(stops) & allowed
    firsts = blanked - (blanked.succeeding() - starts)
    return firsts, blanked - (blanked.preceding() - firsts.preceding())


def fit(
    text: InputRow, segments: Segments, start: Array, stop: Array, count: Array, suffixes: Array
) -> tuple[Segments, Spans]:
    """Keep those of the first `count` spans that fit the width, and as much text as then fills it."""
    config, number = text.config, iota(len(start))
    width = config.seq_length + suffixes  # a suffix has one marker fewer
    kept = (number < count) & (start + config.span_cost * (number + 1) < width) & (start < segments.stop[-1])
    end = materialize(jnp.minimum(width - config.span_cost * total(kept), segments.stop[-1]))
    stops = materialize(jnp.minimum(segments.stop, end))
    start = materialize(jnp.where(kept, start, config.seq_length))
    before = count_at_most(start, stops - 1, config.seq_length + 1) * (stops > 0)
    spans = Spans(
        materialize(start * kept), materialize((jnp.minimum(stop, end) - start) * kept), before - previous(before)
    )
    sizes = jnp.maximum(stops - segments.start, 0)
    return Segments(materialize(segments.start * (sizes > 0)), materialize(sizes)), spans


def sample_spans(text: InputRow, choices: GroupChoices, group: Stream, stream: Stream) -> SampledRow:
    """Draw a row's segments and spans. Only the objectives that the config can draw are compiled."""
    config, size, objective = text.config, text.config.room.spans, choices.objective
    segments, opens_crop, maskable = _segments(text, choices)
    first, second = map(materialize, stream.pair("full row", iota(size)))  # only one objective's result is used
    proposals, suffix, compiled = {}, None, compiled_objectives(config)
    if "bert" in compiled:
        proposals[BERT] = objectives.bert(config, text.length, (first, second), choices.single)
    if "sentence" in compiled:
        proposals[SENTENCE] = objectives.sentence(text, maskable, (first, second))
    if "gpt" in compiled:
        ranges, suffix = objectives.gpt(text, group, stream, segments, opens_crop)
        padding = (0, size - len(suffix))
        proposals[GPT] = Ranges(jnp.pad(ranges.start, padding), jnp.pad(ranges.stop, padding), ranges.fewer)
        suffix &= objective == GPT
    ranges = for_objective(objective, proposals)

    allowed = BitSet(jnp.where(objective == GPT, ~jnp.zeros_like(maskable.words), maskable.words))
    firsts, lasts = _blanked(ranges, allowed, 32 * len(maskable.words))
    # Every proposal may have fallen on ENC and eos, or too near the row's end. Then one token is blanked.
    start, stop, count = firsts.members(size), lasts.members(size) + 1, firsts.size
    spare = maskable.last(jnp.minimum(segments.stop[-1], config.seq_length - config.span_cost)[None] - 1)
    empty = ((count == 0) | (start[0] + config.span_cost >= config.seq_length)) & (objective != GPT) & (spare[0] >= 0)
    start, stop, count = jnp.where(empty, spare, start), jnp.where(empty, spare + 1, stop), jnp.where(empty, 1, count)

    most = min(size, len(config.ids.sentinel_sop)) if config.sentinel_token and not config.masked_lm else size
    suffixes = jnp.int32(0) if suffix is None else total(suffix)
    taken, spans = fit(text, segments, start, stop, jnp.minimum(count, most), suffixes)
    cut = (segments.stop[-1] < text.length) & (total(taken.length) == segments.stop[-1])
    fewer = ranges.fewer | (count > most) & (total(spans.counts) == most)
    return SampledRow(taken, opens_crop, spans, suffix, cut, fewer)
