"""What a run's batches really hold, counted over steps and seeds."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from glmjax.core.recipe import recipe_of
from glmjax.core.status import Status
from glmjax.study import plots
from glmjax.study.batches import check_steps, reseeded, stacked, whole

RATIO_BINS = 100
PLACES = 5
_VALUES_AT_ONCE = 2**21


def _add_counts(counts: np.ndarray, seeds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Add each value to its seed's histogram, which grows to hold it."""
    counts = np.pad(counts, ((0, 0), (0, max(int(values.max(initial=0)) + 1 - counts.shape[1], 0))))
    return counts + np.bincount(seeds * counts.shape[1] + values, minlength=counts.size).reshape(counts.shape)


class Objective:
    """The totals of one objective. The first axis of every array is the seed.

    Attributes:
        rows, weight: How many rows drew it, and the sum of their loss weights.
        text: The tokens of those rows before blanking.
        span_lengths: [seed, n] counts the spans of n tokens.
        mask_ratios: [seed, p] counts the rows that have from p to under p + 1 per cent blanked.
    """

    def __init__(self, seeds: int) -> None:
        self.rows, self.weight, self.text = np.zeros((3, seeds))
        self.span_lengths = np.zeros((seeds, 1), np.int64)
        self.mask_ratios = np.zeros((seeds, RATIO_BINS + 1), np.int64)

    @property
    def blanked(self) -> np.ndarray:
        """How many tokens lie in spans."""
        return self.span_lengths @ np.arange(self.span_lengths.shape[1])

    @property
    def spans(self) -> np.ndarray:
        """How many spans there are."""
        return self.span_lengths.sum(1)

    @property
    def mask_ratio(self) -> np.ndarray:
        """The share of the text that lies in spans; NaN for a seed that never drew this objective."""
        return _ratio(self.blanked, self.text)

    @property
    def span_length(self) -> np.ndarray:
        """The mean length of a span; NaN where there is none."""
        return _ratio(self.blanked, self.spans)


def _ratio(part: np.ndarray, total: np.ndarray) -> np.ndarray:
    return part / np.where(total > 0, total, np.nan)


@dataclasses.dataclass
class Survey:
    """The result of `survey`. Filler rows count only in `flags`.

    Attributes:
        objectives: By name, the totals of each objective that occurred.
        rows, slots, tokens, scored: The rows, their places, those that are not padding, and those with a weight.
        flags: How many rows have each `Status`.
        places: The seed, step and row of the first few with each.
    """

    seeds: tuple[int, ...]
    steps: range
    objectives: dict[str, Objective] = dataclasses.field(default_factory=dict)
    rows: int = 0
    slots: int = 0
    tokens: int = 0
    scored: int = 0
    flags: collections.Counter[Status] = dataclasses.field(default_factory=collections.Counter)
    places: dict[Status, list[tuple[int, int, int]]] = dataclasses.field(default_factory=dict)

    @property
    def padding(self) -> float:
        """The share of the places that hold padding."""
        return 1 - self.tokens / max(self.slots, 1)

    @property
    def mix(self) -> dict[str, np.ndarray]:
        """Each objective's share of the rows, by seed."""
        return self._shares("rows")

    @property
    def loss_shares(self) -> dict[str, np.ndarray]:
        """Each objective's share of the loss weights, by seed."""
        return self._shares("weight")

    def plot(self) -> Any:
        """Return a matplotlib figure of the mix, the mask ratios and the span lengths."""
        return plots.figure(survey=self)

    def _shares(self, field: str) -> dict[str, np.ndarray]:
        totals = {name: getattr(objective, field) for name, objective in self.objectives.items()}
        return {name: _ratio(total, np.sum(list(totals.values()), axis=0)) for name, total in totals.items()}

    def _add_rows(self, batch: Any, step: int, seeds: np.ndarray, size: int) -> None:
        """Count a batch that holds `size` rows for each of several seeds; `seeds` numbers each row's."""
        real = ~batch.has(Status.FILLER)
        self.rows += int(real.sum())
        self.scored += int(np.count_nonzero(batch.weights))
        for side in ("", "encoder_") if hasattr(batch, "encoder_tokens") else ("",):
            self.slots += int(real.sum()) * getattr(batch, f"{side}tokens").shape[1]
            self.tokens += int(getattr(batch, f"{side}lengths")[real].sum())
        for flag in Status:
            if rows := np.flatnonzero(batch.has(flag)).tolist():
                self.flags[flag] += len(rows)
                places = self.places.setdefault(flag, [])
                places += [(self.seeds[seeds[row]], step, row % size) for row in rows[: PLACES - len(places)]]

    def _add_objectives(self, batch: Any, seeds: np.ndarray) -> None:
        spans = recipe_of(batch.config).spans(batch)
        weights, count = batch.weights.sum(1, dtype=np.float64), len(self.seeds)
        for number, name in enumerate(batch.config.objectives):
            if not (own := (batch.objective == number) & ~batch.has(Status.FILLER)).any():
                continue
            totals = self.objectives.setdefault(name, Objective(count))
            totals.rows += np.bincount(seeds, own, count)
            totals.weight += np.bincount(seeds, own * weights, count)
            if spans is not None:
                blanked = np.bincount(spans.rows, spans.lengths, len(own)).astype(np.int64)
                ratios = np.minimum(blanked * RATIO_BINS // np.maximum(spans.text_lengths, 1), RATIO_BINS)
                inside = own[spans.rows]
                totals.text += np.bincount(seeds, own * spans.text_lengths, count)
                totals.mask_ratios = _add_counts(totals.mask_ratios, seeds[own], ratios[own])
                totals.span_lengths = _add_counts(totals.span_lengths, seeds[spans.rows[inside]], spans.lengths[inside])


def survey(loader: Any, steps: range, seeds: Iterable[int] | None = None, *, vary: str = "seed") -> Survey:
    """Build the global batches of some steps under several seeds, and count what they hold.

    Args:
        seeds: By default, only the loader's own.
        vary: As in `across_seeds`.
    """
    loader = whole(loader)
    check_steps(loader, steps)
    loaders = [loader] if seeds is None else reseeded(loader, seeds, vary)
    result = Survey(tuple(getattr(each, vary) for each in loaders), steps)
    at_once = max(_VALUES_AT_ONCE // sum(leaf.size for leaf in jax.tree.leaves(loader[steps.start])), 1)
    for first in range(0, len(loaders), at_once):
        some = loaders[first : first + at_once]
        numbers = first + np.arange(len(some)).repeat(loader.batch_size)
        for step in steps:
            batch = jax.tree.map(lambda leaf: np.asarray(leaf).reshape(-1, *leaf.shape[2:]), stacked(some, step))
            result._add_rows(batch, step, numbers, loader.batch_size)
            result._add_objectives(batch, numbers)
    order = (*loader.config.objectives, *result.objectives)
    result.objectives = {name: result.objectives[name] for name in order if name in result.objectives}
    return result
