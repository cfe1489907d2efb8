"""With `full_rows`, a batch is `seq_length` wide and holds no padding. Tests share configs and shapes."""

import functools

import chex
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from jax.sharding import NamedSharding, PartitionSpec

import glmjax
from glmjax import Status, glm, study
from glmjax.interop import to_numpy
from tests.glm.test_invariance import COLLECTIVES
from tests.glm.texts import (
    IDS,
    KEY,
    LENGTH,
    MIXTURE,
    SPANS,
    STOP,
    blanked_tokens,
    corpus_of,
    random_rows,
    seeds,
    segments_of,
)

FULL = MIXTURE.replace(full_rows=True, max_position_embeddings=LENGTH)
ISOLATED = FULL.replace(isolate_documents=True, random_position=True, context_mask_ratio=0.1, bert_ratio=0.6)
WIDE = FULL.replace(seq_length=256, single_span_prob=0, short_seq_prob=0.2, split="1")


def collate(config, rows, seed=0):
    return jax.device_get(glmjax.collate(config, rows, np.array([1, seed], np.uint32)))


def loaded(config, corpus, step=0):
    rows, _ = glmjax.Loader(corpus, config, 64, part="all")[step]
    return rows


@functools.cache
def wide_sample(shortest, longest):
    rows, key = glmjax.Loader(corpus_of(shortest, longest), WIDE, 4096)[0]
    return rows, jax.device_get(glm.sample(WIDE, rows, key))


@pytest.mark.parametrize("config", [FULL, ISOLATED], ids=["mixture", "isolated"])
@settings(max_examples=12)
@given(seeds)
def test_the_parts_rebuild_the_start_of_the_input_and_no_span_is_cut(config, seed):
    rows = random_rows(seed)
    batch, texts = collate(config, rows, seed), [[] for _ in rows.lengths]
    for segment in segments_of(batch):
        source = rows.tokens[segment.row, len(texts[segment.row]) :][: len(segment.text)].tolist()
        assert segment.text[0] in (IDS.ENC, source[0]) and segment.text[1:] == source[1:]
        assert not config.isolate_documents or IDS.eos not in segment.text[1:-1]
        for blank in segment.blanks:
            whole = blank[-1] == IDS.eop and not {IDS.ENC, IDS.eos} & {*blank}
            assert whole or batch.objective[segment.row] == 2
        texts[segment.row] += segment.text
    taken = np.array([len(text) for text in texts])
    assert (taken == batch.extras["input_lengths"]).all()
    assert ((batch.lengths == LENGTH) | (taken == rows.lengths) | batch.has(Status.CUT)).all()
    assert batch.tokens.shape[1] == LENGTH and batch.positions.max() < config.max_position_embeddings
    assert (batch.has(Status.NO_LOSS) == ~batch.weights.any(1)).all()


@pytest.mark.parametrize("config", [FULL, ISOLATED], ids=["mixture", "isolated"])
@pytest.mark.parametrize("sizes", [(1, 3), (7, 14), (20, 400), (100, 130)])
def test_the_loaders_rows_are_full_and_have_a_loss(config, sizes):
    batch = collate(config, loaded(config, corpus_of(*sizes)))
    assert (batch.lengths == LENGTH).all() and not batch.has(Status.NO_LOSS | Status.CUT).any()
    np.testing.assert_allclose(batch.weights.sum(1), LENGTH, rtol=1e-5)  # so each objective keeps its share
    assert to_numpy(batch, "glm")["loss_mask"].any()


@pytest.mark.parametrize("sizes", [(7, 14), (20, 900)])
def test_a_token_has_the_same_chance_anywhere_and_in_any_document(sizes):
    rows, blanks = wide_sample(*sizes)
    blanked, taken = blanked_tokens(blanks, 256), blanks.segments.length.sum(1)
    is_text = (rows.tokens < 1000) & (np.arange(256) < taken[:, None])
    for objective, ratio in ((0, 0.152), (1, 0.2)):
        own = np.flatnonzero(blanks.objective == objective)
        places = {
            "all": np.arange(256)[None],
            "first": np.arange(1, 9)[None],
            "last": taken[own, None] - np.arange(1, 9),
        }
        for name, index in places.items():
            share = blanked[own[:, None], index].sum() / is_text[own[:, None], index].sum()
            assert share == pytest.approx(ratio, abs=0.012 if name == "all" else 0.04), (objective, name)


