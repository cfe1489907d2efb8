"""The CPM-2 recipe: prompts, masks, packing, reading and refusals."""

import dataclasses
import json
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Status, cpm2
from glmjax.host.files import BadRecord, BadRecords
from glmjax.interop import to_numpy
from tests.tasks.helpers import write_lines

BUILTIN, S0, S1 = glmjax.load_tokenizer(), 26050, 26051
POEM = {"translation": "月光", "choices": ["床前", "白日"], "answer": 1}


def test_soft_prompts_lengthen_only_the_encoder_and_embed_from_their_own_table():
    config = cpm2.preset("lcsts", prompt_len=3, add_target_post=False)
    batch = glmjax.collate(config, cpm2.Parts.from_lists([[[11, 12, 13, 14]]], [[21]]))
    assert batch.encoder_tokens.tolist() == [[-1, -2, -3, 11, 12, 13, 14]]
    shapes = [mask.dense().shape[1:] for mask in (batch.encoder_mask, batch.mask, batch.cross_mask)]
    assert shapes == [(7, 7), (2, 2), (2, 7)]
    embed, words, prompts = jax.jit(cpm2.embed), np.arange(14.0)[:, None], 100 + np.arange(2.0)[:, None]
    np.testing.assert_equal(
        np.ravel(embed(batch.encoder_tokens, words, prompts)), [100, 101, np.nan, 11, 12, 13, np.nan]
    )


def test_cuts_keep_prompts_and_markers_and_any_id_is_text():
    config = cpm2.preset("lcsts", prompt_len=2, ratio_list=[0.5, 0, 0.5], max_enc_len=6, max_dec_len=5)
    pairs = glmjax.Pairs.from_lists([range(100, 200), [5, S0]], [range(200, 300), [S1, 5]])
    batch = glmjax.collate(config, pairs)
    assert batch.encoder_tokens.tolist() == [[-1, 100, 101, 102, 103, -2], [-1, 5, S0, -2, 5, 5]]
    assert batch.tokens.tolist() == [[1, S0, 200, 201, 202], [1, S0, S1, 5, 5]]
    assert batch.targets.tolist() == [[S0, 200, 201, 202, S1], [S0, S1, 5, S1, 5]]
    assert batch.weights.tolist() == [[1] * 5, [1, 1, 1, 1, 0]]
    assert batch.status.tolist() == [Status.CUT, 0]
    assert not to_numpy(batch, "cpm2")["dec_attention_mask"][0, 0, 0, 4]  # in this trainer 1 allows
    packed = glmjax.collate(config, glmjax.pack(config, pairs, 12))
    assert sorted(packed.encoder_tokens[0, :10].tolist()) == [-2, -2, -1, -1, 5, 100, 101, 102, 103, S0]


IDS = st.lists(st.integers(0, 99), max_size=6)
CHOICES = st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=3), min_size=1, max_size=4)
WOVEN = cpm2.preset(
    "ccpm", prompt_len=12, ratio_list=[0.5, 0, 0.5], mask_prompt2token=True, add_target_post=True, enc_limit=24
)


def woven(choices, text):
    """Weave as the manual says, with lists."""
    prompts = [-number - 1 for number in range(12)]
    ids = prompts[3 * len(choices) : 6]
    for number, choice in enumerate(choices):
        ids += prompts[3 * number : 3 * number + 3] + choice
    ids += [18, *text, *prompts[6:]]
    while len(ids) > 24:
        del ids[max(index for index, id_ in enumerate(ids) if id_ >= 0)]
    return ids


