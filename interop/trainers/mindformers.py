"""What MindFormers' current GPT models read, such as Qwen3, DeepSeek-V3 and TeleChat3.

Its trainer pairs the columns with the names in `construct_args_key` by position, and drops those that are left over.
So the columns depend on the trainer and its options alone, never on what a batch holds.
"""

import dataclasses

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.interop.arrays import arange, array_module, find_marks, real_tokens
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.square import Square, looks_back_only
from glmjax.interop.unpack import may_be_joined, one_per_row


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MindFormersPacked(Trainer):
    """The trainer "mindformers-packed", which has two more options than the others.

    Attributes:
        max_segments: The width of `actual_seq_len`, which MindFormers calls `compressed_eod_mask_length`.
        micro_batch_size: How many rows the model runs at once, if the trainer splits a batch. By default all.
    """

    max_segments: int = 128
    micro_batch_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.integer, "max_segments", *self._given("micro_batch_size"), low=1, high=2**20)
        if self.mask != "none":
            raise ValueError(f"the {self.name} trainer has no square mask; for one, export to 'mindformers-gpt'")


def gpt(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Without a mask the model's attention is plain causal. With one, it keeps a row's segments apart."""
    _check(trainer, batch)
    if trainer.unpack or (trainer.mask == "none" and may_be_joined(batch)):
        batch = one_per_row(trainer, batch, "export to 'mindformers-packed' or add mask='block'", trim=trainer.trim)
    columns = _tokens(trainer, batch)
    if trainer.mask == "none":
        return columns
    width = columns["input_ids"].shape[1]
    return columns | {"attention_mask": Square(Mask(_starts(batch, width), batch.mask.stop[:, :width], width))}


def packed(trainer: Trainer, batch: AnyBatch) -> Columns:
    """`actual_seq_len` says where each segment ends, counted through the rows of a micro-batch."""
    assert isinstance(trainer, MindFormersPacked)
    _check(trainer, batch)
    if trainer.unpack:
        trainer.refuse("unpack=True", "export to 'mindformers-gpt'")
    columns = _tokens(trainer, batch)
    count, width = columns["input_ids"].shape
    size = trainer.micro_batch_size or count
    if count % size:
        trainer.refuse(f"{count} rows in micro-batches of {size}", "choose a micro_batch_size that divides them")
    ends = _ends(trainer, _starts(batch, width))
    return columns | {"actual_seq_len": ends + (arange(count, ends) % size * width)[:, None]}


def _check(trainer: Trainer, batch: AnyBatch) -> None:
    trainer.need_decoder_only(batch)
    if batch.positions.ndim != 2 or batch.labels_in_place or not looks_back_only(batch.mask):
        trainer.refuse("two rows of positions or two-way attention", "choose this recipe's trainer, or 'hf'")
    if trainer.packing != "flat":
        trainer.refuse(f"packing={trainer.packing!r}", "for a square mask, give 'mindformers-gpt' mask='block'")
    if batch.for_generation:
        trainer.refuse("prompts to generate from", "export to 'mindformers' or 'hf'")


def _tokens(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Labels are shifted in the data. The loss is the mean under `loss_mask`, which may therefore hold weights."""
    width = trainer.width(batch.lengths, batch.tokens)
    weights = batch.weights[:, :width]
    loss_mask = weights if trainer.loss_weights else trainer.scored(weights)
    return {
        "input_ids": batch.tokens[:, :width],
        "labels": trainer.labels(batch.targets[:, :width], weights != 0),
        "loss_mask": loss_mask,
        "position_ids": batch.positions[:, :width],
    }


def _starts(batch: AnyBatch, width: int) -> AnyArray:
    """Return where each token's segment starts. A row's padding is one more segment."""
    real = real_tokens(batch.lengths, width)
    return array_module(real).where(real, batch.mask.start[:, :width], batch.lengths[:, None])


def _ends(trainer: MindFormersPacked, starts: AnyArray) -> AnyArray:
    """Return [B, max_segments]: where each segment ends in its row, and then the row's width over again."""
    xp, (count, width) = array_module(starts), starts.shape
    rows, first, number = find_marks(starts == arange(width, starts))
    if (most := int(number.max()) + 1) > trainer.max_segments:
        trainer.refuse(
            f"a row of {most} segments, padding included, with max_segments={trainer.max_segments}",
            "raise max_segments (--max-segments)",
        )
    edges = xp.full((count, trainer.max_segments + 1), width, dtype=first.dtype, device=first.device)
    edges[rows, number] = first
    return edges[:, 1:]


TRAINERS = (
    Trainer(name="mindformers-gpt", columns=gpt, integers="int32", mask="none", mask_dtype="int32"),
    MindFormersPacked(name="mindformers-packed", columns=packed, integers="int32", mask="none"),
)
