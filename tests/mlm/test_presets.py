"""The ids that a preset finds, and the options that it refuses."""

import json
import pickle

import pytest

import glmjax
from glmjax import Corpus, mlm
from glmjax.recipe import Vocabulary


def ids(config):
    return config.cls_id, config.sep_id, config.mask_id, config.pad_id, config.other_special_ids, config.vocab_size


def corpus_of(vocabulary):
    corpus = Corpus.from_lists([[1000, 1001, 1002]])
    corpus.vocabulary = vocabulary
    return corpus


@pytest.mark.parametrize("name", mlm.PRESETS)
def test_special_tokens_are_found_by_name_or_appended(kinds, name):
    found = {kind: ids(mlm.preset(name, tokenizer=tokenizer)) for kind, tokenizer in kinds.items()}
    assert found["wordpiece"] == (2, 3, 4, 0, (1, 5), len(kinds["wordpiece"].pieces))
    assert found["byte-level"] == (0, 2, 4, 1, (3,), 290)
    assert found["sentencepiece"] == (1, 2, 320, 321, (0,), 322)
    assert found["built-in"] == (4201, 4202, 4203, 4204, (), 4205)


def test_appended_ids_go_around_those_that_are_given(kinds):
    assert ids(mlm.preset("bert", tokenizer=kinds["built-in"], pad_id=4201)) == (4202, 4203, 4204, 4201, (), 4205)


def test_roberta_counts_positions_from_after_its_padding(kinds):
    configs = [mlm.preset("roberta", tokenizer=kinds.get(kind)) for kind in (None, "wordpiece", "built-in")]
    assert [(each.first_position, each.max_position_embeddings) for each in configs] == [(2, 514), (1, 513), (2, 514)]
    assert mlm.preset("bert").first_position == 0
    assert mlm.preset("roberta", seq_length=1024, max_position_embeddings=1026).seq_length == 1024


def test_a_corpus_alone_gives_ids_only_where_they_are_certain(kinds):
    roberta = corpus_of(Vocabulary(50265, (4,), "roberta"))
    assert ids(mlm.preset("bert", corpus=roberta)) == ids(mlm.preset("roberta"))
    built_in = mlm.preset("bert", corpus=corpus_of(kinds["built-in"].vocabulary), whole_word=True)
    assert built_in == mlm.preset("bert", tokenizer=kinds["built-in"], whole_word=True)
    for vocabulary in (Vocabulary(28996, (119,)), Vocabulary(30522, (9,)), Vocabulary(50257, (0,), "gpt2"), None):
        with pytest.raises(ValueError, match="tokenizer="):
            mlm.preset("bert", corpus=corpus_of(vocabulary))
    with pytest.raises(ValueError, match="whole_word must read the pieces"):
        mlm.preset("roberta", corpus=roberta, whole_word=True)
    cased = corpus_of(Vocabulary(28996, (119,)))
    config = mlm.preset("bert", corpus=cased, cls_id=101, sep_id=102, mask_id=103, pad_id=0)
    assert glmjax.Loader(cased, config, 1).config.vocab_size == 28996


def test_the_loader_refuses_another_vocabulary(kinds):
    bert, lookalike = (corpus_of(Vocabulary(30522, *rest)) for rest in (((1012,), "bert"), ((9,),)))
    glmjax.Loader(bert, mlm.preset("bert"), 1)
    for corpus, config, message in [
        (lookalike, mlm.preset("bert"), "another vocabulary"),
        (lookalike, mlm.preset("bert", corpus=bert), "another vocabulary"),
        (bert, mlm.preset("roberta"), "does not suit"),
        (bert, mlm.preset("bert", tokenizer=kinds["built-in"]), "does not suit"),
        (corpus_of(None), mlm.preset("bert", tokenizer=kinds["wordpiece"]), r"has the id 100\d, outside"),
        (bert, mlm.preset("bert", whole_word=True), "must read the pieces"),
    ]:
        with pytest.raises(ValueError, match=message):
            glmjax.Loader(corpus, config, 1)


def test_a_vocab_size_rounded_up_is_refused_with_its_own_remedy(kinds):
    corpus = corpus_of(kinds["built-in"].vocabulary)
    with pytest.raises(ValueError, match="leave vocab_size to the preset"):
        glmjax.Loader(corpus, mlm.preset("bert", corpus=corpus, vocab_size=4224), 1)


def test_a_config_with_tables_is_a_plain_small_value(kinds):
    config = mlm.preset("bert", tokenizer=kinds["built-in"], whole_word=True, segmenter="jieba")
    for copy in (pickle.loads(pickle.dumps(config)), mlm.Config(**json.loads(json.dumps(config.as_dict())))):
        assert copy == config and hash(copy) == hash(config) and len(repr(copy)) < 300
    assert config.replace(whole_word=False, segmenter=None) == mlm.preset("bert", tokenizer=kinds["built-in"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mlm_probability": 0}, "above 0"),
        ({"mlm_probability": 15}, "between 0 and 1"),
        ({"mask_replace_prob": 1.0}, "add up to 1"),
        ({"seq_length": 513}, "needs 515 positions"),
        ({"seq_length": 2}, "seq_length must be between"),
        ({"mask_id": 1}, "an id of their own"),
        ({"mask_id": "4"}, "must be an integer"),
        ({"vocab_size": 30000}, "outside vocab_size"),
        ({"whole_word": "yes"}, "True or False"),
        ({"whole_words": True}, "Did you mean 'whole_word'"),
        ({"segmenter": "jieba"}, "set whole_word=True"),
        ({"segmenter": str.split, "whole_word": True}, "module:function"),
        ({"segmenter": "jieba", "whole_word": True}, "tokenizer="),
        ({"piece_edges": [1], "whole_word": True}, "is a table"),
        ({"tokenizer": 3}, "load_tokenizer"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mlm.preset("roberta", **options)
