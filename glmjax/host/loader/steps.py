"""Optimizer steps and micro-batches. A step is always an optimizer step, and an index counts micro-batches."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.config import BaseConfig
from glmjax.core.rows import BaseRows
from glmjax.host.loader.excerpts import Origin

if TYPE_CHECKING:
    from glmjax.host.loader.loader import Loader


def refuse_either(accumulation: int, call: str, for_steps: str, for_micro_batches: str) -> None:
    """Refuse a `call` whose number could count optimizer steps or micro-batches, if those differ."""
    if accumulation > 1:
        raise ValueError(
            f"with accumulation={accumulation}, {call} could count optimizer steps or micro-batches; "
            f"write {for_steps} for the first, or {for_micro_batches} for the second"
        )


def start_of(accumulation: int, start_step: int, start_index: int | None, most: int) -> int:
    """Return the first micro-batch of an export that takes either `start_step` or `start_index`."""
    if start_index is not None and start_step:
        raise TypeError("give start_step or start_index, not both")
    if start_index is not None:
        return checks.integer("start_index", start_index, high=most)
    if start := checks.integer("start_step", start_step, high=most):
        refuse_either(
            accumulation, f"start_step={start}", f"start_index={start * accumulation}", f"start_index={start}"
        )
    return start


@dataclasses.dataclass(frozen=True)
class ByStep:
    """`loader.by_step`: the same run, counted in optimizer steps.

    `by_step[step]` gives this rank's micro-batches of the step, stacked for `collate_step`, and their key.

    >>> from glmjax import Corpus, Loader, causal
    >>> corpus, config = Corpus.from_lists([range(10, 90)]), causal.Config(eod_id=9, seq_length=4)
    >>> steps = Loader(corpus, config, batch_size=6, accumulation=2).by_step
    >>> steps[0][0].tokens.shape, steps.resume(steps.state(4))
    ((2, 3, 5), 4)
    """

    loader: Loader

    def __len__(self) -> int:
        return self.loader.steps

    def __getitem__(self, step: int) -> tuple[BaseRows, np.ndarray]:
        rows, keys = zip(*map(self.loader.__getitem__, self._indices(step)), strict=True)
        return jax.tree.map(lambda *leaves: np.stack(leaves), *rows), keys[0]

    def __iter__(self) -> Iterator[tuple[BaseRows, np.ndarray]]:
        return map(self.__getitem__, range(len(self)))

    def config_at(self, step: int) -> BaseConfig:
        """Return the config to collate a step with."""
        return self.loader.config_at(index=self._indices(step)[0])

    def origins(self, step: int) -> list[list[Origin]]:
        """Say what each of this rank's rows of a step holds, one micro-batch after the other."""
        return [row for index in self._indices(step) for row in self.loader.origins(index=index)]

    def state(self, step: int) -> dict[str, object]:
        """Return the state to save after so many optimizer steps."""
        return self.loader.state(index=checks.integer("step", step, high=len(self)) * self.loader.accumulation)

    def resume(self, saved: Mapping[str, object]) -> int:
        """Return the optimizer step to go on from. Refuse as `Loader.resume` does."""
        step, micro_batch = divmod(self.loader.resume_index(saved), self.loader.accumulation)
        if micro_batch:
            raise ValueError(f"the state was saved inside step {step}; go on from loader.resume_index(state)")
        return step

    def _indices(self, step: int) -> range:
        if not 0 <= (step := operator.index(step)) < len(self):
            raise IndexError(f"step must be from 0 to {len(self) - 1:,}, got {step}")
        return range(step * self.loader.accumulation, (step + 1) * self.loader.accumulation)
