"""Segment ids, dot_product_attention arguments and splash attention equal dense attention, or refuse."""

import dataclasses
import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax import Mask, attention
from tests.attention.batches import attend, build, build_seq2seq, dense, inputs

PREFIXED = [[(40, 30), (1, 5), (70, 40), (0, 4)], [(130, 9)], []]
SEQ2SEQ = [[(100, 5), (40, 9), (4, 1)], [(7, 3)]]
EXAMPLE = st.tuples(st.sampled_from([0, 0, 1, 2, 3]), st.sampled_from([0, 1, 2])).filter(sum)


def assert_close(got, expected, real):
    assert np.isfinite(got).all()
    np.testing.assert_allclose(np.asarray(got)[real], np.asarray(expected)[real], atol=2e-5)


def from_ids(ids, causal):
    allowed = np.asarray(ids.query[:, :, None] == ids.key[:, None, :])
    return np.tril(allowed) if causal else allowed


@given(st.lists(EXAMPLE, max_size=3), st.booleans())
def test_segment_ids_are_refused_exactly_when_wrong(row, causal):
    batch = build([[(0, 1)], row], 16)
    allowed, real = dense(batch)
    same = np.asarray(batch.segments[:, :, None] == batch.segments[:, None, :])
    if np.array_equal((np.tril(same) if causal else same)[real], allowed[real]):
        assert np.array_equal(from_ids(attention.segment_ids(batch, causal=causal), causal)[real], allowed[real])
    else:
        with pytest.raises(ValueError, match=f"causal={causal} cannot express the mask of row 1"):
            attention.segment_ids(batch, causal=causal)


@pytest.mark.parametrize("part", ["decoder", "encoder", "cross"])
def test_segment_ids_of_each_part(part):
    batch = build_seq2seq(SEQ2SEQ, 150, 16)
    allowed, real = dense(batch, part)
    assert np.array_equal(from_ids(attention.segment_ids(batch, part), part == "decoder")[real], allowed[real])


def of_rows(layout, **arguments):
    """Return a batch of one row of four tokens, with a mask from `Mask.of_row`."""
    mask = jax.tree.map(lambda leaf: leaf[None], Mask.of_row(4, 3, **arguments))
    return dataclasses.replace(build([layout], 4), mask=mask)


def test_under_jit_only_a_known_form_is_taken():
    def ids(batch, **options):
        return jax.jit(lambda batch: attention.segment_ids(batch, **options).query)(batch).tolist()

    packed = of_rows([(0, 2), (0, 1)], start=np.array([0, 0, 2, 2]))
    assert ids(packed) == [[1, 1, 2, 0]] and ids(of_rows([(3, 0)], prefix_end=3), causal=False) == [[1, 1, 1, 0]]
    with pytest.raises(ValueError, match="causal=False refuses this mask: it is causal; change causal="):
        ids(packed, causal=False)
    with pytest.raises(ValueError, match="may have several segments; use dense=True"):
        jax.jit(lambda batch: attention.dot_product_args(batch, dense=False))(packed)

    by_hand = build([[(0, 3)]], 4)
    window = dataclasses.replace(packed.mask, start=np.array([[0, 0, 1, 3]]))
    for batch in (of_rows([(2, 1)], prefix_end=2), by_hand, dataclasses.replace(packed, mask=window)):
        for causal in (True, False):
            with pytest.raises(ValueError, match=r"may have a two-way prefix or ranges of its own.*with_form"):
                ids(batch, causal=causal)
    assert ids(dataclasses.replace(by_hand, mask=by_hand.mask.with_form("causal"))) == [[1, 1, 1, 0]]
    assert jax.jit(lambda: attention.segment_ids(by_hand).query)().tolist() == [[1, 1, 1, 0]]  # its values are known


CACHED_STEP = """
import sys
import jax, glmjax
from glmjax import attention

assert "torch" not in sys.modules
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))


@jax.jit
def step(rows):
    batch = glmjax.collate(glmjax.causal.Config(eod_id=9, reset_attention_mask=False), rows)
    x = attention.segment_ids(batch).query[..., None, None] * 1.0
    return jax.nn.dot_product_attention(x, x, x, **attention.dot_product_args(batch, dense=False))


for _ in range(2):
    step(glmjax.Rows.from_lists([[11, 12, 13]]))
    jax.clear_caches()
"""


