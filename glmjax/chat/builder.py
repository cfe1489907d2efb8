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


def _span_weights(packed: Packed[Chats], firsts: Array, lows: Array, highs: Array, size: int) -> Array:
    """Return what predicting each of `size` tokens counts, where the examples begin at `firsts`.

    Only an example's tokens from its entry of `lows` up to that of `highs` can be scored.
    """
    chats = packed.examples
    spans = Partition(packed.stored["span_counts"], len(chats.span_starts))
    start = spans.spread(firsts) + jnp.maximum(chats.span_starts, spans.spread(lows))
    stop = spans.spread(firsts) + jnp.minimum(chats.span_stops, spans.spread(highs))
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
    weights = _weights(
        config, layout, _span_weights(packed, layout.starts, jnp.ones_like(stored), layout.lengths, width)
    )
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
    """Lay out three pieces for each answer: the prompt but for its last token, that token, and the answer."""
    chats, stored, (width,) = packed.examples, packed.stored["lengths"], packed.widths
    assert chats.answer_lengths is not None and chats.answer_weights is not None
    counts, firsts = packed.stored["answer_counts"], offsets(stored)
    table = Partition(counts, len(chats.answer_lengths))
    sizes = jnp.where(table.live, chats.answer_lengths, 0)
    prompts = stored - table.sums(sizes)
    taken = jnp.asarray(config.row_length(prompts, stored - prompts, counts))
    # A group without part of an answer would compare other texts, so one that does not fit is left out whole.
    whole = (stored == chats.lengths) & (counts > 0) & (prompts > 0) & (taken <= min(config.seq_length, width))
    live, first, last = table.live & table.spread(whole), table.spread(firsts), table.spread(prompts) - 1
    body = jnp.where(config.share_prompt & (table.offset > 0), 0, last)
    layout = ExampleLayout(jnp.where(live, body + 1 + sizes, 0), width)
    start, end = layout.starts, layout.starts + layout.lengths
    stop = end
    if config.share_prompt:
        start = table.spread(offsets(taken * whole))
        stop = start + table.spread(taken)

    def by_piece(*columns: Array | int) -> Array:
        return jnp.stack(jnp.broadcast_arrays(*columns), 1).ravel()

    index, number = iota(width), iota(table.size)
    pieces, real = Pieces.join(by_piece(body * live, live, sizes * live), width), index < layout.length
    source = pieces.count_from(by_piece(first, first + last, first + last + 1 + table.sum_ahead(sizes)))
    tokens = jnp.where(real, take(chats.tokens, source), config.pad_id)
    of_stored = _span_weights(packed, firsts, prompts, stored, len(chats.tokens))
    weights = _weights(config, layout, jnp.where(real, take(of_stored, source), 0))
    starts, until = pieces.spread(by_piece(start, start, start)), pieces.spread(by_piece(stop, end, end))
    return Batch(
        tokens=tokens,
        targets=jnp.where(index + 1 < until, following(tokens), config.pad_id),
        weights=weights,
        positions=pieces.count_from(by_piece(0, last, last + 1)),
        mask=Mask.of_row(width, layout.length, starts, until=until if config.share_prompt else None),
        lengths=layout.length,
        status=layout.status(chats.lengths != 0, cut=chats.removed > 0, bad=~whole, no_loss=~weights.any()),
        objective=jnp.int32(0),
        config=config,
        extras={
            "answers": jnp.where(real, pieces.spread(by_piece(-1, number, number)), -1),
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
