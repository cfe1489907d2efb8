"""Process-wide settings. Only a program that owns its process may make them: the command and the benchmarks."""

import atexit
import gc
import io
import os
import sys

from glmjax.cli import cache


def keep_freed_memory() -> None:
    """Make glibc's malloc reuse the memory of the last batch, by freeing one large block that is never touched.

    It returns free memory to the system beyond twice the largest block yet freed, 32 MB at most. A batch is
    many smaller arrays, so each would be faulted in afresh, at twice the cost of building it.
    """
    bytes(31 * 2**20)


def _collect_seldom() -> None:
    """Spare the garbage collector most of its walks over JAX's many lasting objects, and the last walk at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def set_up(command: str | None) -> None:
    """Tune the process for a command, before it imports JAX."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may have no Chinese
    if command != "prepare":  # which builds no batch
        keep_freed_memory()
        _collect_seldom()
        cache.switch_on()
    if command == "export":  # it collates on the CPU, and should not disturb a job on the GPUs
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
