"""GLM's other forms: the encoder-decoder, masked LM, sentinels, and blanks of one's own."""

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Status, glm
from tests.glm.texts import IDS, KEY, LENGTH, MIXTURE, SPANS, STOP, random_rows, segments_of

ROW = glmjax.Rows.from_lists([[IDS.ENC, 11, 12, 13, 14, 15, 16, IDS.eos]])
TINY = SPANS.replace(seq_length=8, width=14)
ENC, MASK, SOP, EOP, EOS = IDS.ENC, IDS.MASK, IDS.sop, IDS.eop, IDS.eos


def test_encoder_decoder_has_part_a_and_part_b_from_left_to_right():
    batch = glm.lay_out(TINY.replace(encoder_decoder=True), ROW, glm.Blanks.from_lists([[(2, 3), (5, 7)]]))
    assert batch.encoder_tokens[0, :8].tolist() == [ENC, 11, MASK, 13, 14, MASK, EOS, 0]
    assert batch.tokens[0, :6].tolist() == [SOP, 12, SOP, 15, 16, 0]
    assert batch.targets[0, :6].tolist() == [12, SOP, 15, 16, EOP, 0]
    assert batch.weights[0, :6].tolist() == [1, 1, 1, 1, 1, 0]
    assert batch.cross_mask.dense()[0].sum(1)[:6].tolist() == [7, 7, 7, 7, 7, 1]


def test_masked_lm_masks_in_place_in_every_crop():
    config = SPANS.replace(masked_lm=True, short_seq_prob=0.5, sentence_ends=[STOP])
    rows = random_rows(2)
    blanks = jax.device_get(glm.sample(config, rows, KEY))
    batch = jax.device_get(glm.lay_out(config, rows, blanks))
    masked = batch.tokens == MASK
    assert (batch.tokens == batch.targets)[~masked].all() and not batch.weights[~masked].any()
    assert (masked.sum(1) == blanks.spans.length.sum(1)).all() and (
        batch.lengths == blanks.segments.length.sum(1)
    ).all()
    assert (batch.targets[:, :LENGTH] == rows.tokens)[~blanks.shortened].all()
    segments = np.asarray(batch.segments)
    assert (np.asarray(batch.mask.dense()) == (segments[:, :, None] == segments[:, None, :]))[segments > 0].all()


@pytest.mark.slow
def test_sentinels_number_each_crop_and_hidden_context_stays_near_blanks():
    config = SPANS.replace(sentinel_token=True, context_mask_ratio=0.1, short_seq_prob=0.5, sentence_ends=[STOP])
    batch = jax.device_get(glmjax.collate(config, random_rows(4), KEY))
    ids, segments = config.ids, np.asarray(batch.segments)
    assert (batch.tokens == ids.dBLOCK).any() and not (batch.targets == ids.dBLOCK).any()
    for row, number in zip(*np.nonzero(segments.max(1)[:, None] > np.arange(segments.max())), strict=True):
        own = segments[row] == number + 1
        tokens, block = batch.tokens[row, own], batch.positions[row, 1, own]
        count, part_a = (block == 1).sum(), tokens[block == 0]
        assert tuple(tokens[block == 1]) == ids.sentinel_sop[:count]
        (slots,) = np.nonzero(np.isin(part_a, ids.sentinel_MASK))
        assert sorted(part_a[slots]) == sorted(ids.sentinel_MASK[:count])
        (hidden,) = np.nonzero(part_a == ids.dBLOCK)
        assert len(hidden) <= int(0.1 * (len(tokens) - 2 * count))
        assert (abs(hidden[:, None] - np.r_[slots, len(part_a)]).min(1) <= 3).all()


def test_own_blanks_may_open_the_row_and_touch():
    batch = glm.lay_out(TINY, ROW, glm.Blanks.from_lists([[(2, 4), (0, 2), (7, 8)]]))
    assert batch.tokens[0].tolist() == [MASK, MASK, 14, 15, 16, MASK, SOP, 12, 13, SOP, ENC, 11, SOP, EOS]
    assert next(segments_of(batch)).text == ROW.tokens[0].tolist()


@pytest.mark.parametrize(
    ("spans", "objective"),
    [
        ([(1, 4), (3, 5)], "bert"),
        ([(6, 9)], "bert"),
        ([(2, 5)], "gpt_suffix"),
        ([(i, i + 1) for i in range(4)], "bert"),
    ],
)
def test_blanks_that_do_not_fit_are_refused_or_flagged(spans, objective):
    blanks = glm.Blanks.from_lists([spans], objective, capacity=4)
    with pytest.raises(ValueError, match="blanks of row 0 do not fit"):
        glm.lay_out(TINY, ROW, blanks)
    batch = jax.jit(glm.lay_out)(TINY, ROW, blanks)
    assert batch.has(Status.BAD_LENGTH)[0] and not batch.weights.any()


def test_isolated_documents_are_segments_of_their_own():
    config, rows = MIXTURE.replace(isolate_documents=True, max_documents=12), random_rows(5)
    blanks = jax.device_get(glm.sample(config, rows, KEY))
    batch = jax.device_get(glm.lay_out(config, rows, blanks))
    texts = [[] for _ in rows.tokens]
    for segment in segments_of(batch):
        assert EOS not in segment.text[:-1] and batch.positions[segment.row, 0, segment.start] == 0
        assert segment.blanks or len(segment.text) < 3
        texts[segment.row] += segment.text
    for row in np.flatnonzero(~blanks.shortened):
        assert texts[row] == rows.tokens[row, : len(texts[row])].tolist()
        assert (len(texts[row]) < rows.lengths[row]) == batch.has(Status.CUT)[row]
    assert 0 < batch.has(Status.CUT).sum() < 16


def test_a_segment_without_a_blank_keeps_both_sides_numbered_alike():
    config = TINY.replace(encoder_decoder=True, isolate_documents=True, max_documents=2)
    batch = glmjax.collate(config, glmjax.Rows.from_lists([[ENC, EOS, ENC, 11, 12, 13, 14, EOS]]), KEY)
    assert batch.segments[0, 0] == 2 == batch.encoder_segments[0, 2] and not batch.has(Status.CUT)[0]
