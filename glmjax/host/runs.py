"""What the exports and the studies both ask of a `Loader`."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from glmjax.core.rows import BaseRows
from glmjax.host.loader import Loader
from glmjax.host.loader.merging import layout, merge, widest_filler
from glmjax.host.loader.steps import ByStep


def check_loader(loader: Loader) -> Loader:
    """Return `loader` if it is one."""
    if isinstance(loader, ByStep):
        raise TypeError("give the Loader itself, not its by_step")
    if not isinstance(loader, Loader):
        raise TypeError(f"loader must be a glmjax.Loader, got {loader!r:.80}")
    return loader


def check_steps(loader: Loader, steps: range) -> None:
    """Refuse steps that the run does not have, before any is built."""
    if not isinstance(steps, range):
        raise TypeError(f"steps must be a range such as range(100), got {steps!r:.80}")
    if not steps or steps.start < 0 or steps.step < 0:
        raise ValueError(f"steps must count up from 0 or more, got {steps}")
    if steps[-1] >= len(loader):
        raise ValueError(f"there is no step {steps[-1]}: the run has the steps 0:{len(loader)}")


def global_loader(loader: Loader) -> Loader:
    """Return a loader of the same run that gives each step's rows for all ranks and micro-batches at once."""
    if check_loader(loader).local_size == loader.batch_size:
        return loader
    return loader.replace(rank=0, world_size=1, accumulation=1)


def stacked(loaders: Sequence[Loader], index: int) -> tuple[BaseRows, np.ndarray]:
    """Stack the rows and the keys that one run has at an index under several seeds."""
    rows, keys = zip(*(loader[index] for loader in loaders), strict=True)
    if any(layout(each) != layout(rows[0]) for each in rows[1:]):  # each seed leaves a stage other examples to pack
        filler, every = widest_filler([loader.filler_at(index) for loader in loaders]), np.arange(len(rows[0]))
        rows = tuple(
            merge(filler, len(each), [(every, each.replace(source_index=None))]).replace(source_index=each.source_index)
            for each in rows
        )
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows), np.stack(keys)


def on_pass(loader: Loader, number: int) -> Loader:
    """Return the loader of another pass over the same run."""
    return loader if number == loader.pass_number or loader.evaluation else loader.replace(pass_number=number)


def resume_pass(loader: Loader, state: Mapping[str, object]) -> tuple[Loader, int]:
    """Return the loader of the pass that saved `state`, and the index to go on from. Refuse as `Loader.resume` does."""
    run = state.get("run") if isinstance(state, Mapping) else None
    if isinstance(run, Mapping) and not loader.endless:
        loader = on_pass(loader, run.get("pass.number", 0))
    return loader, loader.resume_index(state)
