"""Which tokens are scored, and which templates and records are refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import chat
from glmjax.host.files import BadRecord, BadRecords
from tests.chat.models import CLOSED, SPECIALS, THINKING, Model, calls, rows, says, shown, talk

TOOLS = [{"type": "function", "function": {"name": "f"}}]
LISTED = '[{"type": "function", "function": {"name": "f"}}]'


def test_replies_are_scored_with_their_closing_token(closed, thinking):
    record = talk("a", "b", "c", "d")
    assert closed.show(record) == [
        "<|start|>user:a<|end|>;<|start|>assistant:«b<|end|>»;<|start|>user:c<|end|>;<|start|>assistant:«d<|end|>»;"
    ]
    assert thinking.show(record) == ["<s><|user|>a<|assistant|></think>«b<|user|>»c<|assistant|></think>«d<|user|>»"]
    assert thinking.show(record, replies="last", enable_thinking=True) == [
        "<s><|user|>a<|assistant|></think>b<|user|>c<|assistant|>«</think>d<|user|>»"
    ]


def test_a_reply_that_two_tokens_close_scores_both(tmp_path):
    model = Model(tmp_path, CLOSED.replace("<|end|>;", "{{ '</s>' if m.role == 'assistant' }}<|end|>"))
    assert model.show(talk("a", "b", "c", "d")) == [
        "<|start|>user:a<|end|><|start|>assistant:«b</s><|end|>»<|start|>user:c<|end|><|start|>assistant:«d</s><|end|>»"
    ]
    assert model.show(talk("a", "b"), phase="eval") == ["<|start|>user:a<|end|><|start|>assistant:b"]


def test_each_reply_takes_its_own_weight(metadata):
    record = talk(
        "a", says("assistant", "b", weight=0), "c", says("assistant", "d", weight=0.5), says("assistant", "e")
    )
    assert metadata.show(record) == ["<|user|>:a<|assistant|>:b<|user|>:c<|assistant|>«:d<|assistant|>»0.5«:e<|user|>»"]


def test_calls_are_scored_and_results_are_not(thinking, metadata):
    record = talk("a", calls("b", x=1), says("tool", "c"), calls(y="é"), tools=TOOLS)
    assert thinking.show(record) == [
        f"<s><|system|>{LISTED}<|user|>a"
        '<|assistant|></think>«b[{"name": "f", "arguments": {"x": 1}}]<|observation|>»c'
        '<|assistant|></think>«[{"name": "f", "arguments": {"y": "é"}}]<|observation|>»'
    ]
    assert metadata.show(record) == [
        f'<|system|>{LISTED}<|user|>:a<|assistant|>«:b<|assistant|>»«f:{{"x": 1}}<|observation|>»:c'
        '<|assistant|>«f:{"y": "é"}<|observation|>»'
    ]


@pytest.mark.parametrize(
    "reply", [says("assistant", "b", reasoning_content="r"), says("assistant", "<think>r</think>b")]
)
def test_reasoning_that_history_drops_gets_a_row_for_each_turn(thinking, reply):
    record = talk("a", reply, "c", "d")
    examples = thinking.load(talk("x", "y"), record, talk("x", "y"))
    assert shown(examples, thinking.tokenizer)[1:3] == [
        "<s><|user|>a<|assistant|><think>«r</think>b<|user|>»",
        "<s><|user|>a<|assistant|></think>b<|user|>c<|assistant|></think>«d<|user|>»",
    ]
    assert examples.record_starts.tolist() == [0, 1, 3, 4] and examples.origin(2).endswith("record 2")
    kept = ["<s><|user|>a<|assistant|><think>«r</think>b<|user|>»c<|assistant|></think>«d<|user|>»"]
    assert thinking.show(record, template_kwargs={"keep_thoughts": True}) == kept
    assert thinking.show(record | {"chat_template_kwargs": {"keep_thoughts": True}}) == kept


def test_think_tags_that_are_special_tokens_are_the_models_own(tmp_path):
    model = Model(tmp_path, THINKING, [*SPECIALS, "<think>", "</think>"])
    [(ids, _)] = rows(model.load(talk("<think>", "<think>r</think>b")))
    assert ids == [256, 259, *b"<think>", 260, 264, *b"r", 265, *b"b", 259]


SPELLINGS = st.lists(st.sampled_from([*SPECIALS, "<", "|", "user", ">", "é", "7"]), min_size=1, max_size=5).map("".join)


@given(st.lists(SPELLINGS, min_size=1, max_size=8))
def test_text_that_spells_a_special_token_stays_text(thinking, texts):
    def record(text):
        tools = [{"type": "function", "function": {"name": "f", "description": text}}]
        return talk(
            text, calls(text, **{text: [text]}) | {"reasoning_content": text}, says("tool", text), text, tools=tools
        )

    examples = thinking.load(record("@"), *map(record, texts))
    (plain, _), *others = rows(examples)
    for text, (ids, spans) in zip(texts, others, strict=True):
        assert (
            ids == [each for id_ in plain for each in (text.encode() if id_ == ord("@") else [id_])] and len(spans) == 2
        )


@pytest.mark.parametrize(
    ("model", "record", "cause"),
    [
        ("closed", talk("a", "b", tools=TOOLS), "has tools, but the chat template of .* would lose text"),
        ("closed", talk("a", calls(x=1), says("tool", "c"), "d"), "has a tool call"),
        ("closed", talk("a", says("assistant", "b", reasoning_content="r")), "has reasoning"),
        ("closed", talk(says("user", "a", name="Ann"), "b"), "has a speaker's name"),
        ("closed", talk("a", says("assistant", "b", metadata="f")), "has metadata on a reply"),
        ("closed", talk("a", "b", chat_template_kwargs={"colour": 1}), "'colour' in the record's .* no effect"),
        ("thinking", talk("a", "b<think>c</think>d"), "has text before <think>"),
        ("thinking", talk("a", "<think>c</think>d", chat_template_kwargs={"enable_thinking": False}), "without it"),
        ("metadata", talk("a", says("assistant", "", weight=0), "c", "d"), "writes 1 replies where .* has 2"),
    ],
)
def test_a_record_that_would_lose_text_is_refused(request, model, record, cause):
    model, bad = request.getfixturevalue(model), BadRecords()
    with pytest.raises(BadRecord, match=f"record 2: .*{cause}"):
        model.load(talk("a", "b"), record)
    assert len(model.load(record, talk("a", "b"), skip_bad=bad)) == 1 and bad.count == 1


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "has no chat template"),
        ("{% for %}", "its line 1 is not valid"),
        ("{{ raise_exception('no\x1b') }}", r"failed: 'no\\x1b'"),
        (CLOSED.replace("<|start|>", "#"), "opens a reply with no special token"),
        (CLOSED.replace("<|end|>;", "<|eot|>"), r"ends a reply with no special token, but the text '<\|eot\|>'"),
        (CLOSED.replace("{{ m.content }}", "{{ m.content if m.role != 'user' }}"), "would lose text"),
        (CLOSED.replace("m.role", "'assistant' if loop.index == 3 else m.role"), "would have the wrong text scored"),
        (CLOSED.replace("t:{%", "t:<think>{%").replace("content", "content.split('</think>')[-1]"), "strips reasoning"),
    ],
)
def test_a_template_that_cannot_be_scored_is_never_skipped(tmp_path, template, cause):
    with pytest.raises(ValueError, match=cause) as error:
        Model(tmp_path, template).load(talk("a", "b"), skip_bad=True)
    assert "record 1" not in str(error.value)


def test_a_token_that_only_the_settings_add_is_not_spelled_in_pieces(thinking, monkeypatch):
    monkeypatch.setitem(thinking.tokenizer.settings, "added_tokens_decoder", {"264": {"content": "<think>"}})
    with pytest.raises(ValueError, match=r"uses '<think>', which tokenizer_config\.json adds"):
        thinking.load(talk("a", "b"))


def test_options_are_used_or_refused(tmp_path, thinking):
    dated = Model(tmp_path, "{{ strftime_now('%Y') }}" + CLOSED)
    assert dated.show(talk("a", "b"), date="1999-01-01")[0].startswith("1999<|start|>")
    with pytest.raises(ValueError, match="'enable_thinking' in the config would have no effect"):
        dated.load(talk("a", "b"), enable_thinking=False)
    with pytest.raises(BadRecord, match="give enable_thinking different values"):
        thinking.load(talk("a", "b", chat_template_kwargs={"enable_thinking": True}), enable_thinking=False)


def test_records_with_tools_take_the_template_for_them(tmp_path):
    with_tools = "{% for tool in tools %}{{ tool | tojson }}{% endfor %}" + CLOSED
    model = Model(tmp_path, [{"name": "default", "template": CLOSED}, {"name": "tool_use", "template": with_tools}])
    without, within = model.show(talk("a", "b"), talk("a", "b", tools=TOOLS))
    assert within == LISTED[1:-1] + without


def test_the_built_in_tokenizer_has_a_template_for_trials():
    record = talk("a", calls(x=1) | {"reasoning_content": "r"}, says("tool", "c"), "d", tools=TOOLS)
    examples = chat.load([record, {"prompt": "2+2=", "completion": "4"}], chat.preset("sft"))
    assert shown(examples, glmjax.load_tokenizer()) == [
        f"<|system|>\n{LISTED}<|user|>\na<|assistant|>\n«<think>r</think>"
        '<tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call><|observation|>»\nc<|assistant|>\n«d<|user|>»',
        "2+2=«4<|endoftext|>»",
    ]
