"""What the check of ids against the vocabulary costs. The peer is the same call with no vocabulary's size."""

import functools
from collections.abc import Iterator

import jax
import numpy as np

import glmjax
from benchmarks.harness import Case, Work
from glmjax import glm

SHAPES = {"small": (32, 512), "usual": (256, 512), "large": (4096, 512)}
TARGET = 0.97
KEY = np.uint32([0, 0])


def _work(config: glm.Config, corpus: glmjax.Corpus, count: int, interface: str) -> Work:
    loader = glmjax.Loader(corpus, config, count)
    if interface == "loader":
        return loader.__getitem__
    rows = loader[0][0]
    if interface == "eager":
        return lambda _: glmjax.collate(config, rows, KEY)
    step, arguments = jax.jit(functools.partial(glmjax.collate, config)), jax.device_put((rows, KEY))
    return lambda _: step(*arguments)


def cases(size: str) -> Iterator[Case]:
    """Yield GLM's spans through each interface. The corpus is too large to be checked when the loader opens it."""
    count, length = SHAPES[size]
    corpus = glmjax.Corpus.from_lists(np.random.default_rng(0).integers(1000, 30000, (2**13, 2**10), np.int32))
    checked = glm.preset("base", seq_length=length)
    unchecked = checked.replace(special_ids=checked.ids.replace(size=None))
    for interface in ("eager", "jitted", "loader"):
        ours, plain = (_work(config, corpus, count, interface) for config in (checked, unchecked))
        target = TARGET if size == "usual" and interface != "loader" else None
        yield Case("GLM spans, ids checked", interface, f"{count}×{length}", ours, {"unchecked": plain}, target=target)
