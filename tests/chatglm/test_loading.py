"""From text and files to ChatGLM's examples."""

import csv
import json
import os
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Status, chatglm
from glmjax.chatglm import loading
from glmjax.chatglm.text import parse_messages
from glmjax.host.files import BadRecord, BadRecords
from tests.files.writers import write_mindrecord
from tests.reference import data

V1, V2, V3 = (chatglm.preset(name, max_source_length=32, max_target_length=16) for name in ("v1", "v2", "v3"))
TALK = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "好"}]


def write(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")
    return path


def texts(config, examples, number=0):
    pair = examples.take(np.array([number]))
    sides = pair.prompts[0, : pair.prompt_lengths[0]], pair.answers[0, : pair.answer_lengths[0]]
    return [chatglm.decode(config, None, ids) for ids in sides]


def test_templates():
    history = [["一", "二"]]
    assert chatglm.prompt_text(V1, "三") == chatglm.prompt_text(V3, "三") == "三"
    assert chatglm.prompt_text(V1, "三", history) == "[Round 0]\n问：一\n答：二\n[Round 1]\n问：三\n答："
    assert chatglm.prompt_text(V2, "三") == "[Round 1]\n\n问：三\n\n答："
    with pytest.raises(ValueError, match="give the turns as messages"):
        chatglm.prompt_text(V3, "三", history)


def test_a_table_and_json_lines_give_the_same_examples(tmp_path):
    config = chatglm.preset("v1")
    lines = write(tmp_path / "a.jsonl", [{"content": "007", "summary": "好", "history": [["一", "二"]]}])
    with open(tmp_path / "b.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([["In", "Out", "History"], ["007", "好", '[["一", "二"]]']])
    table = chatglm.load(tmp_path / "b.csv", config, columns={"prompt": "in", "answer": "out"})
    assert table.digest == chatglm.load(lines, config).digest
    assert texts(config, table) == [chatglm.prompt_text(config, "007", [["一", "二"]]), "好"]
    assert pickle.loads(pickle.dumps(table)).origin(0).endswith("b.csv, line 2")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"content": "问", "summary": " "}, "answer is blank"),
        ({"content": None, "summary": "答"}, "content is null"),
        ({"summary": "答"}, "no column 'prompt' or 'content'"),
        ({"content": ["问"], "summary": "答"}, "prompt must be text"),
        ({"content": "问", "summary": "答", "history": ["问", "答"]}, "history must be a list of"),
        ({"content": "问", "summary": "答", "history": "[" * 10**5}, "history must be a list"),
    ],
)
def test_a_bad_record_is_named_or_skipped_and_counted(tmp_path, record, cause):
    path = write(tmp_path / "a.jsonl", [{"content": "一", "summary": "二"}, record, {"content": "三", "summary": "四"}])
    with pytest.raises(BadRecord, match=f"a.jsonl, line 2: {cause}"):
        chatglm.load(path, V1)
    bad = BadRecords()
    examples = chatglm.load(path, V1, skip_bad=bad)
    assert (len(examples), bad.count, texts(V1, examples, 1)) == (2, 1, ["三", "四"])
    assert examples.origin(1).endswith("line 3")


def test_one_line_in_another_encoding_is_named(tmp_path):
    lines = ['{"content": "问题", "summary": "回答"}\n'.encode("gbk" if n == 97 else "utf-8") for n in range(1, 101)]
    (tmp_path / "a.jsonl").write_bytes(b"".join(lines))
    with pytest.raises(BadRecord, match=r"(?i)a\.jsonl, line 97: .*utf-8"):
        chatglm.load(tmp_path / "a.jsonl", V1)


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no"):
        chatglm.load(write(tmp_path / "a.jsonl", []), V1)


def test_loading_cuts_as_the_recipe_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "CHUNK", 2)
    prompts, answers = ["短", "长" * 500, "中" * 13], ["答" * 40, "好", "答" * 16]
    path = write(tmp_path / "a.jsonl", [{"prompt": p, "response": a} for p, a in zip(prompts, answers, strict=True)])
    pairs = chatglm.load(path, V2).take(np.array([0, 1, 2, -1]))
    loaded, direct = glmjax.collate(V2, pairs), glmjax.collate(V2, chatglm.encode(V2, None, prompts, answers))
    assert pairs.prompts.shape == (4, 30)
    jax.tree.map(np.testing.assert_array_equal, jax.device_get(loaded)[:3], jax.device_get(direct))
    assert loaded.status.tolist() == [Status.CUT, Status.CUT, Status.OK, Status.FILLER]
    assert chatglm.decode(V2, None, loaded.tokens[1]).endswith("长\n\n答：好")
    assert not loaded.weights[3].any()


