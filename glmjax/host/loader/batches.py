"""Finds the source and the item for each row of a step, and puts a batch together from them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glmjax.core.rows import BaseRows
from glmjax.host.loader.cursors import OpenSource
from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.interleave import dealt, interleave
from glmjax.host.loader.merging import layout, merge, widest_filler
from glmjax.host.loader.order import draw
from glmjax.host.loader.readers import Reader, RowPlan


class SourcePlan(NamedTuple):
    """The rows of one batch that a source gives, and its reader's plan for them."""

    source: OpenSource
    rows: np.ndarray
    plan: RowPlan


def _filler_of(reader: Reader) -> BaseRows:
    return reader.read(reader.plan(np.array([-1])))


class BatchReader:
    """Plans and reads the batches of one stage, from one source or several.

    A position counts the rows that one shard has given since the run began, from all sources.

    Args:
        sources: Each at the row that it gives first, and `quotas` rows out of every `sum(quotas)`.
        lanes: How many rows of a batch come from one shard.
        first_step, first_position: Where the stage begins.
        fillers: Keeps the filler row of each set of readers, for other stages to share.
    """

    def __init__(
        self,
        sources: Sequence[OpenSource],
        quotas: Sequence[int],
        lanes: int,
        first_step: int,
        first_position: int,
        fillers: dict[tuple[Reader, ...], BaseRows],
    ) -> None:
        self.sources, self.quotas, self.lanes, self.order = sources, quotas, lanes, sources[0].order
        self.first_step, self.first_position = first_step, first_position
        self._dealt = self._counts(first_position)
        readers = tuple(each.reader for source in sources for each in (source, source.rest) if each)
        if len(readers) > 1 and readers not in fillers:
            fillers[readers] = widest_filler(list(map(_filler_of, readers)))
        self._filler = fillers.get(readers)
        self._filler_layout = None if self._filler is None else layout(self._filler)

    @property
    def filler(self) -> BaseRows:
        """A filler row, as wide as this stage's rows."""
        return _filler_of(self.sources[0].reader) if self._filler is None else self._filler

    def position(self, step: int) -> int:
        """Return the position at which a step begins."""
        return self.first_position + (step - self.first_step) * self.lanes

    def sources_at(self, step: int) -> list[OpenSource]:
        """Return the sources as a step finds them."""
        counts = zip(self.sources, self._dealt, self._counts(self.position(step)), strict=True)
        return [source.moved(now - then) for source, then, now in counts]

    def _counts(self, position: int) -> list[int]:
        """Count each source's rows before a position. Random rows need no count, as the position itself seeds them."""
        return [0] * len(self.sources) if self.order.kind == "random" else dealt(position, self.quotas)

    @property
    def steps(self) -> int | None:
        """After how many steps the epochs would be over if this stage were the last, or None."""
        order = self.order
        if order.epochs is None:
            return None
        if order.kind == "lanes":
            return order.epochs * -(-order.longest_shard // self.lanes)
        read = self.first_position if order.kind == "random" else sum(source.start for source in self.sources)
        left = order.epochs * sum(source.order.longest_shard for source in self.sources) - read
        return self.first_step - (-left // self.lanes)

    def plan(self, steps: np.ndarray, index: np.ndarray, together: int = 1) -> list[list[SourcePlan]]:
        """Plan the rows `index[k]` of the global batch of each `steps[k]`. So many steps `together` make one batch."""
        shard, lane = np.divmod(index.ravel(), self.lanes)
        positions = (steps * self.lanes + self.position(0)).repeat(index.shape[1]) + lane
        batches: list[list[SourcePlan]] = [[] for _ in steps[::together]]
        size = index.shape[1] * together
        for source, own, places in self._deal(positions, shard):
            if len(own):
                plan = source.reader.plan(source.order.numbers(places, shard[own]))
                bounds = own.searchsorted(np.arange(len(batches) + 1) * size).tolist()
                rows = own % size
                for batch, start, stop in zip(batches, bounds, bounds[1:], strict=False):
                    if start < stop:
                        batch.append(SourcePlan(source, rows[start:stop], plan[start:stop]))
        return batches

    def _deal(self, positions: np.ndarray, shard: np.ndarray) -> Iterator[tuple[OpenSource, np.ndarray, np.ndarray]]:
        """Yield each source with the rows that it gives, and their positions in its order."""
        chosen, counts = self._assign_sources(positions, shard)
        for number, (source, before) in enumerate(zip(self.sources, self._dealt, strict=True)):
            if not len(own := np.flatnonzero(chosen == number)):
                continue
            places = counts[own] + (source.start - before)
            if rest := source.rest:
                in_rest = places + (rest.start - source.start)
                early = in_rest < rest.order.size
                yield rest, own[early], in_rest[early]
                own, places = own[~early], places[~early]
            yield source, own, places

    def _assign_sources(self, positions: np.ndarray, shard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the source of each position, and what `_counts` gives for that source there, or else the position."""
        if len(self.sources) == 1:
            return np.zeros_like(positions), positions
        quotas = self.quotas
        if self.order.kind != "random":
            return interleave(positions, quotas)
        bits = draw(self.order.stream.fork("source"), positions * self.order.shards + shard)
        return np.cumsum(quotas).searchsorted((bits % np.uint64(sum(quotas))).astype(np.int64), "right"), positions

    def read(self, batch: list[SourcePlan]) -> BaseRows:
        """Return the rows of one planned batch."""
        parts = [source.reader.read(plan) for source, _, plan in batch]
        if self._filler is None or (len(parts) == 1 and layout(parts[0]) == self._filler_layout):
            return parts[0]
        return merge(self._filler, sum(map(len, parts)), zip((each.rows for each in batch), parts, strict=True))

    def origins(self, batch: list[SourcePlan]) -> list[list[Origin]]:
        """Say where each row of one planned batch comes from."""
        found = {}
        for source, rows, plan in batch:
            for row, origins in zip(rows.tolist(), source.reader.origins(plan), strict=True):
                found[row] = [origin._replace(source=source.name) for origin in origins]
        return [found[row] for row in sorted(found)]
