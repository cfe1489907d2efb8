"""Draws every random choice of one GLM row: its objective, its crops, its spans and their order.

Here is row 0 under `jax.random.key(5)`, with `seq_length=20`, `bert_ratio=0.4`, `average_block_length=2` and
`max_documents=2`. ENC is 2 and eos is 1. The row is not shortened, so it is one segment. Spare entries are left out.

    index            0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19
    tokens           2 11 12 13 14 15 16 17 18 19 20  1  2 21 22 23 24 25 26 27

`InputRow.intervals` cuts the segment into documents. The second is open, because no eos closes it.

    documents.start  0 12
    documents.stop  11 20
    documents.open   0  1

`regions_of` keeps the part of each document that may be blanked: all but its ENC, its eos and the segment's last
token. Shorter regions get earlier turns.

    regions.start    1 13
    regions.size    10  6
    regions.turn     1  0

`objectives.bert` draws span lengths until they reach the segment's quota, which is 40% of 20 tokens, or 8. Then it
swaps the last length with a random one.

    lengths          1  3  2  2
    shuffled         2  3  2  1

`place` assigns the entries [first, stop) of that list to each region. The short region has the first turn and a quota
of 2 tokens, so it takes the length 2. The long one has the last turn, and takes the remaining 3, 2 and 1.

    first            1  0
    stop             4  1

From here on, the tables list the spans from left to right. With one token between neighbours, the three spans take 8
of their region's 10 tokens, which leaves a slack of 2. Each span draws a shift from 0 to the slack. A region's shifts
are sorted and added to the leftmost possible starts, which are 1, 5 and 8 in one region and 13 in the other.

    slack            2  2  2  4
    shift            0  2  2  4
    spans.start      1  7 10 17
    spans.length     3  2  1  2

Last, each span draws a key. Part B sorts the spans by key, so it has those that start at 10, 17, 7 and 1.

    spans.order      32614 25644 22301 22320

The result is a `Blanks`, from which `glmjax.glm.layout` builds the batch.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from glmjax.core.draws import Stream, below, chance
from glmjax.core.mapping import group_is_split
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.arithmetic import fork
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments
from glmjax.device.fusion import materialize
from glmjax.device.tables import flags, iota, total
from glmjax.glm import dblock, objectives, ratios
from glmjax.glm.blanks import BERT, GPT, SENTENCE, Blanks
from glmjax.glm.config import Config
from glmjax.glm.full import sampler as full_sampler
from glmjax.glm.objectives import GroupChoices, SampledRow
from glmjax.glm.rows import ExactRows
from glmjax.glm.sizes import SHORTEST_CROP
from glmjax.glm.text import InputRow, Thinning


def crop_length(config: Config, group: Stream) -> Array:
    """Draw how long a shortened group's crops are."""
    return SHORTEST_CROP + below(group.bits("crop length"), config.seq_length - 1 - SHORTEST_CROP)


def _choose(config: Config, group: Stream, outcome: Array) -> GroupChoices:
    shortens = config.static.short_seq_prob > 0
    shortened = chance(materialize(group.bits("shorten")), config.short_seq_prob if shortens else 0)
    length = materialize(crop_length(config, group)) if shortens else jnp.int32(config.seq_length)
    return GroupChoices(jnp.maximum(outcome - 1, BERT), outcome == 0, shortened, length)


def _segments(text: InputRow, choices: GroupChoices, stream: Stream) -> tuple[Segments, Array, Array]:
    """Return the row's segments, which of them open a crop, and whether documents had to be left out."""
    config, segments, opens_crop = text.config, Segments.whole(text.length), jnp.zeros(1, bool)
    if config.static.short_seq_prob and choices.exact:
        crops = text.consecutive_crops(choices.shortened, choices.crop_length)
        segments = Segments(crops.start * (crops.length > 0), crops.length)
        opens_crop = jnp.full(config.room.crops, choices.shortened)
    elif config.static.short_seq_prob:
        shortened, target = choices.shortened, choices.crop_length
        starts = below(stream.bits("crop", iota(config.room.crops)), jnp.maximum(text.length - 1 - target, 1))
        segments = jax.tree.map(
            lambda crops, whole: materialize(jnp.where(shortened, crops, jnp.pad(whole, (0, len(crops) - 1)))),
            text.crops(target, materialize(starts)),
            segments,
        )
        opens_crop = jnp.full(config.room.crops, shortened)
    if not config.isolate_documents:
        return segments, opens_crop, jnp.zeros((), bool)
    documents, opens_crop = text.documents(segments, opens_crop)
    return documents, opens_crop, total(documents.length) < total(segments.length)


