"""What the generation code of THUDM/GLM, of its Hugging Face models and of GLM-130B reads."""

import dataclasses

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.core.recipe import recipe_of
from glmjax.core.status import Status
from glmjax.interop.arrays import arange, array_module, real_tokens, take_windows
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.square import Square


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class HubTrainer(Trainer):
    """The trainer "glm-hub", with the two options of the hub tokenizer's `build_inputs_for_generation`.

    Attributes:
        max_gen_length: How many steps Part B covers. By default, the config's `out_seq_length`.
        padding: Whether training rows keep all those steps, even if every answer is shorter.
    """

    max_gen_length: int | None = None
    padding: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.integer, *self._given("max_gen_length"), low=1, high=MAX_LENGTH)
        self._check(checks.flag, "padding")


def _separators(trainer: Trainer, batch: AnyBatch, name: str, *, trains: bool = False) -> AnyArray:
    """Return the length of each Part A, once it is clear that the convention `name` suits the batch."""
    if name not in (suited := settings_of(batch).trainers):
        trainer.refuse("this batch", f"build it with generate.preset, or export it to {(*suited, 'hf')[0]!r}")
    if not (batch.for_generation or trains):
        trainer.refuse("answers to train on", "use phase='eval'")
    if (batch.status & int(Status.BAD_LENGTH)).any():
        trainer.refuse("a prompt that is too long or has no blank", "build the rows with generate.encode, to find it")
    return batch.mask.stop[:, 0] * (batch.lengths > 0)


def _part_a(trainer: Trainer, batch: AnyBatch, separators: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return the padded Part A and its two rows of positions, which count on through the padding."""
    xp, width = array_module(separators), trainer.width(separators, batch.tokens)
    text = xp.where(real_tokens(separators, width), batch.tokens[:, :width], settings_of(batch).pad_id)
    zeros = xp.zeros_like(text)
    return text, xp.stack([zeros + arange(width, text), zeros], axis=1)


def original(trainer: Trainer, batch: AnyBatch) -> Columns:
    """`generate_samples` takes one row at a time, cut to its separator, and feeds each sop itself."""
    separators = _separators(trainer, batch, "glm-generate")
    text, positions = _part_a(trainer, batch, separators)
    return {
        "tokens": text,
        "position_ids": positions,
        "attention_mask": separators,
        "mask_positions": batch.extras["blanks"],
    }


def hub(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Part B starts in the same column of every row, after padding that nobody sees. It answers the first blank."""
    assert isinstance(trainer, HubTrainer)
    separators = _separators(trainer, batch, "glm-hub", trains=True)
    xp, blanks, settings = array_module(separators), batch.extras["blanks"], recipe_of(batch.config).decoding_settings()
    if (blanks[:, 1:] >= 0).any():
        trainer.refuse("several blanks in a prompt", "export to 'glm-generate', or set max_blanks=1 to fill the first")
    text, positions = _part_a(trainer, batch, separators)
    width, steps, answers = text.shape[1], trainer.max_gen_length or settings.max_steps or 1, batch.lengths - separators
    if batch.labelled and trainer.trim and not trainer.padding:
        steps = min(steps, max(int(answers.max()), 1))

    zeros = xp.zeros_like(blanks[:, :1]) * arange(steps, text)
    block = zeros + 1 + arange(steps, text) * settings.block_position_encoding
    positions = xp.concat([positions, xp.stack([zeros + blanks[:, :1].clip(0, None), block], axis=1)], axis=2)
    index = xp.zeros_like(blanks[:, :1]) + arange(width + steps, text)
    hidden = (index >= separators.clip(1, None)[:, None]) & (index < width)  # a filler row keeps one key
    mask = Square(
        Mask(index * 0, (index + 1).clip(width, None), width + steps, until=~hidden * (index * 0 + width + steps))
    )
    opened = xp.concat([text, xp.full_like(text[:, :1], settings.sop_id)], axis=1)
    if batch.for_generation:
        return {"input_ids": opened, "position_ids": positions, "generation_attention_mask": mask}
    scored = real_tokens(answers, steps)
    targets = take_windows(batch.targets, arange(len(text), text), separators, scored, settings.pad_id)
    return {
        "input_ids": xp.concat([opened, targets[:, :-1]], axis=1),
        "position_ids": positions,
        "attention_mask": mask,
        "labels": xp.concat([xp.full_like(text, trainer.ignore), trainer.labels(targets, scored)], axis=1),
    }


def glm130b(trainer: Trainer, batch: AnyBatch) -> Columns:
    """`ModelForEvaluation.generate_text` fills one blank, and takes the position of every step beforehand."""
    separators = _separators(trainer, batch, "glm-130b-generate")
    xp, blanks, settings = array_module(separators), batch.extras["blanks"], recipe_of(batch.config).decoding_settings()
    if (blanks[:, 1:] >= 0).any():
        trainer.refuse("several blanks in a prompt", "set max_blanks=1 to fill the first")
    width, opening = (
        trainer.width(batch.lengths, batch.tokens),
        batch.positions[arange(len(blanks), blanks), separators],
    )
    counts_on, steps = (opening == separators)[:, None], 1 + arange(settings.max_steps or 1, opening)
    mask = Mask(batch.mask.start[:, :width], batch.mask.stop[:, :width], width)
    return {
        "tokens": batch.tokens[:, :width],
        "position_ids": batch.positions[:, :width],
        "attention_mask": Square(mask, head_axis=False),
        "context_length": batch.lengths,
        "target_position_ids": opening[:, None] + xp.where(counts_on, steps, 0),
    }


TRAINERS = (
    Trainer(name="glm-generate", columns=original, trim=True),
    HubTrainer(name="glm-hub", columns=hub, mask_dtype="int64", trim=True),
    Trainer(name="glm-130b-generate", columns=glm130b, mask="block", trim=True),
)
