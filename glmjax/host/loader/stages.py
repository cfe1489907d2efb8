"""Values that change at given steps of a run, and the plan that they make together."""

import bisect
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from glmjax.core import checks

MAX_STAGES = 1024
_Value = TypeVar("_Value")
_Given = TypeVar("_Given")


class Stages(Generic[_Value]):
    """A value for each step: the one given for the latest start up to that step.

    >>> sizes = Stages.of("batch_size", {0: 64, 1000: 256}, int)
    >>> sizes.at(999), sizes.at(1000), sizes.starts
    (64, 256, [0, 1000])
    """

    def __init__(self, by_start: Mapping[int, _Value]) -> None:
        """Keep the stages in order, leaving out any that changes nothing."""
        self.starts: list[int] = []
        self.values: list[_Value] = []
        for start in sorted(by_start):
            if not self.values or by_start[start] != self.values[-1]:
                self.starts.append(start)
                self.values.append(by_start[start])

    @staticmethod
    def of(name: str, given: _Given | Mapping[int, _Given], check: Callable[[_Given], _Value]) -> "Stages[_Value]":
        """Read an argument that is one value, or a dict of values by the step at which each begins."""
        if not isinstance(given, Mapping):
            return Stages({0: check(given)})
        checks.integer(f"the number of stages of {name}", len(given), 0, MAX_STAGES)
        starts = [checks.integer(f"each key of {name}, a stage's first step,", step, high=2**62) for step in given]
        if 0 not in starts:
            raise ValueError(f"{name} must say how the run begins; add a stage at step 0 to those at {starts!r:.80}")
        return Stages(dict(zip(starts, map(check, given.values()), strict=True)))

    def __len__(self) -> int:
        return len(self.starts)

    def items(self) -> Iterable[tuple[int, _Value]]:
        """Return each stage's first step with its value."""
        return zip(self.starts, self.values, strict=True)

    def at(self, step: int) -> _Value:
        """Return the value at a step."""
        return self.values[bisect.bisect_right(self.starts, step) - 1]


def all_starts(*staged: Stages) -> list[int]:
    """Return the steps at which any of several values changes, with 0."""
    return sorted({start for each in staged for start in each.starts})
