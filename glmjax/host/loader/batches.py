"""Finds the source and the item for each row of a step, and puts a batch together from them."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from glmjax.core.packed import Packed
from glmjax.core.rows import BaseRows, Rows
from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.mixture import interleave
from glmjax.host.loader.order import Order, draw
from glmjax.host.loader.readers import Reader, RowPlan


class OpenSource(NamedTuple):
    """A source with its reader and order. It gives `quota` rows out of every `sum(quotas)`."""

    name: str | None
    reader: Reader
    order: Order
    quota: int


class SourcePlan(NamedTuple):
    """The rows of one batch that a source gives, and its reader's plan for them."""

    source: OpenSource
    rows: np.ndarray
    plan: RowPlan


class BatchReader:
    """Plans and reads batches of one config, from one source or several."""

    def __init__(self, sources: Sequence[OpenSource]) -> None:
        self.sources, self.order = sources, sources[0].order
        if len(sources) > 1:
            self._filler = _widest_filler([each.reader.read(each.reader.plan(np.array([-1]))) for each in sources])

    @property
    def steps(self) -> int | None:
        """After how many steps the epochs are over, or None."""
        order = self.order
        if order.epochs is None:
            return None
        if order.kind == "lanes":
            return order.epochs * -(-order.longest_shard // order.lanes)
        return -(-order.epochs * sum(source.order.longest_shard for source in self.sources) // order.lanes)

    def plan(self, steps: np.ndarray, index: np.ndarray, together: int = 1) -> list[list[SourcePlan]]:
        """Plan the rows `index[k]` of the global batch of each `steps[k]`. So many steps `together` make one batch."""
        shard, lane = np.divmod(index.ravel(), self.order.lanes)
        positions = steps.repeat(index.shape[1]) * self.order.lanes + lane
        chosen, positions = self._assign_sources(positions, shard)
        batches: list[list[SourcePlan]] = [[] for _ in steps[::together]]
        size = index.shape[1] * together
        for number, source in enumerate(self.sources):
            if len(own := np.flatnonzero(chosen == number)):
                plan = source.reader.plan(source.order.numbers(positions[own], shard[own]))
                bounds = own.searchsorted(np.arange(len(batches) + 1) * size).tolist()
                rows = own % size
                for batch, start, stop in zip(batches, bounds, bounds[1:], strict=False):
                    if start < stop:
                        batch.append(SourcePlan(source, rows[start:stop], plan[start:stop]))
        return batches

    def _assign_sources(self, positions: np.ndarray, shard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the source of each position, and the position to read in that source."""
        if len(self.sources) == 1:
            return np.zeros_like(positions), positions
        quotas = [source.quota for source in self.sources]
        if self.order.kind != "random":
            return interleave(positions, quotas)
        bits = draw(self.order.stream.fork("source"), positions * self.order.shards + shard)
        return np.cumsum(quotas).searchsorted((bits % np.uint64(sum(quotas))).astype(np.int64), "right"), positions

    def read(self, batch: list[SourcePlan]) -> BaseRows:
        """Return the rows of one planned batch."""
        parts = [source.reader.read(plan) for source, _, plan in batch]
        if len(self.sources) == 1:
            return parts[0]
        count = sum(map(len, parts))
        merged = jax.tree.map(lambda leaf: leaf.repeat(count, 0), self._filler)
        for (_, rows, _), part in zip(batch, parts, strict=True):
            for whole, leaf in zip(
                jax.tree.leaves(merged), jax.tree.leaves(_with_fields_of(part, merged)), strict=True
            ):
                whole[(rows, *map(slice, leaf.shape[1:]))] = leaf
        return merged

    def origins(self, batch: list[SourcePlan]) -> list[list[Origin]]:
        """Say where each row of one planned batch comes from."""
        found = {}
        for source, rows, plan in batch:
            for row, origins in zip(rows.tolist(), source.reader.origins(plan), strict=True):
                found[row] = [origin._replace(source=source.name) for origin in origins]
        return [found[row] for row in sorted(found)]


def _with_fields_of(rows: BaseRows, other: BaseRows) -> BaseRows:
    """Give rows a loss mask, or a count of removed ids, if the others have one."""
    if isinstance(rows, Packed) and isinstance(other, Packed) and hasattr(rows.examples, "removed"):
        return rows.replace(examples=_with_fields_of(rows.examples, other.examples))
    if getattr(rows, "removed", 0) is None and getattr(other, "removed", None) is not None:
        return rows.replace(removed=np.zeros_like(rows.index))
    if isinstance(rows, Rows) and rows.loss_mask is None and getattr(other, "loss_mask", None) is not None:
        return rows.replace(loss_mask=np.ones(rows.tokens.shape, bool))
    return rows


def _marks(special: BaseRows, rows: BaseRows) -> bool:
    """Say whether `special` has a subclass of the type of `rows` that adds no field."""
    return type(rows) in type(special).__mro__[1:] and vars(special).keys() == vars(rows).keys()


def _widest_filler(samples: list[BaseRows]) -> BaseRows:
    """Return a filler row of the most special type among the sources' rows, as wide in every array as the widest."""
    special = max(samples, key=lambda rows: len(type(rows).__mro__))
    samples = [special.replace(**vars(rows)) if _marks(special, rows) else rows for rows in samples]
    fullest = max(samples, key=lambda rows: len(jax.tree.leaves(rows)))
    samples = [_with_fields_of(rows, fullest) for rows in samples]
    for number, rows in enumerate(samples):
        if len({jax.tree.structure(rows), jax.tree.structure(samples[0])}) > 1:
            raise ValueError(
                f"the sources of a Mixture must give the same kind of rows, but source {number} and source 0 differ; "
                "load them all with one config"
            )
    return jax.tree.map(_widest, *samples)


def _widest(*leaves: np.ndarray) -> np.ndarray:
    shape, largest = np.max([leaf.shape for leaf in leaves], 0), max(leaves, key=np.size)
    return np.pad(largest, [(0, more) for more in shape - largest.shape], mode="edge")
