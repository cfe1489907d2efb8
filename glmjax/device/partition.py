"""A table whose slots are dealt out in runs: spans to documents, documents to segments."""

import dataclasses
import functools

import jax.numpy as jnp
from jax import Array

from glmjax.device.fusion import materialize
from glmjax.device.ordering import count_at_most, sum_ahead
from glmjax.device.tables import iota, look_up, previous, running_sum, take, total


@dataclasses.dataclass(frozen=True, eq=False)
class Partition:
    """Consecutive runs in a table of `size` slots. Run r has `counts[r]` slots, or what is left."""

    counts: Array
    size: int

    @functools.cached_property
    def stops(self) -> Array:
        """One past each run's last slot."""
        return materialize(jnp.minimum(running_sum(self.counts), self.size))

    @property
    def starts(self) -> Array:
        """Each run's first slot."""
        return previous(self.stops)

    @property
    def live(self) -> Array:
        """Which slots belong to a run."""
        return iota(self.size) < self.stops[-1]

    @functools.cached_property
    def owner(self) -> Array:
        """Each slot's run. Spare slots count with the last."""
        if len(self.counts) == 1:
            return jnp.zeros(self.size, jnp.int32)
        return count_at_most(self.stops[:-1], iota(self.size), self.size)

    @functools.cached_property
    def offset(self) -> Array:
        """Each slot's place in its run."""
        return iota(self.size) - self.spread(self.starts)

    def spread(self, column: Array) -> Array:
        """Give each slot its run's entry of `column`."""
        return look_up(materialize(column), self.owner)

    def _upto(self, totals: Array) -> Array:
        return take(totals, self.stops - 1) * (self.stops > 0)

    def sums(self, values: Array) -> Array:
        """Sum each run's `values`. Spare slots must hold 0."""
        if len(self.counts) == 1:
            return total(values)[None]
        upto = self._upto(running_sum(values))
        return upto - previous(upto)

    def maxima(self, values: Array) -> Array:
        """Return each run's largest entry of `values`, or 0."""
        if len(self.counts) == 1:
            return values.max(keepdims=True)
        return jnp.zeros_like(self.counts).at[self.owner].max(values, mode="drop", wrap_negative_indices=False)

    def sum_ahead(self, values: Array, keys: Array | None = None, bound: int = 1) -> Array:
        """For each slot, sum the `values` ahead of it in its run: by `keys` below `bound`, or else by place."""
        values = values.astype(jnp.int32)
        if keys is None:
            ahead = running_sum(values) - values
        else:
            ahead = sum_ahead(values, self.owner * bound + keys, len(self.counts) * bound)
        if len(self.counts) == 1:
            return ahead
        return ahead - self.spread(previous(self._upto(running_sum(values))))
