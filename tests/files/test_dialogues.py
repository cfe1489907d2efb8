"""Records of every shape come out in one normal form, and a field that matters is used or refused."""

import csv
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmjax.host.dialogues import (
    MAX_ANSWERS,
    MAX_MESSAGES,
    Completion,
    Dialogue,
    Group,
    Tokenized,
    for_fine_tuning,
    read_examples,
)
from glmjax.host.dialogues.columns import FIELD_OF
from glmjax.host.files import BadRecord, BadRecords


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def shared(role, value):
    return {"from": role, "value": value}


def parts(role, **values):
    return said(role, [{"type": kind, "value": value} for kind, value in values.items()])


def read(record, **options):
    [(_, example)] = read_examples([record], **options)
    return example


S, Q1, A1 = said("system", "Be brief."), said("user", "Hi"), said("assistant", "Hello")
Q2, A2, BAD = said("user", "Add.\n2, 3"), said("assistant", "5"), said("assistant", "6")
TALK = [S, Q1, A1, Q2, A2]
SHAREGPT = [shared(role, each["content"]) for role, each in zip(["human", "gpt"] * 2, TALK[1:], strict=True)]
BEFORE = {"system": "Be brief.", "history": [["Hi", "Hello"]]}
ALPACA = {"instruction": "Add.", "input": "2, 3"} | BEFORE
TALKS = [
    {"messages": TALK, "id": 7, "source": "mine", "question_id": "q 1 of the first set of all", "grade": "easy"},
    {"Messages": [each | {"content": [{"type": "text", "text": c} for c in each["content"]]} for each in TALK]},
    {"messages": [each | {"tool_calls": None, "weight": None, "id": "m1"} for each in TALK], "prompt": "Hi"},
    {"conversations": SHAREGPT, "system": "Be brief.", "tools": ""},
    ALPACA | {"output": "5", "text": "Be brief. Hi Hello ### Add. ### 2, 3 ### 5"},
    {"question": "Add.", "context": "2, 3", "answer": 5} | BEFORE,
    {"content": "2, 3", "question": "Add.", "answer": "5", "label": "sums"} | BEFORE,
    {"query": "Add.\n2, 3", "response": "5", "history": TALK[:3]},
    {"messages": [S, Q2, A2], "history": [["Hi", "Hello"]]},
    {"messages": [parts(m["role"], text=m["content"]) | {"loss_weight": float(m in (A1, A2))} for m in TALK]},
    {
        "conversation": [{"human": "Hi", "assistant": "Hello"}, {"human": "Add.\n2, 3", "assistant": "5"}],
        "system": "Be brief.",
    },
]
FUNCTION = {"name": "add", "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}}}
TOOLS, CALL = [{"type": "function", "function": FUNCTION}], {"name": "add", "arguments": {"a": 2}}
CALLED = said("assistant", "", tool_calls=[{"type": "function", "function": CALL}])
RESULT, SPELLED = said("tool", "5"), json.dumps(CALL)
AS_TEXT = CALL | {"arguments": '{"a": 2}'}
CALLS = [
    {"messages": [Q2, said("assistant", None, tool_calls=[{"function": AS_TEXT}]), RESULT, A2], "tools": TOOLS},
    {
        "messages": [Q2, said("assistant", None, function_call=AS_TEXT), said("function", "5"), A2],
        "functions": [FUNCTION],
    },
    {
        "conversations": [SHAREGPT[2], shared("function_call", SPELLED), shared("observation", "5"), SHAREGPT[3]],
        "tools": json.dumps([FUNCTION]),
    },
    {"messages": [Q2, parts("assistant", tool_call=SPELLED), RESULT, A2], "tools": json.dumps(TOOLS)},
    {"messages": [Q2, said("tool_call", SPELLED), said("tool_response", "5"), A2], "tools": [json.dumps(TOOLS[0])]},
    {"messages": [said("system", "", tools=TOOLS), Q2, CALLED, said("observation", "5"), A2]},
]
WRONG = [*TALK[:-1], BAD]
PAIRS = [
    {"prompt": TALK[:-1], "chosen": [A2], "rejected": [BAD]},
    {"chosen": TALK, "rejected": WRONG},
    {"prompt": "Hi", "chosen": TALK, "rejected": WRONG, "messages": TALK, "score_chosen": 8.5},
    {"conversations": SHAREGPT[:3], "system": "Be brief.", "chosen": SHAREGPT[3], "rejected": shared("gpt", "6")},
    ALPACA | {"chosen": "5", "rejected": "6"},
    {"chosen_messages": TALK, "rejected_messages": WRONG},
    {"messages": TALK, "rejected_response": "6"},
    {"messages": TALK, "rejected_messages": WRONG},
    {"query": "Add.\n2, 3", "response": "5", "rejected_response": "6"} | BEFORE,
]
LAST = [Dialogue(each, [0, 0, 0, 0, 1], [], {}) for each in (TALK, WRONG)]
PLAIN = (Completion("2+3 =", " 5"), Completion("2+3 =", " 6"))
THOUGHT = Dialogue([Q1, A1 | {"reasoning_content": "Greet."}], [0, 1], [], {})
CASES = [
    *[(record, Dialogue(TALK, [0, 0, 1, 0, 1], [], {})) for record in TALKS],
    *[(record, Dialogue([Q2, CALLED, RESULT, A2], [0, 1, 0, 1], TOOLS, {})) for record in CALLS],
    *[(record, Group(tuple(LAST), (1, -1), 4, "pair")) for record in PAIRS],
    *[({"messages": [S, Q1, A1 | {key: 0}, Q2, A2]}, LAST[0]) for key in ("weight", "loss", "loss_weight")],
    *[({"messages": [Q1, A1 | {key: "Greet."}]}, THOUGHT) for key in ("reasoning_content", "reasoning", "thinking")],
    ({"messages": [Q1, parts("assistant", reasoning="Greet.", text="Hello")]}, THOUGHT),
    ({"question": "Hi", "reasoning": "Greet.", "answer": "Hello"}, THOUGHT),
    (
        {"conversations": [shared("human", "Hi"), shared("function_call", f"<think>Add.</think>\n{SPELLED}")]},
        Dialogue([Q1, CALLED | {"content": "<think>Add.</think>"}], [0, 1], [], {}),
    ),
    ({"prompt": TALK[:-1], "completion": [A2]}, LAST[0]),
    ({"messages": [Q1, A1], "chat_template_kwargs": {"x": 1}}, Dialogue([Q1, A1], [0, 1], [], {"x": 1})),
    ({"messages": TALK, "label": False}, Group((LAST[0],), (-1,), 4, "label")),
    ({"prompt": "2+3 =", "completion": " 5", "label": True}, Group(PLAIN[:1], (1,), 0, "label")),
    ({"prompt": "2+3 =", "completion": " 5"}, PLAIN[0]),
    ({"prompt": "2+3 =", "chosen": " 5", "rejected": " 6"}, Group(PLAIN, (1, -1), 0, "pair")),
    ({"chosen": "2+3 = 5", "rejected": "2+3 = 6"}, Group(PLAIN, (1, -1), 0, "pair")),
    ({"prompt": "2+3 =", "completions": [" 5", " 6"], "weights": [0.5, -2]}, Group(PLAIN, (0.5, -2), 0, "weighted")),
    ({"prompt": TALK[:-1], "completions": ["5", [BAD]], "weights": [1, 0]}, Group(tuple(LAST), (1, 0), 4, "weighted")),
]


def comparable(example):
    return type(example), example._replace(paired=False) if isinstance(example, Dialogue) else example


@pytest.mark.parametrize("form", ["records", "jsonl", "csv"])
def test_one_source_of_all_shapes(form, tmp_path):
    records = [{key.lower(): cell for key, cell in each.items()} if form == "csv" else each for each, _ in CASES]
    source = records if form == "records" else tmp_path / f"all.{form}"
    if form == "jsonl":
        source.write_text("\n".join(map(json.dumps, records)))
    elif form == "csv":
        with source.open("w", newline="") as file:
            table = csv.DictWriter(file, list({key: None for each in records for key in each}))
            table.writeheader()
            table.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in r.items()} for r in records)
    for (record, found), (_, expected) in zip(read_examples(source), CASES, strict=True):
        assert comparable(found) == comparable(expected), record.origin


