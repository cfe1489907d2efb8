"""Times glmjax beside a peer and beside writing the output, in one run. Work is equal unless it is labelled."""

import dataclasses
import itertools
import os
import statistics
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

SIZES = ("small", "usual", "large")
Work = Callable[[int], object]
"""Does the work once. Its argument counts the calls, to pick a fresh key or step."""


@dataclasses.dataclass(frozen=True)
class Case:
    """One line of the table. A benchmark module's `cases(size)` yields these for one of `SIZES`.

    Attributes:
        interface: eager, jitted, scan, loader, torch, ascend, command and so on.
        ours: glmjax's work. It is called once, cold, before timing; that call gives the compile time.
        peers: Other code that does the same work, by name. If the work differs, the name comes from `unequal`.
        floor: Writes the output alone. By default, allocates and fills arrays like the result's.
        batches: How many batches one call of `ours` or `floor` builds.
        peer_batches: By name, how many of our batches one call of a peer is worth; by default one.
        target: The least ratio to the first peer that the project aims for.
        memory: Returns the peak bytes of one call. By default, the result and what NumPy allocates.
    """

    recipe: str
    interface: str
    shape: str
    ours: Work
    peers: dict[str, Work]
    floor: Work | None = None
    batches: int = 1
    target: float | None = None
    memory: Callable[[], int] | None = None
    peer_batches: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Result:
    """Median seconds a batch, the cold first call's seconds, and peak bytes."""

    case: Case
    ours: float
    peers: dict[str, float]
    floor: float | None
    first_call: float
    memory: int


def unequal(peers: dict[str, Work], difference: str) -> dict[str, Work]:
    """Label peers whose work is not the same as ours, so that the table says so beside the ratio."""
    return {f"{name} (unequal: {difference})": work for name, work in peers.items()}


def reference_file(name: str) -> Path | None:
    """Return a third-party data file if GLMJAX_REFERENCE names a folder that has it."""
    path = Path(os.environ.get("GLMJAX_REFERENCE", os.devnull)) / "data" / name
    return path if path.exists() else None


def compiled_bytes(function: Callable[..., object], *args: object) -> int:
    """Return the output and scratch bytes that XLA plans for a call."""
    plan = jax.jit(function).lower(*args).compile().memory_analysis()
    return plan.temp_size_in_bytes + plan.output_size_in_bytes


def _arrays(result: object) -> list[jax.Array | np.ndarray]:
    return [leaf for leaf in jax.tree.leaves(result) if hasattr(leaf, "nbytes") and hasattr(leaf, "shape")]


def fill_like(result: object) -> Work | None:
    """Return work that allocates and fills arrays of the sizes in `result`, with the same library."""
    arrays = _arrays(result)
    if not arrays:
        return None
    if all(isinstance(array, jax.Array) for array in arrays):
        shapes = [(array.shape, array.dtype) for array in arrays]
        # A different value for each array, or XLA would fill one and copy it.
        fill = jax.jit(lambda n: [jax.numpy.full(shape, n + i).astype(kind) for i, (shape, kind) in enumerate(shapes)])
        one = jax.numpy.int32(1)
        return lambda _: fill(one)
    sizes = [array.nbytes for array in arrays]
    return lambda _: [np.full(size, 1, np.uint8) for size in sizes]


def _peak_bytes(work: Work) -> int:
    tracemalloc.start()
    result = work(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(peak, sum(array.nbytes for array in _arrays(result)))


def _time(work: Work, calls: "itertools.count[int]", seconds: float) -> list[float]:
    times: list[float] = []
    spent = 0.0
    while spent < seconds:
        call = next(calls)
        start = time.perf_counter()
        jax.block_until_ready(work(call))
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return times


def measure(case: Case, seconds: float = 0.3, rounds: int = 3) -> Result:
    """Time each side for about `seconds`, taking turns so that a busy spell hits all alike."""
    start = time.perf_counter()
    result = jax.block_until_ready(case.ours(0))
    first_call = time.perf_counter() - start
    floor = case.floor or fill_like(result)
    del result
    others = {**case.peers, **({"floor": floor} if floor else {})}
    for work in others.values():
        jax.block_until_ready(work(0))
    sides = {"ours": case.ours, **others}
    calls = {name: itertools.count(1) for name in sides}
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, work in sides.items():
            times[name] += _time(work, calls[name], seconds / rounds)
    median = {name: statistics.median(values) for name, values in times.items()}
    return Result(
        case,
        ours=median["ours"] / case.batches,
        peers={name: median[name] / case.peer_batches.get(name, 1) for name in case.peers},
        floor=median["floor"] / case.batches if floor else None,
        first_call=first_call,
        memory=case.memory() if case.memory else _peak_bytes(case.ours),
    )
