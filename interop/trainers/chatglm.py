"""What MindFormers' ChatGLM models and THUDM's P-tuning scripts read."""

from glmjax.core.batch import AnyBatch
from glmjax.core.mask import Mask
from glmjax.interop.arrays import array_module, real_tokens
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.square import Square
from glmjax.interop.trainers.shifting import LeftPadded, fit_for_labels, unshifted_labels
from glmjax.interop.unpack import has_segments, one_per_row


def mindformers(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Labels are shifted in the data. Columns reach the model by position."""
    batch = _expressible(trainer, batch)
    width = trainer.width(batch.lengths, batch.tokens)
    if batch.for_generation:
        return {"input_ids": batch.tokens[:, :width], "labels": batch.extras["references"]}
    labels = trainer.labels(batch.targets, trainer.scored(batch.weights))
    return {"input_ids": batch.tokens[:, :width], "labels": labels[:, :width]} | _positions_and_mask(batch, width)


def p_tuning(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The model shifts the labels, and version 1 scores sop too. Prompts are padded on the left."""
    batch = _expressible(trainer, batch)
    if batch.for_generation:
        return _generation(trainer, batch)
    batch = fit_for_labels(batch, trainer.width(batch.lengths, batch.tokens))
    labels = unshifted_labels(trainer, batch, trainer.scored(batch.weights))
    if _has_block_positions(batch):
        is_sop = (batch.positions[:, 1] == 1) & real_tokens(batch.lengths, labels.shape[1])
        labels = array_module(labels).where(is_sop, batch.tokens, labels)
    return {"input_ids": batch.tokens, "labels": labels} | _positions_and_mask(batch, labels.shape[1])


def _has_block_positions(batch: AnyBatch) -> bool:
    """Say whether a batch is laid out as version 1 is."""
    return batch.positions.ndim == 3


def _expressible(trainer: Trainer, batch: AnyBatch) -> AnyBatch:
    """Only version 1 is told its mask and positions, so later versions need one example a row."""
    settings = settings_of(batch)
    if "mindformers" not in settings.trainers:
        trainer.refuse("a batch that no ChatGLM config built", "choose this recipe's trainer, or 'hf'")
    if batch.packed and (trainer.unpack or not _has_block_positions(batch)):
        remedy = "leave pack out or export to 'hf' or 'mindformers-packed'"
        return one_per_row(trainer, batch, remedy, trim=True, min_width=settings.example_width)
    return batch


def _positions_and_mask(batch: AnyBatch, width: int) -> Columns:
    """Return the columns that only version 1 takes. In these trainers a padding query sees all that precedes it."""
    if not _has_block_positions(batch):
        return {}
    start, stop = batch.mask.start[:, :width], batch.mask.stop[:, :width]
    start = start * real_tokens(batch.lengths, width) if has_segments(batch) else start * 0
    return {"position_ids": batch.positions[..., :width], "attention_mask": Square(Mask(start, stop, width))}


def _generation(trainer: Trainer, batch: AnyBatch) -> Columns:
    settings, left, references = settings_of(batch), LeftPadded(trainer, batch), batch.extras["references"]
    if not settings.scores_padding:
        references = trainer.labels(references, real_tokens(batch.extras["reference_lengths"], references.shape[1]))
    return {
        "input_ids": left.move(batch.tokens, settings.pad_id or 0),
        "labels": references,
        "position_ids": left.move(batch.positions),
        "attention_mask": Square(left.mask(batch.mask)) if _has_block_positions(batch) else left.real,
    }


TRAINERS = (
    Trainer(name="mindformers", columns=mindformers, integers="int32", mask="block", mask_dtype="int32"),
    Trainer(name="chatglm-hf", columns=p_tuning, mask="block"),
)