def test_evaluation_needs_no_answers(tmp_path):
    config = V1.replace(phase="eval")
    assert texts(config, chatglm.load(write(tmp_path / "a.jsonl", [{"content": "问"}]), config)) == ["问", ""]
    with pytest.raises(ValueError, match="training needs answers"):
        chatglm.encode(V1, None, ["问"])


def test_conversations(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"Messages": [*TALK, TALK[0], TALK[1] | {"loss": False}]}])
    talk = chatglm.load(path, V3).take(np.array([0]))
    assert chatglm.decode(V3, None, talk.tokens[talk.replies]) == "<64796>\n好"
    config = V3.replace(phase="eval")
    prompt = "<64795>\n你好<64796>\n好<64795>\n你好<64796>"
    assert texts(config, chatglm.load(path, config)) == [prompt, "\n好"]
    with pytest.raises(ValueError, match="use the preset v3 or v4"):
        chatglm.load(path, V2)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"messages": TALK[:1]}, "no assistant message"),
        ({"messages": [{"role": "asistant", "content": ""}]}, "Did you mean 'assistant'"),
        ({"messages": [TALK[1] | {"loss": "false"}]}, "loss must be true or false"),
        ({"messages": [TALK[1] | {"tool_calls": [{}]}]}, "would be lost"),
        ({"messages": TALK, "tools": [{}]}, "would be lost"),
    ],
)
def test_a_bad_conversation_is_named(tmp_path, record, cause):
    with pytest.raises(BadRecord, match=f"line 2: .*{cause}"):
        chatglm.load(write(tmp_path / "a.jsonl", [{"messages": TALK}, record]), V3)


words = st.sampled_from(["role", "content", "loss", "metadata", "user", "assistant", ""])
values = st.recursive(
    words | st.none() | st.booleans() | st.integers(), lambda v: st.lists(v) | st.dictionaries(words, v)
)


@given(values, st.dictionaries(words, values))
def test_any_json_is_parsed_or_refused(value, changes):
    for messages in (value, [TALK[1] | changes]):
        try:
            parsed = parse_messages(messages)
        except ValueError as error:
            assert "message" in str(error) or "role" in str(error)
        else:
            for message, written in zip(parsed, messages, strict=True):
                assert isinstance(text := written.get("content") or "", list) or message.content == text


@pytest.mark.parametrize(("config", "model"), [(V1, "ice_text.model"), (V2, "tokenizer.model")])
def test_advertisegen_runs_end_to_end(config, model):
    path, tokenizer = data("chatglm/adgen_dev_400.jsonl"), glmjax.load_tokenizer(data(f"chatglm/{model}"))
    records = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    config = config.replace(max_source_length=128, max_target_length=256)
    loader = glmjax.Loader(chatglm.load(path, config, tokenizer), config, len(records), order="sequential")
    batch = jax.device_get(glmjax.collate(config, *loader[0]))
    batch.check()
    for row in range(0, len(records), 37):
        answer = chatglm.decode(config, tokenizer, batch.targets[row][batch.weights[row] > 0])
        assert answer == tokenizer.decode(tokenizer.encode([records[row]["summary"]])[0])
    code = "if a:\n\tb\n    c"
    pair = chatglm.encode(config, tokenizer, [""], [code])
    assert chatglm.decode(config, tokenizer, pair.answers[0, : pair.answer_lengths[0]]) == code
    with pytest.raises(ValueError, match="is the tokenizer of ChatGLM version"):
        chatglm.load(path, V2 if config.version == 1 else V1, tokenizer)


def test_finished_rows_load_too():
    examples = chatglm.load(data("mindrecord/chatglm"), V1)
    assert examples.origin(0).endswith("train.mindrecord, row 1")


def test_a_pipe_and_a_glob_lose_no_example(tmp_path):
    data = b'{"prompt": "a", "answer": "b"}\n' * 3
    (tmp_path / "a.jsonl").write_bytes(data)
    assert len(chatglm.load(tmp_path.glob("*.jsonl"), V1)) == 3
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    assert len(chatglm.load(f"/dev/fd/{reading}", V1)) == 3
    os.close(reading)


def test_finished_rows_refuse_the_options_of_text_files(tmp_path):
    batch = glmjax.collate(V2, glmjax.Pairs.from_lists([[11]], [[21]]))
    row = {"input_ids": np.asarray(batch.tokens[0]), "labels": np.where(batch.weights, batch.targets, -100)[0]}
    path = write_mindrecord(tmp_path / "a.mindrecord", [row])
    assert len(chatglm.load(path, V2, encoding="utf-8", format="mindrecord", names=None)) == 1
    for name, value in {"encoding": "gbk", "quoted": False, "colums": {"labels": "y"}}.items():
        with pytest.raises(TypeError, match=f"{name}=.* does not apply to MindRecord rows"):
            chatglm.load(path, V2, **{name: value})
