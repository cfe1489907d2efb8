"""What reads a source's rows for the loader."""

from typing import Protocol, TypeVar, runtime_checkable

import numpy as np

from glmjax.core.rows import BaseRows
from glmjax.host.examples import Examples
from glmjax.host.loader.excerpts import Origin, example_origins
from glmjax.host.loader.order import Order
from glmjax.host.loader.split import Subset


class RowPlan(Protocol):
    """What some rows will hold, such as `Excerpts` or an array of example numbers. It can be sliced by row."""

    def __getitem__(self, rows: slice, /) -> "RowPlan": ...


PlanType = TypeVar("PlanType", bound=RowPlan)


class Reader(Protocol[PlanType]):
    """Reads the rows of a source by number. Planning is apart from reading, so that one call can plan many steps.

    Attributes:
        size: How many rows an epoch has.
    """

    size: int

    @property
    def order(self) -> type[Order]:
        """The kind of order that turns positions in the run into row numbers."""

    def plan(self, numbers: np.ndarray) -> PlanType:
        """Decide what these rows hold; -1 is filler."""

    def read(self, plan: PlanType) -> BaseRows:
        """Return the rows for `collate`, in arrays that the caller may keep."""

    def origins(self, plan: PlanType) -> list[list[Origin]]:
        """Say where each row comes from."""


@runtime_checkable
class InexactReader(Protocol):
    """A reader whose rows suit training without epochs, but miss some tokens and repeat others."""

    def exact(self, evaluation: bool) -> Reader:
        """Return the reader for evaluation, or else for training by epochs or in order. It may be this one."""


class ExampleRows:
    """Reads one example a row."""

    order = Order

    def __init__(self, examples: Examples, part: Subset) -> None:
        self.examples, self.part, self.size = examples, part, len(part)

    def plan(self, numbers: np.ndarray) -> np.ndarray:
        return self.part[numbers]

    def read(self, plan: np.ndarray) -> BaseRows:
        return self.examples.take(plan)

    def origins(self, plan: np.ndarray) -> list[list[Origin]]:
        return [example_origins(self.examples, [number]) for number in plan.tolist()]
