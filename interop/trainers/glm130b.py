"""What `process_data` reads in THUDM/LargeScale, which trained GLM-130B."""

from glmjax.core.batch import AnyBatch
from glmjax.interop.arrays import array_module
from glmjax.interop.convention import Columns, Trainer, settings_of


def columns(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The trainer takes one row at a time and averages over its scored tokens, which is what the weights express.

    Of the forms that its `build_mask_matrix` reads, one suits every row: each sample's separator above its length.
    """
    if "glm-130b" not in settings_of(batch).trainers:
        trainer.refuse("another recipe's batch", "use glm.preset('130B'), or choose this recipe's trainer")
    if trainer.unpack:
        trainer.refuse("unpack=True", "for one sample a row, set samples=1")
    xp, lengths = array_module(batch.tokens), batch.extras["sample_lengths"]
    padding = (
        batch.tokens.shape[1] - batch.lengths[:, None]
    )  # it joins the last sample, or its queries would see no key
    lengths = xp.concat([lengths[:, :-1], lengths[:, -1:] + padding], axis=1)
    return {
        "text": batch.tokens,
        "target": batch.targets,
        "loss_mask": batch.weights != 0,
        "position_id": batch.positions,
        "attention_mask": xp.stack([batch.extras["separators"], lengths], axis=1),
        "task_type": batch.objective[:, None],
    }


TRAINERS = (Trainer(name="glm-130b", columns=columns),)
