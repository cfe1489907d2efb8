"""Records of other shapes, GLM-4's template for pairs, and cuts that take the oldest turns first."""

import json
import pickle
import warnings

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Status, chatglm
from glmjax.chatglm import loading
from glmjax.host.cuts import CutWarning
from glmjax.host.files import BadRecord
from glmjax.interop import to_numpy
from tests.reference import data

pytestmark = pytest.mark.filterwarnings("ignore::glmjax.host.cuts.CutWarning")
V1, V2, V3, V4 = (chatglm.preset(f"v{n}", max_source_length=48, max_target_length=8) for n in (1, 2, 3, 4))
HISTORY = [["q1", "a1"], ["q2", "a2"], ["q3", "a3"]]
ASKED = {"prompt": "why", "response": "so", "history": HISTORY}


def talk(*texts, system=None):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + messages}


def built(config, examples):
    return jax.device_get(glmjax.collate(config, examples.take(np.arange(len(examples)))))


def spelled(config, ids):
    """Return text with each role as its initial, in capitals."""
    ids = np.trim_zeros(np.where(np.equal(ids, config.pad_id), 0, ids), "b")
    # GLM-4's end token is also the user's role, so only the last one goes.
    text = chatglm.decode(config.replace(eos_id=config.pad_id), None, ids[:-1] if ids[-1] == config.eos_id else ids)
    for id_, initial in zip(config.role_ids, "SUAO", strict=False):
        text = text.replace(f"<{id_}>", initial)
    return text


def rows(config, records):
    examples = chatglm.load(records, config)
    held = examples.take(np.arange(len(examples)))
    ids, lengths = (held.prompts, held.prompt_lengths) if hasattr(held, "prompts") else (held.tokens, held.lengths)
    return [spelled(config, row[:length]) for row, length in zip(ids, lengths, strict=True)]


def test_a_v4_pair_is_the_conversation_of_its_two_messages():
    pair = built(V4, chatglm.load([{"prompt": "Hi", "response": "Hello"}], V4))
    user, assistant = V4.role_ids[1:3]
    hi, hello = glmjax.load_tokenizer().encode(["\nHi", "\nHello"])
    assert pair.tokens[0, : pair.lengths[0]].tolist() == [151331, 151333, user, *hi, assistant, *hello, user]
    whole, encoded = built(V4, chatglm.load([talk("Hi", "Hello")], V4)), chatglm.encode(V4, None, ["Hi"], ["Hello"])
    for other in (whole, glmjax.collate(V4, encoded)):
        assert (other.tokens == pair.tokens).all() and (other.weights == pair.weights).all()
    cut = built(V4, chatglm.load([{"prompt": "x" * 99, "response": "so"}], V4))
    assert spelled(V4, cut.tokens[0]) == "U\n" + "x" * 43 + "A\nso"


def test_other_shapes(monkeypatch):
    alpaca = {"instruction": "Add.", "input": "2, 3", "output": "5"}
    assert rows(V1, [alpaca, talk("Hi", "Yes"), {"prompt": "a", "completion": "b"}]) == ["Add.\n2, 3", "Hi", "a"]
    assert rows(V3, [alpaca]) == ["Add.\n2, 3"]
    monkeypatch.setattr(loading, "CHUNK", 1)
    mixed = [alpaca, alpaca | {"system": "x", "history": HISTORY[:1]}, alpaca]
    assert rows(V3, mixed) == ["U\nAdd.\n2, 3A\n5", "S\nxU\nq1A\na1U\nAdd.\n2, 3A\n5", "U\nAdd.\n2, 3A\n5"]


