"""What the ChatGLM, causal and packing benchmarks share: made-up pairs, the interfaces and MindFormers' files."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import jax
import numpy as np

import glmjax
from benchmarks import peers
from benchmarks.harness import Case, Work, compiled_bytes
from glmjax.interop import to_numpy

STEPS = 8
"""How many different batches each case cycles through."""
COMPACT = "its mask is dense, ours compact"
BOOL = "its mask has wider entries than our bools"


def mindformers(name: str) -> ModuleType:
    """Load one of MindFormers' dataset modules, without MindSpore."""
    register = MagicMock()
    register.MindFormerRegister.register = lambda _: lambda cls: cls
    base = MagicMock(BaseDataset=object)
    absent = [
        *("mindspore", "mindspore.common", "mindspore.common.dtype", "mindspore.dataset.transforms", "mindformers"),
        *(f"mindformers.{part}" for part in ("models.base_tokenizer", "models.build_tokenizer", "dataset.dataloader")),
        *("mindformers.dataset", "mindformers.tools.logger", "mindformers.version_control"),
    ]
    modules = {module: MagicMock() for module in absent}
    modules |= {"mindformers.tools.register": register, "mindformers.dataset.base_dataset": base}
    return peers.load("mindformers", f"mindformers/dataset/{name}.py", modules)


def random_pairs(count: int, source: int, target: int, seed: int = 0) -> tuple[list[list[int]], list[list[int]]]:
    """Return prompts and answers that average about 70% of the limits. One in ten is too long."""
    rng = np.random.default_rng(seed)
    sizes = [rng.gamma(9, limit * 0.7 / 9, count).astype(int) + 1 for limit in (source, target)]
    prompts, answers = ([rng.integers(10, 60000, size).tolist() for size in side] for side in sizes)
    return prompts, answers


def dense(config: Any, rows: Any) -> tuple[Any, jax.Array]:
    """Build a batch and its square bool mask."""
    batch = glmjax.collate(config, rows)
    return batch, batch.mask.dense()


def export_case(
    recipe: str, shape: str, config: Any, batches: Sequence[Any], trainer: str, others: dict[str, Work]
) -> Case:
    """Time the work that the original does: from rows in NumPy to its own columns in NumPy, square mask included."""
    return Case(
        recipe, "exported", shape, lambda n: to_numpy(glmjax.collate(config, batches[n % STEPS]), trainer), others
    )


def _in_a_loop(step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Scan `step` over stacked inputs. Its result is the carry, so each turn writes all of it, as for a model."""

    def scan(inputs: Any) -> Any:
        shapes = jax.eval_shape(step, jax.tree.map(lambda leaf: leaf[0], inputs))
        first = jax.tree.map(jax.numpy.zeros_like, shapes)
        return jax.lax.scan(lambda _, each: (jax.lax.optimization_barrier(step(each)), None), first, inputs)[0]

    return jax.jit(scan)


def device_cases(
    recipe: str, shape: str, config: Any, batches: Sequence[Any], others: dict[str, Work], target: float | None = None
) -> Iterator[Case]:
    """Time `collate` with the compact mask: eagerly from NumPy rows, jitted, and inside `scan`."""
    on_device = jax.device_put(list(batches))
    stacked = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *on_device)
    step = jax.jit(lambda rows: glmjax.collate(config, rows))
    scan = _in_a_loop(step)
    shapes = jax.eval_shape(step, on_device[0])
    fill = _in_a_loop(lambda n: jax.tree.map(lambda leaf: jax.numpy.full(leaf.shape, n, leaf.dtype), shapes))
    counters = jax.numpy.arange(STEPS)

    def memory() -> int:
        return compiled_bytes(step, on_device[0])

    yield Case(recipe, "jitted", shape, lambda n: step(on_device[n % STEPS]), others, target=target, memory=memory)
    yield Case(recipe, "eager", shape, lambda n: glmjax.collate(config, batches[n % STEPS]), others, memory=memory)
    yield Case(
        recipe,
        "scan",
        shape,
        lambda _: scan(stacked),
        others,
        lambda _: fill(counters),
        STEPS,
        target=target,
        memory=memory,
    )
