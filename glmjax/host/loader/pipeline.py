"""Lays the stages of a run end to end, so that each source goes on where it stopped."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from glmjax.core.rows import BaseRows
from glmjax.host.loader.arguments import BatchShape
from glmjax.host.loader.batches import BatchReader
from glmjax.host.loader.cursors import OpenSource, continued
from glmjax.host.loader.interleave import PERIOD, quotas
from glmjax.host.loader.opening import Sources
from glmjax.host.loader.readers import Reader
from glmjax.host.loader.stages import Stages, all_starts

MAX_ROWS = 2**62
"""How many rows a run without end has."""
_FEW_REPEATS = 0.01
"""The share of an epoch's text that a change of length may repeat without a warning."""


class Stage(NamedTuple):
    """The steps from `start` up to the next stage's, in which nothing changes."""

    start: int
    shape: BatchShape
    batches: BatchReader


class Pipeline:
    """All that decides the batches of one recipe. A loader has one, and a second for its `tasks`.

    A stage follows from those before it alone, so adding one changes no earlier batch.

    Args:
        own_steps: Says how many of the steps before a given one are this pipeline's.

    Attributes:
        at: Returns the stage of a step of the run.
    """

    def __init__(self, sources: Sources, shapes: Stages[BatchShape], own_steps: Callable[[int], int]) -> None:
        self.sources, self.shapes = sources, shapes
        self.stages: list[Stage] = []
        self._cursors: dict[int, OpenSource] = {}
        self._repeats: list[str] = []
        self._fillers: dict[tuple[Reader, ...], BaseRows] = {}
        weights = sources.mixture.stages if sources.epochs is None else Stages({0: (None,) * len(sources.names)})
        starts = all_starts(shapes, weights)
        self._check(starts)
        for start in starts:
            numbers = [number for number, weight in enumerate(weights.at(start)) if weight != 0]
            self._add_stage(start, own_steps(start), shapes.at(start), numbers)
        for number in sorted(set(range(len(sources.names))) - self._cursors.keys()):
            sources.open(number, shapes.at(0))  # to check it
        self.at = Stages({stage.start: stage for stage in self.stages}).at
        self._check_order()
        sources.check_lengths(shapes.values)
        for repeats in self._repeats[:1]:
            warnings.warn(
                f"{repeats}, since a shuffle leaves only scattered pieces of it. Causal rows with pack=, and any with "
                "order='sequential', go on with exactly the unread text",
                stacklevel=4,
            )

    @property
    def steps(self) -> int | None:
        """After how many steps the epochs are over, or None."""
        for stage, later in zip(self.stages, self.stages[1:], strict=False):
            if (end := stage.batches.steps) is not None and end <= later.start:
                return end
        return self.stages[-1].batches.steps

    def quotas(self, start: int, numbers: list[int], sizes: list[int]) -> tuple[int, ...]:
        """Return the shares of some sources. By size they are whole rows, so that all end an epoch together."""
        if len(numbers) == 1 < len(self.sources.names):
            return (PERIOD,)
        mixture, rows = self.sources.mixture, tuple(-(-size // self.sources.shards) for size in sizes)
        if self.sources.epochs is None and (not mixture.by_size(start) or sum(rows) > PERIOD):
            by_number = dict(zip(numbers, sizes, strict=True))
            return quotas(mixture.shares([by_number.get(n, 0) for n in range(len(mixture.sources))], start)[numbers])
        if len(rows) > 1 and sum(rows) > PERIOD:
            raise ValueError(f"a Mixture read by epochs can have {PERIOD:,} rows, got {sum(rows):,}; give steps=")
        return rows

    def _add_stage(self, start: int, first_step: int, shape: BatchShape, numbers: list[int]) -> None:
        opened = [self.sources.open(number, shape) for number in numbers]
        shares = self.quotas(start, numbers, [source.order.size for source in opened])
        # A weight may be too small for any share.
        opened, shares = (
            [each for each, quota in zip(opened, shares, strict=True) if quota],
            tuple(filter(None, shares)),
        )
        position = 0
        if self.stages:
            _, last_shape, last = self.stages[-1]
            same_sources = [each.number for each in last.sources] == [each.number for each in opened]
            if same_sources and last_shape == shape and (last.quotas == shares or len(shares) == 1):
                return
            position = last.position(first_step)
            self._cursors |= {source.number: source for source in last.sources_at(first_step)}
        placed = [self._placed(source, shape, start) for source in opened]
        if max(source.start for source in placed) > MAX_ROWS:
            raise ValueError(f"the stage at step {start} begins after more than 2**62 rows of its length")
        self._cursors |= {source.number: source for source in placed}
        lanes = shape.batch_size // self.sources.shards
        self.stages.append(Stage(start, shape, BatchReader(placed, shares, lanes, first_step, position, self._fillers)))

    def _placed(self, source: OpenSource, shape: BatchShape, start: int) -> OpenSource:
        """Move a source from its beginning to where the earlier stages left it."""
        earlier = self._cursors.get(source.number, source)
        if earlier.reader is source.reader:
            return earlier
        later, share = continued(earlier, source, self.sources.text_from(source.number, shape.config))
        # Past its first epoch, a run without epochs repeats all text anyway.
        if share * (1 - share) >= _FEW_REPEATS and (self.sources.epochs or later.start < later.order.longest_shard):
            self._repeats.append(f"the rows of the new length at step {start} repeat about {share:.0%} of their text")
        return later

    def _check(self, starts: list[int]) -> None:
        sizes, shards = [shape.batch_size for shape in self.shapes.values], self.sources.shards
        for size in sizes:
            if size % shards:
                raise ValueError(f"batch_size={size} must be a multiple of loader_scatter={shards}")
        if starts[-1] >= MAX_ROWS // max(sizes):
            raise ValueError(f"the stage at step {starts[-1]} begins after the 2**62 rows that a run may have")
        if self.sources.order == "lanes" and len(starts) > 1:
            raise ValueError(
                "order='lanes' has no stages, since each row continues the same row of the step before; "
                "omit them, or give another order"
            )

    def _check_order(self) -> None:
        sources, (_, shape, batches) = self.sources, self.stages[0]
        several = len(sources.names) > 1
        if sources.order == "lanes" and (several or (not sources.epochs and batches.order.size < shape.batch_size)):
            raise ValueError(
                f"order='lanes' needs one source with a row for each of batch_size={shape.batch_size} lanes, "
                f"got sources of {[sources.open(n, shape).order.size for n in range(len(sources.names))]} rows"
            )
        cuts = {(each.config, each.pack) for each in self.shapes.values}
        if sources.epochs and len(cuts) > 1 and not sources.may_cut_epochs_anew:
            raise ValueError(
                "a Mixture or a random order has no epoch once the config or pack changes; give steps=, and no epochs="
            )
