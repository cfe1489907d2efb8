"""What THUDM/GLM's `finetune_forward_step` and `multichoice_evaluate` read: one trainer for each of its cloze models.

Every row holds the context as the batch has it, cut once for the longest choice. Each trainer gives `label`, which
is `ignore` without one, and `uid`, the example's number or -1 as a string. `loss_mask` is 0 for a missing choice,
which repeats the first. Run the original with `variable_num_choices`, so that it reads that. Except in training,
WSC's label is 1 for true and 0 for false, which is what the original compares its predictions with.
"""

import dataclasses
import itertools

import numpy as np

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.core.flat import ranges
from glmjax.interop.convention import Columns, Trainer, settings_of
from glmjax.interop.square import Square

MISSING_WEIGHT = 10_000
"""The original adds up pieces without masking a missing choice. It gets one unlikely target, of this weight."""


class _SharedRows:
    """Where the context and the choices lie in each row of a batch.

    Attributes:
        real: bool [B, C], which choices exist.
        starts, sizes: [B, C]. A missing choice has those of the first.
        context, separator: [B], how many tokens all choices share, and how many of those see each other.
    """

    def __init__(self, trainer: Trainer, batch: AnyBatch) -> None:
        self.trainer, self.batch, self.settings = trainer, batch, settings_of(batch)
        if "glm-choices" not in self.settings.trainers:
            trainer.refuse("a batch without choices", "build it with cloze.choices.preset, or export it to 'glm'")
        if trainer.unpack or (trainer.packing != "flat" and trainer.columns is not rows):
            trainer.refuse("unpack or packing", "omit them")
        real, answers = np.asarray(batch.extras["answer_orders"]) >= 0, np.asarray(batch.extras["answers"])
        self.real = real[:, : trainer.width(real.sum(1), real)]
        row, at = (answers >= 0).nonzero()
        count = self.real.shape[1]
        sizes = np.bincount(row * count + answers[row, at], minlength=self.real.size).reshape(-1, count)
        self.context = np.asarray(batch.lengths) - sizes.sum(1)
        self.separator = np.asarray(batch.mask.stop[:, 0] * (batch.lengths > 0))
        self.starts = self.context[:, None] + (sizes.cumsum(1) - sizes) * self.real
        self.sizes = np.where(self.real, sizes, sizes[:, :1])

    def width(self, lengths: np.ndarray) -> int:
        return max(int(lengths.max()), 1) if self.trainer.trim else self.settings.example_width

    def copy(self, prefix: np.ndarray, *stretches: tuple[np.ndarray, np.ndarray]) -> Columns:
        """Return rows [B, R, width]: the first `prefix` tokens of each example's row, then these stretches of it.

        A stretch is its starts and its lengths, [B, R]. The prefix has no targets, and is copied without an index.
        """
        batch = self.batch
        table = np.stack(np.broadcast_arrays(*itertools.chain(*stretches)), -1)
        starts, lengths, added = table[..., ::2], table[..., 1::2], table[..., 1::2].sum(-1)
        width = self.width(prefix + added)
        source = ranges(starts.ravel(), lengths.ravel())
        row, number = np.divmod(np.arange(added.size).repeat(added.ravel()), added.shape[1])
        at = ranges(np.broadcast_to(prefix, added.shape).ravel(), added.ravel())
        inside = np.arange(min(width, batch.tokens.shape[1])) < prefix[..., None]

        def moved(array: AnyArray, padding: int | None = None) -> np.ndarray:
            """Return [B, R, K, width] of [B, K, W]. Without a `padding`, the prefix is left 0 too."""
            result = np.zeros((*added.shape, array.shape[1], width), np.int32)
            if padding is not None:
                own = np.where(inside[:, :, None], array[:, None, :, : inside.shape[-1]], padding)
                result[..., : inside.shape[-1]], result[..., inside.shape[-1] :] = own, padding
            result[row, number, :, at] = array[row, :, source]
            return result

        return {
            "text": moved(batch.tokens[:, None], self.settings.pad_id or 0)[:, :, 0],
            "position": moved(batch.positions, 0),
            "target": moved(batch.targets[:, None])[:, :, 0],
            "logit_mask": moved(batch.weights[:, None])[:, :, 0],
        }

    def labels(self) -> Columns:
        extras = self.batch.extras
        labels, numbers = extras.get("true_or_false", extras["labels"]), extras["uid"].tolist()
        return {"label": self.trainer.labels(labels, labels >= 0), "uid": list(map(str, numbers))}

    def by_choice(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values[:, None], self.real.shape)


def _never_empty(columns: Columns, lengths: np.ndarray) -> Columns:
    """Score a filler row's first token, since the original's length penalty divides by the count."""
    columns["logit_mask"][lengths == 0, 0] = 1
    return columns


def rows(trainer: Trainer, batch: AnyBatch) -> Columns:
    """A row for each choice, [B, C, W], for `GLMForMultiTokenCloze`. `choice_mask` says which choices exist."""
    assert isinstance(trainer, GlmChoices)
    shared = _SharedRows(trainer, batch)
    if trainer.packing == "square":
        own = _square(trainer, batch)
    elif trainer.segment_length:
        own = _pieces(shared, trainer.segment_length)
    else:
        own = _never_empty(shared.copy(shared.context[:, None], (shared.starts, shared.sizes)), shared.sizes)
        own |= {"mask": shared.by_choice(shared.separator), "loss_mask": shared.real}
    return own | {"choice_mask": shared.real} | shared.labels()


