"""The keyword arguments of transformers' causal, masked and encoder-decoder language models."""

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.draws import AnyArray
from glmjax.interop.arrays import arange, array_module, cast, fill_outside, real_tokens
from glmjax.interop.convention import Columns, Int32Column, Trainer, settings_of
from glmjax.interop.flat import Flat, counts_each_segment, needs_square
from glmjax.interop.square import Square, is_two_way
from glmjax.interop.trainers.shifting import LeftPadded
from glmjax.interop.trainers.windows import WindowedTrainer, square_mask
from glmjax.interop.unpack import may_be_joined, one_segment_a_row, unpack

_BOUNDARY_STEP = 16
"""Without trimming, the number of boundaries is a multiple of this."""


def columns(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Choose the form by the config where it tells, so that every step of a run has the same one."""
    if isinstance(batch, Seq2SeqBatch):
        return _encoder_decoder(trainer, batch)
    trainer.need_decoder_only(batch)
    if batch.positions.ndim != 2:
        trainer.refuse("two rows of positions", "export to 'glm', or to 'chatglm-hf' for ChatGLM")
    if batch.for_generation:
        if is_two_way(batch.mask):
            trainer.refuse("prompts with a two-way prefix", "choose this recipe's trainer, or use generate.decode")
        left = LeftPadded(trainer, batch)
        return {"input_ids": left.move(batch.tokens, settings_of(batch).pad_id or 0), "attention_mask": left.real}
    if batch.labels_in_place:
        return _masked_lm(trainer, batch)
    two_way = is_two_way(batch.mask)
    if trainer.unpack:
        batch = unpack(batch, trainer.trim)
    elif may_be_joined(batch):
        if trainer.packing == "square" or needs_square(batch):
            return _padded(trainer, batch, square=True)
        return _padding_free(trainer, batch)
    return _padded(trainer, batch, square=two_way)


def _padding_free(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Eager attention and sdpa find the examples from their positions, but only without a mask and a cache."""
    trim = trainer.trim and trainer.packing == "flat"
    flat = Flat(trainer, batch, trim, square="pass packing='square'")
    shape = batch.tokens.shape if trainer.packing == "rows" else (1, -1)
    scored = _scored(trainer, batch)
    targets = flat.join(fill_outside(cast(batch.targets, "int32", copy=True), scored, trainer.ignore)).reshape(shape)
    columns = {
        "input_ids": flat.join(batch.tokens).reshape(shape),
        "position_ids": flat.positions.reshape(shape),
        **_causal_labels(trainer, targets),
        **(boundary_columns(flat.boundaries, int(flat.lengths.max())) if trim else _steady_boundaries(flat, batch)),
        "seq_idx": Int32Column(flat.numbers().reshape(shape)),
        "use_cache": False,
    }
    if not scored.any():  # the model's mean would be 0 / 0. Trainer replaces this count with its own
        columns["num_items_in_batch"] = 1
    return columns | ({"loss_weights": flat.join(batch.weights).reshape(shape)} if trainer.loss_weights else {})


def _padded(trainer: Trainer, batch: AnyBatch, square: bool) -> Columns:
    """A decoder's rows, with a square mask or one that marks the padding."""
    width = trainer.width(batch.lengths, batch.tokens)
    if width < batch.tokens.shape[1]:  # a column of padding can carry the last label
        width += bool(batch.weights[:, width - 1].any())
    mask = Square(square_mask(trainer, batch, width))
    columns = {
        "input_ids": batch.tokens[:, :width],
        "attention_mask": mask if square else real_tokens(batch.lengths, width),
        "position_ids": batch.positions[:, :width],
        **_causal_labels(trainer, trainer.labels(batch.targets, _scored(trainer, batch))[:, :width]),
    }
    if len(batch) == 1 and not square and not counts_each_segment(batch):
        # Given a single row and no boundaries, flash attention would cut it wherever the positions restart.
        columns |= boundary_columns(arange(2, batch.lengths) * width, width)
    return columns | _weights(trainer, batch, width)


def _causal_labels(trainer: Trainer, targets: AnyArray) -> Columns:
    """A model shifts `labels`, so they cannot hold the last column's targets. It prefers `shift_labels`, which do."""
    xp = array_module(targets)
    labels = xp.concat([xp.full_like(targets[:, :1], trainer.ignore), targets[:, :-1]], axis=1)
    needed = trainer.loss_weights or (targets[:, -1] != trainer.ignore).any()
    return {"labels": labels} | ({"shift_labels": targets} if needed else {})


def boundary_columns(boundaries: AnyArray, longest: int) -> Columns:
    """Return what flash attention reads to keep sequences apart."""
    column = Int32Column(boundaries)
    return {"cu_seq_lens_q": column, "cu_seq_lens_k": column, "max_length_q": longest, "max_length_k": longest}


def _steady_boundaries(flat: Flat, batch: AnyBatch) -> Columns:
    """Add empty sequences, and call the width the longest length, so that a compiled model meets few shapes."""
    xp, ends = array_module(flat.boundaries), flat.boundaries
    return boundary_columns(xp.concat([ends, *[ends[-1:]] * (-len(ends) % _BOUNDARY_STEP)]), batch.tokens.shape[1])


def _masked_lm(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Only the model knows its first position, so it numbers each row itself, and each segment needs a row."""
    batch = one_segment_a_row(trainer, batch)
    width = trainer.width(batch.lengths, batch.tokens)
    return {
        "input_ids": batch.tokens[:, :width],
        "attention_mask": real_tokens(batch.lengths, width),
        "labels": trainer.labels(batch.targets, _scored(trainer, batch))[:, :width],
    } | _weights(trainer, batch, width)


def _encoder_decoder(trainer: Trainer, batch: Seq2SeqBatch) -> Columns:
    """These models use one mask for the encoder and for cross-attention, which cannot hold packed rows."""
    if batch.encoder_tokens.min() < 0:
        trainer.refuse("soft prompts, whose ids are negative", "export to 'cpm2'")
    batch = one_segment_a_row(trainer, batch)
    source, width = trainer.widths(batch)
    encoder = {
        "input_ids": batch.encoder_tokens[:, :source],
        "attention_mask": real_tokens(batch.encoder_lengths, source),
    }
    if batch.for_generation:
        return encoder
    if not batch.labelled:  # ranking reads one logit, and has no labels
        return encoder | {"decoder_input_ids": batch.tokens[:, :width]}
    decoder = {
        "decoder_input_ids": batch.tokens[:, :width],
        "labels": trainer.labels(batch.targets, _scored(trainer, batch))[:, :width],
    }
    return encoder | decoder | _weights(trainer, batch, width)


def _scored(trainer: Trainer, batch: AnyBatch) -> AnyArray:
    return batch.weights != 0 if trainer.loss_weights else trainer.scored(batch.weights)


def _weights(trainer: Trainer, batch: AnyBatch, width: int) -> Columns:
    return {"loss_weights": batch.weights[:, :width]} if trainer.loss_weights else {}


# Under eager attention transformers adds a square mask to the scores whatever its dtype.
TRAINERS = (WindowedTrainer(name="hf", columns=columns, mask="additive", mask_dtype="float32", trim=True),)
