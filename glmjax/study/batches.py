"""Rebuilds a run's global batches, for one seed or for many at once."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import jax

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.collate import collate
from glmjax.core.config import BaseConfig
from glmjax.core.rows import BaseRows
from glmjax.core.traced import Ratio, checked_ratios
from glmjax.host.loader import Loader
from glmjax.host.runs import global_loader, stacked

Schedule = Mapping[str, Ratio] | Callable[[int], Mapping[str, Ratio]] | None
"""The ratios that a run gives `collate`, by name, or a function from the step to them."""


def ratios_at(ratios: Schedule, loader: Loader, step: int) -> Mapping[str, Ratio]:
    """Return a step's ratios. The steps of a run's `tasks` take none."""
    given = ratios(step) if callable(ratios) else {} if ratios is None else ratios
    if not isinstance(given, Mapping):
        raise TypeError(f"ratios must be a dict such as {{'bert_ratio': 0.2}}, or a function to one, got {given!r:.80}")
    config = loader.config_at(step)
    return checked_ratios(config, given) if type(config) is type(loader.config) else {}


def replay(loader: Loader, steps: Iterable[int], ratios: Schedule = None) -> Iterator[tuple[int, AnyBatch]]:
    """Yield each step with its batch, in NumPy arrays."""
    for step in steps:
        rows, key = loader[step]
        yield step, jax.device_get(collate(loader.config_at(step), rows, key, **ratios_at(ratios, loader, step)))


def reseeded(loader: Loader, seeds: Iterable[int], vary: str) -> list[Loader]:
    """Return a loader for each seed."""
    checks.choice("vary", vary, ("seed", "blank_seed"))
    if not isinstance(seeds, Iterable) or not (seeds := list(seeds)):
        raise ValueError(f"seeds must list at least one seed, as range(8) does, got {seeds!r:.80}")
    return [loader.replace(**{vary: seed}) for seed in seeds]


@functools.partial(jax.jit, static_argnums=0)
def _collate_each(config: BaseConfig, rows: BaseRows, keys: jax.Array, ratios: Mapping[str, Ratio]) -> AnyBatch:
    return jax.vmap(lambda own, key: collate(config, own, key, **ratios))(rows, keys)


def collate_stacked(loaders: Sequence[Loader], step: int, ratios: Schedule) -> AnyBatch:
    """Build a step of several loaders in one call."""
    config, given = loaders[0].config_at(step), ratios_at(ratios, loaders[0], step)
    batches = _collate_each(config, *stacked(loaders, step), given)
    return batches if given else dataclasses.replace(batches, config=config)  # jit withheld some options


def across_seeds(
    loader: Loader, seeds: Iterable[int], step: int = 0, *, vary: str = "seed", ratios: Schedule = None
) -> AnyBatch:
    """Build one step's global batch under each seed in a single `vmap`. Every array gains a leading axis of seeds.

    Args:
        vary: The loader's argument that takes the seeds. "blank_seed" keeps the rows and changes the blanks.
        ratios: Those that the run gives `collate`, such as `{"bert_ratio": 0.2}`, or a function from the step to them.

    >>> import glmjax
    >>> corpus = glmjax.Corpus.from_lists([range(10, 50), range(50, 90)])
    >>> loader = Loader(corpus, glmjax.causal.Config(eod_id=9, seq_length=4), batch_size=2)
    >>> across_seeds(loader, seeds=range(3)).tokens.shape
    (3, 2, 4)
    """
    return collate_stacked(reseeded(global_loader(loader), seeds, vary), step, ratios)
