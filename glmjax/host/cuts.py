"""Tells the user when a config cuts examples, or `load` leaves some out."""

import warnings
from collections.abc import Mapping

import numpy as np

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.host.examples import Examples

TOO_LONG = "too long"
NOTHING_TO_LEARN = "with nothing to learn"
LABELLED_FALSE = "labelled false"
"""The reasons in `Examples.left_out`. Each follows a count."""
_said: dict = {}  # Python's own record of the warnings that it has shown


class CutWarning(UserWarning):
    """Some examples lose text because they are longer than the config's rows, or are left out."""


def describe_left_out(left_out: Mapping[str, int] | None) -> str:
    """Put `Examples.left_out` into words, or return "" if no example was left out.

    >>> describe_left_out({TOO_LONG: 2, NOTHING_TO_LEARN: 1})
    '3 examples are left out: 2 too long, 1 with nothing to learn'
    """
    if not left_out or not (total := sum(left_out.values())):
        return ""
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    return f"{total:,} {'example is' if total == 1 else 'examples are'} left out: {reasons}"


def _describe_cuts(examples: Examples, config: BaseConfig) -> str:
    """Say how many examples are cut, and which lengths would keep them whole. `Recipe.lengths` tells both."""
    parts = {name: each for name, each in recipe_of(config).lengths(examples).items() if each.limit is not None}
    cut = {name: over for name, each in parts.items() if (over := each.values > each.limit).any()}
    if not cut:
        return ""
    either = np.logical_or.reduce(list(cut.values()))
    counts = " and ".join(f"{over.sum():,} {name}" for name, over in cut.items())
    settings = " and ".join(f"{parts[name].option}={parts[name].suggest(100)}" for name in cut if parts[name].option)
    return (
        f"{either.sum():,} of {len(either):,} examples ({either.mean():.1%}) are cut, with {counts} too long; "
        + f"{settings or 'longer rows'} would keep them whole, and "
        + "glmjax check shows their lengths"
    )


def report_cuts(examples: Examples, config: BaseConfig) -> None:
    """Warn, in one line, of the examples that the config cuts and of those that were left out."""
    if message := ". ".join(filter(None, [_describe_cuts(examples, config), describe_left_out(examples.left_out)])):
        # `load` and the loader both report. From one place, Python shows the same words only once.
        warnings.warn_explicit(message, CutWarning, "glmjax", 0, registry=_said)
