"""Traced ratios against static configs: one call, and a whole sweep with its compilation."""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np

import glmjax
from benchmarks.harness import Case, Work
from glmjax import denoise, glm, mlm
from glmjax.recipe import BaseConfig

LENGTH = 512
RATIOS = np.arange(5, 21) / 100
KEYS = np.random.default_rng(0).integers(2**32, size=(64, 2), dtype=np.uint32)
_GLM = {"bert_ratio": 0.15, "average_block_length": 3.0}
_MIXTURE = _GLM | {"gap_sentence_ratio": 0.15, "bert_prob": 0.4, "gap_sentence_prob": 0.3}
# By recipe: what makes its config, and the options to trace, the first of which a sweep varies.
RECIPES: dict[str, tuple[Callable[..., BaseConfig], dict[str, float]]] = {
    "glm base": (functools.partial(glm.preset, "base"), _GLM),
    "glm large_chinese": (functools.partial(glm.preset, "large_chinese", sentence_ends=[5]), _MIXTURE),
    "glm large_chinese, full rows": (
        functools.partial(glm.preset, "large_chinese", sentence_ends=[5], full_rows=True),
        _MIXTURE,
    ),
    "t5": (
        functools.partial(denoise.preset, "t5", text_length=LENGTH, seq_length=LENGTH + 1),
        {"noise_density": 0.15, "mean_noise_span_length": 3.0},
    ),
    "mlm": (functools.partial(mlm.preset, "bert"), {"mlm_probability": 0.15}),
}
ROWS = {"small": 32, "usual": 256, "large": 4096}
SWEPT = {"small": ["mlm"], "usual": ["glm base"], "large": ["t5"]}


def _rows(count: int) -> glmjax.Rows:
    """Return full rows whose sentences have about 20 tokens."""
    rng = np.random.default_rng(0)
    tokens = np.where(rng.random((count, LENGTH)) < 0.05, 5, rng.integers(1000, 30000, (count, LENGTH)))
    return jax.device_put(glmjax.Rows.from_lists(tokens))


def _calls(name: str, count: int) -> Iterator[Case]:
    """Both sides build the same batches. An eager call is given Python floats, and a jitted one arrays."""
    (make, ratios), rows = RECIPES[name], _rows(count)
    eager = functools.partial(glmjax.collate, make())
    for interface, collate, values in (("eager", eager, ratios), ("jitted", jax.jit(eager), jax.device_put(ratios))):
        yield Case(
            f"{name}, traced",
            interface,
            f"{count}×{LENGTH}",
            lambda call, collate=collate, values=values: collate(rows, KEYS[call % len(KEYS)], **values),
            {"the static call": lambda call, collate=collate: collate(rows, KEYS[call % len(KEYS)])},
            target=0.77,  # under 1.3 times the cost
        )


def _cold(work: Callable[[], object]) -> Work:
    """Return work that finds nothing traced or compiled, in memory or on disk."""

    def run(_: int) -> object:
        jax.clear_caches()
        least = jax.config.values["jax_persistent_cache_min_compile_time_secs"]
        jax.config.update("jax_persistent_cache_min_compile_time_secs", float("inf"))
        try:
            return work()
        finally:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", least)

    return run


def _sweep(name: str) -> Case:
    (make, (option, *_)), rows = RECIPES[name], _rows(ROWS["small"])

    def traced() -> object:
        config = make(**{option: RATIOS.max()})
        return jax.vmap(lambda ratio: glmjax.collate(config, rows, KEYS[0], **{option: ratio}))(RATIOS)

    def static() -> object:
        return [glmjax.collate(make(**{option: ratio}), rows, KEYS[0]) for ratio in RATIOS]

    shape = f"{len(RATIOS)} ratios × {len(rows)}×{LENGTH}"
    return Case(f"{name}, a sweep", "vmap, compiling", shape, _cold(traced), {"16 configs": _cold(static)}, target=8)


def cases(size: str) -> Iterator[Case]:
    for name in RECIPES:
        yield from _calls(name, ROWS[size])
    yield from map(_sweep, SWEPT[size])
