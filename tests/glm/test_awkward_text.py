"""Short documents, text without terminators, and long rows get the blanks and positions that they should."""

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Status, glm
from tests.glm.texts import IDS, STOP, blanked_tokens, corpus_of

BASE = glm.Config(special_ids=IDS, split="1")
SENTENCES = BASE.replace(bert_prob=0, gap_sentence_prob=1, sentence_ends=[STOP])


def sample(config, corpus):
    rows, key = glmjax.Loader(corpus, config, 256)[0]
    return rows, jax.device_get(glm.sample(config, rows, key))


def test_short_documents_are_blanked_at_the_ratio_anywhere_in_the_row():
    rows, blanks = sample(BASE, corpus_of(7, 14))
    blanked, is_text = blanked_tokens(blanks, 512), (rows.tokens >= STOP) & (rows.tokens < 1000)
    assert blanks.evenly.all() and not (blanked & ~is_text).any()
    quarters = blanked.reshape(256, 4, 128).sum((0, 2)) / is_text.reshape(256, 4, 128).sum((0, 2))
    np.testing.assert_allclose(quarters, 0.15, atol=0.012)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(7, 14), (1, 3)])
def test_isolated_documents_lose_no_token(sizes):
    config = BASE.replace(isolate_documents=True, bert_prob=0.5)
    rows, key = glmjax.Loader(corpus_of(*sizes), config, 16)[0]
    batch = jax.device_get(glmjax.collate(config, rows, key))
    markers = 2 * (batch.tokens == IDS.sop).sum(1)
    suffixes = markers // 2 - (batch.targets == IDS.eop).sum(1)
    assert (batch.lengths - markers + suffixes == rows.lengths).all() and not batch.has(Status.CUT).any()
    assert (batch.segments.max(1) == (rows.tokens == IDS.ENC).sum(1)).all()


@pytest.mark.parametrize("full_rows", [False, True])
def test_text_without_terminators_gives_one_blank_of_the_quota(full_rows):
    config = SENTENCES.replace(full_rows=full_rows)
    _, blanks = sample(config, corpus_of(600, 900, 50, stops=0))
    assert np.median(blanks.spans.length.sum(1)) == 76 and blanks.spans.length.max() <= 128
    assert np.ptp(blanks.spans.start[:, 0]) > 400
    short = glmjax.Rows.from_lists([[IDS.ENC, *range(10, 68), IDS.eos]] * 256, 512, loss_masks=[[1] * 60] * 256)
    assert (glm.sample(config, short, jax.random.key(0)).spans.length.sum(1) == 9).all()


@pytest.mark.slow
def test_an_isolated_document_without_terminators_is_not_blanked_whole():
    rows, blanks = sample(SENTENCES.replace(isolate_documents=True, seq_length=256), corpus_of(60, 120, stops=0))
    assert blanks.spans.length.sum() / rows.lengths.sum() == pytest.approx(0.15, abs=0.015)


@pytest.mark.slow
def test_many_sentences_are_blanked_to_the_rows_end():
    _, blanks = sample(SENTENCES, corpus_of(600, 900, 50, stops=0.3))
    halves = blanked_tokens(blanks, 512).reshape(256, 2, 256).mean((0, 2))
    assert halves[0] == pytest.approx(halves[1], abs=0.02)


def test_replace_agrees_with_preset_and_an_earlier_state_resumes():
    longer = glm.preset("base").replace(seq_length=1024)
    assert longer == glm.preset("base", seq_length=1024) and longer.num_positions == 1025
    earlier = longer.replace(max_position_embeddings=512)
    assert earlier.num_positions == 1025
    loader = glmjax.Loader(corpus_of(7, 14), longer, 2)
    assert loader.resume(loader.replace(config=earlier).state(3)) == 3


def test_the_longest_blank_and_the_sentinels_position_lie_in_the_table():
    config = glm.Config(special_ids=IDS, seq_length=16, max_position_embeddings=16, sentinel_token=True)
    batch = glm.lay_out(config, glmjax.Rows.from_lists([range(10, 26)]), glm.Blanks.from_lists([[(1, 16)]]))
    assert batch.positions[0].max(1).tolist() == [config.num_positions - 1] * 2
    with pytest.raises(ValueError, match="num_positions=17"):
        glm.lay_out(config, glmjax.Rows.from_lists([range(10, 26)]), glm.Blanks.from_lists([[(0, 16)]]))


def test_a_decoder_that_outgrows_its_text_lies_in_the_table():
    config = glm.Config(special_ids=IDS, seq_length=16, max_position_embeddings=16, encoder_decoder=True, width=32)
    blanks = glm.Blanks.from_lists([[(1, 6), (6, 11), (11, 16)]])
    assert (
        16 < glm.lay_out(config, glmjax.Rows.from_lists([range(10, 26)]), blanks).positions.max() < config.num_positions
    )