def test_parquet_loses_the_nulls_that_it_gives_absent_keys(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    other = {"name": "say", "parameters": {"type": "object", "properties": {"word": {"type": "string"}}}}
    call = {"type": "function", "function": {"name": "say", "arguments": {"word": "x"}}, "id": "c1"}
    records = [
        {"messages": [Q2, CALLED, RESULT, A2], "tools": TOOLS},
        {
            "messages": [Q1, CALLED | {"tool_calls": [call]}, RESULT | {"tool_call_id": "c1"}, A1 | {"weight": 0.5}],
            "tools": [{"type": "function", "function": other}],
        },
        {"prompt": "Hi", "answer": "Hello"},
    ]
    columns = {key: [each.get(key) for each in records] for key in ("prompt", "answer", "messages", "tools")}
    parquet.write_table(arrow.table(columns), tmp_path / "a.parquet")
    found = [each for _, each in read_examples(tmp_path / "a.parquet")]
    assert found == list(map(read, records))
    assert found[1].messages[1:3] == records[1]["messages"][1:3] and found[1].weights == [0, 1, 0, 0.5]


def test_parallel_calls_join_their_reply():
    messages = [Q2, said("assistant", "Wait."), said("tool_call", SPELLED), said("tool_call", SPELLED)]
    assert read({"messages": messages}).messages == [
        Q2,
        said("assistant", "Wait.", tool_calls=CALLED["tool_calls"] * 2),
    ]


def test_an_answer_may_have_several_messages():
    other = said("tool", "6")
    for record in ({"prompt": [Q2]}, {}):
        before = [] if record else [Q2]
        group = read(record | {"chosen": [*before, CALLED, RESULT, A2], "rejected": [*before, CALLED, other, BAD]})
        assert group.shared == 1 and [each.weights for each in group.answers] == [[0, 1, 0, 1]] * 2


def test_ready_ids():
    record = {"input_ids": [5, 6, 7, 0], "labels": [-100, 6, 7, -100], "attention_mask": [1, 1, 1, 0]}
    for each in (record, record | {"messages": TALK}):
        found = read(each)
        assert isinstance(found, Tokenized) and (found.ids.tolist(), found.loss_mask.tolist()) == ([5, 6, 7], [0, 1, 1])
    assert read(record | {"messages": TALK}, ids=False).messages == TALK
    assert read({"input_ids": [5, 6], "position_ids": [0, 1], "seq_lengths": [2]}).loss_mask is None


QA = {"question": "Hi", "answer": "Hello"}
PROSE = "The mill stands by the river, as it always has."


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (QA | {"article": "Short."}, "'article' would be lost.*--column input=article"),
        (QA | {"story": PROSE}, "'story' would be lost"),
        (QA | {"故事": "磨坊一直立在河边，谁也说不清有多久。"}, "'故事' would be lost"),
        (QA | {"A": 1, "B": 2}, "'A' would be lost"),
        (QA | {"choices": ["Hello", "No"]}, "'choices' would be lost"),
        (QA | {"input": "one", "context": "two"}, "'context' would be lost"),
        (QA | {"prompt": "Another."}, "'question' would be lost"),
        (QA | {"weight": 0}, "'weight' would be lost"),
        (QA | {"label": 0}, "--column label=label"),
        ({"question": "Hi", "answer": " "}, "answer is blank"),
        ({"messages": TALK, "images": ["a.png"]}, "'images' would be lost"),
        ({"messages": TALK, "system": "Be long."}, "'system' would be lost"),
        ({"messages": TALK, "answer": "Seven."}, "'answer' would be lost"),
        ({"messages": [said("user", [{"type": "image_url", "image_url": {"url": "a.png"}}])]}, "'image_url'"),
        ({"messages": [said("user", [{"type": "text", "text": "a", "loss_weight": 0}])]}, "text or value alone"),
        ({"messages": [Q1, A1 | {"train": False}]}, "a message has 'train'"),
        ({"messages": [Q1, A1 | {"weight": 1, "loss": False}]}, "two different values for its weight"),
        ({"messages": [Q1, A1 | {"weight": -1}]}, "a number from 0"),
        ({"messages": [Q1 | {"loss": True}, A1]}, "only the assistant's messages can be learnt"),
        ({"messages": [said("function_call", "add(2)")]}, "in JSON"),
        ({"messages": [said("function_call", '{"name": "f", "arguments": "[1]"}')]}, "must be one object"),
        ({"messages": '[{"role": "user", "content": "\\ud83d"}]'}, "half of a character"),
        ({"messages": "[" + "{}," * MAX_MESSAGES + "{}]"}, "100,000 messages"),
        ({"chosen": TALK}, "rejected is blank"),
        ({"chosen": [Q1, A1], "rejected": [Q2, A1]}, "must share a prompt"),
        ({"prompt": [Q2], "chosen": [Q1, A1], "rejected": [Q1, A2]}, "another prompt"),
        ({"prompt": "a", "completions": ["b", "c"], "weights": [1]}, "a number for each of 2"),
        ({"prompt": "a", "completions": ["b"] * (MAX_ANSWERS + 1)}, "1 to 1,024 answers"),
        ({"input_ids": [5, 6], "label": False}, "'label' would be lost"),
        ({"input_ids": [5, 6, 7, 8], "seq_lengths": [2, 2]}, "'seq_lengths' would be lost"),
        ({"input_ids": [5, 6, 7, 8], "position_ids": "[0, 1, 0, 1]"}, "'position_ids' would be lost"),
        ({"messages": TALK, "enable_thinking": False}, "into the record's chat_template_kwargs"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_would_be_lost_is_refused(record, cause):
    bad = BadRecords()
    assert [place.line for place, _ in read_examples([QA, record, QA], skip_bad=bad)] == [1, 3]
    assert bad.errors[0].line == 2 and re.search(cause, bad.errors[0].cause)


def test_columns_rename_and_pass_over():
    plain = Dialogue([Q1, A1], [0, 1], [], {}, paired=True)
    assert read(QA | {"article": PROSE}, columns={"article": ""}) == plain
    assert read({"q": "Hi", "a": "Hello", "story": PROSE}, columns={"prompt": "q", "answer": "a"}) == plain
    assert read({"prompt": "Hi", "chosen": "Hello", "rejected": "No"}, columns={"answer": "chosen"}) == plain
    assert read({"prompt": "Hi", "completion": "Hello"}, columns={"instruction": "prompt"}) == plain
    assert read({"messages": [Q1, A1 | {"train": True}]}, columns={"train": ""}).messages == [Q1, A1]
    assert read({"question": "Add.", "article": "2, 3", "answer": "5"}, columns={"input": "article"}).messages[0] == Q2
    assert read(TALKS[4], columns={"prompt": "instruction", "answer": "output"}).messages == TALK
    assert read(QA | {"label": 0}, columns={"label": "label"}).weights == (-1,)
    with pytest.raises(BadRecord, match="no column 'prompt'"):
        read({"q": "Hi", "a": "Hello"})


def test_fine_tuning_takes_no_bad_answer():
    assert for_fine_tuning(read({"messages": TALK, "label": True})) == LAST[0]
    assert for_fine_tuning(read({"messages": TALK, "label": False})) is None
    with pytest.raises(ValueError, match="ranks several answers"):
        for_fine_tuning(read(PAIRS[6]))


WORDS = ["role", "content", "from", "value", "type", "text", "user", "assistant", "system", "tool_call", "tool_calls"]
words = st.sampled_from([*WORDS, "function", "name", "arguments", "weight", "tools", "human", "metadata", ""])
cells = st.recursive(
    words | st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from([TALK, [A2], Q1, CALLED, TOOLS, SPELLED]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=150)
@given(st.sampled_from(CASES), st.dictionaries(st.sampled_from(list(FIELD_OF)), cells, max_size=2), st.booleans())
def test_any_record_is_read_or_refused(case, changes, answered):
    bad = BadRecords()
    found = [each for _, each in read_examples([case[0] | changes], answered=answered, skip_bad=bad)]
    assert len(found) + bad.count == 1
    for each in found[0].answers if found and isinstance(found[0], Group) else found:
        if isinstance(each, Dialogue):
            for message, weight in zip(each.messages, each.weights, strict=True):
                assert isinstance(message["content"], str) and (message["role"] == "assistant" or not weight)
