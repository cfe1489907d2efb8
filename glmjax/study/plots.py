"""Draws lengths and surveys with matplotlib, without pyplot's windows and global state."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from glmjax.core import checks
from glmjax.core.facts import Lengths

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from glmjax.study.surveys import Survey

_COLUMNS = 2


def _lengths(axes: Axes, name: str, lengths: Lengths) -> None:
    top = max(int(lengths.values.max()), 1)
    wide = top > 20 * max(lengths.percentile(50), 1)
    edges = np.geomspace(1, top + 1, 61) if wide else np.arange(0, top + 2 + top // 60, top // 60 + 1)
    axes.stairs(*np.histogram(lengths.values.clip(int(wide)), np.unique(np.floor(edges)) - 0.5), fill=True)
    axes.set(title=f"Lengths of {name}", xlabel="tokens", ylabel=name, xscale="log" if wide else "linear")
    if lengths.limit is not None:
        axes.axvline(lengths.limit + 0.5, color="C3", label=f"cut above {lengths.limit}")
        axes.legend()


def _mix(axes: Axes, survey: Survey) -> None:
    places = np.arange(len(survey.objectives))
    for shift, label, shares, shade in ((-0.2, "rows", survey.mix, 0.9), (0.2, "loss", survey.loss_shares, 0.45)):
        by_seed = 100 * np.array(list(shares.values()))
        axes.barh(places + shift, by_seed.mean(1), 0.36, color=[f"C{place}" for place in places], alpha=shade)
        axes.plot(by_seed.ravel(), (places + shift).repeat(by_seed.shape[1]), "k.", markersize=4)
        for place in places:
            axes.text(0, place + shift, f" {label}", va="center", fontsize="x-small")
    axes.set(title="Objective mix (a dot for each seed)", xlabel="share, %")
    axes.set_yticks(places, list(survey.objectives))
    axes.invert_yaxis()


def _by_seed(axes: Axes, histograms: Mapping[str, np.ndarray], edges: np.ndarray) -> None:
    """Draw each objective's histogram over all seeds, inside the band that the single seeds span."""
    for number, (name, counts) in enumerate(histograms.items()):
        below = np.pad(counts.cumsum(1), ((0, 0), (1, 0)))
        binned = np.diff(below[:, edges.clip(0, counts.shape[1])])[counts.any(1)]
        if len(binned):
            shares, colour = 100 * binned / binned.sum(1, keepdims=True), f"C{number}"
            axes.stairs(shares.max(0), edges, baseline=shares.min(0), fill=True, color=colour, alpha=0.3)
            axes.stairs(100 * binned.sum(0) / binned.sum(), edges, color=colour, label=name)
    axes.legend(fontsize="small")


def _mask_ratios(axes: Axes, survey: Survey) -> None:
    _by_seed(axes, {name: totals.mask_ratios for name, totals in survey.objectives.items()}, np.arange(0, 103, 2))
    axes.set(title="Mask ratio (bands span the seeds)", xlabel="text blanked, % of a row", ylabel="rows, %")


def _span_lengths(axes: Axes, survey: Survey) -> None:
    histograms = {name: totals.span_lengths for name, totals in survey.objectives.items()}
    top = max(counts.shape[1] for counts in histograms.values())
    # Bins of equal width on a log axis would be narrower than one token at the left.
    _by_seed(axes, histograms, np.unique(np.geomspace(1, top, 30).round().astype(int)))
    axes.set(title="Span lengths (bands span the seeds)", xlabel="tokens", ylabel="spans, %", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")


def figure(lengths: Mapping[str, Lengths] | None = None, survey: Survey | None = None) -> Figure:
    """Return a figure with a panel for each of `lengths`, and three for a survey of blanks."""
    panels = [functools.partial(_lengths, name=name, lengths=each) for name, each in (lengths or {}).items()]
    if survey is not None and any(objective.spans.any() for objective in survey.objectives.values()):
        panels += [functools.partial(panel, survey=survey) for panel in (_mix, _mask_ratios, _span_lengths)]
    if not panels:
        raise ValueError("there is nothing to plot: these rows have one length and no blanks")
    columns = _COLUMNS if len(panels) > 3 else len(panels)
    rows = -(-len(panels) // columns)
    result = checks.extra("matplotlib.figure").Figure((5 * columns, 3.6 * rows), layout="constrained")
    for number, panel in enumerate(panels, 1):
        panel(result.add_subplot(rows, columns, number))
    return result
