"""Replays the ChatGLM vectors, in the form that each trainer reads."""

import collections

import numpy as np
import pytest

import glmjax
from glmjax import chatglm
from glmjax.chatglm.text import Codec
from glmjax.interop import to_numpy
from tests.reference import data, vectors

MODELS = {1: "chatglm/ice_text.model", 2: "chatglm/tokenizer.model", 3: "chatglm/tokenizer.model"}
OPTIONS = ("phase", "max_source_length", "max_target_length", "ignore_pad_token_for_loss")


def tokenizer(version):
    return glmjax.load_tokenizer(data(MODELS[version]))


def by_config(cases):
    groups = collections.defaultdict(list)
    for case in cases:
        ids = {f"{name}_id": id_ for name, id_ in case["special"].items()}
        groups[chatglm.preset(f"v{case['version']}", **ids, **{name: case[name] for name in OPTIONS})].append(case)
    assert groups
    return groups.items()


def as_stored(columns, row):
    """Return one row of an export as the vectors spell it."""
    stored = {name: column[row].astype(int).tolist() for name, column in columns.items()}
    if np.ndim(stored.get("attention_mask")) == 3:
        stored["attention_mask"] = ["".join(map(str, query)) for query in stored["attention_mask"][0]]
    return stored


def from_ids(cases):
    return glmjax.Pairs.from_lists([case["prompt_ids"] for case in cases], [case["answer_ids"] for case in cases])


def hf_is_right(case):
    """THUDM's script drops empty sides, finds markers by value and, without the ignore flag, trains on the prompt."""
    sides = case["prompt_ids"], case["answer_ids"]
    plain = not set(case["special"].values()) & {*sides[0], *sides[1]}
    return "input_ids" in case["hf"] and all(sides) and plain and case["ignore_pad_token_for_loss"]


@pytest.mark.parametrize("name", ["train_ids", "eval_ids"])
def test_ids(name):
    for config, cases in by_config(vectors(f"chatglm/{name}")):
        batch = glmjax.collate(config, from_ids(cases))
        mindformers, p_tuning = to_numpy(batch, "mindformers"), to_numpy(batch, "chatglm-hf")
        for row, case in enumerate(cases):
            assert as_stored(mindformers, row) == case["right"], case["name"]
            if hf_is_right(case):
                ours = as_stored(p_tuning, row)
                if config.phase == "eval":  # the vectors hold the references unpadded
                    ours["labels"] = [id_ for id_ in ours["labels"] if id_ != -100]
                assert {column: ours[column] for column in case["hf"]} == case["hf"], case["name"]


def test_text():
    for config, cases in by_config(vectors("chatglm/text")):
        model, texts = tokenizer(config.version), [[case[side] for case in cases] for side in ("prompt", "answer")]
        kept = to_numpy(glmjax.collate(config, chatglm.encode(config, model, *texts)), "mindformers")
        pairs = chatglm.encode(config.replace(keep_cue=False), model, *texts)
        plain = to_numpy(glmjax.collate(config, pairs), "mindformers")
        for row, case in enumerate(cases):
            assert pairs.prompts[row, : pairs.prompt_lengths[row]].tolist() == case["prompt_ids"], case["name"]
            assert pairs.answers[row, : pairs.answer_lengths[row]].tolist() == case["answer_ids"], case["name"]
            assert as_stored(kept, row) == case.get("keep_cue", case["right"]), case["name"]
            assert as_stored(plain, row) == case["right"], case["name"]


@pytest.mark.parametrize("version", [1, 2])
def test_tokenize(version):
    cases, codec = vectors("chatglm/tokenize"), Codec(chatglm.preset(f"v{version}"), tokenizer(version))
    assert codec.ids([case["text"] for case in cases]) == [case[f"v{version}_ids"] for case in cases]


@pytest.mark.parametrize("version", [1, 2])
def test_history(version):
    cases, config = vectors("chatglm/history"), chatglm.preset(f"v{version}", phase="eval")
    queries, histories = [case["query"] for case in cases], [case["history"] for case in cases]
    pairs = chatglm.encode(config, tokenizer(version), queries, histories=histories)
    for row, case in enumerate(cases):
        assert chatglm.prompt_text(config, case["query"], case["history"]) == case[f"v{version}_prompt"]
        assert pairs.prompts[row, : pairs.prompt_lengths[row]].tolist() == case[f"v{version}_ids"]


def turns(case):
    return [(turn["ids"], turn["role"] == "assistant" and turn.get("loss", True)) for turn in case["turns"]]


def test_multiturn():
    for case in vectors("chatglm/multiturn"):
        config = chatglm.preset(f"v{case['version']}", seq_length=case["seq_length"])
        batch = glmjax.collate(config, chatglm.Conversations.from_lists([turns(case)]))
        expected = {name: case[name] for name in ("input_ids", "labels")}
        assert as_stored(to_numpy(batch, "mindformers"), 0) == expected, case["name"]


def test_multiturn_text():
    cases = [case for case in vectors("chatglm/multiturn") if case["version"] == 3]
    ours = chatglm.encode_conversations(chatglm.preset("v3"), tokenizer(3), [case["turns"] for case in cases])
    expected = chatglm.Conversations.from_lists(map(turns, cases))
    np.testing.assert_array_equal(ours.tokens, expected.tokens)
    np.testing.assert_array_equal(ours.replies, expected.replies)
