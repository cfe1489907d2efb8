"""What MindFormers' ChatGLM models and THUDM's P-tuning scripts read."""

from typing import Any

from glmjax.core.mask import Mask
from glmjax.interop.arrays import arange, library
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.square import Square
from glmjax.interop.trainers.shifting import LeftPadded, unshifted_labels, with_room_for_labels
from glmjax.interop.unpack import has_segments, unpack


def mindformers(trainer: Trainer, batch: Any) -> Columns:
    """Labels are shifted in the data. Columns reach the model by position."""
    batch = _expressible(trainer, batch)
    width = trainer.width(batch.lengths, batch.tokens)
    if batch.for_generation:
        return {"input_ids": batch.tokens[:, :width], "labels": batch.extras["references"]}
    labels = trainer.labels(batch.targets, trainer.scored(batch.weights))
    return {"input_ids": batch.tokens[:, :width], "labels": labels[:, :width]} | _version_1(batch, width)


def p_tuning(trainer: Trainer, batch: Any) -> Columns:
    """The model shifts the labels, and version 1 scores sop too. Prompts are padded on the left."""
    batch = _expressible(trainer, batch)
    if batch.for_generation:
        return _generation(trainer, batch)
    batch = with_room_for_labels(batch, trainer.width(batch.lengths, batch.tokens))
    labels = unshifted_labels(trainer, batch, trainer.scored(batch.weights))
    if _has_block_positions(batch):
        is_sop = (batch.positions[:, 1] == 1) & (arange(labels.shape[1], labels) < batch.lengths[:, None])
        labels = library(labels).where(is_sop, batch.tokens, labels)
    return {"input_ids": batch.tokens, "labels": labels} | _version_1(batch, labels.shape[1])


def _has_block_positions(batch: Any) -> bool:
    """Say whether a batch is laid out as version 1 is."""
    return batch.positions.ndim == 3


def _expressible(trainer: Trainer, batch: Any) -> Any:
    """Only version 1 is told its mask and positions, so later versions get one example a row."""
    settings = settings_of(batch)
    if "mindformers" not in settings.trainers:
        trainer.refuse("a batch that no ChatGLM config built", "choose this recipe's trainer, or 'hf'")
    return unpack(batch, settings.example_width) if batch.packed and not _has_block_positions(batch) else batch


def _version_1(batch: Any, width: int) -> Columns:
    """In these trainers a padding query sees all that precedes it."""
    if not _has_block_positions(batch):
        return {}
    start, stop = batch.mask.start[:, :width], batch.mask.stop[:, :width]
    start = start * (arange(width, start) < batch.lengths[:, None]) if has_segments(batch) else start * 0
    return {"position_ids": batch.positions[..., :width], "attention_mask": Square(Mask(start, stop, width))}


def _generation(trainer: Trainer, batch: Any) -> Columns:
    left, references = LeftPadded(trainer, batch), batch.extras["references"]
    if not settings_of(batch).scores_padding:
        real = arange(references.shape[1], references) < batch.extras["reference_lengths"][:, None]
        references = trainer.labels(references, real)
    return {
        "input_ids": left.move(batch.tokens, settings_of(batch).pad_id or 0),
        "labels": references,
        "position_ids": left.move(batch.positions),
        "attention_mask": Square(left.mask(batch.mask)) if _has_block_positions(batch) else left.real,
    }