def _sample_spans(text: InputRow, choices: GroupChoices, group: Stream, stream: Stream) -> SampledRow:
    """Draw a row's segments and spans. Only the objectives that the config can draw are compiled."""
    config, compiled, objective = text.config, ratios.compiled_objectives(text.config), choices.objective
    segments, opens_crop, cut = _segments(text, choices, stream)
    results, suffix, evenly, bits = {}, None, None, materialize(stream.bits("thinning"))
    if "sentence" in compiled:
        # A row has one objective, so its documents or its sentences go into the one table.
        marks = BitSet(
            materialize(jnp.where(objective == SENTENCE, text.sentence_ends.words, text.document_ends.words))
        )
        most = jnp.where(objective == SENTENCE, jnp.int32(config.room.sentences), config.room.documents)
        intervals = text.intervals(marks, segments, opens_crop, config.room.sentences, Thinning(most, bits))
        results[SENTENCE] = objectives.sentence(text, stream, segments, opens_crop, intervals)
    elif "bert" in compiled:
        size = config.room.documents
        intervals = text.intervals(text.document_ends, segments, opens_crop, size, Thinning(size, bits))
    if "bert" in compiled:
        documents = intervals.head(config.room.documents)
        results[BERT], evenly = objectives.bert(config, stream, segments, documents, choices.single)
        evenly &= objective == BERT
    if "gpt" in compiled:
        results[GPT], suffix = objectives.gpt(text, group, stream, segments, opens_crop)
        suffix &= objective == GPT
    spans, fewer = objectives.for_objective(objective, results)
    return SampledRow(segments, opens_crop, spans, suffix, cut, fewer, evenly)


def streams_of(config: Config, row: Rows, key: Stream) -> tuple[Stream, Stream]:
    """Return the draws that a row shares with its group, and its own."""
    return fork(key, "group", row.index // config.group_size), fork(key, "row", row.index)


def sample_row(config: Config, row: Rows, key: Stream) -> Blanks:
    """Draw all of a row's choices."""
    text, (group, stream) = InputRow.of(config, row), streams_of(config, row, key)
    return with_layout_draws(text, stream, sample_blanks(text, row, group, stream))


def sample_blanks(text: InputRow, row: Rows, group: Stream, stream: Stream) -> Blanks:
    """Draw a row's objective, crops and spans."""
    config, shortens = text.config, text.config.static.short_seq_prob > 0
    outcome, mixed = ratios.pick_outcome(config, group.bits("objective"))
    choices = _choose(config, group, materialize(outcome))._replace(exact=isinstance(row, ExactRows))
    sampled = (full_sampler.sample_spans if config.full_rows else _sample_spans)(text, choices, group, stream)
    split = group_is_split(config, row.index)
    return Blanks(
        sampled.spans,
        choices.objective,
        flags((sampled.cut, Status.CUT), (sampled.fewer, Status.FEWER_SPANS), (split, Status.SPLIT_GROUP)),
        segments=sampled.segments if config.full_rows or shortens or config.isolates else None,
        opens_crop=sampled.opens_crop if shortens else None,
        suffix=sampled.suffix,
        evenly=sampled.evenly,
        single_span=choices.single if "single_span_prob" in config.traced or config.single_span_prob else None,
        mixed=mixed,
    )


def with_layout_draws(text: InputRow, stream: Stream, blanks: Blanks) -> Blanks:
    """Add Part B's order, the position offset and the hidden tokens."""
    config, spans, is_bert = text.config, blanks.spans, blanks.objective == BERT
    if config.masked_lm:
        return blanks
    segments = Segments.whole(text.length) if blanks.segments is None else blanks.segments
    order, offset, hidden, hidden_context = spans.order, blanks.position_offset, blanks.hidden, blanks.hidden_context
    if config.shuffle_blocks and not config.encoder_decoder:
        order = objectives.order_keys(stream, "order", len(spans.start))
    if config.random_position and not config.encoder_decoder:
        spare = jnp.maximum(config.seq_length - spans.part_a_lengths(segments), 0)
        offset = below(stream.bits("position", iota(len(spare))), spare + 1)
        offset = offset if blanks.suffix is None else offset * ~blanks.suffix
    if config.static.block_mask_prob:
        hidden = is_bert & dblock.in_spans(config, stream, config.room.decoder)
    if config.static.context_mask_ratio:
        hidden_context = is_bert & dblock.in_context(config, stream, segments, spans)
    spans = dataclasses.replace(spans, order=order)
    return dataclasses.replace(
        blanks, spans=spans, position_offset=offset, hidden=hidden, hidden_context=hidden_context
    )