@pytest.mark.slow
def test_a_step_enters_the_persistent_cache(tmp_path):
    run = subprocess.run([sys.executable, "-c", CACHED_STEP, tmp_path], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert len(list(tmp_path.glob("jit_step-*-cache"))) == 1 and run.stdout.count("cache_hits") == 1


def test_soft_prompt_flags_are_refused():
    with pytest.raises(ValueError, match="cannot hide soft prompts"):
        attention.segment_ids(build_seq2seq(SEQ2SEQ, 150, 16, prompt_sees_text=False), "encoder")


def test_dot_product_args_hold_the_dense_mask():
    batch = build(PREFIXED, 192)
    allowed, _ = dense(batch)
    assert np.array_equal(jax.jit(attention.dot_product_args)(batch)["mask"], allowed[:, None])


@pytest.mark.parametrize("part", ["decoder", "encoder", "cross"])
def test_dot_product_args_without_a_square(part):
    batch = build_seq2seq([[(9, 5)], [(3, 8)], []], 12, 8)
    allowed, real = dense(batch, part)
    arrays = inputs(allowed)
    forms = {"mask": "causal", "encoder_mask": "two-way", "cross_mask": "two-way"}
    known = {name: getattr(batch, name).with_form(form, one_segment=True) for name, form in forms.items()}

    def layer(batch):
        arguments = attention.dot_product_args(batch, part, dense=False)
        assert "mask" not in arguments
        return jax.nn.dot_product_attention(*arrays, **arguments)

    for got in (jax.jit(lambda: layer(batch))(), jax.jit(layer)(dataclasses.replace(batch, **known))):
        assert_close(got, attend(*arrays, allowed), real)


@pytest.mark.parametrize(("row", "cause"), [([(2, 1)], "two-way prefix"), ([(0, 2), (0, 1)], "several segments")])
def test_dot_product_args_refuse_what_needs_a_square(row, cause):
    with pytest.raises(ValueError, match=f"{cause}.*use dense=True"):
        attention.dot_product_args(build([row], 4), dense=False)


def test_splash_equals_dense_with_its_gradients():
    @jax.jit
    def both(arrays, batch):
        def with_gradients(kernel):
            result, back = jax.vjp(kernel, *arrays)
            return result, back(arrays[0] * (batch.segments > 0)[..., None, None])

        return (
            with_gradients(lambda *arrays: attention.splash_attention(*arrays, batch, interpret=True)),
            with_gradients(lambda *arrays: attend(*arrays, batch.mask.dense())),
        )

    causal_only, two_way_only = [[(0, 100), (0, 92)], [(0, 1)], []], [[(100, 0), (92, 0)], [(2, 0)], []]
    for layout in (PREFIXED, causal_only, two_way_only):
        batch = build(layout, 192)
        allowed, real = dense(batch)
        (got, gradients), (expected, expected_gradients) = both(inputs(allowed, key_heads=1), batch)
        assert_close(got, expected, real)
        np.testing.assert_allclose(np.concatenate(gradients, 2), np.concatenate(expected_gradients, 2), atol=1e-4)


@pytest.mark.slow
def test_splash_inside_shard_map_equals_dense_with_its_gradients():
    """The rows and the query heads are split, and one device has no prefix. The one key head is replicated."""
    batch = build([[(40, 30), (1, 5)], [(0, 100)]], 128)
    allowed, real = dense(batch)
    arrays, rows, heads = inputs(allowed, key_heads=1), jax.P("data"), jax.P("data", None, "model")
    mesh = jax.make_mesh((2, 2), ("data", "model"), (jax.sharding.AxisType.Auto,) * 2, devices=jax.devices()[:4])
    layer = jax.checkpoint(functools.partial(attention.splash_attention, interpret=True))
    mapped = jax.shard_map(layer, mesh=mesh, in_specs=(heads, rows, rows, rows), out_specs=heads)

    def with_gradients(kernel):
        result, back = jax.vjp(kernel, *arrays)
        return result, np.concatenate(back(arrays[0] * real[..., None, None]), 2)

    got, gradients = with_gradients(jax.jit(lambda *arrays: mapped(*arrays, batch)))
    expected, expected_gradients = with_gradients(jax.jit(lambda *arrays: attend(*arrays, allowed)))
    assert_close(got, expected, real)
    np.testing.assert_allclose(gradients, expected_gradients, atol=1e-4)


@pytest.mark.parametrize(
    ("part", "flags"),
    [("cross", {}), ("encoder", {"prompt_sees_text": False}), ("encoder", {"text_sees_prompt": False})],
)
def test_splash_on_encoder_decoder_masks(part, flags):
    batch = build_seq2seq(SEQ2SEQ, 150, 16, **flags)
    allowed, real = dense(batch, part)
    arrays = inputs(allowed)
    assert_close(attention.splash_attention(*arrays, batch, part, interpret=True), attend(*arrays, allowed), real)


def test_splash_gives_nan_for_a_window_and_no_wrong_number():
    query = np.arange(8, dtype=np.int32)[None]
    batch = dataclasses.replace(build([[(0, 8)]], 8), mask=Mask(np.maximum(query - 2, 0), query + 1, 8))
    allowed, _ = dense(batch)
    arrays = inputs(allowed)
    got = np.asarray(attention.splash_attention(*arrays, batch, interpret=True))
    answered = np.isfinite(got).all((2, 3))
    assert not answered.all()
    np.testing.assert_allclose(got[answered], attend(*arrays, allowed)[answered], atol=2e-5)


def test_splash_lowers_for_tpu_with_no_square_array():
    batch, array = build([[(500, 300)]], 1024), jnp.zeros((1, 1024, 2, 128), jnp.bfloat16)
    mesh = jax.make_mesh((1,), ("data",), (jax.sharding.AxisType.Auto,), devices=jax.devices()[:1])
    mapped = jax.shard_map(attention.splash_attention, mesh=mesh, in_specs=jax.P("data"), out_specs=jax.P("data"))
    step = jax.jit(jax.grad(lambda x, batch: mapped(x, x, x, batch).sum()))
    text = jax.export.export(step, platforms=["tpu"])(array, batch).mlir_module()
    assert "tpu_custom_call" in text
    assert "1024x1024" not in text and "8x8x128x128" not in text


def test_bad_arguments_are_named():
    batch = build([[(0, 2)]], 4)
    array = np.zeros((1, 2, 4, 8), np.float32)
    with pytest.raises(TypeError, match="what collate returns, got a Mask"):
        attention.dot_product_args(batch.mask)
    with pytest.raises(ValueError, match="needs an encoder-decoder batch"):
        attention.segment_ids(batch, "encoder")
    with pytest.raises(ValueError, match=r"query must have the shape \[1, 4, heads, dim\], got \[1, 2, 4, 8\]"):
        attention.splash_attention(array, array, array, batch)
    with pytest.raises(ValueError, match="multiple of 128, got 200"):
        attention.splash_attention(array, array, array, batch, block_size=200)