def _square(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The shared rows as they are, for a bare `GLMModel` and `choices.scores`."""
    width, mask = trainer.width(batch.lengths, batch.tokens), batch.mask
    columns = {"text": batch.tokens, "position": batch.positions, "target": batch.targets}
    columns |= {"logit_mask": batch.weights != 0, "answers": batch.extras["answers"]}
    arrays = {name: getattr(mask, name)[:, :width] for name in ("start", "stop", "until")}
    square = Square(dataclasses.replace(mask, keys=width, **arrays))
    return {name: column[..., :width] for name, column in columns.items()} | {"mask": square}


def _pieces(shared: _SharedRows, size: int) -> Columns:
    """A row for each piece of each choice, whose earlier pieces stand before the blank."""
    batch, (count, most) = shared.batch, shared.real.shape
    if (shared.separator != shared.context).any():
        shared.trainer.refuse("a unidirectional context in pieces", "omit segment_length")
    counts = np.where(shared.real, -(-shared.sizes // size), 1)
    live = np.arange(counts.sum(1).max()) < counts.sum(1)[:, None]
    choice, done = np.zeros((2, *live.shape), int)
    choice[live] = np.tile(np.arange(most), count).repeat(counts.ravel())
    done[live] = ranges(np.zeros(counts.size, int), counts.ravel()) * size
    row, context = np.arange(count)[:, None], shared.context[:, None]
    start, length = shared.starts[row, choice], np.minimum(shared.sizes[row, choice] - done, size)
    blank = np.asarray(batch.positions)[row, 0, start]
    # The earlier pieces are the tokens that follow the choice's sop.
    columns = shared.copy(blank, (start + 1, done), (blank, context - blank), (start + done, length))
    index, separator = np.arange(columns["text"].shape[-1]), context + done
    step = index - separator[..., None]
    scored = (step >= 0) & (step < length[..., None])
    block = np.where(scored, np.asarray(batch.positions)[row[..., None], 1, (start[..., None] + step) * scored], 0)
    missing = live & ~shared.real[row, choice]
    columns = {
        "text": np.where(scored & (step == 0), np.asarray(batch.tokens)[row, start][..., None], columns["text"]),
        "position": np.stack([np.where(scored, (blank + done)[..., None], index * (step < 0)), block], -2),
        "target": np.where(missing[..., None], columns["text"][..., :1], columns["target"]) * scored,
        "logit_mask": scored,
    }
    weights = np.where(missing, MISSING_WEIGHT, live)
    return _never_empty(columns, length) | {"mask": separator, "segment_id": choice, "loss_mask": weights}


def fast(trainer: Trainer, batch: AnyBatch) -> Columns:
    """The context once, and a short row for each choice, for `GLMForMultiTokenClozeFast`. No choice is cut."""
    shared = _SharedRows(trainer, batch)
    length = shared.context[:, None]
    context = shared.copy(length, (length, length * 0))
    choices = shared.copy(length * 0, (shared.starts, shared.sizes))
    columns = {"text": context["text"][:, 0], "position": context["position"][:, 0], "mask": shared.separator}
    columns |= {f"dec_{name}": column for name, column in _never_empty(choices, shared.sizes).items()}
    return columns | {"dec_mask": shared.by_choice(shared.context), "loss_mask": shared.real} | shared.labels()


def single(trainer: Trainer, batch: AnyBatch) -> Columns:
    """One row that ends in sop, and each choice's id as `target`, for `GLMForSingleTokenCloze`."""
    shared = _SharedRows(trainer, batch)
    if (shared.sizes > 1).any() or (shared.separator != shared.context).any():
        trainer.refuse("choices of several tokens, with eop or after a unidirectional context", "use 'glm-choices'")
    own = shared.copy(shared.context[:, None], (shared.starts[:, :1], shared.sizes[:, :1]))
    columns = {name: column[:, 0] for name, column in own.items()}
    columns["target"] = np.take_along_axis(np.asarray(batch.targets), shared.starts, 1)
    return columns | {"mask": shared.separator, "loss_mask": shared.real} | shared.labels()


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GlmChoices(Trainer):
    """The trainer "glm-choices". With `packing="square"` it keeps the shared rows, and gives a square mask.

    Attributes:
        segment_length: Splits each choice into pieces of this many targets, with a row for each. 0 keeps them whole.
    """

    segment_length: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.integer, "segment_length")
        if self.segment_length and self.packing == "square":
            raise ValueError("pieces have contexts of their own, so they share no row; omit packing or segment_length")


def reads_choices(trainer: Trainer) -> bool:
    """Say whether a trainer is one of these, which lay the answers out themselves."""
    return trainer.columns in (rows, fast, single)


TRAINERS = (
    GlmChoices(name="glm-choices", columns=rows, mask_dtype="float32", trim=True),
    Trainer(name="glm-choices-fast", columns=fast, trim=True),
    Trainer(name="glm-choices-single", columns=single, trim=True),
)
