"""What CPM-2-Finetune reads: the model's five keyword arguments, then the rest."""

import dataclasses

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.config import BaseConfig
from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.core.recipe import recipe_of
from glmjax.core.status import Status
from glmjax.interop.arrays import real_tokens
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.square import Square
from glmjax.interop.unpack import is_joined, one_per_row


def columns(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The trainer averages the loss row by row, so it needs one example a row."""
    if not isinstance(batch, Seq2SeqBatch):
        trainer.refuse("a decoder-only batch", "choose this recipe's trainer, or 'hf'")
    if leaves_out_filler(trainer, batch.config):
        batch = _without_filler(trainer, batch)
    if is_joined(batch):
        batch = one_per_row(trainer, batch, "neither pack, shorten nor isolate them")
    source, width = trainer.widths(batch)
    model = {
        "enc_input_ids": batch.encoder_tokens[:, :source],
        "dec_input_ids": batch.tokens[:, :width],
        "enc_attention_mask": _square(batch.encoder_mask, batch.encoder_lengths, source, source),
        "dec_attention_mask": _square(batch.mask, batch.lengths, width, width),
        "cross_attention_mask": _square(batch.cross_mask, batch.lengths, width, source),
    }
    examples = slice(None, None, settings_of(batch).rows_per_example)
    rest: Columns = {name: batch.extras[name][examples] for name in ("idx", "qidx", "cidx") if name in batch.extras}
    if "qidx" not in rest and not batch.for_generation:
        rest |= {"labels": batch.targets[examples, :width], "loss_mask": batch.weights[examples, :width]}
    return model | rest


def leaves_out_filler(trainer: Trainer, config: BaseConfig) -> bool:
    """Say whether the export drops filler rows. CPM-2's trainer would take 0 / 0 as their mean loss."""
    return trainer.columns is columns and not (recipe_of(config).loader_settings().evaluation or trainer.flag_filler)


def _without_filler(trainer: Trainer, batch: Seq2SeqBatch) -> Seq2SeqBatch:
    real = batch.status & int(Status.FILLER) == 0
    if not real.any():
        trainer.refuse(
            "a training batch of filler alone",
            "give the loader steps= in place of epochs=, or set flag_filler and skip those rows",
        )
    return batch if real.all() else batch[real]


def _square(mask: Mask, lengths: AnyArray, queries: int, keys: int) -> Square:
    """A padding query sees nothing."""
    real = real_tokens(lengths, queries)
    prompt = None if mask.prompt is None else mask.prompt[:, :queries]
    start, stop = mask.start[:, :queries] * real, mask.stop[:, :queries] * real
    return Square(dataclasses.replace(mask, start=start, stop=stop, keys=keys, prompt=prompt))


TRAINERS = (Trainer(name="cpm2", columns=columns, mask_dtype="float32"),)
