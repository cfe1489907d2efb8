"""What the presets of all recipes have in common."""

import inspect

import pytest

import glmjax
from glmjax import cloze, cpm2, glm
from glmjax.core.recipe import RECIPES

TOKENIZER = glmjax.load_tokenizer()
CORPUS = glmjax.Corpus.from_lists(TOKENIZER.encode(["One. Two?"]), tokenizer=TOKENIZER)
MODULES = [getattr(glmjax, name) for name in glmjax.RECIPE_MODULES]
OURS = [recipe for recipe in RECIPES.values() if recipe.__module__.startswith(tuple(each.__name__ for each in MODULES))]
PRESETS = [pytest.param(recipe, name, id=f"{recipe.name} {name}") for recipe in OURS for name in recipe.presets]


@pytest.mark.parametrize(("recipe", "name"), PRESETS)
def test_a_preset_reads_its_vocabulary_and_prints_in_a_few_lines(recipe, name):
    given = {"tokenizer": TOKENIZER} | ({"corpus": CORPUS} if "corpus" in recipe.reads else {})
    preset = recipe.preset
    assert given.keys() <= inspect.signature(preset).parameters.keys()
    assert len(repr(preset(name, **given))) < 400
    with pytest.raises(FileNotFoundError, match="there is no tokenizer at no/such/file"):
        preset(name, **given | {"tokenizer": "no/such/file"})
    with pytest.raises((TypeError, ValueError), match=r"corpus must come from|unknown option 'corpus'"):
        preset(name, **given | {"corpus": "a path"})


@pytest.mark.parametrize("name", ["base", "10B_longer"])
def test_sentinels_do_not_lengthen_the_repr(name):
    ids = glm.SpecialIds.after(50_000).with_sentinels(1024)
    assert len(repr(cloze.preset("mnli", special_ids=ids))) < 400
    assert len(repr(glm.preset(name, corpus=CORPUS, sentinel_token=True, gap_sentence_prob=0))) < 400


def test_a_tokenizer_must_suit_the_config_that_cloze_is_like():
    own = glm.preset("base", tokenizer=TOKENIZER)
    assert cloze.preset(like=own, tokenizer=TOKENIZER) == cloze.preset(like=own)
    with pytest.raises(ValueError, match="special_ids='bert' are not those of <tokenizer built-in"):
        cloze.preset(like=glm.preset("base"), tokenizer=TOKENIZER)


class Cn(type(TOKENIZER)):
    """Has the special ids of CPM-2's Chinese vocabulary."""

    pieces = tuple({18: "；", 26050: "<s_0>", 26051: "<s_1>"}.get(id_, str(id_)) for id_ in range(26052))


def test_a_cpm2_tokenizer_must_agree_with_vocab():
    assert cpm2.preset("wmt", vocab="cn", tokenizer=Cn()).sentinel_ids == (26050, 26051)
    with pytest.raises(ValueError, match=r"vocab='cn_en' has other special ids than <tokenizer.*; omit it"):
        cpm2.preset("wmt", vocab="cn_en", tokenizer=Cn())


@pytest.mark.parametrize(("recipe", "name"), [(cpm2, "c3"), (cloze, "mnli")])
def test_split_is_another_name_for_data_split(recipe, name):
    assert recipe.preset(name, split="dev") == recipe.preset(name, data_split="dev")
    with pytest.raises(ValueError, match="give only one"):
        recipe.preset(name, split="dev", data_split="train")
