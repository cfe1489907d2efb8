"""The masks of real recipes suit the kernels and the leak check."""

import jax
import numpy as np
import pytest

import glmjax
from glmjax import attention, causal, chatglm, glm, xl
from tests.attention.batches import attend, dense, inputs

WIDTH = 128
DOCUMENTS = [np.random.default_rng(size).integers(4, 20, size).tolist() for size in range(20, 90, 7)]


def from_corpus(config):
    return glmjax.collate(config, *glmjax.Loader(glmjax.Corpus.from_lists(DOCUMENTS), config, 2, part="all")[1])


def shortened_glm():
    options = {"bert_prob": 0, "gpt_infill_prob": 1, "short_seq_prob": 1.0}
    return from_corpus(glm.preset("base", seq_length=96, width=WIDTH, sentence_ends=(5,), **options))


def packed_chatglm():
    config = chatglm.preset("v1", max_source_length=16, max_target_length=24)
    return glmjax.collate(config, glmjax.pack(config, glmjax.Pairs.from_lists(DOCUMENTS[:5], DOCUMENTS[5:]), WIDTH))


def pangu():
    return from_corpus(causal.Config(eod_id=3, seq_length=WIDTH))


def sum_of_seen(batch):
    """A model that reads exactly the tokens that the mask allows."""
    return np.einsum("bqk,bk->bq", np.asarray(batch.mask.dense())[..., -batch.tokens.shape[1] :], batch.tokens)


@pytest.mark.parametrize("recipe", [shortened_glm, packed_chatglm, pangu])
def test_rows_of_several_segments(recipe):
    batch = recipe()
    assert batch.segments.max() > 1
    allowed, real = dense(batch)
    arrays = inputs(allowed)
    got = attention.splash_attention(*arrays, batch, interpret=True)
    np.testing.assert_allclose(got[real], jax.jit(attend)(*arrays, allowed)[real], atol=2e-5)
    assert not attention.find_leaks(sum_of_seen, batch, tolerance=0)
    if recipe is pangu:
        assert attention.cu_seqlens(batch).cu_seqlens_q.size == batch.segments.max(1).sum() + 1
    else:
        with pytest.raises(ValueError, match="two-way prefix"):
            attention.cu_seqlens(batch)


def test_transformer_xl_memory():
    batch = from_corpus(xl.Config(eos_id=3, seq_length=32, mem_length=16))
    assert attention.block_mask(batch).shape == (2, 1, 32, 48)
    assert not attention.find_leaks(sum_of_seen, batch)
    assert attention.find_leaks(lambda batch: np.roll(batch.tokens, -1, 1), batch).moved.any()
    with pytest.raises(ValueError, match="16 keys of Transformer-XL memory"):
        attention.segment_ids(batch)
