"""Ids belong to a tokenizer: what each preset takes from one, and what the loader and `collate` refuse."""

import dataclasses
import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Corpus, Loader, Pairs, Rows, Status, causal, chatglm, cloze, cpm2, denoise, glm, mlm, xl
from glmjax.core.ids import any_outside, first_outside
from glmjax.core.parts import Parts
from glmjax.core.recipe import recipe_of
from glmjax.core.vocabulary import Vocabulary
from glmjax.glm import glm130b
from glmjax.host.loader import ids
from glmjax.host.ragged import Ragged
from glmjax.study.names import TokenNames
from tests import reference
from tests.tokenizers.tools import named_tokens, with_line_breaks

OF_CORPUS = [
    (causal, "pangu"),
    (denoise, "t5"),
    (glm, "base"),
    (glm, "roberta_large"),
    (glm, "130B"),
    (mlm, "bert"),
    (xl, "transformer-xl"),
]


def tokenizer(folder, *specials, words=("a", "b", ".")):
    return glmjax.load_tokenizer(named_tokens(folder, *specials, words=words))


def corpus_of(made_by):
    return Corpus.from_lists(made_by.encode(["a b . " * 20] * 4), tokenizer=made_by)


def holder(size, **named):
    return SimpleNamespace(vocabulary=Vocabulary(size, (), named=named))


def test_presets_take_a_tokenizer_s_own_tokens_before_they_append_any(tmp_path):
    specials = "<s>", "<|endoftext|>", "<pad>", "<mask>", "<fim_prefix>", "<extra_id_1>", "<extra_id_0>"
    corpus = corpus_of(tokenizer(tmp_path, *specials))  # 10 ids
    assert causal.preset("megatron", corpus=corpus).as_dict().items() >= {"eod_id": 1, "vocab_size": 10}.items()
    assert causal.preset("pangu", corpus=corpus) == causal.Config(eod_id=1, pad_id=2, vocab_size=10)
    assert xl.preset(corpus=corpus) == xl.Config(eos_id=1, vocab_size=10)
    own = glm.SpecialIds(eos=1, ENC=0, MASK=3, sop=10, eop=11, gMASK=12, sMASK=13, dBLOCK=14, size=15)
    assert glm.preset("base", corpus=corpus).ids == cloze.preset("sst2", tokenizer=tmp_path).ids == own
    large = glm.preset("130B", corpus=corpus)
    assert (large.mask_id, large.gmask_id, large.eod_id, large.sop_id) == (3, 11, 1, 14)
    t5 = denoise.preset("t5", corpus=corpus, seq_length=32)
    assert (t5.eos_id, t5.pad_id, t5.fim_prefix_id, t5.sentinel_ids, t5.vocab_size) == (1, 2, 4, (6, 5), 10)
    assert denoise.preset("t5", corpus=corpus, seq_length=64).sentinel_ids == (6, 5, 18)


def test_tokens_of_any_spelling_are_found_by_their_role(tmp_path):
    roles = {"mask_token": "«m»", "pad_token": "«p»", "cls_token": "«c»", "eos_token": "«e»"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(roles))
    own = tokenizer(tmp_path, *roles.values())  # 7 ids
    bert, markers = mlm.preset("bert", tokenizer=own), glm.preset("base", tokenizer=own).ids
    assert (bert.mask_id, bert.pad_id, bert.cls_id, bert.sep_id) == (0, 1, 2, 7)
    assert (markers.MASK, markers.ENC, markers.eos, markers.sop) == (0, 2, 3, 7)


