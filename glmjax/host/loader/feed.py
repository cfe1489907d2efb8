"""One stream of batches: from a step and a row of the global batch to a source's item."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from glmjax.core.rows import Rows
from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.mixture import interleave
from glmjax.host.loader.order import Order, draw
from glmjax.host.loader.readers import Reader


class Share(NamedTuple):
    """One source of a feed. Its rows are `quota` of every `sum(quotas)`."""

    name: str | None
    reader: Reader
    order: Order
    quota: int


class Planned(NamedTuple):
    """The rows of one batch that a source gives, and its reader's plan for them."""

    share: Share
    rows: np.ndarray
    plan: Any


class Feed:
    """Plans and reads batches of one config, from one source or several."""

    def __init__(self, shares: Sequence[Share]) -> None:
        self.shares, self.order = shares, shares[0].order
        if len(shares) > 1:
            self._blank = _common_row([share.reader.read(share.reader.plan(np.array([-1]))) for share in shares])

    @property
    def steps(self) -> int | None:
        """After how many steps the epochs are over, or None."""
        order = self.order
        if order.epochs is None:
            return None
        if order.kind == "lanes":
            return order.epochs * -(-order.longest_shard // order.lanes)
        return -(-order.epochs * sum(share.order.longest_shard for share in self.shares) // order.lanes)

    def plan(self, steps: np.ndarray, index: np.ndarray) -> list[list[Planned]]:
        """Plan several batches. Batch k has the rows `index[k]` of the global batch of `steps[k]`."""
        shard, lane = np.divmod(index.ravel(), self.order.lanes)
        positions = steps.repeat(index.shape[1]) * self.order.lanes + lane
        source, positions = self._deal(positions, shard)
        batches: list[list[Planned]] = [[] for _ in steps]
        for number, share in enumerate(self.shares):
            if len(own := np.flatnonzero(source == number)):
                plan = share.reader.plan(share.order.numbers(positions[own], shard[own]))
                bounds = own.searchsorted(np.arange(len(steps) + 1) * index.shape[1]).tolist()
                rows = own % index.shape[1]
                for batch, start, stop in zip(batches, bounds, bounds[1:], strict=False):
                    if start < stop:
                        batch.append(Planned(share, rows[start:stop], plan[start:stop]))
        return batches

    def _deal(self, positions: np.ndarray, shard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the source of each position, and the position to read in that source."""
        if len(self.shares) == 1:
            return np.zeros_like(positions), positions
        quotas = [share.quota for share in self.shares]
        if self.order.kind != "random":
            return interleave(positions, quotas)
        bits = draw(self.order.stream.fork("source"), positions * self.order.shards + shard)
        return np.cumsum(quotas).searchsorted((bits % np.uint64(sum(quotas))).astype(np.int64), "right"), positions

    def read(self, batch: list[Planned]) -> Any:
        """Return the rows of one planned batch."""
        parts = [share.reader.read(plan) for share, _, plan in batch]
        if len(self.shares) == 1:
            return parts[0]
        count = sum(map(len, parts))
        merged = jax.tree.map(lambda leaf: leaf.repeat(count, 0), self._blank)
        for (_, rows, _), part in zip(batch, parts, strict=True):
            for whole, leaf in zip(jax.tree.leaves(merged), jax.tree.leaves(_like(part, merged)), strict=True):
                whole[(rows, *map(slice, leaf.shape[1:]))] = leaf
        return merged

    def origins(self, batch: list[Planned]) -> list[list[Origin]]:
        """Say where each row of one planned batch comes from."""
        found = {}
        for share, rows, plan in batch:
            for row, origins in zip(rows.tolist(), share.reader.origins(plan), strict=True):
                found[row] = [origin._replace(source=share.name) for origin in origins]
        return [found[row] for row in sorted(found)]


def _like(rows: Any, other: Any) -> Any:
    """Give rows a loss mask if the others have one."""
    if isinstance(rows, Rows) and rows.loss_mask is None and getattr(other, "loss_mask", None) is not None:
        return dataclasses.replace(rows, loss_mask=np.ones(rows.tokens.shape, bool))
    return rows


def _common_row(samples: list[Any]) -> Any:
    """Return a filler row as wide in every array as the widest of the sources' rows."""
    fullest = max(samples, key=lambda rows: len(jax.tree.leaves(rows)))
    samples = [_like(rows, fullest) for rows in samples]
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