def reply(**more):
    return {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes", **more}]}


@pytest.mark.parametrize(
    ("config", "record", "cause"),
    [
        (V2, ASKED | {"system": "x"}, "has no system message"),
        (V2, talk("a", "b", "c", "d"), "learns only the last reply"),
        (V1, reply(metadata="tool"), "without metadata"),
        (V4, reply(reasoning_content="Hm."), "has reasoning, which would be lost"),
        (V4, reply(function_call={"name": "f"}), "has tool_calls, which would be lost"),
        (V4, reply(weight=0.5), "take only 0 and 1"),
        (V3, reply() | {"chat_template_kwargs": {"a": 1}}, "chat_template_kwargs"),
        (V3, reply() | {"rejected_response": "No"}, "ranks several answers"),
        (V3, {"input_ids": [5, 6], "labels": [-100, 6]}, "holds ready ids"),
    ],
)
def test_what_a_version_cannot_express_is_refused(config, record, cause):
    with pytest.raises(BadRecord, match=f"record 2: .*{cause}"):
        chatglm.load([reply(), record], config)


@pytest.mark.parametrize("config", [V1, V2, V2.replace(phase="eval")])
def test_a_history_loses_its_oldest_rounds(config):
    prompts = [chatglm.prompt_text(config, "why", HISTORY[start:]) for start in range(4)]
    markers = config.max_source_length - config.limits["prompt_lengths"]
    for limit in range(len(prompts[-1]), len(prompts[0]) + 1):
        narrow = config.replace(max_source_length=limit + markers)
        assert rows(narrow, [ASKED]) == [next(each for each in prompts if len(each) <= limit)]


def test_cut_rows_are_flagged_reported_mixed_and_packed():
    short = ASKED | {"history": HISTORY[:1]}
    with pytest.warns(CutWarning, match="^1 of 2 examples .* max_source_length=91 would keep"):
        examples = chatglm.load([short, ASKED], V2)
    assert built(V2, examples).status.tolist() == [0, Status.CUT]
    with warnings.catch_warnings(action="error"):
        chatglm.load([ASKED], V2.replace(max_source_length=91))
    for length in (91, 40):
        with pytest.raises(ValueError, match="were chosen for another max_source_length"):
            glmjax.Loader(examples, V2.replace(max_source_length=length), 1)
    mixture = glmjax.Mixture({"whole": chatglm.load([short], V2), "cut": chatglm.load([ASKED], V2)})
    for pack in (None, 64):
        loader = glmjax.Loader(mixture, V2, 2, pack=pack)
        expected = [Status.CUT * (row[0].source == "cut") for row in loader.origins(0)]
        assert glmjax.collate(V2, *loader[0]).status.tolist() == expected and any(expected)


def test_encode_keeps_the_question_too():
    batch = glmjax.collate(V2, chatglm.encode(V2, None, ["why", "x" * 29], ["so", "so"], [HISTORY] * 2))
    assert spelled(V2, batch.tokens[0]) == chatglm.prompt_text(V2, "why", HISTORY)[-46:] + "so"
    assert spelled(V2, batch.tokens[1]) == chatglm.prompt_text(V2, "x" * 29) + "so"
    assert batch.has(Status.CUT).all()


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_a_conversation_loses_its_oldest_turns(version):
    record = talk("q1", "a1", "q2", "a2", "q3", "a3", system="s")
    kept = {30: "S\nsU\nq1A\na1U\nq2A\na2U\nq3A\na3", 29: "S\nsU\nq2A\na2U\nq3A\na3", 14: "S\nsU\nq3A\na3"}
    for width, text in kept.items():
        assert rows(chatglm.preset(version, seq_length=width), [record]) == [text]
    config = chatglm.preset(version, seq_length=14)
    batch = built(config, chatglm.load([record], config))
    assert batch.status.tolist() == [Status.CUT] and spelled(config, batch.targets[batch.weights > 0]) == "\na3"
    assert (
        glmjax.collate(config, chatglm.encode_conversations(config, None, [record["messages"]])).tokens == batch.tokens
    ).all()
    questions = [talk("x" * size, "yz") for size in range(1, 12)]
    batch = built(config, examples := chatglm.load(questions, config))
    assert spelled(config, batch.targets[-1][batch.weights[-1] > 0]) == "\ny"
    assert examples.left_out == {"with nothing to learn": 11 - len(examples)}


def test_what_is_left_out_is_counted():
    config = chatglm.preset("v3", seq_length=16)
    records = [reply(), reply(weight=0), reply() | {"label": False}, talk("x" * 40, "y"), talk("x", "y" * 40)]
    with pytest.warns(CutWarning, match="^1 of 2 .* 3 examples are left out: 2 with nothing .* seq_length=48$"):
        examples = chatglm.load(records, config)
    assert pickle.loads(pickle.dumps(examples)).left_out == {"with nothing to learn": 2, "labelled false": 1}
    assert examples.origin(1).endswith("record 5")
    assert chatglm.load(records, config.replace(overlong="drop")).left_out["too long"] == 2
    pairs = [ASKED, {"prompt": "a", "answer": "b" * 9}, {"prompt": "a", "answer": "b" * 8}]
    examples = chatglm.load(pairs, V2.replace(overlong="drop"))
    assert (len(examples), examples.origin(0)[-1], examples.left_out) == (1, "3", {"too long": 2})
    with pytest.raises(ValueError, match="holds no example: 1 example is left out"):
        chatglm.load([records[3]], config)
    with pytest.raises(ValueError, match="no room for a question beside the template; raise it above 19"):
        chatglm.load(pairs, V2.replace(max_source_length=19))


def test_evaluation_keeps_the_last_question_and_the_whole_reference():
    config, reference = V3.replace(phase="eval", max_source_length=16), "r" * 30
    records = [talk("q1", "a1", "q2", "a2", "why", reference), talk("q1", "a1", "why", "so", system="s" * 30)]
    batch = built(config, chatglm.load(records, config))
    assert [spelled(config, row) for row in batch.tokens] == ["U\nq2A\na2U\nwhyA", "S\nssssssU\nwhyA"]
    assert [spelled(config, row) for row in to_numpy(batch, "mindformers")["labels"]] == [f"\n{reference}", "\nso"]
    config = V1.replace(phase="eval")
    with warnings.catch_warnings(action="error"):
        batch = built(config, chatglm.load([{"prompt": "why", "answer": reference}], config))
    assert spelled(config, batch.extras["references"][0]) == reference and batch.status.tolist() == [0]


def test_kdconv_keeps_every_question():
    lines = data("cpm2/tasks/kdconv.jsonl").read_text(encoding="utf-8").splitlines()
    said = [[*turns] for each in map(json.loads, lines) if len(turns := each["history"].split("<eod>")) > 5]
    records = [{"history": [each[:2], each[2:4]], "prompt": each[4], "response": each[5]} for each in said]
    config, tokenizer = chatglm.preset("v2"), glmjax.load_tokenizer(data("chatglm/tokenizer.model"))
    batch = built(config, chatglm.load(records, config, tokenizer))
    assert batch.has(Status.CUT).all()
    for record, row in zip(records, batch.tokens, strict=True):
        assert f"问：{record['prompt']}\n\n答：" in chatglm.decode(config, tokenizer, row)
