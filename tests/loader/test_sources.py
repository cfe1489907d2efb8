"""Data that does not suit the run is refused before the first step."""

import pickle

import pytest

import glmjax
from glmjax import Corpus, Loader, Mixture, cpm2, denoise, glm
from tests.loader.sources import PLAIN
from tests.reference import data
from tests.tasks.test_cloze import Words


class ManyWords(Words):
    name = digest = "many words"
    pieces = ("x",) * 60000


def made_with(tokenizer):
    return Corpus.from_lists([[70, 71, 72]] * 30, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("preset", "name", "options"),
    [
        (glm.preset, "base", {}),
        (glm.preset, "large_chinese", {"sentence_ends": (5,)}),
        (glm.preset, "base", {"tokenizer": Words()}),
        (denoise.preset, "t5", {}),
    ],
)
def test_special_ids_that_are_text_in_the_corpus(preset, name, options):
    corpus = made_with(ManyWords())
    with pytest.raises(ValueError, match="corpus="):
        Loader(corpus, preset(name, **options), 2)
    config = preset(name, corpus=corpus, **{key: options[key] for key in options.keys() - {"tokenizer"}})
    assert 70 in Loader(corpus, config, 2)[0][0].tokens


def test_corpora_of_different_tokenizers(tmp_path):
    prepared = pickle.loads(pickle.dumps(glmjax.prepare(glmjax.sample_text(), tmp_path)))
    other, unknown = made_with(Words()), made_with(None)
    with pytest.raises(ValueError, match="and source b were made with different tokenizers"):
        Mixture({"a": prepared, "b": other})
    with pytest.raises(ValueError, match="and valid_data were made with different tokenizers"):
        Loader(Mixture([prepared, unknown]), PLAIN, 2, valid_data=other)


@pytest.mark.parametrize("suffix", ["bin", "starts"])
def test_a_damaged_corpus_of_the_right_size(suffix, tmp_path):
    glmjax.prepare(glmjax.sample_text(), tmp_path)
    with (tmp_path / f"tokens.{suffix}").open("r+b") as file:
        file.seek(16)
        file.write(bytes(16))
    with pytest.raises(ValueError, match=rf"tokens\.{suffix} is cut or damaged"):
        Loader(Corpus.open(tmp_path), PLAIN, 2)


def test_stored_rows_are_not_packed():
    folder = data("mindrecord/pangu")
    with pytest.raises(ValueError, match="take a row each"):
        Loader(glmjax.load_mindrecord(folder, PLAIN), PLAIN, 2, pack=64)


@pytest.mark.parametrize("pack", [None, 48, (48, 24)])
def test_a_recipe_of_examples_refuses_a_corpus_whatever_the_packing(pack):
    with pytest.raises(TypeError, match="reads examples, not a corpus"):
        Loader(Corpus.from_lists([[70, 71, 72]]), cpm2.preset("lcsts"), 2, pack=pack)
