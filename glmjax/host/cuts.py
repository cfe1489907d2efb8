"""Tells the user when a config cuts examples, or `load` leaves some out."""

import warnings
from collections.abc import Mapping

import numpy as np

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.core.text import printable
from glmjax.host.examples import Examples
from glmjax.host.files import Record
from glmjax.host.origins import Place

TOO_LONG = "too long"
NOTHING_TO_LEARN = "with nothing to learn"
LABELLED_FALSE = "labelled false"
"""The reasons in `Examples.left_out`. Each follows a count."""
_said: dict = {}  # Python's own record of the warnings that it has shown


class CutWarning(UserWarning):
    """Some examples lose text because they are longer than the config's rows, or are left out."""


class LeftOut(dict[str, int]):
    """Counts for `Examples.left_out`, with the first example of each reason and the options that would keep all.

    >>> left_out = LeftOut()
    >>> left_out.add(TOO_LONG, ("a.jsonl", 2, "line"), {"seq_length": 48})
    >>> describe_left_out(left_out)
    '1 example is left out: 1 too long (first at a.jsonl, line 2); the longest needs seq_length=48'
    """

    def __init__(self) -> None:
        self.first: dict[str, str] = {}
        self.needs: dict[str, int] = {}

    def add(self, reason: str, place: Place, needs: Mapping[str, int] | None = None) -> None:
        """Count an example. `needs` has the values of the options with which it would be whole."""
        self[reason] = self.get(reason, 0) + 1
        path, line, unit = place
        self.first.setdefault(reason, Record(path, line, None, unit).origin)
        for option, value in (needs or {}).items():
            self.needs[option] = max(value, self.needs.get(option, 0))


def describe_left_out(left_out: Mapping[str, int] | None) -> str:
    """Put `Examples.left_out` into words, or return "" if no example was left out.

    >>> describe_left_out({TOO_LONG: 2, NOTHING_TO_LEARN: 1})
    '3 examples are left out: 2 too long, 1 with nothing to learn'
    """
    if not left_out or not (total := sum(left_out.values())):
        return ""
    known = left_out if isinstance(left_out, LeftOut) else LeftOut()
    places = {reason: f" (first at {printable(origin)})" for reason, origin in known.first.items()}
    reasons = ", ".join(f"{count:,} {reason}{places.get(reason, '')}" for reason, count in left_out.items() if count)
    if known.needs:
        reasons += "; the longest needs " + " and ".join(f"{option}={value}" for option, value in known.needs.items())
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
    message = ". ".join(filter(None, [_describe_cuts(examples, config), describe_left_out(examples.left_out)]))
    if message and message != examples.reported:
        vars(examples).update(reported=message)
        # Each loader over plain rows has new examples. From one place, Python shows the same words only once.
        warnings.warn_explicit(message, CutWarning, "glmjax", 0, registry=_said)
