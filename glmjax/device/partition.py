"""A table whose entries are shared out among owners, such as a row's spans among its segments."""

import dataclasses
import functools

import jax.numpy as jnp
from jax import Array

from glmjax.device.fusion import materialize
from glmjax.device.ordering import count_at_most, sum_ahead
from glmjax.device.tables import (
    ALL_PAIRS,
    iota,
    look_up,
    max_last_axis,
    narrow,
    offsets,
    previous,
    running_sum,
    take,
    total,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Partition:
    """A table of `size` entries in which owner i has the next `counts[i]`, or as many as are left.

    The counts 2 0 1 in a table of 4 give the owners 0 0 2 2 and the offsets 0 1 0 1. The last entry is spare.
    """

    counts: Array
    size: int

    @functools.cached_property
    def stops(self) -> Array:
        """One past each owner's last entry."""
        return materialize(jnp.minimum(running_sum(self.counts), self.size))

    @property
    def starts(self) -> Array:
        """Each owner's first entry."""
        return previous(self.stops)

    @property
    def live(self) -> Array:
        """Which entries are in use. The others are spare."""
        return iota(self.size) < self.stops[-1]

    @functools.cached_property
    def owner(self) -> Array:
        """Each entry's owner. Spare entries count with the last owner."""
        if len(self.counts) == 1:
            return jnp.zeros(self.size, jnp.int32)
        return materialize(count_at_most(self.stops[:-1], iota(self.size), self.size))

    @functools.cached_property
    def offset(self) -> Array:
        """Each entry's index among those of its owner."""
        return iota(self.size) - self.spread(self.starts)

    @functools.cached_property
    def _owner_index(self) -> Array:
        return materialize(narrow(self.owner, len(self.counts)))

    def spread(self, column: Array) -> Array:
        """Give each entry its owner's value in `column`."""
        if column.dtype == bool:  # only integers can be materialized
            return self.spread(column.astype(jnp.uint8)) > 0
        return look_up(materialize(column), self._owner_index)

    def _running_sums(self, values: Array) -> Array:
        return take(running_sum(values), self.stops - 1) * (self.stops > 0)

    def sums(self, values: Array) -> Array:
        """Sum each owner's `values`. Spare entries must hold 0."""
        if len(self.counts) == 1:
            return total(values)[None]
        running = self._running_sums(values)
        return running - previous(running)

    def maxima(self, values: Array) -> Array:
        """Return the largest of each owner's `values`, or 0."""
        if len(self.counts) == 1:
            return values.max(keepdims=True)
        if self.size <= ALL_PAIRS:
            owned = iota(len(self.counts))[:, None] == self.owner[None]
            return max_last_axis(jnp.where(owned, materialize(values)[None], 0))
        return jnp.zeros_like(self.counts).at[self.owner].max(values, mode="drop", wrap_negative_indices=False)

    def sum_ahead(self, values: Array, keys: Array | None = None, bound: int = 1) -> Array:
        """For each entry, sum its owner's `values` that come before it, in the order of `keys` if there are any.

        The `keys` lie below `bound`.
        """
        values = values.astype(jnp.int32)
        if keys is None:
            ahead = offsets(values)
        else:
            ahead = sum_ahead(values, self.owner * bound + keys, len(self.counts) * bound)
        return ahead if len(self.counts) == 1 else ahead - self.spread(previous(self._running_sums(values)))
