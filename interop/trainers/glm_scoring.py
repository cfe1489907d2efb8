"""What THUDM/GLM's `tasks/language_model` reads for perplexity and for accuracy, with or without `--block-lm`."""

from glmjax.core.batch import AnyBatch
from glmjax.interop.arrays import arange, array_module
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.trainers import glm

_NO_ID = -1


def perplexity(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Without `--block-lm` the code gets the text with its last target, and shifts it and the loss mask itself."""
    if "glm-scoring" not in settings_of(batch).trainers:
        trainer.refuse("a batch that no scoring config built", "choose this recipe's trainer, or 'hf'")
    if batch.positions.ndim == 3:
        return {name: column for name, column in glm.columns(trainer, batch).items() if name != "mode"}
    xp, width = array_module(batch.tokens), trainer.width(batch.lengths, batch.tokens)
    scored = trainer.scored(batch.weights[:, :width])
    return {
        "text": xp.concat([batch.tokens[:, :1], batch.targets[:, :width]], axis=1),
        "loss_mask": xp.concat([xp.zeros_like(scored[:, :1]), scored], axis=1),
    }


def accuracy(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The code takes a row without a scored token for right. So filler gets one target that no model predicts."""
    columns = perplexity(trainer, batch)
    xp, scored, labels = array_module(batch.tokens), columns["loss_mask"], "target" if "target" in columns else "text"
    width = scored.shape[1]
    unreachable = ~scored.any(1)[:, None] & (arange(width, batch.lengths) == width - 1)
    return columns | {labels: xp.where(unreachable, _NO_ID, columns[labels]), "loss_mask": scored | unreachable}


TRAINERS = (
    Trainer(name="glm-perplexity", columns=perplexity, mask_dtype="int64", trim=True),
    Trainer(name="glm-accuracy", columns=accuracy, mask_dtype="int64", trim=True),
)
