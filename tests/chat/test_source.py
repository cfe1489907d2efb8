"""`chat.load`: cuts, groups, evaluation, the records that take no template, and how its cost grows."""

import pickle
import tracemalloc

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import chat
from glmjax.chat import source
from glmjax.host.cuts import CutWarning
from glmjax.host.files import BadRecord
from tests.chat.models import model_folder, rows, says, shown, talk

pytestmark = pytest.mark.filterwarnings("ignore:.* left out:glmjax.host.cuts.CutWarning")
SYSTEM = says("system", "S")
LONG = {"messages": [SYSTEM, *talk("a", "b", "c", "d", "e", "fgh")["messages"]]}  # 24 tokens for `metadata`


def pair(prompt, chosen, rejected):
    answers = {"chosen": [says("assistant", chosen)], "rejected": [says("assistant", rejected)]}
    return {"prompt": talk(*prompt)["messages"], **answers}


@pytest.mark.parametrize(
    ("seq_length", "kept"),
    [
        (23, "<|system|>:S<|user|>:c<|assistant|>«:d<|user|>»:e<|assistant|>«:fgh<|user|>»"),
        (18, "<|system|>:S<|user|>:c<|assistant|>«:d<|user|>»:e<|assistant|>«:fgh<|user|>»"),
        (17, "<|system|>:S<|user|>:e<|assistant|>«:fgh<|user|>»"),
        (10, "<|system|>:S<|user|>:e<|assistant|>«:fg»"),
    ],
)
def test_the_oldest_turns_go_first_and_then_the_end_of_the_reply(metadata, seq_length, kept):
    with pytest.warns(CutWarning, match="1 of 1 examples"):
        examples = metadata.load(LONG, seq_length=seq_length)
    assert shown(examples, metadata.tokenizer) == [kept]
    assert examples.examples.lengths + examples.examples.removed == 24


def test_examples_with_nothing_to_learn_are_left_out_and_counted(metadata):
    unweighted = talk("a", says("assistant", "b", weight=0))
    false, true = (talk("a", "b", label=label) for label in (False, True))
    with pytest.warns(CutWarning, match=r"3 examples are left out: 2 .*record 1\), 1 .*record 3\).* seq_length=24"):
        examples = metadata.load(LONG, unweighted, false, true, seq_length=7)
    assert examples.left_out == {"with nothing to learn": 2, "labelled false": 1}
    assert len(examples) == 1 and examples.origin(0).endswith("record 4")
    assert metadata.load(LONG, true, seq_length=23, overlong="drop").left_out == {"too long": 1}
    with pytest.raises(ValueError, match="holds no example: 1 example is left out: 1 too long"):
        metadata.load(LONG, seq_length=23, overlong="drop")


