"""The keyword arguments of transformers' causal, masked and encoder-decoder language models."""

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.interop.arrays import real_tokens
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.square import Square
from glmjax.interop.trainers.shifting import LeftPadded, fit_for_labels, unshifted_labels
from glmjax.interop.unpack import has_segments, unpack


def columns(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Only columns that every model of the kind takes, so that none can be dropped in silence."""
    if isinstance(batch, Seq2SeqBatch):
        return _encoder_decoder(trainer, batch)
    trainer.need_decoder_only(batch)
    if batch.positions.ndim != 2:
        trainer.refuse("two rows of positions", "export to 'glm', or to 'chatglm-hf' for ChatGLM")
    if batch.for_generation:
        left = LeftPadded(trainer, batch)
        return {"input_ids": left.move(batch.tokens, settings_of(batch).pad_id or 0), "attention_mask": left.real}

    width, masked_lm = trainer.width(batch.lengths, batch.tokens), batch.labels_in_place
    # Restarting positions alone do not keep packed examples apart once a model has a cache or a padding mask.
    square = has_segments(batch) or (not masked_lm and bool((batch.mask.stop[:, 0] > 1).any()))
    if masked_lm:
        labels = trainer.labels(batch.targets, _scored(trainer, batch))[:, :width]
    else:
        batch = fit_for_labels(batch, width)
        labels = unshifted_labels(trainer, batch, _scored(trainer, batch))
    width = labels.shape[1]
    mask = Square(Mask(batch.mask.start[:, :width], batch.mask.stop[:, :width], width))
    return {
        "input_ids": batch.tokens[:, :width],
        "attention_mask": mask if square else real_tokens(batch.lengths, width),
        "position_ids": batch.positions[:, :width],
        "labels": labels,
    } | _weights(trainer, batch, width)


def _encoder_decoder(trainer: Trainer, batch: Seq2SeqBatch) -> Columns:
    """These models use one mask for the encoder and for cross-attention, which cannot hold packed rows."""
    if batch.encoder_tokens.min() < 0:
        trainer.refuse("soft prompts, whose ids are negative", "export to 'cpm2'")
    if has_segments(batch):
        batch = unpack(batch, trainer.trim)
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
TRAINERS = (Trainer(name="hf", columns=columns, mask="additive", mask_dtype="float32", trim=True),)
