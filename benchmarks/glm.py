"""GLM's collator beside the original: warm, compact mask, fresh keys, rows with several documents.

Full rows take less of each row's text than the original does, because their markers fill part of the width.
"""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import glmjax
from benchmarks import glm_original
from benchmarks.harness import Case, Work, compiled_bytes, unequal
from glmjax import glm

WORK = {  # preset, rows, length, the target against the original, interfaces
    "small": [("base", 1, 512, 1, ["eager"]), ("base", 32, 512, 100, ["eager", "jitted", "scan"])],
    "usual": [
        ("base", 256, 512, 200, ["eager", "jitted", "scan"]),
        ("base", 64, 2048, 200, ["jitted"]),
        ("large_chinese", 256, 512, 75, ["eager", "jitted", "scan"]),
        ("10B_longer", 256, 1024, 100, ["jitted"]),
    ],
    "large": [("base", 4096, 512, None, ["jitted", "scan"]), ("base", 8, 32768, None, ["jitted"])],
}
FULL_ROWS = {
    "small": [("large_chinese", 32, 512, None, ["eager", "jitted", "scan"])],
    "usual": [
        ("large_chinese", 256, 512, 100, ["eager", "jitted", "scan"]),
        ("large_chinese", 64, 2048, None, ["eager", "jitted", "scan"]),
    ],
    "large": [("large_chinese", 4096, 512, None, ["jitted", "scan"]), ("large_chinese", 8, 32768, None, ["jitted"])],
}
STEPS = 16 if jax.default_backend() == "cpu" else 128  # enough to dwarf the cost of the one call
"""Batches in one `scan`. Each has rows of its own, so that XLA can hoist nothing out of the loop."""
KEYS = np.random.default_rng(0).integers(2**32, size=(64, STEPS, 2), dtype=np.uint32)


def _scan(config: glm.Config, rows: glmjax.Rows, keys: jax.Array) -> Any:
    """Collate a batch a step, and carry it, so that every step writes all of its output."""
    shapes = jax.eval_shape(glmjax.collate, config, jax.tree.map(lambda leaf: leaf[0], rows), keys[0])
    empty = jax.tree.map(lambda leaf: jax.numpy.zeros(leaf.shape, leaf.dtype), shapes)
    return jax.lax.scan(lambda _, step: (glmjax.collate(config, *step), None), empty, (rows, keys))[0]


def _floor(batch: Any, steps: int) -> Work:
    """Return work that writes arrays like the batch's, `steps` times in one compiled call."""

    def write(value: jax.Array) -> list[jax.Array]:
        return [jax.numpy.full(leaf.shape, value + i, leaf.dtype) for i, leaf in enumerate(jax.tree.leaves(batch))]

    fill, one = jax.jit(lambda n: jax.lax.fori_loop(1, steps, lambda i, _: write(i), write(n))), jax.numpy.int32(1)
    return lambda _: fill(one)


def _original(config: glm.Config, samples: list[Any], repaired: bool) -> Any:
    """Return the original's work on a batch, a device's 32 rows at a time in a mixture as it is trained."""
    collate, size = glm_original.collator(config, repaired), 32 if config.mixed else len(samples)
    return lambda _: [collate(samples[first : first + size]) for first in range(0, len(samples), size)]


def _inputs(config: glm.Config, count: int) -> tuple[list[Any], glmjax.Rows]:
    """Return the same text as the original's samples and as our rows. For full rows, each has `seq_length` tokens."""
    length = config.seq_length
    samples = glm_original.samples(config.replace(seq_length=length * 8 // 7) if config.full_rows else config, count, 1)
    samples = [{name: values[:length] for name, values in sample.items()} for sample in samples]
    texts, masks = ([sample[name] for sample in samples] for name in ("text", "loss_mask"))
    return samples, glmjax.Rows.from_lists(texts, length, loss_masks=masks)


@functools.cache
def _text_taken(config: glm.Config) -> str:
    rows = _inputs(config, 64)[1]
    taken = glmjax.collate(config, rows, KEYS[0, 0]).extras["input_lengths"]
    return f"it takes {np.mean(rows.lengths):,.0f} tokens of text a row, and we take {np.mean(taken):,.0f}"


def _case(preset: str, count: int, length: int, target: float | None, interface: str, full_rows: bool) -> Case:
    config = glm.preset(preset, seq_length=length, sentence_ends=glm_original.SENTENCE_ENDS, full_rows=full_rows)
    rows: Any
    samples, rows = _inputs(config, count)
    peers = {"original": _original(config, samples, False), "repaired": _original(config, samples, True)}
    if full_rows:
        peers = unequal(peers, _text_taken(config))
    keys: Any = list(KEYS[:, 0])
    run: Any = functools.partial(glmjax.collate, config)
    if interface == "scan":
        rows = jax.tree.map(lambda leaf: np.stack([np.roll(leaf, step, 0) for step in range(STEPS)]), rows)
        run, keys = functools.partial(_scan, config), list(KEYS)
    if interface != "eager":  # an eager call starts from NumPy, as the loader gives it
        run, (rows, keys) = jax.jit(run), jax.device_put((rows, keys))
    floor = _floor(jax.eval_shape(run, rows, keys[0]), batches := STEPS if interface == "scan" else 1)
    jax.clear_caches()  # so that the first call traces and compiles
    return Case(
        ("GLM spans" if preset == "base" else f"GLM {preset}") + ", full rows" * full_rows,
        interface,
        f"{count}×{length}",
        ours=lambda call: run(rows, keys[call % len(keys)]),
        peers=peers,
        floor=floor,
        batches=batches,
        target=target,
        memory=lambda: compiled_bytes(run, rows, keys[0]),
    )


def cases(size: str) -> Iterator[Case]:
    """Yield each preset and shape through each of its interfaces."""
    warnings.filterwarnings("ignore", "Creating a tensor from a list")
    for table in (WORK, FULL_ROWS):
        for *work, interfaces in table[size]:
            for interface in interfaces:
                yield _case(*work, interface, full_rows=table is FULL_ROWS)
