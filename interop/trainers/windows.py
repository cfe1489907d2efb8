"""Sliding windows in `hf`'s square masks, which take the place of the window that a model would apply."""

import dataclasses

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.mask import Mask
from glmjax.interop.arrays import arange, array_module
from glmjax.interop.convention import Trainer
from glmjax.interop.square import looks_back_only


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class WindowedTrainer(Trainer):
    """The trainer "hf", which has one more option than the others.

    Attributes:
        sliding_window: With `packing="square"`, how many positions a query sees, itself included. Give that of a
            model whose layers all have it, such as Mistral. If only some do, as in Gemma 3, use another packing.
    """

    sliding_window: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.integer, *self._given("sliding_window"), low=1)
        if self.sliding_window is not None and self.packing != "square":
            raise ValueError("sliding_window is for packing='square'; in the other forms the model applies its own")


def square_mask(trainer: Trainer, batch: AnyBatch, width: int) -> Mask:
    """Return the mask of the first `width` columns, within the trainer's window if it has one."""
    start, stop, until = batch.mask.start[:, :width], batch.mask.stop[:, :width], batch.mask.until
    if isinstance(trainer, WindowedTrainer) and trainer.sliding_window is not None:
        if not looks_back_only(batch.mask):
            trainer.refuse("a sliding window over a two-way prefix", "omit sliding_window")
        xp, back, positions = array_module(start), trainer.sliding_window - 1, batch.positions[:, :width]
        earliest = (arange(width, start) - back).clip(0, None)
        if until is not None:  # a window that leaves its own answer goes on in the prompt, past the other answers
            within = positions - positions[:, earliest] == back
            earliest = xp.where(within, earliest, xp.minimum(start + positions - back, stop - 1))
        start = xp.maximum(start, earliest)
    return Mask(start, stop, width, until=None if until is None else until[:, :width])
