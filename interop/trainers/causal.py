"""What PanGu-alpha's and Megatron's GPT trainers read."""

from glmjax.core.batch import AnyBatch
from glmjax.core.mask import Mask
from glmjax.interop.arrays import arange, array_module, last_of
from glmjax.interop.convention import Columns, Int32Column, Trainer, settings_of
from glmjax.interop.flat import Flat
from glmjax.interop.square import Square, looks_back_only
from glmjax.interop.unpack import unpack


def pangu(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The trainer slices L + 1 ids itself, and scores every token that is not the pad id."""
    settings, tokens = settings_of(batch), batch.tokens
    if "pangu" not in settings.trainers:
        trainer.refuse("a batch that no causal config built", "choose this recipe's trainer, or 'hf'")
    if trainer.unpack:
        trainer.refuse("unpacked rows, since its loss needs whole ones", "leave unpack=False, or export to 'megatron'")
    pad = -1 if settings.pad_id is None else settings.pad_id
    width = trainer.width(batch.lengths, tokens)
    ids = array_module(tokens).concat([tokens[:, :width], batch.targets[:, width - 1 : width]], axis=1)
    # The trainer also scores the first pad after a row's text. No column can change that, so it is accepted.
    if ((trainer.scored(batch.weights[:, :width]) != (ids[:, :-1] != pad)) & (ids[:, 1:] != pad)).any():
        trainer.refuse(
            "a loss that leaves out more or less than pad tokens",
            "set pad_id, use no packing, loss mask or eod_mask_loss, or export to 'megatron'",
        )
    if not (settings.resets or batch.packed):
        return {"input_ids": ids}
    mask = Square(_padding_as_text(batch, width), head_axis=False)
    return {"input_ids": ids, "position_id": batch.positions[:, :width], "attention_mask": mask}


def megatron(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Labels are shifted in the data, and any weights go in `loss_mask`."""
    _need_causal(trainer, batch)
    if trainer.unpack:
        batch = unpack(batch, trainer.trim)
    if batch.packed and trainer.packing != "square":
        trainer.refuse(
            "packed examples, which see each other in Megatron-core's stock layers whatever the mask",
            "export to 'megatron-packed', or pass packing='square' if your layers read the mask",
        )
    width = trainer.width(batch.lengths, batch.tokens)
    return {
        "tokens": batch.tokens[:, :width],
        "labels": batch.targets[:, :width],
        "attention_mask": Square(_padding_as_text(batch, width)),
        "loss_mask": batch.weights[:, :width],
        "position_ids": batch.positions[:, :width],
    }


def megatron_packed(trainer: Trainer, batch: AnyBatch) -> Columns:
    """One micro-batch of the "thd" format, with the shapes that a DataLoader gives Megatron's `get_batch`."""
    _need_causal(trainer, batch)
    if trainer.unpack or trainer.packing != "flat":
        trainer.refuse("several rows or a square mask", "export to 'megatron'")
    flat = Flat(trainer, batch, trainer.trim, square="export to 'megatron'")
    return {
        "tokens": flat.join(batch.tokens),
        "labels": flat.join(batch.targets),
        "loss_mask": flat.join(batch.weights),
        "position_ids": flat.positions,
        "cu_seqlens": Int32Column(flat.boundaries[None]),
        "max_seqlen": Int32Column(flat.lengths.max()[None]),
    }


def _need_causal(trainer: Trainer, batch: AnyBatch) -> None:
    trainer.need_decoder_only(batch)
    if batch.positions.ndim != 2 or not looks_back_only(batch.mask):
        trainer.refuse("two rows of positions or a two-way prefix", "choose this recipe's trainer, or 'hf'")
    if "references" in batch.extras:
        trainer.refuse("prompts to generate from", "export to 'hf'")


def _padding_as_text(batch: AnyBatch, width: int) -> Mask:
    """Both trainers let padding go on with the last document, or open one after an end of document."""
    start, lengths = batch.mask.start[:, :width], batch.lengths[:, None]
    if lengths.min() < width:
        settings = settings_of(batch)
        xp, query, tail = array_module(start), arange(width, start), last_of(start, batch.lengths)[:, None]
        if settings.attention_reset_id is not None:
            tail = xp.where(last_of(batch.tokens, batch.lengths)[:, None] == settings.attention_reset_id, lengths, tail)
            if (settings.pad_id or 0) == settings.attention_reset_id:
                tail = xp.where(query > lengths, query, tail)
        start = xp.where(query < lengths, start, tail)
    return Mask(start, batch.mask.stop[:, :width], width)


TRAINERS = (
    Trainer(name="pangu", columns=pangu, integers="int32", mask_dtype="float16"),
    Trainer(name="megatron", columns=megatron, mask="block"),
    Trainer(name="megatron-packed", columns=megatron_packed),
)
