"""Bad options and inputs are refused before any computing, with the value and the remedy."""

import json
import pickle

import jax
import numpy as np
import pytest

import glmjax
from glmjax import glm
from glmjax.glm.sizes import span_bound
from tests.glm.texts import IDS, KEY, MIXTURE, SPANS, random_rows


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bse", {}, "Did you mean 'base'"),
        ("base", {"seq_len": 8}, "Did you mean 'seq_length'"),
        ("base", {"bert_prob": 1.5}, "bert_prob must be between 0 and 1, got 1.5"),
        ("base", {"bert_ratio": float("nan")}, "bert_ratio must be between"),
        ("base", {"seq_length": 512.0}, "seq_length must be an integer, got 512.0"),
        ("base", {"task_mask": "false"}, "task_mask must be True or False"),
        ("base", {"gap_sentence_prob": 0.3}, "total more than 1"),
        ("base", {"width": 512}, "width must be between 514"),
        ("base", {"corpus": "data/zh"}, "corpus must come from Corpus.open"),
        ("base", {"special_ids": "t5"}, "unknown special_ids 't5'"),
        ("base", {"special_ids": IDS.replace(gMASK=None), "task_mask": True}, "need a gMASK id"),
        ("10B", {}, "sentence_ends=, corpus= or tokenizer="),
        ("10B", {"sentence_ends": "."}, "sentence_ends must be a list of token ids"),
        ("10B", {"sentence_ends": [5], "seq_length": 33}, "seq_length >= 34"),
        ("10B", {"sentence_ends": [5], "sentinel_token": True}, "cannot mark sentence blanks"),
        ("10B", {"sentence_ends": [5], "masked_lm": True}, "masked_lm takes span blanks only"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        glm.preset(name, **options)


@pytest.mark.parametrize(
    ("rows", "key", "message"),
    [
        (random_rows(0, 2), None, "needs a key"),
        (random_rows(0, 2), 0, "needs a key"),
        (random_rows(0, 2), jax.random.key(0, impl="rbg"), "must be a threefry key"),
        (random_rows(0, 2), jax.random.split(jax.random.key(0)), "use jax.vmap for several keys"),
        (random_rows(0, 2, 200), KEY, "seq_length=96.*200"),
        (np.zeros((2, 8), int), KEY, "reads Rows"),
        (glmjax.Rows(np.zeros((2, 8), np.float32), np.ones(2, np.int32), np.arange(2)), KEY, "float32"),
    ],
)
def test_bad_arguments(rows, key, message):
    with pytest.raises((ValueError, TypeError), match=message):
        glmjax.collate(SPANS, rows, key)


def test_default_widths_follow_from_the_exact_distribution():
    assert [span_bound(length, 0.15, 3, 40, 0).spans for length in (512, 1024, 2048)] == [42, 73, 130]
    assert glm.preset("base").room.tokens == glm.preset("large_chinese", sentence_ends=[5]).room.tokens == 640


def test_a_config_survives_json_and_pickle():
    assert glm.Config(**json.loads(json.dumps(MIXTURE.as_dict()))) == MIXTURE == pickle.loads(pickle.dumps(MIXTURE))


def test_another_tokenizer_brings_ids_that_no_text_can_clash_with():
    tokenizer = glmjax.load_tokenizer()
    config = glm.preset("10B", tokenizer=tokenizer)
    assert config.ids.eos == tokenizer.vocabulary.size and config.sentence_ends == tokenizer.vocabulary.sentence_ends


def test_the_sampler_and_the_layout_check_their_arguments():
    rows, blanks = random_rows(0, 2), glm.Blanks.from_lists([[(1, 2)]])
    for call, message in [
        (lambda: glm.sample("base", rows, KEY), "must be a GLM config"),
        (lambda: glm.sample(SPANS, [[1, 2]], KEY), "reads Rows"),
        (lambda: glm.lay_out(SPANS, rows, [[(1, 2)]]), "Blanks.from_lists"),
        (lambda: glm.lay_out(SPANS, rows, blanks), "blanks for 1 rows, but 2 rows"),
        (lambda: IDS.replace(size=128), "size=128 must exceed"),
        (lambda: SPANS.replace(isolate_documents=True, max_documents=40000), "lower max_documents"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
