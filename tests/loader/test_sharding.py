"""Rows and batches on meshes that split the sequence too, with automatic or explicit axes."""

import functools
import re

import chex
import jax
import numpy as np
import pytest
from jax import NamedSharding, P
from jax.sharding import AxisType

import glmjax
from glmjax import Pairs, attention, causal, chatglm, cpm2

AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
COLLECTIVES = "all-(reduce|gather|to-all)|collective-|reduce-scatter"
TEXTS = [list(range(11, 12 + size % 5)) for size in range(24)]
PAIRS = Pairs.from_lists(TEXTS, TEXTS[::-1])
SOURCES = {
    "rows of L + 1 ids": (glmjax.Corpus.from_lists(TEXTS), causal.Config(eod_id=9, seq_length=8), None),
    "two rows of positions": (PAIRS, chatglm.preset("v1"), 16),
    "an encoder with prompts": (PAIRS, cpm2.preset("lcsts", prompt_len=2, mask_prompt2token=True), (16, 8)),
}
same = functools.partial(chex.assert_trees_all_equal, strict=True)


def over(*kinds):
    return NamedSharding(jax.make_mesh((2, 2), ("data", "seq"), kinds, devices=jax.devices()[:4]), P("data", "seq"))


@functools.cache
def loaded(name):
    source, config, pack = SOURCES[name]
    loader = glmjax.Loader(source, config, 4, pack=pack)
    return loader, jax.device_get(glmjax.collate(config, *loader[0]))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("rows of L + 1 ids", (EXPLICIT, AUTO)),
        pytest.param("two rows of positions", (AUTO, AUTO), marks=pytest.mark.slow),
        pytest.param("an encoder with prompts", (EXPLICIT, EXPLICIT), marks=pytest.mark.slow),
    ],
)
def test_a_batch_is_split_by_sequence_without_communication(name, kinds):
    (loader, whole), sharding = loaded(name), over(*kinds)
    rows = loader.to_global(loader[0][0], sharding)
    step = jax.jit(lambda rows: glmjax.collate(loader.config, rows).shard(sharding)).lower(rows).compile()
    assert not re.search(COLLECTIVES, step.as_text())
    batch = step(rows)
    same(jax.device_get(batch), whole)
    width = whole.tokens.shape[1]
    for array in (batch.tokens, batch.weights, batch.positions, batch.mask.start):
        assert array.addressable_shards[0].data.shape == (2, *array.shape[1:-1], width // 2)
    assert batch.lengths.addressable_shards[0].data.shape == (2,)

    def read(batch):
        parts = ("decoder", "encoder", "cross") if "encoder" in name else ("decoder",)
        return batch.segments, [attention.dot_product_args(batch, part) for part in parts]

    same(jax.device_get(jax.jit(read)(batch)), jax.device_get(read(whole)))
    assert type(whole.segments) is np.ndarray and whole.segments.max() > 1


@pytest.mark.parametrize(("rows", "held"), [(slice(2), 1), (-1, 1), (np.arange(4) > 0, 3)])
def test_a_batch_on_explicit_axes_can_be_sliced(rows, held):
    loader, whole = loaded("rows of L + 1 ids")
    batch = whole.shard(over(EXPLICIT, EXPLICIT))
    for part in (batch[rows], jax.jit(lambda batch: batch[rows])(batch)):
        same(jax.device_get(part), whole[rows])
        assert part.tokens.addressable_shards[0].data.shape == (held, 4)
    same(jax.device_get(batch.mask[rows]), whole.mask[rows])
    given = loader[0][0]
    same(jax.device_get(loader.to_global(given, over(EXPLICIT, EXPLICIT))[rows]), given[rows])


def test_shard_names_what_it_cannot_split():
    whole, sharding = loaded("rows of L + 1 ids")[1], over(AUTO, AUTO)
    three = NamedSharding(jax.make_mesh((3,), ("seq",), devices=jax.devices()[:3]), P(None, "seq"))
    with pytest.raises(ValueError, match="8 tokens wide, which the 3 devices along 'seq' do not divide"):
        whole.shard(three)
    with pytest.raises(ValueError, match=r"a spec of \(rows, sequence\)"):
        whole.shard(sharding.update(spec=P("data", None, "seq")))
    with pytest.raises(TypeError, match=r"must be a jax\.NamedSharding"):
        whole.shard(sharding.spec)
