"""The reset at end of document."""

import math
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Rows, Status, causal
from glmjax.core.vocabulary import Vocabulary

D, PAD = 99, 98
CONFIG = causal.Config(eod_id=D, pad_id=PAD)


def test_documents_do_not_leak():
    batch = glmjax.collate(CONFIG.replace(eod_mask_loss=True), Rows.from_array([[5, 6, D, 7, 8, D, 9]]))
    assert batch.positions.tolist() == [[0, 1, 2, 0, 1, 2]]
    assert batch.weights.tolist() == [[1, 1, 0, 1, 1, 0]]
    assert batch.targets.tolist() == [[6, D, 7, 8, D, 9]]
    assert not batch.mask.dense()[0, 3:, :3].any()


@given(st.lists(st.tuples(st.sampled_from([5, 5, 5, 6, 7, D, PAD]), st.booleans()), min_size=1, max_size=71))
def test_against_a_plain_loop(drawn):
    ids, learn = zip(*drawn, strict=True)
    batch = jax.device_get(glmjax.collate(CONFIG, Rows.from_lists([ids], 71, loss_masks=[learn])))
    start = 0
    for i, token in enumerate(ids[:70]):
        assert (batch.positions[0, i], batch.mask.start[0, i], batch.mask.stop[0, i]) == (i - start, start, i + 1)
        assert batch.weights[0, i] == (i + 1 < len(ids) and learn[i + 1] and PAD not in ids[i : i + 2])
        start = i + 1 if token == D else start
    assert [batch.tokens[0, 0], *batch.targets[0]] == [*ids] + [PAD] * (71 - len(ids))
    assert not batch.weights[0, len(ids) :].any()
    assert batch.status[0] == (0 if batch.weights.any() else Status.NO_LOSS)


def test_filler_weighs_nothing():
    batch = glmjax.collate(CONFIG, Rows.from_lists([[]], 71, loss_masks=[[]]))
    assert batch.status.tolist() == [Status.FILLER] and not batch.weights.any()


def test_long_rows_take_no_square_array_and_no_loop():
    length = 32768
    rows = Rows.from_array(np.where(np.arange(length + 1) % 8 == 7, D, 5)[None])
    step = jax.jit(lambda rows: glmjax.collate(CONFIG, rows)).lower(rows).compile()
    assert (step(rows).positions == np.arange(length)[None] % 8).all()
    assert step.memory_analysis().temp_size_in_bytes < 32 * length
    assert all(math.prod(leaf.shape) <= length for leaf in jax.tree.leaves(step(rows)))
    assert " while(" not in step.as_text()  # so the work is the same for any number of documents


def test_presets_take_ids_that_no_text_has():
    def corpus(size, family=None):
        return SimpleNamespace(vocabulary=Vocabulary(size, (), family))

    assert causal.preset("pangu") == causal.preset("pangu", corpus=corpus(40000))
    assert causal.preset("pangu") == causal.Config(eod_id=9, pad_id=6, vocab_size=40000)
    assert causal.preset("pangu", corpus=corpus(500)) == causal.Config(eod_id=500, pad_id=501, vocab_size=502)
    assert causal.preset("megatron", tokenizer=corpus(50257, "gpt2")).eod_id == 50256
    assert causal.preset("megatron", corpus=corpus(500), eod_id=7).eod_id == 7
    with pytest.raises(ValueError, match="needs eod_id"):
        causal.preset("megatron")


def test_a_row_without_room_for_a_target_is_refused():
    with pytest.raises(ValueError, match="at least 2 ids"):
        glmjax.collate(CONFIG, Rows.from_array([[5]]))
