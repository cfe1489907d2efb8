"""Chat rows: conversations, groups of answers, and prompts to generate from. No marker is added.

    conversation    tokens as they are
    shared group    prompt answer, then for each further answer: the prompt's last token, answer
    separate group  for each answer: prompt answer

A position has one target, so each answer follows a copy of the prompt's last token. The `extras` are:

    answers             [B, W]  groups: each token's answer, from that copy on, as an index into A; or -1
    answer_groups       [B, A]  groups: each answer's example within the row, from 0; -1 in spare entries
    answer_orders       [B, A]  groups: its place in its group, from 0; -1 in spare entries
    answer_weights      [B, A]  groups: its weight; 0 in spare entries
    references          [B, N]  evaluation: the whole reply, padded on the right
    reference_lengths   [B]     evaluation
    examples            [B, K]  packed rows: each example's number, or -1
"""

import dataclasses

import jax.numpy as jnp
from jax import Array

from glmjax.chat.config import Config
from glmjax.chat.rows import Chats
from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.packed import Packed
from glmjax.device.examples import ExampleLayout, packed_extras, window
from glmjax.device.partition import Partition
from glmjax.device.pieces import Pieces
from glmjax.device.status import status_of
from glmjax.device.tables import following, iota, offsets, take


def check_kind(config: Config, chats: object) -> None:
    """Refuse groups where the config wants conversations, and the reverse."""
    if not isinstance(chats, Chats):
        raise TypeError(f"the chat recipe reads Chats, got {type(chats).__name__}")
    if chats.answer_counts is None and (config.grouped or config.phase == "eval"):
        raise ValueError("this config needs prompts with answers; load them with it, or use Chats.from_groups")
    if chats.answer_counts is not None and not (config.grouped or config.phase == "eval"):
        raise ValueError("these rows hold groups of answers, which fine-tuning would all learn; use 'preference'")


def build(config: Config, row: Chats | Packed[Chats]) -> Batch:
    """Lay out one row, packed or not."""
    check_kind(config, row.examples if isinstance(row, Packed) else row)
    if isinstance(row, Packed):
        config.check_packing()
    elif config.phase == "eval":
        return _prompt(config, row)
    batch = (_groups if config.grouped else _conversations)(config, Packed.of_row(row, config.seq_length))
    return dataclasses.replace(batch, packed=isinstance(row, Packed), extras=batch.extras | packed_extras(row))


def _stored_weights(packed: Packed[Chats]) -> Array:
    """Return what predicting each stored token counts."""
    chats, stored, size = packed.examples, packed.stored["lengths"], len(packed.examples.tokens)
    spans = Partition(packed.stored["span_counts"], len(chats.span_starts))
    first = spans.spread(offsets(stored))
    start, stop = first + jnp.maximum(chats.span_starts, 1), first + jnp.minimum(chats.span_stops, spans.spread(stored))
    pieces = Pieces(jnp.where(spans.live & (start < stop), start, size), size)
    return jnp.where(iota(size) < pieces.spread(stop), pieces.spread(chats.span_weights), jnp.float32(0))


def _weights(config: Config, layout: ExampleLayout, of_tokens: Array) -> Array:
    """Move each token's weight to the position that predicts it."""
    weights = following(of_tokens)
    return weights if config.loss_per == "token" else weights * layout.weights(weights != 0, config.loss_per)


def _conversations(config: Config, packed: Packed[Chats]) -> Batch:
    chats, stored, (width,) = packed.examples, packed.stored["lengths"], packed.widths
    layout = ExampleLayout(jnp.minimum(stored, config.seq_length), width)
    left = layout.spread(layout.lengths) - layout.position
    tokens = jnp.where(left > 0, layout.read(chats.tokens, stored), config.pad_id)
    weights = _weights(config, layout, jnp.where(left > 0, layout.read(_stored_weights(packed), stored), 0))
    return Batch(
        tokens=tokens,
        targets=jnp.where(left > 1, following(tokens), config.pad_id),
        weights=weights,
        positions=layout.position,
        mask=Mask.of_row(width, layout.length, layout.start),
        lengths=layout.length,
        status=layout.status(
            chats.lengths != 0,
            cut=(chats.removed > 0) | (chats.lengths > config.seq_length),
            bad=layout.lengths != jnp.minimum(chats.lengths, config.seq_length),
            no_loss=~weights.any(),
        ),
        objective=jnp.int32(0),
        config=config,
    )


