"""What holds of every GLM batch. Compiling takes most of the time, so tests share configs and shapes where they can."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import glmjax
from glmjax import Status, glm
from glmjax.interop import to_numpy
from tests.glm.texts import IDS, KEY, LENGTH, MIXTURE, SPANS, STOP, random_rows, seeds, segments_of

CROWDED = SPANS.replace(bert_ratio=0.85, width=LENGTH + 12, random_position=True, max_documents=4)
ONE_CROP = MIXTURE.replace(seq_length=64, short_seq_prob=1, context_mask_ratio=0.1)


def collate(config, rows, seed=0):
    return jax.device_get(glmjax.collate(config, rows, np.array([1, seed], np.uint32)))


def contains(row, part):
    return any(row[start : start + len(part)] == part for start in range(len(row)))


@pytest.mark.parametrize("config", [SPANS, MIXTURE, CROWDED, ONE_CROP], ids=["spans", "mixture", "crowded", "one crop"])
@settings(max_examples=12)
@given(seeds)
def test_the_parts_rebuild_the_input_and_no_span_crosses_a_document(config, seed):
    rows = random_rows(seed, length=config.seq_length)
    batch = collate(config, rows, seed)
    assert not (batch.tokens[batch.objective > 0] == IDS.dBLOCK).any()
    shortened = np.full(len(rows), config.short_seq_prob == 1)
    if 0 < config.short_seq_prob < 1:
        shortened = np.asarray(glm.sample(config, rows, np.array([1, seed], np.uint32)).shortened)
    for segment in segments_of(batch):
        source = rows.tokens[segment.row, : rows.lengths[segment.row]].tolist()
        if shortened[segment.row]:
            assert segment.text[0] == IDS.ENC and contains(source, segment.text[1:])
        else:
            assert segment.text == source
        for blank in segment.blanks:
            assert IDS.eos not in blank or blank[-1] != IDS.eop  # only a suffix may run on


@settings(max_examples=8)
@given(seeds)
def test_no_query_sees_its_own_target_another_segment_or_padding(seed):
    batch = collate(MIXTURE, random_rows(seed), seed)
    wanted = np.tile(np.eye(batch.tokens.shape[1], dtype=bool), (len(batch), 1, 1))
    for segment in segments_of(batch):
        own = slice(segment.start, segment.stop)
        wanted[segment.row, own, own] = np.tri(segment.stop - segment.start)
        wanted[segment.row, own, segment.start : segment.separator] = True
        assert not batch.weights[segment.row, segment.start : segment.separator].any()
    assert (np.asarray(batch.mask.dense()) == wanted).all()
    # With distinct ids, a target that its query can see shows up among the visible tokens.
    tokens = np.tile(np.r_[IDS.ENC, 10 : 9 + LENGTH], (64, 1))
    tokens[:, 20::20] = STOP
    batch = collate(MIXTURE, glmjax.Rows.from_array(tokens, loss_mask=np.ones_like(tokens)), seed)
    leaks = np.asarray(batch.mask.dense()) & (batch.targets[:, :, None] == batch.tokens[:, None, :])
    assert not leaks.any(2)[(batch.weights > 0) & (batch.targets != STOP) & (batch.targets != IDS.eop)].any()


@settings(max_examples=12)
@given(seeds)
def test_a_row_with_a_maskable_token_gets_a_blank_and_any_other_is_flagged(seed):
    rows = random_rows(seed)
    batch = collate(SPANS, rows, seed)
    for row, tokens in enumerate(rows.tokens):
        body = tokens[: rows.lengths[row] - 1]
        opens = (body == IDS.ENC) & (np.r_[IDS.eos, body[:-1]][: len(body)] == IDS.eos)
        assert batch.weights[row].any() == ((body != IDS.eos) & ~opens).any()
    assert (batch.has(Status.NO_LOSS) == ~batch.weights.any(1)).all()


def test_short_text_always_gets_a_blank():
    for ending, size in (([], 5), ([IDS.eos], 4)):
        row = [IDS.ENC, *range(11, 10 + size), *ending]
        batch = collate(MIXTURE, glmjax.Rows.from_lists([row] * 64, LENGTH, loss_masks=[[1] * 5] * 64))
        assert batch.weights.any(1).all() and set(batch.objective) == {0, 1, 2}


def test_a_plain_weighted_mean_gives_each_objective_its_share():
    tokens = np.tile(np.r_[IDS.ENC, 10 : 9 + LENGTH], (64, 1))
    tokens[:, 9::9] = STOP
    rows = glmjax.Rows.from_array(tokens, loss_mask=np.ones_like(tokens))
    batches = [collate(MIXTURE, rows, seed) for seed in range(100)]
    totals = np.concatenate([batch.weights.sum(1, np.float64) for batch in batches])
    np.testing.assert_allclose(totals, LENGTH, rtol=1e-6)
    shares = np.bincount(np.concatenate([batch.objective for batch in batches]), totals) / totals.sum()
    np.testing.assert_allclose(shares, [0.46, 0.27, 0.27], atol=0.025)


def test_overflow_is_reported_and_takes_fewer_spans():
    rows = glmjax.Rows.from_lists([np.r_[IDS.ENC, 10 : 9 + LENGTH]] * 64, loss_masks=[[1] * LENGTH] * 64)
    batch = collate(CROWDED, rows)
    assert batch.has(Status.FEWER_SPANS).all() and (batch.lengths == LENGTH + 12).all()
    with pytest.raises(ValueError, match="row 0 has status FEWER_SPANS"):
        batch.check()
    batch.check(allow=Status.FEWER_SPANS)


def test_traced_lengths_are_clipped_and_flagged_and_empty_rows_are_filler():
    rows = random_rows(0)
    lengths = rows.lengths.copy()
    lengths[:3] = 0, LENGTH + 1, -4
    batch = collate(SPANS, glmjax.Rows(rows.tokens, lengths, rows.index, rows.loss_mask))
    assert batch.status[0] == Status.FILLER and batch.has(Status.BAD_LENGTH).nonzero()[0].tolist() == [1, 2]
    assert not batch.tokens[[0, 2]].any() and not batch.weights[[0, 2]].any()


def test_sample_then_lay_out_is_collate():
    rows = random_rows(3)
    apart, whole = glm.lay_out(MIXTURE, rows, glm.sample(MIXTURE, rows, KEY)), glmjax.collate(MIXTURE, rows, KEY)
    jax.tree.map(np.testing.assert_array_equal, apart, whole)


def test_encoder_decoder_equals_the_decoder_only_layout_cut_in_two():
    rows = random_rows(1)
    blanks = glm.sample(MIXTURE, rows, KEY)
    blanks = dataclasses.replace(blanks, spans=dataclasses.replace(blanks.spans, order=0 * blanks.spans.order))
    blanks = dataclasses.replace(blanks, hidden=blanks.hidden & False)  # the two forms index it differently
    whole = jax.device_get(glm.lay_out(MIXTURE, rows, blanks))
    split = jax.device_get(glm.lay_out(MIXTURE.replace(encoder_decoder=True), rows, blanks))
    in_b, real = whole.positions[:, 1] > 0, np.asarray(whole.segments) > 0
    encoder_segments, segments = np.asarray(split.encoder_segments), np.asarray(split.segments)
    assert (split.encoder_tokens[encoder_segments > 0] == whole.tokens[real & ~in_b]).all()
    assert (split.tokens[segments > 0] == whole.tokens[in_b]).all()
    assert (split.weights[segments > 0] == whole.weights[in_b]).all()
    assert (segments[segments > 0] == np.asarray(whole.segments)[in_b]).all()
    wanted = segments[:, :, None] == encoder_segments[:, None, :]
    assert (np.asarray(split.cross_mask.dense()) == wanted)[segments > 0].all()


@pytest.mark.slow
def test_long_rows_take_the_sorting_paths_and_linear_memory():
    config = SPANS.replace(seq_length=32768)
    tokens = np.random.default_rng(0).integers(10, 1000, (8, 32768))
    tokens[:, 299::300], tokens[:, ::300] = IDS.eos, IDS.ENC
    tokens[4:, 1:] = 10
    rows = glmjax.Rows.from_array(tokens)
    compiled = jax.jit(glmjax.collate).lower(config, rows, KEY).compile()
    plan = compiled.memory_analysis()
    assert plan.temp_size_in_bytes + plan.output_size_in_bytes < 50e6
    for segment in segments_of(compiled(config, rows, KEY)):
        assert segment.text == tokens[segment.row].tolist()
        assert not any(IDS.eos in blank for blank in segment.blanks)
        assert sum(map(len, segment.blanks)) > 4915


def test_single_spans_keep_their_share_of_the_loss():
    batch = collate(SPANS.replace(single_span_prob=0.5), glmjax.Rows.from_array(np.full((64, LENGTH), 10)))
    np.testing.assert_allclose(batch.weights.sum(1), LENGTH, rtol=1e-6)
    assert 0 < batch.extras["single_span"].sum() < 64 and to_numpy(batch, "glm")["mode"] == "mixed"
