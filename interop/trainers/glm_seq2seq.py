"""What THUDM/GLM's sequence-to-sequence code reads: `seq2seq_forward_step`, and its two evaluators."""

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.core.recipe import recipe_of
from glmjax.interop.arrays import arange, array_module
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.trainers import glm


def columns(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Training rows have each its own separator, so the trainer needs no option for hidden padding."""
    if "glm-seq2seq" not in settings_of(batch).trainers:
        trainer.refuse("the batches of another recipe than seq2seq", "choose this recipe's trainer, or 'glm'")
    if batch.for_generation:
        return _prompts(trainer, batch)
    return {name: column for name, column in glm.columns(trainer, batch).items() if name != "mode"}


def _prompts(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The evaluators go on from the last column, and look for a blank in every row. So filler is left out.

    "uid" has its names, such as "dev-0". Hidden padding moves before sop, under the square mask of `--mask-pad-token`.
    """
    real, xp = batch.lengths > 0, array_module(batch.lengths)
    text, positions, separator = batch.tokens[real], batch.positions[real], batch.lengths[real] - 1
    blank, numbers = batch.extras["blanks"][real][:, 0], batch.extras["numbers"][real]
    if (blank < 0).any():
        trainer.refuse(f"a text without a blank, as example {int(numbers[blank < 0][0])} is", "leave that text out")
    config = vars(batch.config)
    uid = [f"{config['data_split']}-{number}" for number in numbers.tolist()]
    if not config["mask_pad_token"]:
        return {"text": text, "attention_mask": separator, "position_id": positions, "uid": uid}
    settings = recipe_of(batch.config).decoding_settings()
    if settings.shared_steps:
        trainer.refuse("hidden padding in the test rows of infilling", "train and test with mask_pad_token=False")
    index: AnyArray = arange(trainer.width(batch.lengths, text), text)
    seen, last = index < separator[:, None], index == len(index) - 1
    return {
        "text": xp.where(seen, text[:, : len(index)], xp.where(last, settings.sop_id, settings.pad_id)),
        "attention_mask": seen[:, None, None] | (last[:, None] & last),
        "position_id": xp.stack([xp.where(last, blank[:, None], index), xp.zeros_like(seen) | last], 1),
        "uid": uid,
    }


TRAINERS = (Trainer(name="glm-seq2seq", columns=columns, mask_dtype="int64", trim=True),)
