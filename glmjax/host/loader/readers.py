"""What reads a source's rows for the loader."""

from typing import Any, Protocol

import numpy as np

from glmjax.core.rows import BaseRows
from glmjax.host.examples import Examples
from glmjax.host.loader.excerpts import Origin, example_origins
from glmjax.host.loader.order import Order
from glmjax.host.loader.split import Part


class Reader(Protocol):
    """Numbered rows. Planning is apart from reading, so that one call can plan many steps.

    Attributes:
        size: How many rows an epoch has.
    """

    size: int

    @property
    def order(self) -> type[Order]:
        """What numbers the rows."""

    def plan(self, numbers: np.ndarray) -> Any:
        """Decide what these rows hold; -1 is filler. The result can be sliced by row."""

    def read(self, plan: Any) -> BaseRows:
        """Return the rows for `collate`, in arrays that the caller may keep."""

    def origins(self, plan: Any) -> list[list[Origin]]:
        """Say where each row comes from."""


class ExampleRows:
    """Reads one example a row."""

    order = Order

    def __init__(self, examples: Examples, part: Part) -> None:
        self.examples, self.part, self.size = examples, part, len(part)

    def plan(self, numbers: np.ndarray) -> np.ndarray:
        return self.part[numbers]

    def read(self, plan: np.ndarray) -> BaseRows:
        return self.examples.take(plan)

    def origins(self, plan: np.ndarray) -> list[list[Origin]]:
        return [example_origins(self.examples, [number]) for number in plan.tolist()]
