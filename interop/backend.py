"""Runs `collate` on the CPU, beside a trainer that owns the accelerator."""

import functools
import importlib.metadata
import importlib.util
import itertools
import os
from collections.abc import Iterator

import jax
import numpy as np

from glmjax.core.batch import AnyBatch
from glmjax.core.collate import collate
from glmjax.core.config import BaseConfig
from glmjax.core.forks import check_not_forked, jax_is_running
from glmjax.core.recipe import recipe_of
from glmjax.core.rows import BaseRows
from glmjax.host.loader import Loader
from glmjax.host.loader.arguments import BatchShape
from glmjax.interop.arrays import on_host

_TOKENS_AT_ONCE, _BATCHES_AT_ONCE = 2**17, 8
"""The most that `collate_each` builds in one call: a few megabytes. More is no faster."""


def _has_plugin() -> bool:
    """Look for a plugin, such as the one for CUDA, in the three places where JAX does."""
    return bool(
        importlib.util.find_spec("jax_plugins")
        or importlib.metadata.entry_points(group="jax_plugins")
        or os.environ.get("PJRT_NAMES_AND_LIBRARY_PATHS")
    )


def leave_gpus_to_torch() -> None:
    """Restrict this process's JAX to the CPU, if it would otherwise start on the GPUs.

    JAX starts all its back ends together, even when asked for the CPU alone, and a GPU back end takes memory on
    every GPU that it can see. Only the process-wide `jax_platforms` prevents that, so only the torch routes call this.
    """
    if not jax_is_running() and not jax.config.values["jax_platforms"] and _has_plugin():
        jax.config.update("jax_platforms", "cpu")


@functools.cache
def _cpu() -> jax.Device | None:
    """Return JAX's CPU device, or None if JAX_PLATFORMS leaves the CPU out."""
    platforms = jax.config.values["jax_platforms"] or "cpu"
    return jax.local_devices(backend="cpu")[0] if "cpu" in platforms.split(",") else None


@functools.cache
def _first_device() -> jax.Device:
    return jax.local_devices()[0]


def collate_on(device: jax.Device | None, config: BaseConfig, rows: BaseRows, key: np.ndarray | None) -> AnyBatch:
    """Collate NumPy rows on a JAX device, by default the CPU."""
    check_not_forked()
    device = device or _cpu()
    if device == _first_device() and jax.default_device.value is None:
        return collate(config, rows, key)  # switching to the default device would only cost time
    with jax.default_device(device):
        return collate(config, rows, key)


def collate_at(loader: Loader, index: int, device: jax.Device | None = None) -> AnyBatch:
    """Build the batch of `loader[index]`."""
    return collate_on(device, loader.config_at(index=index), *loader[index])


def collate_each(loader: Loader, indices: range, device: jax.Device | None = None) -> Iterator[AnyBatch]:
    """Return each index's batch. Small packed ones are built several at once, since each call has a fixed cost."""
    return itertools.chain.from_iterable(_collate_stage(loader, *stage, device) for stage in loader.by_stage(indices))


def _collate_stage(loader: Loader, shape: BatchShape, indices: range, device: jax.Device | None) -> Iterator[AnyBatch]:
    config, pack, batch_size = shape
    size, count = batch_size // (loader.world_size * loader.accumulation), 1
    if pack is not None and device is None and not recipe_of(config).random:  # a key belongs to one step
        count = min(_TOKENS_AT_ONCE // (size * int(np.max(pack))), _BATCHES_AT_ONCE, len(loader))
    if count <= 1:
        return (collate_at(loader, index, device) for index in indices)
    joined = (on_host(collate_on(None, config, rows, None)) for rows in loader.read_joined(indices, count))
    batches = (
        jax.tree.unflatten(structure, [leaf[first : first + size] for leaf in leaves])
        for leaves, structure in map(jax.tree.flatten, joined)
        for first in range(0, count * size, size)
    )
    return itertools.islice(batches, len(indices))