def test_neighbours_are_hidden_independently_at_the_rate():
    _, blanks = wide_sample(20, 900)
    fours, rate = blanks.hidden[blanks.objective == 0].reshape(-1, 4).astype(float), WIDE.block_mask_prob
    together = np.where(np.eye(4), rate, rate**2)
    assert rate > 0 and fours.T @ fours / len(fours) == pytest.approx(together, abs=0.005)


def test_objectives_span_lengths_and_shortening_keep_their_laws():
    rows, blanks = wide_sample(20, 900)
    np.testing.assert_allclose(np.bincount(blanks.objective) / 4096, [0.4, 0.3, 0.3], atol=0.025)
    assert blanks.shortened.mean() == pytest.approx(0.2, abs=0.02)
    segments = (blanks.segments.length > 0).sum(1)
    assert (segments[~blanks.shortened] == 1).all() and segments[blanks.shortened].mean() > 2
    lengths = blanks.spans.length[blanks.objective == 0]
    assert lengths[lengths > 0].mean() == pytest.approx(3.157, abs=0.08)
    whole = (blanks.objective == 2) & ~blanks.shortened
    assert 63 <= blanks.spans.length[whole, 0].min() < 70 and 245 < blanks.spans.length[whole, 0].max() <= 253
    sentences = (blanks.objective == 1) & ~blanks.shortened
    start, length = blanks.spans.start[sentences], blanks.spans.length[sentences]
    before = np.take_along_axis(rows.tokens[sentences], start - 1, 1)[(length > 0) & (length != 38)]
    assert np.isin(before, (STOP, IDS.ENC)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"masked_lm": True}, {"encoder_decoder": True}, {"sentinel_token": True, "sample_one_document": True}],
    ids=lambda options: next(iter(options)),
)
def test_the_other_layouts_take_seq_length_tokens(options):
    config = SPANS.replace(full_rows=True, max_position_embeddings=LENGTH, **options)
    batch = collate(config, loaded(config, corpus_of(10, 60)))
    assert (batch.encoder_tokens if config.encoder_decoder else batch.tokens).shape[1] == LENGTH
    assert batch.positions.max() < config.num_positions == LENGTH + 1
    assert (batch.lengths + (batch.encoder_lengths if config.encoder_decoder else 0) == LENGTH).all()
    assert batch.weights.any(1).all() and (batch.segments.max(1) > 1).all() == config.sample_one_document


@pytest.mark.slow
def test_slices_shards_and_x64_change_nothing_and_it_lowers_for_accelerators():
    rows = random_rows(0)
    whole = collate(FULL, rows)
    by_row = NamedSharding(jax.make_mesh((8,), ("data",), (jax.sharding.AxisType.Auto,)), PartitionSpec("data"))
    with jax.enable_x64():
        arguments = jax.device_put(rows[::-1][:16], by_row), np.array([1, 0], np.uint32)
        traced = jax.jit(functools.partial(glmjax.collate, FULL)).trace(*arguments)
        compiled = traced.lower().compile()
        chex.assert_trees_all_equal(jax.device_get(compiled(*arguments)), whole[::-1][:16], strict=True)
        assert "custom_call @" not in traced.lower(lowering_platforms=("tpu", "cuda")).as_text().replace(
            "@Sharding", ""
        )
    assert not any(name in compiled.as_text() for name in COLLECTIVES)


@pytest.mark.pinned
def test_fingerprints():
    found = [study.fingerprint(glmjax.collate(config, random_rows(0), KEY)) for config in (FULL, ISOLATED)]
    assert found == ["4e58966f861e1679", "f8bde6931075378d"]


def test_another_width_is_refused():
    with pytest.raises(ValueError, match="seq_length=96 wide, not width=128"):
        FULL.replace(width=128)
