"""What `collate` chooses and corrupts, and that it does so alike everywhere."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import NamedSharding, PartitionSpec
from scipy import stats

import glmjax
from glmjax import Rows, Status, mlm
from glmjax.interop import to_numpy
from glmjax.study import fingerprint

IDS = {"pad_id": 0, "cls_id": 1, "sep_id": 2, "mask_id": 20, "other_special_ids": (7,), "vocab_size": 40}
CONFIG = mlm.preset("bert", **IDS)
WORDS = CONFIG.replace(whole_word=True)
TEXT_IDS = np.setdiff1d(np.arange(40), [0, 1, 2, 7, 20])
KEY = np.array([0, 1], np.uint32)


def collate(config, rows, key=KEY):
    return jax.device_get(glmjax.collate(config, rows, key))


def assert_chance(events, probability):
    assert stats.binomtest(int(events.sum()), events.size, probability).pvalue > 1e-3


@pytest.fixture(scope="module")
def large():
    return Rows.from_array(np.random.default_rng(0).choice(TEXT_IDS, (512, 512)))


@pytest.mark.parametrize("shares", [(0.15, 0.8, 0.1), (0.4, 0.3, 0.7)])
def test_the_shares(large, shares):
    chosen, masked, replaced = shares
    config = CONFIG.replace(mlm_probability=chosen, mask_replace_prob=masked, random_replace_prob=replaced)
    batch = collate(config, large)
    scored = batch.weights == 1
    assert_chance(scored, chosen)
    tokens, targets = batch.tokens[scored], batch.targets[scored]
    changed = replaced * (1 - 1 / len(TEXT_IDS))  # a random token may be the true one
    assert_chance(tokens == config.mask_id, masked)
    assert_chance(tokens == targets, 1 - masked - changed)
    drawn = tokens[(tokens != config.mask_id) & (tokens != targets)]
    assert set(drawn) == set(TEXT_IDS)
    assert stats.chisquare(np.bincount(drawn)[TEXT_IDS]).pvalue > 1e-3


def test_random_tokens_are_even_over_a_large_vocabulary(large):
    config = CONFIG.replace(vocab_size=250_000, mask_replace_prob=0.5, random_replace_prob=0.5)
    batch = collate(config, large)
    drawn = batch.tokens[(batch.weights == 1) & (batch.tokens != config.mask_id)]
    for bins in (drawn // 1000, drawn % 250):
        assert stats.chisquare(np.bincount(bins, minlength=250)).pvalue > 1e-3
    assert drawn.max() < 250_000


def test_places_rows_and_keys_are_independent(large):
    scored, other = (collate(CONFIG, large, key).weights == 1 for key in (KEY, KEY + 1))
    assert stats.chisquare(scored.sum(0)).pvalue > 1e-3
    for a, b in [(scored[:, ::2], scored[:, 1::2]), (scored[::2], scored[1::2]), (scored, other)]:
        assert_chance(a & b, 0.15**2)


def test_a_word_of_any_length_has_the_same_chance(large):
    lengths = np.tile([1, 2, 5, 8], 32)
    batch = collate(WORDS, mlm.with_words(large, np.tile(np.arange(128).repeat(lengths), (512, 1))))
    counts = np.add.reduceat(batch.weights, lengths.cumsum() - lengths, axis=1)
    assert ((counts == 0) | (counts == lengths)).all()
    for length in (1, 2, 5, 8):
        assert_chance(counts[:, lengths == length] > 0, 0.15)
    assert_chance(batch.tokens[batch.weights == 1] == WORDS.mask_id, 0.8)


def test_a_short_row_gets_a_target_at_any_place(large):
    batch = collate(CONFIG, large.replace(lengths=np.full(512, 3, np.int32)))
    assert batch.weights.any(1).all()
    assert stats.chisquare(batch.weights.sum(0, dtype=int)[:3]).pvalue > 1e-3
    assert_chance(batch.tokens[batch.weights == 1] == CONFIG.mask_id, 0.8)


TOKEN = st.tuples(st.sampled_from([0, 1, 2, 7, 20, 3, 6, 8, 21, 39]), st.sampled_from([1, 1, 1, 0]), st.integers(0, 1))


@pytest.mark.parametrize("config", [CONFIG, WORDS], ids=["tokens", "words"])
@given(st.lists(st.lists(TOKEN, max_size=40), min_size=4, max_size=4), st.integers(0, 2**32 - 1))
def test_any_rows(config, lists, seed):
    ids, learnt, words = ([[token[field] for token in row] for row in lists] for field in range(3))
    rows = Rows.from_lists(ids, 40, loss_masks=learnt)
    rows = mlm.with_words(rows, words) if config.whole_word else rows
    batch = collate(config, rows, np.array([1, seed], np.uint32))
    scored, text = batch.weights == 1, np.isin(rows.tokens, TEXT_IDS) & rows.loss_mask
    assert (batch.weights == scored).all() and not (scored & ~text).any()
    assert (scored.any(1) == text.any(1)).all()
    assert (batch.targets == rows.tokens).all() and (batch.tokens == rows.tokens)[~scored].all()
    assert np.isin(batch.tokens[scored], [*TEXT_IDS, config.mask_id]).all()
    assert batch.lengths.tolist() == [len(np.trim_zeros(row, "b")) for row in ids]
    real = np.arange(40) < batch.lengths[:, None]
    assert (batch.mask.start[real] == 0).all() and (batch.mask.stop == batch.lengths[:, None])[real].all()
    flags = [Status.NO_LOSS * (not any(own)) if row else Status.FILLER for row, own in zip(ids, text, strict=True)]
    assert batch.status.tolist() == flags
    if config.whole_word:
        together = ~rows.word_starts[:, 1:] & text[:, 1:] & text[:, :-1]
        assert (scored[:, 1:] == scored[:, :-1])[together].all()


def test_a_bad_length_is_flagged_and_what_lies_past_a_length_is_ignored(large):
    batch = collate(CONFIG, large.replace(lengths=np.resize(np.int32([600, -1, 5, 0]), 512)))[:4]
    assert batch.status.tolist() == [Status.BAD_LENGTH, Status.BAD_LENGTH | Status.NO_LOSS, 0, Status.FILLER]
    assert not (batch.tokens[2, 5:].any() or batch.targets[2, 5:].any() or batch.weights[2, 5:].any())


@pytest.fixture(scope="module")
def small(kinds):
    tokenizer = kinds["built-in"]
    lists = tokenizer.encode([f"row {n}: naïve words, 中文 and {'more ' * n}" for n in range(8)])
    return Rows.from_lists(lists, 70), mlm.preset("roberta", tokenizer=tokenizer, whole_word=True)


@pytest.mark.pinned
def test_the_pinned_batches(small):
    rows, config = small
    assert fingerprint(collate(config, rows)) == "3de40a10a00e941e"
    assert fingerprint(collate(mlm.preset("bert"), rows)) == "986a435c32dfa191"


def test_a_batch_is_the_same_however_it_is_built(small):
    rows, config = small
    step, wanted = functools.partial(glmjax.collate, config), collate(config, rows)
    stacked = jax.tree.map(lambda leaf: leaf.reshape(2, 4, *leaf.shape[1:]), rows)
    scanned = jax.lax.scan(lambda _, part: (None, step(part, KEY)), None, stacked)[1]
    built = [jax.tree.map(lambda leaf: np.reshape(leaf, (8, *leaf.shape[2:])), jax.device_get(scanned))]
    mesh = jax.make_mesh((4,), ("data",), (jax.sharding.AxisType.Explicit,))
    built.append(jax.jit(step)(jax.device_put(rows, NamedSharding(mesh, PartitionSpec("data"))), KEY))
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        built.append(step(rows, jax.random.key(1)))
    assert {fingerprint(batch) for batch in built} == {fingerprint(wanted)}


def test_the_hf_export_keeps_labels_in_place(small):
    rows, config = small
    batch = collate(config, rows)
    columns, width = to_numpy(batch, "hf"), rows.lengths.max()
    assert (columns["labels"] == np.where(batch.weights, rows.tokens, -100)[:, :width]).all()
    assert (columns["input_ids"] == batch.tokens[:, :width]).all()
    assert (columns["attention_mask"] == (np.arange(width) < rows.lengths[:, None])).all()
    assert "position_ids" not in columns


def test_rows_that_do_not_suit_the_config_are_refused(kinds):
    rows = Rows.from_lists([[3, 4, 5, 6]])
    segmented = mlm.preset("bert", tokenizer=kinds["built-in"], whole_word=True, segmenter="jieba")
    for config, these, message in [
        (CONFIG.replace(seq_length=3), rows, "at most seq_length=3"),
        (CONFIG, mlm.with_words(rows, [[0, 0, 1, 1]]), "whole_word=True"),
        (WORDS, rows, "tokenizer=, or use mlm.with_words"),
        (segmented, rows, "mlm.segment"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            collate(config, these)
