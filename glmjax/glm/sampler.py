"""Draws every random choice of one GLM row."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmjax.core.draws import Stream, below, chance, pick
from glmjax.core.mapping import group_is_split
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.arithmetic import fork
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments
from glmjax.device.fusion import materialize
from glmjax.device.tables import flags, iota, total
from glmjax.glm import dblock, objectives
from glmjax.glm.blanks import BERT, GPT, SENTENCE, Blanks
from glmjax.glm.config import Config
from glmjax.glm.sizes import SHORTEST_CROP
from glmjax.glm.text import Text


def crop_length(config: Config, group: Stream) -> Array:
    """Draw how long a shortened group's crops are."""
    return SHORTEST_CROP + below(group.bits("crop length"), config.seq_length - 1 - SHORTEST_CROP)


def _segments(text: Text, group: Stream, stream: Stream) -> tuple[Segments, Array, Array]:
    """Return the row's segments, which of them open a crop, and whether documents had to be left out."""
    config, segments, opens_crop = text.config, text.whole(), jnp.zeros(1, bool)
    if config.short_seq_prob:
        shortened = chance(materialize(group.bits("shorten")), config.short_seq_prob)
        target = materialize(crop_length(config, group))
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


def sample_row(config: Config, row: Rows, key: Stream) -> Blanks:
    """Draw a row's objective, crops and spans. Only what the config can draw is compiled."""
    text = Text.of(config, row)
    group, stream = fork(key, "group", row.index // config.group_size), fork(key, "row", row.index)
    shares = config.shares
    outcomes = [config.single_span_prob, shares["bert"] - config.single_span_prob, shares["sentence"], shares["gpt"]]
    outcome = materialize(pick(group.bits("objective"), outcomes))
    single, objective = outcome == 0, jnp.maximum(outcome - 1, BERT)
    segments, opens_crop, cut = _segments(text, group, stream)

    choices, suffix = {}, None
    if shares["sentence"]:
        # A row has one objective, so its documents or its sentences go into the one table.
        marks = BitSet(
            materialize(jnp.where(objective == SENTENCE, text.sentence_ends.words, text.document_ends.words))
        )
        stretches = text.stretches(marks, segments, opens_crop, config.room.sentences)
        choices[SENTENCE] = objectives.sentence(text, stream, segments, stretches)
    elif shares["bert"]:
        stretches = text.stretches(text.document_ends, segments, opens_crop, config.room.documents)
    if shares["bert"]:
        choices[BERT] = objectives.bert(config, stream, segments, stretches.head(config.room.documents), single)
    if shares["gpt"]:
        choices[GPT], suffix = objectives.gpt(text, group, stream, segments, opens_crop)
        suffix &= objective == GPT
    chosen = jnp.clip(sum(objective >= name for name in choices) - 1, 0).astype(jnp.int32)
    choices = dict(sorted(choices.items()))
    spans, fewer = jax.tree.map(lambda *each: materialize(lax.select_n(chosen, *each)), *choices.values())

    split = group_is_split(config, row.index)
    status = flags((cut, Status.CUT), (fewer, Status.FEWER_SPANS), (split, Status.SPLIT_GROUP))
    blanks = Blanks(
        spans,
        objective,
        status,
        segments=segments if config.short_seq_prob or config.isolate_documents else None,
        opens_crop=opens_crop if config.short_seq_prob else None,
        suffix=suffix,
        single_span=single if config.single_span_prob else None,
    )
    return blanks if config.masked_lm else _with_layout_draws(text, stream, segments, blanks)


def _with_layout_draws(text: Text, stream: Stream, segments: Segments, blanks: Blanks) -> Blanks:
    """Add Part B's order, the position offset and the hidden tokens."""
    config, spans, is_bert = text.config, blanks.spans, blanks.objective == BERT
    drawn: dict = {}
    if config.shuffle_blocks and not config.encoder_decoder:
        drawn["spans"] = dataclasses.replace(spans, order=objectives.order_keys(stream, "order", config.room.spans))
    if config.random_position and not config.encoder_decoder:
        spare = jnp.maximum(config.seq_length - spans.part_a_lengths(segments), 0)
        offset = below(stream.bits("position", iota(len(spare))), spare + 1)
        drawn["position_offset"] = offset if blanks.suffix is None else offset * ~blanks.suffix
    if config.block_mask_prob:
        drawn["hidden"] = is_bert & dblock.in_spans(config, stream, config.room.decoder)
    if config.context_mask_ratio:
        drawn["hidden_context"] = is_bert & dblock.in_context(config, stream, segments, spans)
    return dataclasses.replace(blanks, **drawn)