def test_a_cut_first_drops_what_follows_the_last_scored_reply(metadata):
    record = talk("a", "b", "c" * 20, says("assistant", "d", weight=0))
    assert metadata.show(record, seq_length=9) == ["<|user|>:a<|assistant|>«:b<|user|>»"]


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=6),
    st.integers(45, 150),
    st.booleans(),
)
def test_every_row_is_the_longest_ending_that_fits(thinking, sizes, seq_length, reasons):
    extra = {"reasoning_content": "r"} if reasons else {}
    messages = [
        each for ask, reply in sizes for each in (says("user", "a" * ask), says("assistant", "b" * reply, **extra))
    ]
    stops = range(2, len(messages) + 1, 2) if reasons else [len(messages)]
    endings = [{"messages": [SYSTEM, *messages[start:stop]]} for stop in stops for start in range(0, stop, 2)]
    whole = iter(rows(thinking.load(*endings, replies="last" if reasons else "all")))
    wanted = [
        next(row for row in [next(whole) for _ in range(stop // 2)] if len(row[0]) <= seq_length) for stop in stops
    ]
    assert [*rows(thinking.load({"messages": [SYSTEM, *messages]}, seq_length=seq_length))] == wanted


def test_evaluation_keeps_the_last_question_and_the_whole_reference(metadata, thinking):
    def split(model, *records, **options):
        examples = model.load(*records, phase="eval", **options)
        lengths, decode = examples.examples.answer_lengths, model.tokenizer.decode
        return [
            (decode(ids[: len(ids) - n]), decode(ids[len(ids) - n :]))
            for (ids, _), n in zip(rows(examples), lengths, strict=False)
        ]

    assert split(metadata, LONG, talk("a"), {"prompt": "1+", "completion": "1"}, seq_length=7) == [
        ("<|system|>:S<|user|>:e<|assistant|>", ":fgh"),
        ("<|user|>:a<|assistant|>", ""),
        ("1+", "1"),
    ]
    assert split(metadata, {"input_ids": [97, 98, 99], "labels": [-100, -100, 99]}) == [("ab", "c")]
    assert split(thinking, talk("a", "b"), talk("a", "<think>r</think>b")) == [
        ("<s><|user|>a<|assistant|></think>", "b"),
        ("<s><|user|>a<|assistant|><think>", "r</think>b"),
    ]
    with pytest.raises(BadRecord, match="takes 7 tokens without any history"):
        split(metadata, LONG, seq_length=6)


def test_plain_strings_and_ready_ids_get_no_markers(closed):
    ready = {"input_ids": [97, 98, 99, 100, 101], "labels": [-100, 98, -100, 100, 101]}
    assert closed.show({"prompt": "2+2=", "completion": "4"}, ready) == ["2+2=«4</s>»", "a«b»c«de»"]
    assert closed.show(ready, seq_length=4, replies="last") == ["abc«d»"]
    assert [*rows(closed.load({"prompt": "<s>", "completion": "!"}))] == [([*b"<s>!", 257], [(3, 5, 1.0)])]


def test_plain_strings_begin_as_the_tokenizers_own_texts_do(tmp_path):
    file = str(model_folder(tmp_path, None) / "tokenizer.json")
    model, ends = tokenizers.Tokenizer.from_file(file), [("<s>", 256), ("</s>", 257)]
    model.post_processor = tokenizers.processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    model.save(file)
    for config, record, wanted in [
        (chat.Config(), {"completion": "b"}, "<s>a«b</s>»"),
        (chat.Config(phase="eval"), {"completion": "b"}, "<s>ab"),
        (chat.Config(grouped=True), {"chosen": "b", "rejected": "c"}, "<s>a«b</s>»«c</s>»"),
    ]:
        assert shown(chat.load([{"prompt": "a"} | record], config, file), glmjax.load_tokenizer(file)) == [wanted]


def test_a_config_refuses_another_tokenizer_than_its_own(closed):
    with pytest.raises(ValueError, match="made for another vocabulary than that of built-in"):
        chat.load([talk("a", "b")], chat.preset("sft", tokenizer=closed.tokenizer))


def test_a_group_holds_its_prompt_once(closed):
    records = [pair("a", "bc", "bd"), {"prompt": "1+", "chosen": "1", "rejected": "22"}, talk("a", "b", label=False)]
    examples = closed.load(*records, preset="preference")
    assert shown(examples, closed.tokenizer) == [
        "<|start|>user:a<|end|>;<|start|>assistant:«bc<|end|>»;«bd<|end|>»;",
        "1+«1</s>»«22</s>»",
        "<|start|>user:a<|end|>;<|start|>assistant:«b<|end|>»;",
    ]
    assert examples.examples.answer_lengths[:5].tolist() == [4, 4, 2, 3, 3]
    assert examples.examples.answer_weights[:5].tolist() == [1, -1, 1, -1, -1]
    with pytest.raises(BadRecord, match="preset 'preference'"):
        closed.load(records[0])
    with pytest.raises(BadRecord, match="preset 'sft'"):
        closed.load(talk("a", "b"), preset="preference")


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"seq_length": 27}, "<|user|>:c<|assistant|>:d<|user|>:e<|assistant|>«:xyzzy<|user|>»«:xw<|user|>»"),
        ({"seq_length": 27, "share_prompt": False}, "<|user|>:e<|assistant|>«:xyzzy<|user|>»«:xw<|user|>»"),
        ({"seq_length": 14}, "<|user|>:e<|assistant|>«:xyzz»«:xw<|user|>»"),
        ({"seq_length": 12}, "<|user|>:e<|assistant|>«:xy»«:xw»"),
        ({"seq_length": 10}, {"with nothing to learn": 1}),
        ({"seq_length": 27, "overlong": "drop"}, {"too long": 1}),
    ],
)
def test_a_group_loses_history_and_then_the_end_of_its_longest_answers(metadata, options, kept):
    examples = metadata.load(talk("a", "b", label=True), pair("abcde", "xyzzy", "xw"), preset="preference", **options)
    assert (examples.left_out or shown(examples, metadata.tokenizer)[1]) == kept


@pytest.mark.parametrize("reply", ["b" * 9, "<think>r</think>b"])
def test_the_text_that_is_encoded_grows_as_the_turns_do(thinking, monkeypatch, reply):
    sizes, encode = [], thinking.tokenizer.encode_marked
    monkeypatch.setattr(
        thinking.tokenizer, "encode_marked", lambda texts: sizes.extend(map(len, texts)) or encode(texts)
    )
    totals = []
    for turns in (50, 200):
        thinking.load(talk(*["a", reply] * turns), seq_length=64)
        totals.append(sum(sizes) - sum(totals))
    assert totals[1] < 4.2 * totals[0]


def test_memory_holds_the_ids_and_a_small_index(monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 4)
    config, tokenizer = chat.preset("sft", seq_length=5001), glmjax.load_tokenizer()
    record = {"prompt": "a", "completion": "b" * 4999}
    chat.load([record], config, tokenizer)
    tracemalloc.start()
    examples = chat.load([record] * 400, config, tokenizer)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 < peak / (400 * 5001 * 4) < 1.25
    copy = pickle.loads(pickle.dumps(examples))
    assert copy.digest == examples.digest and copy.origin(399).endswith("record 400")
