"""JAX's threads do not survive a fork, so computing in such a child would hang. This makes it an error."""

import os
import sys

_inherited_jax = False


def jax_is_running() -> bool:
    """Say whether JAX has started its back ends, without importing or starting it.

    JAX has no public way to ask. Its own private function takes a lock, which a forked child could find held.
    """
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def _note_fork() -> None:
    global _inherited_jax
    _inherited_jax = jax_is_running()


def check_not_forked() -> None:
    """Refuse to compute in a process that was forked from one with a running JAX back end."""
    if _inherited_jax:
        raise RuntimeError(
            "JAX was already running when this process was forked, and would hang here. Let workers fetch rows and "
            "collate in the main process, as glmjax.interop.collate_fn and TorchBatches do, or start them with 'spawn'"
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