def test_a_tokenizer_that_pads_with_an_end_token_gets_no_id_past_its_table(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>", "pad_token": "<|im_end|>"}))
    corpus = corpus_of(
        tokenizer(tmp_path, "<|endoftext|>", "<|im_end|>", "<fim_prefix>", "<fim_suffix>", "<fim_middle>")
    )
    assert causal.preset("pangu", corpus=corpus) == causal.Config(eod_id=0, pad_id=None, vocab_size=8)
    fim = denoise.preset("fim", corpus=corpus)
    assert (fim.eos_id, fim.pad_id, fim.vocab_size) == (0, 1, 8)


def test_a_corpus_names_the_masked_lm_s_tokens(tmp_path):
    own = tokenizer(tmp_path, "[PAD]", "[UNK]", "[SEP]", "[MASK]", "<|other|>")  # 8 ids
    config = mlm.preset("bert", corpus=corpus_of(own))
    assert config == mlm.preset("bert", tokenizer=own)
    assert (config.pad_id, config.sep_id, config.mask_id, config.cls_id) == (0, 2, 3, 8)
    assert config.other_special_ids == (1, 4)


def test_chatglm_6b_s_vocabulary_has_all_of_glm_s_tokens():
    ice = glmjax.load_tokenizer(reference.data("chatglm/ice_text.model"))
    corpus, large = corpus_of(ice), glm.preset("130B", tokenizer=ice)
    published = recipe_of(glm130b.Config()).special_ids()
    assert recipe_of(large).special_ids() == {name: id_ - 20000 for name, id_ in published.items()}
    assert len(Loader(corpus, large, 2, part="all")) > 0
    own = glm.preset("large_chinese", corpus=corpus).ids
    assert (own.eos, own.MASK, own.gMASK, own.sop, own.ENC, own.size) == (2, 130000, 130001, 130004, 130006, 130344)
    with pytest.raises(ValueError, match="eod_id=9 belongs to the vocabulary of pangu"):
        Loader(corpus, causal.preset("pangu"), 2)


@pytest.mark.parametrize(("recipe", "name"), OF_CORPUS)
def test_a_config_for_another_tokenizer_is_refused(recipe, name, tmp_path):
    one, other = (tokenizer(tmp_path, "</s>", words=words) for words in [("a", "b", "."), ("b", "a", ".")])
    corpus = corpus_of(one)
    assert len(Loader(corpus, recipe.preset(name, tokenizer=one, seq_length=16), 2, part="all")) > 0
    for config in (recipe.preset(name, seq_length=16), recipe.preset(name, tokenizer=other, seq_length=16)):
        with pytest.raises(ValueError, match="give the preset this corpus as corpus="):
            Loader(corpus, config, 2, part="all")


@pytest.mark.parametrize(("recipe", "name"), [(chatglm, "v4"), (chatglm, "v1"), (cloze, "sst2"), (cpm2, "lcsts")])
def test_a_task_s_published_ids_are_refused_beside_another_tokenizer(recipe, name, tmp_path):
    with pytest.raises(ValueError, match="of mine; a remedy"):
        recipe_of(recipe.preset(name)).check_vocabulary(tokenizer(tmp_path, "</s>").vocabulary, "mine", "a remedy")


def test_pangu_s_ids_are_refused_one_by_one_and_may_be_chosen(tmp_path):
    corpus = corpus_of(tokenizer(tmp_path, "</s>"))
    with pytest.raises(ValueError, match="pad_id=6 belongs"):
        Loader(corpus, causal.preset("pangu", eod_id=0, seq_length=8), 2)
    chosen = causal.preset("pangu", corpus=corpus, eod_id=9, pad_id=6, seq_length=8)
    assert Loader(corpus, chosen, 2).config.vocab_size == 10
    assert causal.preset("pangu", corpus=holder(40000, **{"</s>": 2})).eod_id == 2
    assert causal.preset("pangu", corpus=holder(40000, **{"</s>": 2, "<eot>": 9})).eod_id == 9


def test_chatglm_uses_or_refuses_its_tokenizer(tmp_path):
    with pytest.raises(ValueError, match=r"49,152 ids is not that of ChatGLM version 4.*gmask_id, sop_id"):
        chatglm.preset("v4", tokenizer=holder(49152, **{"<|endoftext|>": 0}))
    assert chatglm.preset("v4", tokenizer=holder(151343, **{"[gMASK]": 151331})) == chatglm.preset("v4")
    roles = "<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"
    own = tokenizer(tmp_path, "<|endoftext|>", "[gMASK]", "<sop>", *roles)
    config = chatglm.preset("v4", tokenizer=own, max_source_length=5, max_target_length=3)
    batch = glmjax.collate(config, chatglm.encode(config, own, ["a"], ["b"]))
    assert (batch.tokens.tolist(), config.role_ids) == ([[1, 2, 4, 7, 5, 8, 4, 0, 0]], (3, 4, 5, 6))


def test_chatglm_s_own_tokenizer_is_not_swapped_for_the_built_in_one():
    config = chatglm.preset("v4", tokenizer=holder(151343, **{"[gMASK]": 151331}))
    with pytest.raises(ValueError, match="another vocabulary than that of built-in"):
        chatglm.load([{"prompt": "a", "answer": "b"}], config)


def test_tasks_with_other_markers_are_refused():
    corpus, task = corpus_of(glmjax.load_tokenizer()), cloze.preset("sst2")
    config = glm.preset("base", corpus=corpus, seq_length=16, multi_task_ratio=0.5, split="1")
    with pytest.raises(ValueError, match=r"in the config, but 502\d\d in that of the tasks"):
        Loader(corpus, config, 2, tasks=(cloze.load([{"sentence": "a", "label": 1}], task), task))


def test_vocab_size_follows_the_ids_unless_it_is_given():
    config = causal.preset("megatron", corpus=holder(100))
    assert (config.vocab_size, config.replace(eod_id=200).vocab_size) == (101, 201)
    assert causal.preset("pangu").replace(eod_id=50256).vocab_size is None
    assert causal.preset("pangu", pad_id=None, seq_length=8).vocab_size == 40000
    assert causal.preset("megatron", corpus=holder(100), vocab_size=128).vocab_size == 128
    assert causal.Config(**json.loads(json.dumps(config.as_dict()))).vocabulary == config.vocabulary
    assert causal.preset("pangu", **config.as_dict()).tokenizer_name == config.vocabulary
    assert causal.preset("pangu", corpus=holder(100), vocabulary="other").vocabulary == "other"
    with pytest.raises(ValueError, match="special id 100 lies outside vocab_size=100"):
        config.replace(vocab_size=100)


@pytest.mark.parametrize(("recipe", "name"), OF_CORPUS)
def test_a_corpus_of_ids_past_the_vocabulary_is_refused(recipe, name):
    config = recipe.preset(name, seq_length=16)
    last = config.vocab_size - 1
    assert len(Loader(Corpus.from_lists([[200] * 40, [last] * 40]), config, 2, part="all")) > 0
    with pytest.raises(
        ValueError, match=f"document 1 has the id {last + 1}, outside the config's vocab_size={last + 1}"
    ):
        Loader(Corpus.from_lists([[200] * 40, [last + 1] * 40]), config, 2, part="all")


def test_a_large_corpus_is_sampled_and_then_checked_as_it_is_read(monkeypatch):
    monkeypatch.setattr(ids, "_BLOCK", 64)
    monkeypatch.setattr(ids, "_RUN", 2)
    documents = np.full((128, 7), 100)
    documents[3, 0] = 40000
    corpus, config = Corpus.from_lists(documents), causal.preset("pangu", seq_length=7)
    loader = Loader(corpus, config, 2, order="sequential")
    assert loader[0][0].tokens.max() == 100
    for each in (loader, loader.replace(pass_number=1)):
        with pytest.raises(ValueError, match=r"the row of .*document 3.* has the id 40000"):
            each[1]
    with pytest.raises(ValueError, match=r"^document 3 has the id 40000"):
        ids.verify_ids(corpus, config)
    with pytest.raises(ValueError, match=r"^document 0 has the id 40100"):
        Loader(Corpus.from_lists(documents + 40000), config, 2)


def test_examples_past_the_vocabulary_are_refused():
    with pytest.raises(ValueError, match="example 1 has the id 70000"):
        Loader(Pairs.from_lists([[11], [12]], [[21], [70000]]), chatglm.preset("v2"), 2)


def test_collate_refuses_ids_on_the_host_and_flags_traced_ones():
    config = causal.preset("pangu")
    tokens = np.int32([[11, 39999, 12], [11, 40000, 12], [11, -1, 12], [11, 12, 50000]])
    rows = Rows(tokens, np.int32([3, 3, 3, 2]), np.arange(4, dtype=np.int32))
    with pytest.raises(ValueError, match="row 1 has the id 40000"):
        glmjax.collate(config, rows)
    assert jax.jit(glmjax.collate)(config, rows).status.tolist() == [0, Status.BAD_ID, Status.BAD_ID, 0]


def _pack(pairs):
    return glmjax.pack(chatglm.Config(version=2, pad_id=0, gmask_id=1, sop_id=2, eos_id=3), pairs, 7)


@pytest.mark.parametrize(
    "make",
    [
        lambda id_: Pairs.from_lists([[11], [12]], [[21], [22, id_]]),
        lambda id_: chatglm.Conversations.from_lists([[([11], True)], [([11, id_], True)]]),
        lambda id_: glm130b.TaskRows.from_lists([[11], [12], [13], [14]], [[21], [22], [23], [id_]], 2),
        lambda id_: Parts.from_lists([[[11]], [[12], [id_]]], [[21], [22]]),
        lambda id_: Loader(Corpus.from_lists([[11, 12, 13, 14, id_]]), xl.Config(eos_id=0, seq_length=2, split="1"), 2)[
            0
        ][0],
        lambda id_: _pack(Pairs.from_lists([[11, 12], [id_]], [[21, 22], [23]])),
    ],
)
def test_every_kind_of_rows_shows_its_ids(make):
    assert first_outside(make(99), 100) is None
    assert first_outside(make(100), 100) == (1, 100)
    assert jax.jit(jax.vmap(lambda row: any_outside(row, 100)))(make(100)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("loaded", "used", "message"),
    [
        (chatglm.preset("v2"), chatglm.preset("v3"), "for version=2, but the config has version=3"),
        (chatglm.preset("v1"), chatglm.preset("v1", id_offset=20000), "for id_offset=0"),
        (chatglm.preset("v2", phase="eval"), chatglm.preset("v2"), "the config has phase='train'"),
        (chatglm.preset("v2"), cpm2.preset("lcsts"), "for recipe='chatglm'"),
        (cpm2.preset("lcsts"), cpm2.preset("lcsts", vocab="cn_en"), "for sentinel_ids="),
        (cpm2.preset("lcsts"), cpm2.preset("lcsts", prompt_len=4), "for soft_prompts=False"),
        (
            chatglm.preset("v2").replace(vocabulary="a"),
            chatglm.preset("v2").replace(vocabulary="b"),
            "another tokenizer",
        ),
    ],
)
def test_examples_loaded_for_another_config_are_refused(loaded, used, message):
    examples = Ragged.from_rows(Pairs.from_lists([[11]], [[21]]))
    examples.made_for = recipe_of(loaded).made_for()
    assert len(Loader(examples, loaded, 1)) > 0
    with pytest.raises(ValueError, match=message):
        Loader(examples, used, 1)


def test_seq_length_is_refused_for_pairs_and_a_state_that_had_it_resumes():
    pairs, config = Pairs.from_lists([[11]], [[21]]), chatglm.preset("v3", seq_length=1024)
    for use in (lambda: Loader(pairs, config, 1), lambda: glmjax.collate(config, pairs)):
        with pytest.raises(ValueError, match=r"seq_length=1024 is the width of conversations.*max_source_length"):
            use()
    loader = Loader(pairs, chatglm.preset("v3"), 1)
    state = loader.state(5)
    state["run"]["config.seq_length"] = 1024
    assert loader.resume(state) == 5


GPT = {"bert_prob": 0}
IDLE = [
    (glm, "base", GPT, {"bert_ratio": 0.3, "average_block_length": 9, "max_block_length": 2}),
    (glm, "base", GPT | {"full_rows": True}, {"bert_ratio": 0.3, "max_sentences": 3, "max_documents": 2}),
    (glm, "base", {}, {"gap_sentence_ratio": 0.5, "gpt_infill_prob": 1, "gpt_min_ratio": 0.9, "context_mask_range": 9}),
    (glm, "base", GPT | {"encoder_decoder": True}, {"random_position": True}),
    (glm, "base", GPT, {"block_mask_prob": 0.5, "context_mask_ratio": 0.5, "max_sentences": 2}),
    (glm, "base", {"masked_lm": True}, {"block_mask_prob": 0.5, "random_position": True, "max_sentences": 2}),
    (glm, "130B", {"gpt_prob": 0}, {"min_gmask_ratio": 0.9, "aggregate_gpt_sample": True}),
    (glm, "130B", {"gpt_prob": 1}, {"mask_ratio": 0.5, "average_block_length": 9, "single_span_prob": 1}),
    (causal, "megatron", {"eod_id": 1}, {"mask_pad_tokens": True}),
    (denoise, "t5", {}, {"max_infills": 3}),
    (chatglm, "v3", {"phase": "eval"}, {"seq_length": 99}),
    (chatglm, "v3", {"seq_length": 99}, {"max_source_length": 9, "max_target_length": 9}),
    (cpm2, "sogoulog", {}, {"add_target_post": True}),
]


@pytest.mark.parametrize(("recipe", "name", "mode", "idle"), IDLE)
def test_an_option_without_effect_is_refused(recipe, name, mode, idle):
    config = recipe.preset(name, **mode)
    for option, value in idle.items():
        with pytest.raises(ValueError, match=f"{option}={value} has no effect, since"):
            recipe.preset(name, **mode, **{option: value})
        with pytest.raises(ValueError, match=f"{option}={value} has no effect, since"):
            config.replace(**{option: value})


def test_a_state_resumes_without_an_idle_option():
    corpus, config = Corpus.from_lists([range(200, 300)]), glm.preset("base", seq_length=16, split="1")
    state = Loader(corpus, dataclasses.replace(config, gpt_min_ratio=0.9), 2).state(3)
    assert Loader(corpus, config, 2).resume(state) == 3
    with pytest.raises(ValueError, match=r"config\.bert_ratio was 0\.15"):
        Loader(corpus, config.replace(bert_ratio=0.3), 2).resume(state)


@pytest.mark.parametrize("stored", [True, False])
def test_a_state_from_before_line_breaks_ended_sentences(stored, tmp_path):
    now = glmjax.load_tokenizer(with_line_breaks(tmp_path))
    then = SimpleNamespace(vocabulary=Vocabulary(now.vocabulary.size, now.vocabulary.sentence_ends[1:]))

    def loader(text, source):
        corpus = Corpus.from_lists(now.encode([text * 20]))
        corpus.vocabulary = (then if stored else source).vocabulary
        options = {"special_ids": glm.SpecialIds.after(20), "seq_length": 16, "split": "1"}
        return Loader(corpus, glm.preset("base", tokenizer=source, **options), 2)

    assert loader("春风。", now).resume(loader("春风。", then).state(3)) == 3
    with pytest.raises(ValueError, match=r"config\.sentence_ends was"):  # its batches would differ
        loader("春风<n>", now).resume(loader("春风<n>", then).state(3))


def first_release(folder):
    own = tokenizer(folder, "</s>", "<mask>")
    corpus = corpus_of(own)
    corpus.vocabulary = Vocabulary.from_entry({"size": 5, "family": None, "sentence_ends": [4]})
    return corpus, own


@pytest.mark.parametrize("beside", [False, True])
def test_a_corpus_of_the_first_release_says_that_its_end_of_text_is_appended(beside, tmp_path):
    corpus, own = first_release(tmp_path)
    given = {"corpus": corpus, "tokenizer": own if beside else None, "seq_length": 8}
    with pytest.warns(UserWarning, match=r"the id 5 is appended.*only tokenizer=.*vocab_size=6") as said:
        config = causal.preset("megatron", **given)
    assert said[0].filename == __file__
    assert causal.preset("megatron", **given, vocab_size=6) == config
    assert causal.preset("megatron", **given, eod_id=0) == causal.preset("megatron", tokenizer=own, seq_length=8)


@pytest.mark.filterwarnings("ignore:the corpus does not record")
@pytest.mark.parametrize(("recipe", "name"), [(causal, "pangu"), (denoise, "t5"), (glm, "base"), (glm, "130B")])
def test_a_corpus_of_the_first_release_keeps_its_appended_ids(recipe, name, tmp_path):
    corpus, own = first_release(tmp_path)
    config = recipe.preset(name, corpus=corpus, tokenizer=own, seq_length=16)
    assert config == recipe.preset(name, corpus=corpus, seq_length=16)
    assert min(recipe_of(config).markers()) == 5
    assert len(Loader(corpus, recipe.preset(name, tokenizer=own, seq_length=16), 2, part="all")) > 0


def test_an_id_that_two_markers_share_shows_both():
    config = glm.preset("10B_chinese_longer", sentence_ends=[5])
    assert (config.ids.gMASK, config.ids.eop, TokenNames(config, None).token(50007)) == (50007, 50007, "[gMASK/eop]")