@given(st.lists(st.tuples(CHOICES, IDS, IDS), min_size=6, max_size=6))
def test_packed_examples_equal_unpacked_ones_and_see_no_other(examples):
    parts = [[*choices, *[[]] * (4 - len(choices)), text] for choices, text, _ in examples]
    rows = cpm2.Parts.from_lists(parts, [answer for *_, answer in examples], length=18)
    alone = jax.device_get(glmjax.collate(WOVEN, rows))
    packed = glmjax.pack(WOVEN, rows, (64, 20), rows=6)
    widen = {
        name: np.pad(ids, [(0, 0), (0, 64 - ids.shape[1])])
        for name in rows.RAGGED
        if (ids := getattr(packed.examples, name)) is not None and ids.shape[1] < 64
    }
    packed = jax.device_get(
        glmjax.collate(WOVEN, dataclasses.replace(packed, examples=dataclasses.replace(packed.examples, **widen)))
    )
    masks = [[np.asarray(m.dense()) for m in (b.encoder_mask, b.mask, b.cross_mask)] for b in (alone, packed)]
    segments, numbers = (np.asarray(packed.encoder_segments), np.asarray(packed.segments)), packed.extras["idx"]
    assert sorted(numbers[numbers >= 0]) == list(range(6))
    assert not (packed.status & Status.BAD_LENGTH).any()
    for row, slot in np.argwhere(numbers >= 0):
        number = numbers[row, slot]
        source, target = (np.flatnonzero(each[row] == slot + 1) for each in segments)
        assert packed.encoder_tokens[row, source].tolist() == woven(*examples[number][:2])
        assert packed.targets[row, target].tolist() == [S0, *examples[number][2], S1]
        for name, index in (
            ("encoder_tokens", source),
            ("encoder_positions", source),
            ("tokens", target),
            ("positions", target),
            ("weights", target),
        ):
            assert getattr(packed, name)[row, index].tolist() == getattr(alone, name)[number, : len(index)].tolist()
        for one, many, (queries, keys) in zip(
            *masks, [(source, source), (target, target), (target, source)], strict=True
        ):
            own = one[number, : len(queries), : len(keys)]
            assert np.array_equal(many[row][np.ix_(queries, keys)], own)
            assert many[row, queries].sum() == own.sum()


def test_evaluation_counts_each_example_once_at_one_shape(tmp_path):
    config = cpm2.preset("lcsts", split="dev")
    write_lines(tmp_path / "train.jsonl", {"text": "雨", "summary": "雨"})
    write_lines(tmp_path / "dev.jsonl", *({"text": "雨" * n, "summary": "晴"} for n in range(1, 11)))
    examples = pickle.loads(pickle.dumps(cpm2.load(tmp_path, config)))
    loaders = [glmjax.Loader(examples, config, 4, rank=rank, world_size=2) for rank in range(2)]
    batches = [glmjax.collate(config, rows) for loader in loaders for rows, _ in loader]
    batch = jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)
    assert sorted(batch.extras["idx"]) == [-1, -1, *range(10)]
    assert (batch.has(Status.FILLER) == (batch.extras["idx"] < 0)).all()
    assert (batch.weights.any(1) == (batch.extras["idx"] >= 0)).all()


def test_a_tenth_task_reads_a_table_and_can_be_redefined(tmp_path, monkeypatch):
    task = {"segments": ["{a}", "{b}"], "plain": ["问：", 1, cpm2.Token("、"), 2], "answer": cpm2.Pick("y", {1: "是"})}
    monkeypatch.setitem(cpm2.TASKS, "own", cpm2.Task(**task))
    (path := tmp_path / "a.csv").write_text("A,b,label\n007,{y},1\n", encoding="utf-8")
    config = cpm2.preset("own", tokenizer=BUILTIN)
    rows = cpm2.load(path, config, columns={"y": "label"}).take([0])
    assert (BUILTIN.decode(rows.text[0]), BUILTIN.decode(rows.answers[0, :1])) == ("问：007、{y}", "是")
    monkeypatch.setitem(cpm2.TASKS, "own", cpm2.Task(**task, post=False))
    assert cpm2.preset("own", tokenizer=BUILTIN) != config


def test_a_mixture_has_the_widths_of_its_widest_sources(tmp_path):
    config = cpm2.preset("lcsts")
    files = [write_lines(tmp_path / f"{n}.jsonl", {"text": "雨" * n, "summary": "晴" * (9 - n)}) for n in (2, 7)]
    rows, _ = glmjax.Loader(glmjax.Mixture([cpm2.load(file, config) for file in files]), config, 2)[0]
    batch = jax.eval_shape(glmjax.collate, config, rows)
    assert (batch.encoder_tokens.shape, batch.tokens.shape) == ((2, 7), (2, 9))


