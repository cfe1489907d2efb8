"""Runs `collate` beside a trainer that owns the accelerator."""

import functools
from typing import Any

import jax

from glmjax.core.collate import collate
from glmjax.core.forks import check_not_forked
from glmjax.host.loader import Loader


@functools.cache
def _cpu() -> Any:
    """Return JAX's CPU device. Asking for it would start every back end, so first rule the others out.

    That changes nothing if JAX is already running, or if JAX_PLATFORMS chooses the back ends.
    """
    platforms = jax.config.values["jax_platforms"] or "cpu"
    jax.config.update("jax_platforms", platforms)
    return jax.local_devices(backend="cpu")[0] if "cpu" in platforms.split(",") else None


def collate_on(device: Any, config: Any, rows: Any, key: Any) -> Any:
    """Collate NumPy rows on a JAX device. With None that is the CPU, and JAX takes no GPU memory."""
    check_not_forked()
    with jax.default_device(device or _cpu()):
        return collate(config, rows, key)


def check_loader(loader: Any) -> Loader:
    """Return `loader` if it is one."""
    if not isinstance(loader, Loader):
        raise TypeError(f"loader must be a glmjax.Loader, got {loader!r:.80}")
    return loader


def collate_step(loader: Loader, step: int, device: Any = None) -> Any:
    """Build a loader's batch of a step."""
    return collate_on(device, loader.config_at(step), *loader[step])
