"""What a run's batches really hold, counted over steps and seeds."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

import jax
import numpy as np

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.recipe import recipe_of
from glmjax.core.status import Status
from glmjax.host.loader import Loader
from glmjax.host.runs import check_steps, global_loader
from glmjax.study import plots
from glmjax.study.batches import Schedule, collate_stacked, reseeded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RATIO_BINS = 100
_PLACES = 5
_VALUES_AT_ONCE = 2**21


def _add_counts(counts: np.ndarray, seeds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Add each value to its seed's histogram, which grows to hold it."""
    counts = np.pad(counts, ((0, 0), (0, max(int(values.max(initial=0)) + 1 - counts.shape[1], 0))))
    return counts + np.bincount(seeds * counts.shape[1] + values, minlength=counts.size).reshape(counts.shape)


class ObjectiveTotals:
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
        self.mask_ratios = np.zeros((seeds, _RATIO_BINS + 1), np.int64)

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


def _shares(totals: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: _ratio(total, np.sum(list(totals.values()), axis=0)) for name, total in totals.items()}


@dataclasses.dataclass
class Survey:
    """The result of `survey`. Filler rows count only in `flags`.

    Attributes:
        objectives: By name, the totals of each objective that occurred.
        rows, slots, tokens, scored: How many rows there are, how many token positions they have, how many of those
            are not padding, and how many have a weight.
        flags: How many rows have each `Status`.
        places: The seed, step and row of the first few rows with each `Status`.

    >>> found = Survey(seeds=(0,), steps=range(1), rows=2, slots=8, tokens=6)
    >>> found.padding
    0.25
    """

    seeds: tuple[int, ...]
    steps: range
    objectives: dict[str, ObjectiveTotals] = dataclasses.field(default_factory=dict)
    rows: int = 0
    slots: int = 0
    tokens: int = 0
    scored: int = 0
    flags: collections.Counter[Status] = dataclasses.field(default_factory=collections.Counter)
    places: dict[Status, list[tuple[int, int, int]]] = dataclasses.field(default_factory=dict)

    @property
    def padding(self) -> float:
        """The share of the token positions that hold padding."""
        return 1 - self.tokens / max(self.slots, 1)

    @property
    def mix(self) -> dict[str, np.ndarray]:
        """Each objective's share of the rows, by seed."""
        return _shares({name: totals.rows for name, totals in self.objectives.items()})

    @property
    def loss_shares(self) -> dict[str, np.ndarray]:
        """Each objective's share of the loss weights, by seed."""
        return _shares({name: totals.weight for name, totals in self.objectives.items()})

    def plot(self) -> "Figure":
        """Return a matplotlib figure of the mix, the mask ratios and the span lengths."""
        return plots.figure(survey=self)

    def _add_rows(self, batch: AnyBatch, step: int, seeds: np.ndarray, size: int) -> None:
        """Count a batch that holds `size` rows for each of several seeds; `seeds` numbers each row's."""
        real = ~batch.has(Status.FILLER)
        self.rows += int(real.sum())
        self.scored += int(np.count_nonzero(batch.weights))
        self.slots += batch.tokens[real].size
        self.tokens += int(batch.lengths[real].sum())
        if isinstance(batch, Seq2SeqBatch):
            self.slots += batch.encoder_tokens[real].size
            self.tokens += int(batch.encoder_lengths[real].sum())
        for flag in Status:
            if rows := np.flatnonzero(batch.has(flag)).tolist():
                self.flags[flag] += len(rows)
                places = self.places.setdefault(flag, [])
                places += [(self.seeds[seeds[row]], step, row % size) for row in rows[: _PLACES - len(places)]]

    def _add_objectives(self, batch: AnyBatch, names: tuple[str, ...], seeds: np.ndarray) -> None:
        """Count by the `names` in the loader's config, since those in a batch's leave out the ratios."""
        spans = recipe_of(batch.config).spans(batch)
        weights, count = batch.weights.sum(1, dtype=np.float64), len(self.seeds)
        for number, name in enumerate(names):
            if not (own := (batch.objective == number) & ~batch.has(Status.FILLER)).any():
                continue
            totals = self.objectives.setdefault(name, ObjectiveTotals(count))
            totals.rows += np.bincount(seeds, own, count)
            totals.weight += np.bincount(seeds, own * weights, count)
            if spans is not None:
                blanked = np.bincount(spans.rows, spans.lengths, len(own)).astype(np.int64)
                ratios = np.minimum(blanked * _RATIO_BINS // np.maximum(spans.text_lengths, 1), _RATIO_BINS)
                inside = own[spans.rows]
                totals.text += np.bincount(seeds, own * spans.text_lengths, count)
                totals.mask_ratios = _add_counts(totals.mask_ratios, seeds[own], ratios[own])
                totals.span_lengths = _add_counts(totals.span_lengths, seeds[spans.rows[inside]], spans.lengths[inside])


def survey(
    loader: Loader, steps: range, seeds: Iterable[int] | None = None, *, vary: str = "seed", ratios: Schedule = None
) -> Survey:
    """Build the global batches of some steps under several seeds, and count what they hold.

    Args:
        seeds: By default, only the loader's own.
        vary, ratios: As in `across_seeds`.

    >>> import glmjax
    >>> corpus = glmjax.Corpus.from_lists([range(10, 50), range(50, 89)])
    >>> loader = Loader(corpus, glmjax.causal.Config(eod_id=9, seq_length=4), batch_size=2)
    >>> found = survey(loader, steps=range(5), seeds=range(3))
    >>> found.rows, found.scored, found.padding
    (30, 120, 0.0)
    """
    loader = global_loader(loader)
    check_steps(loader, steps)
    loaders = [loader] if seeds is None else reseeded(loader, seeds, vary)
    result = Survey(tuple(getattr(each, vary) for each in loaders), steps)
    values = max(sum(leaf.size for leaf in jax.tree.leaves(loader[own.start])) for _, own in loader.by_stage(steps))
    at_once = max(_VALUES_AT_ONCE // values, 1)
    for first in range(0, len(loaders), at_once):
        some = loaders[first : first + at_once]
        for step in steps:
            size = loader.batch_size_at(step)
            numbers = first + np.arange(len(some)).repeat(size)
            batch = jax.tree.map(
                lambda leaf: np.asarray(leaf).reshape(-1, *leaf.shape[2:]), collate_stacked(some, step, ratios)
            )
            result._add_rows(batch, step, numbers, size)
            result._add_objectives(batch, loader.config_at(step).objectives, numbers)
    order = (*loader.config.objectives, *result.objectives)
    result.objectives = {name: result.objectives[name] for name in order if name in result.objectives}
    return result
