"""Finds the stage, the rows and the key of each micro-batch of a rank, many at a time."""

import bisect
import dataclasses
import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glmjax.core import checks
from glmjax.core.rows import BaseRows
from glmjax.host.loader.batches import SourcePlan
from glmjax.host.loader.interleave import interleave
from glmjax.host.loader.order import step_keys
from glmjax.host.loader.pipeline import Pipeline, Stage

_ROWS_AHEAD, _STEPS_AHEAD = 8192, 128


class MicroBatch(NamedTuple):
    """The plan of one rank's rows of a micro-batch."""

    stage: Stage
    parts: list[SourcePlan]
    numbers: range
    key: np.ndarray


def read(stage: Stage, parts: list[SourcePlan], numbers: np.ndarray) -> BaseRows:
    """Read planned rows, and give each its number in the global batch and, from a mixture, its source's."""
    source_index = None
    if parts[0].source.name is not None:
        source_index = np.empty(len(numbers), np.int32)
        for source, rows, _ in parts:
            source_index[rows] = source.number
    return stage.batches.read(parts).replace(index=numbers, source_index=source_index)


@dataclasses.dataclass
class Planner:
    """Plans the micro-batches of one pass over a run. `Loader` documents the other fields.

    Attributes:
        step_quotas: Each pipeline's share of the steps.
        fixed_blanks: Whether a row's blanks follow its number in the pass, and not its step.
    """

    pipelines: list[Pipeline]
    step_quotas: tuple[int, ...]
    rank: int
    world_size: int
    accumulation: int
    steps: int
    pass_number: int
    blank_seed: int
    fixed_blanks: bool

    def __post_init__(self) -> None:
        # With epochs, a later pass starts its orders at a later epoch instead.
        self.first_step = 0 if self.pipelines[0].sources.epochs else self.pass_number * self.steps
        self.starts = sorted({stage.start for pipeline in self.pipelines for stage in pipeline.stages})
        self._ahead: dict[int, MicroBatch] = {}
        self._recent = (-1, 0)

    def __getitem__(self, index: int) -> MicroBatch:
        """Return a micro-batch's plan. Once they come at an even stride, plan the next ones in the same calls.

        NumPy's cost for each call would otherwise outweigh the work. A plan is the same however it
        was reached, and each attribute is replaced whole, so threads need no lock.
        """
        index = self._checked(index)
        last, last_stride = self._recent
        if stride := index - last:
            self._recent = index, stride
        if (planned := self._ahead.get(index)) is not None:
            return planned
        if stride != last_stride or stride <= 0:
            return self._plan(range(index, index + 1))[index]
        wanted = next(self.by_stage(range(index, self.steps * self.accumulation, stride)))
        self._ahead = ahead = self._plan(wanted[: self._batches_ahead(index)])
        return ahead[index]

    def _checked(self, index: int) -> int:
        index, count = operator.index(index), self.steps * self.accumulation
        if not 0 <= index < count:
            unit = "step" if self.accumulation == 1 else "index"
            raise IndexError(f"{unit} must be from 0 to {count - 1:,}, got {index}")
        return index

    def _step(self, index: int) -> int:
        return self.first_step + index // self.accumulation

    def main_stage(self, index: int) -> Stage:
        """Return the first pipeline's stage at a micro-batch, which may lie past the end."""
        return self.pipelines[0].at(self._step(index))

    def stage(self, index: int) -> Stage:
        """Return the stage that a micro-batch is read from."""
        return self[index].stage if len(self.pipelines) > 1 else self.main_stage(self._checked(index))

    def local_size(self, index: int) -> int:
        """Return how many rows this rank has of a micro-batch."""
        return self.main_stage(index).shape.batch_size // (self.world_size * self.accumulation)

    def by_stage(self, indices: range) -> Iterator[range]:
        """Cut rising indices where a stage begins."""
        later = itertools.islice(self.starts, bisect.bisect_right(self.starts, self._step(indices.start)), None)
        for start in later:
            count = len(range(indices.start, (start - self.first_step) * self.accumulation, indices.step))
            if own := indices[:count]:
                yield own
            indices = indices[count:]
        if indices:
            yield indices

    def read_joined(self, wanted: range, count: int) -> Iterator[BaseRows]:
        """Yield the rows of `count` micro-batches of one stage at once. The last one repeats to fill up."""
        assert len(self.pipelines) == 1
        stage, local_size = self.main_stage(wanted.start), self.local_size(wanted.start)
        size = -(-self._batches_ahead(wanted.start) // count) * count
        for start in range(0, len(wanted), size):
            block = np.array(wanted[start : start + size])
            steps, first_rows = self._locate(np.pad(block, (0, -len(block) % count), "edge"), local_size)
            index = first_rows[:, None] + np.arange(local_size)
            joined = index.astype(np.int32).reshape(-1, count * local_size)
            for parts, numbers in zip(stage.batches.plan(steps, index, count), joined, strict=True):
                yield read(stage, parts, numbers)

    def _batches_ahead(self, index: int) -> int:
        return min(max(_ROWS_AHEAD // self.local_size(index), 1), _STEPS_AHEAD)

    def _locate(self, wanted: np.ndarray, local_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return for each micro-batch its step in the orders, and this rank's first row in that step."""
        steps, micro = np.divmod(wanted, self.accumulation)
        return steps + self.first_step, (micro * self.world_size + self.rank) * local_size

    def _plan(self, wanted: range) -> dict[int, MicroBatch]:
        """Plan some micro-batches of one stage."""
        indices, size = np.array(wanted), self.local_size(wanted.start)
        steps, first_rows = self._locate(indices, size)
        whole_run = indices // self.accumulation + self.pass_number * self.steps
        keys = step_keys(self.blank_seed, whole_run * (not self.fixed_blanks))
        numbered_from = first_rows
        if self.fixed_blanks:  # row numbers are int32, so those of a very long evaluation start again
            batch_size = size * self.world_size * self.accumulation
            numbered_from = first_rows + whole_run % (checks.INT32_MAX // batch_size) * batch_size
        chosen, steps = interleave(steps, self.step_quotas)
        planned, firsts = {}, numbered_from.tolist()
        for number, pipeline in enumerate(self.pipelines):
            own, stage = np.flatnonzero(chosen == number), pipeline.at(self._step(wanted.start))
            batches = stage.batches.plan(steps[own], first_rows[own, None] + np.arange(size))
            for k, parts in zip(own.tolist(), batches, strict=True):
                planned[wanted[k]] = MicroBatch(stage, parts, range(firsts[k], firsts[k] + size), keys[k])
        return planned
