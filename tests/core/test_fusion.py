"""The fusion hints still work on this release of JAX, judged by the programs that XLA compiles for a CPU.

The hints change no result, so no other test would notice their loss, which makes GLM dozens of times slower.
Each check also runs with its hint turned into the identity, to show that it can fail.
"""

import re
import types

import jax
import numpy as np
import pytest
from jax import lax

import glmjax
from glmjax import glm
from glmjax.core.draws import Stream
from glmjax.device import fusion, tables

KEY = np.array([0, 7], np.uint32)
pytestmark = pytest.mark.pinned  # so that these also run with the optimizations that users get


def programs(function, *arguments):
    """Return the program as it was traced, and as XLA optimized it."""
    lowered = jax.jit(function).lower(*jax.device_put(arguments, jax.devices("cpu")[0]))
    return lowered.as_text(), lowered.compile().as_text()


def repeats_threefry(function, *arguments):
    """Say whether XLA copied Threefry's rounds into several loops. Each round has one xor."""
    traced, optimized = programs(function, *arguments)
    written, compiled = traced.count("stablehlo.xor"), optimized.count(" xor(")
    assert min(written, compiled) >= 20, "Threefry's rounds were not found; has the text of programs changed?"
    return compiled > written


def a_draw_with_two_readers_is_repeated():
    def read_twice(key):
        draws = fusion.materialize(Stream(key[0], key[1]).bits("test", tables.iota(8)))
        return draws[:, None] + np.arange(64, dtype=np.uint32), draws * np.arange(32, dtype=np.uint32)[:, None]

    return repeats_threefry(read_twice, KEY)


def the_draws_of_glm_spans_are_repeated():
    config = glm.Config(seq_length=16, width=24, max_documents=1, max_block_length=4)
    return repeats_threefry(glmjax.collate, config, glmjax.Rows.from_array(np.full((4, 16), 9)), KEY)


def two_look_ups_store_their_index_pairs():
    """Under `vmap`, a gather reads (row, index) pairs. Only values in the entry computation are written to memory."""

    def look_up_twice(first, second, index):
        return tables.look_up(first, index) + tables.look_up(second, index)

    table, index = np.zeros((8, 24), np.int32), np.zeros((8, 64), np.int32)
    _, optimized = programs(jax.vmap(look_up_twice), table, table, index)
    stored = re.findall(r"= s32\[([\d,]+)\]", optimized[optimized.index("ENTRY") :])
    assert "8,64" in stored, "the result was not found; has the text of programs changed?"
    return any(shape.endswith(",2") for shape in stored)


CHECKS = [
    (fusion, a_draw_with_two_readers_is_repeated),
    (fusion, the_draws_of_glm_spans_are_repeated),
    (tables, two_look_ups_store_their_index_pairs),
]
checks = pytest.mark.parametrize(("module", "is_slow"), CHECKS, ids=[check.__name__ for _, check in CHECKS])


@checks
def test_the_hint_prevents_it(module, is_slow):
    assert not is_slow(), f"JAX {jax.__version__} defeats the hint in {module.__name__}"


@pytest.fixture
def fresh_traces():
    """Keep traces with the hints from reaching a test without them, and the other way round."""
    jax.clear_caches()
    yield
    jax.clear_caches()


@checks
def test_it_happens_without_the_hint(module, is_slow, monkeypatch, fresh_traces):
    monkeypatch.setattr(module, "lax", types.SimpleNamespace(**vars(lax) | {"optimization_barrier": lambda x: x}))
    assert is_slow(), f"JAX {jax.__version__} needs no hint in {module.__name__} here, so this check proves nothing"
