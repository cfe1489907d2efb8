"""What THUDM/GLM's `get_batch` reads."""

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.draws import AnyArray
from glmjax.interop.arrays import array_module
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.square import Square
from glmjax.interop.unpack import one_segment_a_row

WEIGHT_UNIT = 2**23
"""A mixture's weights have 22 significant bits and are at least 1/2, so times this they are whole numbers.

The trainer reads them as float32, which holds them exactly, and divides by their sum.
"""


def columns(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The model builds its mask from each row's separator, so it needs one segment a row.

    GLM's own segments are rows in this convention: its collator adds a row for each crop of a shortened row, and its
    trainer takes any number of rows. Packed examples are unpacked only on request.
    """
    settings = settings_of(batch)
    if settings.memory:
        loss_mask = trainer.scored(batch.weights)
        mask = Square(batch.mask)
        return {"text": batch.tokens, "target": batch.targets, "loss_mask": loss_mask, "attention_mask": mask}
    if "glm" not in settings.trainers and batch.positions.ndim != 3:
        trainer.refuse("a batch without GLM's two rows of positions", "choose this recipe's trainer, or 'hf'")
    batch = one_segment_a_row(trainer, batch)
    width = trainer.width(batch.lengths, batch.tokens)
    mode = _mode(batch) if "glm" in settings.trainers else "multi-task"
    text, target = batch.tokens[:, :width], batch.targets[:, :width]
    loss_mask = _loss_mask(trainer, settings.scaled_weights, batch.weights[:, :width], mode)
    if isinstance(batch, Seq2SeqBatch):  # the trainer drops the first column of the last two
        xp = array_module(text)
        return {
            "text": batch.encoder_tokens[:, : trainer.width(batch.encoder_lengths, batch.encoder_tokens)],
            "target": xp.concat([text[:, :1], target], axis=1),
            "loss_mask": xp.concat([loss_mask[:, :1], loss_mask], axis=1),
            "mode": mode,
        }
    return {
        "text": text,
        "target": target,
        "loss_mask": loss_mask,
        "position_id": batch.positions[..., :width],
        "attention_mask": batch.mask.stop[:, 0] * (batch.lengths > 0),
        "mode": mode,
    }


def _mode(batch: AnyBatch) -> str:
    """Name the objective of the rows, or say "mixed" if they differ."""
    objectives = set(batch.objective[batch.lengths > 0].tolist()) or {int(batch.objective[0])}
    single = set(batch.extras.get("single_span", batch.lengths > 0)[batch.lengths > 0].tolist())
    return batch.config.objectives[objectives.pop()] if len(objectives) == 1 and len(single) < 2 else "mixed"


def _loss_mask(trainer: Trainer, scaled: bool, weights: AnyArray, mode: str) -> AnyArray:
    if not scaled:
        return trainer.scored(weights)
    if mode != "mixed":
        return weights != 0
    if trainer.integers != "int64":
        trainer.refuse(f"a mixture's weights in {trainer.integers}", "leave integers='int64'")
    xp = array_module(weights)
    return xp.asarray(weights * WEIGHT_UNIT, dtype=xp.int64)


TRAINERS = (Trainer(name="glm", columns=columns, mask_dtype="int64", trim=True),)
