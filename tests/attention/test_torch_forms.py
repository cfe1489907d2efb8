"""FlexAttention block masks and cu_seqlens equal dense attention."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention import flex_attention as flex

from glmjax import attention
from tests.attention.batches import attend, build, build_seq2seq, dense, inputs

ROW = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 6)).filter(sum), max_size=3)
PARTS = ["decoder", "encoder", "cross"]


def blocks(counts, indices):
    marked = np.zeros(indices.shape, bool)
    np.put_along_axis(marked, indices.numpy(), np.arange(indices.shape[-1]) < counts.numpy()[..., None], -1)
    return marked[:, 0]


def assert_blocks_fit(batch, part, size, exact=True):
    """The listed blocks are the dense mask's, and `mask_mod` gives that mask."""
    allowed, _ = dense(batch, part)
    rows, queries, keys = allowed.shape
    mask = attention.block_mask(batch, part, block_size=size)
    assert mask.shape == (rows, 1, queries, keys)
    padded = np.pad(allowed, [(0, 0), (0, -queries % size), (0, -keys % size)])
    row, query, key = map(torch.from_numpy, np.indices(padded.shape))
    assert np.array_equal(mask.mask_mod(row, 0, query, key), padded)
    tiles = padded.reshape(rows, -1, size, padded.shape[2] // size, size)
    partial, whole = blocks(mask.kv_num_blocks, mask.kv_indices), blocks(mask.full_kv_num_blocks, mask.full_kv_indices)
    assert not (partial & whole).any()
    assert np.array_equal(whole, tiles.all((2, 4)))
    assert np.array_equal((partial | whole) & (exact | tiles.any((2, 4))), tiles.any((2, 4)))
    assert np.array_equal(blocks(mask.q_num_blocks, mask.q_indices), partial.swapaxes(1, 2))


@given(ROW, ROW, st.sampled_from([1, 2, 4, 13, 64]))
def test_blocks_are_those_of_the_dense_mask(first, second, size):
    assert_blocks_fit(build([first, second], 39), "decoder", size)


@pytest.mark.parametrize("size", [1, 3, 4])
@pytest.mark.parametrize("switches", [(False, True), (True, False), (False, False)])
def test_blocks_with_soft_prompts_and_cross_attention(size, switches):
    flags = dict(zip(["prompt_sees_text", "text_sees_prompt"], switches, strict=True))
    batch = build_seq2seq([[(12, 5), (9, 4)], [(7, 3)]], 23, 11, **flags)
    assert_blocks_fit(batch, "encoder", size, exact=False)
    assert_blocks_fit(batch, "cross", size)


@pytest.mark.filterwarnings("ignore:`torch.jit.script_method` is deprecated")  # torch's compiler uses it
@pytest.mark.slow
def test_compiled_flex_attention_equals_dense_and_compiles_once():
    """Eager FlexAttention ignores the block lists, so only the compiled kernel can show a wrong one."""
    kernel = torch.compile(flex.flex_attention, dynamic=False)
    layouts = {
        "default": [[(270, 130), (1, 5), (20, 10)], [(100, 30), (0, 300)]],
        "fail_on_recompile": [[(3, 4), (300, 141)], []],
    }
    for stance, layout in layouts.items():
        batch = build(layout, 448)
        allowed, _ = dense(batch)
        arrays = inputs(allowed)
        tensors = [torch.from_numpy(array).transpose(1, 2).contiguous() for array in arrays]
        mask = attention.block_mask(batch)
        assert mask.full_kv_num_blocks.any() and mask.sparsity() > 0
        with torch.compiler.set_stance(stance):
            got = kernel(*tensors, block_mask=mask).transpose(1, 2)
        np.testing.assert_allclose(got, attend(*arrays, allowed), atol=2e-5)


@pytest.mark.parametrize("part", PARTS)
def test_attention_within_cu_seqlens_equals_dense(part):
    batch = build_seq2seq([[(12, 5), (1, 1), (9, 4)], [], [(7, 3)]], 23, 11)
    allowed, real = dense(batch, part)
    arrays = inputs(allowed)
    varlen = attention.cu_seqlens(batch, part, device="cpu")
    assert varlen.cu_seqlens_q.dtype == varlen.cu_seqlens_k.dtype == torch.int32
    sides = [(varlen.query_index, varlen.cu_seqlens_q), *[(varlen.key_index, varlen.cu_seqlens_k)] * 2]
    pieces = [
        torch.from_numpy(array).flatten(0, 1)[index].transpose(0, 1).split(offsets.diff().tolist(), 1)
        for array, (index, offsets) in zip(arrays, sides, strict=True)
    ]
    assert [varlen.max_seqlen_q, varlen.max_seqlen_k] == [max(x.shape[1] for x in side) for side in pieces[:2]]
    sdpa = torch.nn.functional.scaled_dot_product_attention
    got = torch.cat([sdpa(*example, is_causal=varlen.causal) for example in zip(*pieces, strict=True)], 1)
    np.testing.assert_allclose(got.transpose(0, 1), attend(*arrays, allowed)[real], atol=2e-5)


def test_cu_seqlens_default_to_numpy():
    varlen = attention.cu_seqlens(build([[(0, 2), (0, 1)], [], [(0, 4)]], 4))
    assert isinstance(varlen.cu_seqlens_q, np.ndarray)
    assert varlen.cu_seqlens_q.tolist() == [0, 2, 3, 7]
    assert varlen.query_index.tolist() == [0, 1, 2, 8, 9, 10, 11]
    assert attention.cu_seqlens(build([[]], 4)).cu_seqlens_q.tolist() == [0]


def test_cu_seqlens_refuse_a_prefix():
    with pytest.raises(ValueError, match=r"row 1, which has a two-way prefix.*block_mask"):
        attention.cu_seqlens(build([[(0, 3)], [(2, 1)]], 4))