def test_rules_that_leave_rows_out_are_counted(tmp_path):
    titles = [("甲", "乙"), ("甲 乙", "甲\u3000乙"), ("甲", "乙" * 150)]
    path = write_lines(tmp_path / "a.jsonl", *({"query": "雨", "pos_doc": a, "neg_doc": b} for a, b in titles))
    with pytest.warns(UserWarning, match="left out 1 for two equal titles, 1 for more than 150 ids"):
        examples = cpm2.load(path, cpm2.preset("sogoulog", ratio=1))
    assert (len(examples), sum(examples.skipped.values())) == (1, 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": 2}, "one of the 2 choices"),
        ({"answer": True}, "must be one of 0, 1, 2.* got 'true'"),
        ({"choices": ["床"] * 5}, "1 to 4 choices, got 5"),
        ({"choices": "床前"}, "choices must be a list"),
        ({"choices": ["床", None]}, "in choices, item is missing"),
        ({"translation": ["月"]}, "translation must be text"),
        ({"translation": "\ud800"}, "surrogate|character"),
    ],
)
def test_bad_records_are_named_or_counted(change, cause, tmp_path):
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, [POEM, POEM | change, POEM])))
    with pytest.raises(BadRecord, match=f"a.jsonl, line 2: .*({cause})"):
        cpm2.load(path, cpm2.preset("ccpm"))
    assert len(cpm2.load(path, cpm2.preset("ccpm"), skip_bad=(bad := BadRecords()))) == 2
    assert bad.count == 1


KEYS = st.sampled_from(["title", "tags", "feature", "desc", "question", "choice", "answer", "doc", "query", "query_id"])
JSON = st.recursive(
    st.none() | st.integers(0, 2) | st.text("雨x", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(st.sampled_from(["c3", "adgen", "sogoulog"]), JSON, JSON)
def test_any_json_is_an_example_or_a_clear_error(tmp_path, task, one, other):
    record = {"title": one, "feature": other, "desc": "雨", "query_id": 1, "query": one, "doc": other}
    record = [["雨"], [{"question": "雨", "choice": one, "answer": other}]] if task == "c3" else record
    (path := tmp_path / "a.json").write_text(json.dumps([record]))
    try:
        assert len(cpm2.load(path, cpm2.preset(task, split="test"))) >= 1
    except ValueError as error:
        assert "a.json" in str(error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt_lenght": 3}, "Did you mean 'prompt_len'"),
        ({"mask_token2prompt": True}, "set prompt_len too"),
        ({"prompt_len": 9, "max_enc_len": 9}, "no room for text"),
        ({"prompt_len": 9, "ratio_list": [0.5, 0.5, 0]}, r"\[before, 0, after\]"),
        ({"prompt_len": 9, "ratio_list": [0.5, 0, 0]}, "sum to 1"),
        ({"prompt_config": {"enc": {"prompt_len": 9}, "dec": {"prompt_len": 1}}}, "decoder takes no soft prompts"),
        ({"prompt_config": {"prompt_len": 9}}, "must be like"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cpm2.preset("math", **options)


def test_rows_and_tokenizers_that_do_not_suit_the_config_are_refused(tmp_path):
    with pytest.raises(TypeError, match="each a list of parts"):
        cpm2.Parts.from_lists([11, 12])
    rows = cpm2.Parts.from_lists([[[7]]], [[8]])
    with pytest.raises(ValueError, match="needs 2 parts"):
        glmjax.collate(cpm2.preset("lcqmc", prompt_len=4), rows)
    with pytest.raises(ValueError, match="cannot be packed"):
        glmjax.pack(cpm2.preset("lcqmc", do_infer=True), rows, 16)
    with pytest.raises(ValueError, match="takes 18 for ；"):
        cpm2.load(tmp_path, cpm2.preset("lcqmc", prompt_len=4, ratio_list=[1, 0, 0]))


@pytest.mark.parametrize("do_infer", [False, True])
def test_dtypes_do_not_depend_on_flags(do_infer):
    config, rows = WOVEN.replace(do_infer=do_infer), cpm2.Parts.from_lists([[[7], [8], [], [], [9]]], [[3]])
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        batch = jax.eval_shape(glmjax.collate, config, rows)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(batch)} == {"int32", "float32", "bool"}
