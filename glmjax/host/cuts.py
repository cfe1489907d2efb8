"""Tells the user when a config cuts examples."""

import warnings

import numpy as np

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.host.examples import Examples

_said: dict = {}  # Python's own record of the warnings that it has shown


class CutWarning(UserWarning):
    """Some examples are longer than the config's rows, and lose text."""


def report_cuts(examples: Examples, config: BaseConfig) -> None:
    """Warn, in one line, of how many examples the config cuts and of the lengths that would keep them whole."""
    parts = {name: each for name, each in recipe_of(config).lengths(examples).items() if each.limit is not None}
    cut = {name: over for name, each in parts.items() if (over := each.values > each.limit).any()}
    if not cut:
        return
    either = np.logical_or.reduce(list(cut.values()))
    counts = " and ".join(f"{over.sum():,} {name}" for name, over in cut.items())
    settings = " and ".join(f"{parts[name].option}={parts[name].suggest(100)}" for name in cut if parts[name].option)
    message = (
        f"{either.sum():,} of {len(either):,} examples ({either.mean():.1%}) are cut, with {counts} too long; "
        + f"{settings or 'longer rows'} would keep them whole, and "
        + "glmjax check shows their lengths"
    )
    # `load` and the loader both report. From one place, Python shows the same words only once.
    warnings.warn_explicit(message, CutWarning, "glmjax", 0, registry=_said)