def _groups(config: Config, packed: Packed[Chats]) -> Batch:
    """Lay out one piece for each answer: as much of the prompt as stands before it, and the answer."""
    chats, stored, (width,) = packed.examples, packed.stored["lengths"], packed.widths
    assert chats.answer_lengths is not None and chats.answer_weights is not None
    counts = packed.stored["answer_counts"]
    table = Partition(counts, len(chats.answer_lengths))
    sizes = jnp.where(table.live, chats.answer_lengths, 0)
    answered = table.sums(sizes)
    taken = config.row_length(stored - answered, answered, counts)
    # A group without part of an answer would compare other texts, so one that does not fit is left out whole.
    whole = (stored == chats.lengths) & (counts > 0) & (stored > answered) & (taken <= min(config.seq_length, width))
    live, prompt, first = table.live & table.spread(whole), table.spread(stored - answered), offsets(stored)
    skipped = jnp.where(config.share_prompt & (table.offset > 0), prompt - 1, 0)
    layout = ExampleLayout(jnp.where(live, prompt - skipped + sizes, 0), width)

    index, position, asked = iota(width), layout.position + layout.spread(skipped), layout.spread(prompt)
    real, end = index < layout.length, layout.spread(layout.starts + layout.lengths)
    earlier = jnp.where(position < asked, 0, layout.spread(table.sum_ahead(sizes)))
    source = layout.spread(table.spread(first)) + earlier + position
    tokens = jnp.where(real, take(chats.tokens, source), config.pad_id)
    weights = _weights(config, layout, jnp.where(real & (position >= asked), take(_stored_weights(packed), source), 0))
    in_answer = real & (position >= asked - 1)
    if config.share_prompt:
        taken = jnp.where(whole, taken, 0)
        start, stop = (layout.spread(table.spread(each)) for each in (offsets(taken), offsets(taken) + taken))
        mask = Mask.of_row(width, layout.length, start, until=jnp.where(in_answer, end, stop))
    else:
        mask = Mask.of_row(width, layout.length, jnp.broadcast_to(layout.start, (width,)))
    return Batch(
        tokens=tokens,
        targets=jnp.where(index + 1 < end, following(tokens), config.pad_id),
        weights=weights,
        positions=position,
        mask=mask,
        lengths=layout.length,
        status=layout.status(chats.lengths != 0, cut=chats.removed > 0, bad=~whole, no_loss=~weights.any()),
        objective=jnp.int32(0),
        config=config,
        extras={
            "answers": jnp.where(in_answer, layout.spread(iota(table.size)), -1),
            "answer_groups": jnp.where(live, table.owner, -1),
            "answer_orders": jnp.where(live, table.offset, -1),
            "answer_weights": jnp.where(live, chats.answer_weights, 0),
        },
    )


def _prompt(config: Config, row: Chats) -> Batch:
    """Lay out a prompt to generate from. One that is too long keeps its end, where the question is."""
    assert row.prompt_lengths is not None and row.answer_counts is not None
    width, stored = config.seq_length, row.lengths.clip(0, len(row.tokens))
    prompt, index, place = row.prompt_lengths.clip(0, stored), iota(width), iota(len(row.tokens))
    length, reference = jnp.minimum(prompt, width), stored - prompt
    tokens = jnp.where(index < length, take(row.tokens, index + prompt - length), config.pad_id)
    return Batch(
        tokens=tokens,
        targets=jnp.where(index + 1 < length, window(tokens, 1, width), config.pad_id),
        weights=jnp.zeros(width, jnp.float32),
        positions=index,
        mask=Mask.of_row(width, length),
        lengths=length,
        status=status_of(
            filler=row.lengths == 0,
            bad_length=(stored != row.lengths) | (row.answer_counts > 1),
            no_loss=False,
            cut=(row.removed > 0) | (prompt > width),
        ),
        objective=jnp.int32(0),
        config=config,
        extras={
            "references": jnp.where(place < reference, take(row.tokens, place + prompt), config.pad_id),
            "reference_lengths": reference,
        },
        labelled=False,
        for_generation=True,
    )
