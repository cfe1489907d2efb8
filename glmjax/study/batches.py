"""Rebuilds a run's global batches, for one seed or for many at once."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.collate import collate
from glmjax.host.loader import Loader


def whole(loader: Loader) -> Loader:
    """Return the loader of the same run that gives each step's global batch."""
    if not isinstance(loader, Loader):
        raise TypeError(f"loader must be a glmjax.Loader, got {loader!r:.80}")
    if loader.local_size == loader.batch_size:
        return loader
    return loader.replace(rank=0, world_size=1, accumulation=1)


def check_steps(loader: Loader, steps: range) -> None:
    """Refuse steps that the run does not have, before any is built."""
    if not isinstance(steps, range):
        raise TypeError(f"steps must be a range such as range(100), got {steps!r:.80}")
    if not steps or steps.start < 0 or steps.step < 0:
        raise ValueError(f"steps must count up from 0 or more, got {steps}")
    if steps[-1] >= len(loader):
        raise ValueError(f"there is no step {steps[-1]}: the run has the steps 0:{len(loader)}")


def replay(loader: Loader, steps: Iterable[int]) -> Iterator[tuple[int, Any]]:
    """Yield each step with its batch, in NumPy arrays."""
    for step in steps:
        yield step, jax.device_get(collate(loader.config_at(step), *loader[step]))


def reseeded(loader: Loader, seeds: Iterable[int], vary: str) -> list[Loader]:
    """Return a loader for each seed."""
    checks.choice("vary", vary, ("seed", "blank_seed"))
    if not isinstance(seeds, Iterable) or not (seeds := list(seeds)):
        raise ValueError(f"seeds must list at least one seed, as range(8) does, got {seeds!r:.80}")
    return [loader.replace(**{vary: seed}) for seed in seeds]


@functools.partial(jax.jit, static_argnums=0)
def _collate_each(config: Any, rows: Any, keys: jax.Array) -> Any:
    return jax.vmap(functools.partial(collate, config))(rows, keys)


def stacked(loaders: Sequence[Loader], step: int) -> Any:
    """Build a step of several loaders in one call."""
    rows, keys = jax.tree.map(lambda *leaves: np.stack(leaves), *(loader[step] for loader in loaders))
    return _collate_each(loaders[0].config_at(step), rows, keys)


def across_seeds(loader: Loader, seeds: Iterable[int], step: int = 0, *, vary: str = "seed") -> Any:
    """Build one step's global batch under each seed in a single `vmap`. Every array gains a leading axis of seeds.

    Args:
        vary: The loader's argument that takes the seeds. "blank_seed" keeps the rows and changes the blanks.
    """
    return stacked(reseeded(whole(loader), seeds, vary), step)
