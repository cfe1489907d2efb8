"""Reading users' records and the original's layouts."""

import gzip
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import seq2seq
from glmjax.host.cuts import CutWarning
from glmjax.host.files import BadRecord, BadRecords

ARTICLE = {
    "title": "Rain",
    "paragraphs": [
        {
            "context": "It rained in May.",
            "qas": [
                {"question": " When? ", "answers": [{"text": "May"}, {"text": "in May"}, {"text": "May"}]},
                {"question": "Why?", "answers": []},
            ],
        }
    ],
}


def spelled(config, ids):
    names = {getattr(config.ids, name): f"<{name}>" for name in ("ENC", "MASK", "eos", "sep", "unk")}
    return re.sub(r"<(\d{5})>", lambda match: names[int(match[1])], glmjax.load_tokenizer().decode(ids))


def read(source, name, reading=None, **options):
    """Return each example's Part A and answer as text, and the examples."""
    config = seq2seq.preset(name, **{"special_ids": "gpt2"} | options)
    examples = seq2seq.load(source, config, **reading or {})
    rows = examples.take(np.arange(len(examples)))
    sides = [[spelled(config, row[:n]) for row, n in zip(*field, strict=True)] for field in rows.id_fields()]
    return list(zip(*sides, strict=True)), examples


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def test_records_are_read_under_their_usual_columns_or_the_users_own(tmp_path):
    assert read([{"article": " A b. ", "highlights": "C"}], "summary")[0] == [("<ENC><MASK> Content: A b.", " C")]
    write(tmp_path, {"train.csv": "de,en\nHund,dog\n", "dev.csv": "de,en,source\nMaus,mouse,web\n"})
    found, examples = read(tmp_path, "custom", {"columns": {"source": "de", "target": "en"}}, split="dev")
    assert (found, examples.references) == ([("<ENC>Maus<MASK><eos>", " mouse")], [("mouse",)])
    assert read([{"source": "[MASK] <blank>"}], "custom", split="test")[0] == [("<ENC>[MASK] <blank><MASK><eos>", "")]


def test_a_user_adds_a_task(monkeypatch):
    task = seq2seq.Task(pattern=("{en}", " {{de}}:", seq2seq.BLANK), cut="{en}", target=" {de}")
    monkeypatch.setitem(seq2seq.TASKS, "german", task)
    assert read([{"en": "dog", "de": "Hund"}], "custom", task="german")[0] == [("<ENC>dog {de}:<MASK>", " Hund")]


def test_a_preset_tokenizes_its_words_and_tasks_can_be_mixed():
    tokenizer = glmjax.load_tokenizer()
    config = seq2seq.preset("summary", tokenizer=tokenizer, src_seq_length=16, tgt_seq_length=4)
    assert config.words == ((" Content:", tuple(tokenizer.encode([" Content:"])[0])),)
    sources = [
        seq2seq.load([{"source": "a", "target": "b"}], each)
        for each in (config, config.replace(task="custom", words=()))
    ]
    rows, _ = glmjax.Loader(glmjax.Mixture(sources), config, 2)[0]
    assert sorted(rows.blank.tolist()) == [1, 2]


def test_published_text_is_detokenized(tmp_path):
    write(tmp_path, {"train.source": "`` it 's -LRB- ’ <S_SEP>\n", "train.target": "a <S_SEP> b\n"})
    assert read(tmp_path, "cnn_dm")[0] == [("<ENC><MASK> Content: \" it's ( ' ", " a <sep> b")]
    write(tmp_path, {"val.source.gz": gzip.compress(b"UNK &amp; -lrb-\r\n"), "val.target.gz": gzip.compress(b"<unk>")})
    assert read(tmp_path, "gigaword", split="dev")[0] == [("<ENC><MASK> Content: <unk> & (", " <unk>")]
    assert read(tmp_path / "train.target", "summary")[0][0][1] == " a <S_SEP> b"


LINES = st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff"), max_size=9).map(str.strip)


@given(st.lists(st.tuples(LINES, LINES), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_lines_stay_aligned_whatever_they_hold(tmp_path_factory, pairs, end):
    pairs = [*pairs, ('{"a": 1}', "b\tc")]
    files = {
        f"train.{side}": end.join(pair[n] for pair in pairs) + end * n for n, side in enumerate(("source", "target"))
    }
    found, _ = read(write(tmp_path_factory.mktemp("lines"), files), "custom", {"skip_bad": (bad := BadRecords())})
    assert found == [(f"<ENC>{source}<MASK><eos>", f" {target}") for source, target in pairs if source and target]
    assert [error.line for error in bad.errors] == [n for n, (a, b) in enumerate(pairs, 1) if bool(a) != bool(b)]


@pytest.mark.parametrize(
    ("files", "reading", "message"),
    [
        ({"train.source": "a\nb\n", "train.target": "c\n"}, {"skip_bad": True}, r"target ends before line 2 of"),
        ({"train.source": "a\n"}, {}, r"no file .*train\.target"),
        ({"test.source": "a\n"}, {}, "for the split 'train', but has test.source"),
        ({"train.source": "a\n", "train.target": b"caf\xe9\n"}, {}, r"train\.target, line 1: this is not utf-8"),
        ({"train.source": "a\n", "train.target": "b\n"}, {"columns": {"source": "x"}}, "columns does not apply"),
        ({"train.jsonl": '{"input": "a", "output": "b"}'}, {}, "--column source=NAME"),
        ({"train.csv": "source,text,summary\nweb,a,b\n"}, {}, "'source' and 'text' could each be the source"),
    ],
)
def test_files_that_do_not_fit_are_refused(tmp_path, files, reading, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read(write(tmp_path, files), "custom", reading)


def test_squad_and_cmrc_as_published(tmp_path):
    whole = json.dumps({"version": "2", "data": [ARTICLE]})
    write(tmp_path, {"train-v2.0.json": whole, "dev-v2.0.json": whole})
    when, why = (f"<ENC> {question}<MASK>. It rained in May." for question in ("When?", "Why?"))
    assert read(tmp_path, "squad")[0] == [(when, " May"), (when, " in May"), (why, " N/A")]
    found, examples = read(tmp_path, "squad", split="test")
    assert (found, examples.references) == ([(when, " May"), (why, " N/A")], [("May", "in May"), ("N/A",)])
    assert examples.take(np.array([1, 0])).numbers.tolist() == [1, 0]
    found, examples = read([ARTICLE], "cmrc", split="test")
    assert (found[1], examples.references[1]) == (("<ENC>问题：Why?答案：<MASK>It rained in May.", ""), ())
    with pytest.warns(CutWarning, match="1 example is left out: 1 with nothing to learn"):
        found, _ = read([ARTICLE], "squad_generation")
    assert found == [(f"<ENC>It rained in May. Question:<MASK> Answer: {a}", " When?") for a in ("May", "in May")]


def alphabet(answer):
    """In the built-in vocabulary each letter is a token. Beside this question, 13 tokens hold 8 of the context's."""
    return {"context": "abcdefghijklmnopqrs", "question": "?", "answers": [answer] * bool(answer)}


WINDOWS = [f"<ENC> ?<MASK>.{text}" for text in (" abcdefg", "fghijklm", "lmnopqrs")]


@pytest.mark.parametrize(
    ("name", "answer", "taught"),
    [
        ("squad", "op", {0: " N/A", 1: " N/A", 2: " op"}),
        ("squad", "fg", {0: " fg", 1: " fg", 2: " N/A"}),
        ("squad", None, dict.fromkeys(range(3), " N/A")),
        ("squad_v1", "op", {2: " op"}),
    ],
)
def test_a_window_teaches_only_an_answer_that_it_holds(name, answer, taught):
    found, _ = read([alphabet(answer)], name, src_seq_length=13)
    assert found == [(WINDOWS[number], target) for number, target in taught.items()]


def test_an_answer_that_is_no_quotation_stays_with_the_cut_context():
    with pytest.warns(CutWarning):
        assert read([alphabet("yes")], "squad", src_seq_length=13)[0] == [(WINDOWS[0], " yes")]


@pytest.mark.parametrize("name", ["squad", "squad_v1"])
def test_every_window_is_tested_whatever_the_answer(name):
    records = [alphabet("op"), alphabet("b") | {"context": "abc"}, alphabet("b")]
    found, examples = read(records, name, src_seq_length=13, split="dev")
    assert [prompt for prompt, _ in found] == [*WINDOWS, "<ENC> ?<MASK>. abc", *WINDOWS]
    assert (examples.questions, examples.references) == ([0, 0, 0, 1, 2, 2, 2], [("op",)] * 3 + [("b",)] * 4)
    assert examples.take(np.arange(7)).numbers.tolist() == list(range(7))


@given(st.integers(1, 26), st.integers(6, 20))
def test_windows_leave_no_text_out(letters, length):
    context = "abcdefghijklmnopqrstuvwxyz"[:letters]
    found, _ = read([alphabet("a") | {"context": context}], "squad", src_seq_length=length, split="dev")
    texts = [prompt.partition(".")[2] for prompt, _ in found]
    assert "".join(dict.fromkeys("".join(texts))) == f" {context}" and max(map(len, texts)) <= length - 5
    assert sum(context[-1] in text for text in texts) == 1


@given(
    st.lists(st.text("ab'\" ", min_size=1).map("x{}x".format), min_size=1, max_size=3, unique=True), st.integers(0, 5)
)
def test_answers_in_any_shape(answers, shape):
    columns = {"text": answers, "answer_start": [0] * len(answers)}
    cell = [answers, [{"text": each} for each in answers], columns, json.dumps(columns), repr(columns), repr(answers)]
    found, _ = read([{"context": "c", "question": "q", "answers": cell[shape]}], "squad")
    assert [answer for _, answer in found] == [f" {each}" for each in answers]


def test_cmrc_in_its_own_layout_with_its_numbers_and_blank_questions():
    qas = [{"query_text": "几号？", "answers": ["4.9", 4.9, 7.0]}, {"query_text": " ", "answers": ["雨"]}]
    paragraphs = [{"context_id": "DEV_0", "context_text": "雨。", "qas": qas, "title": "雨"}]
    with pytest.warns(CutWarning, match="1 example is left out"):
        found, _ = read(paragraphs, "cmrc")
    assert found == [("<ENC>问题：几号？答案：<MASK>雨。", answer) for answer in (" 4.9", " 7.0")]
    assert read(paragraphs, "cmrc", split="dev")[1].references == [("4.9", "7.0"), ("雨",)]


def test_text_without_spaces_has_many_words_of_whole_characters():
    words = read([{"text": "下龘了 at noon"}], "infill")[1].take(np.array([0]))
    assert (np.flatnonzero(words.starts).tolist(), words.word_counts.tolist()) == ([0, 2, 5, 6, 9], [5])


def test_cuts_are_reported_and_an_example_without_room_is_a_bad_record():
    records = [{"source": "abcdef", "question": question, "answer": "yes"} for question in ("q", "q" * 6)]
    lengths = {"src_seq_length": 10, "tgt_seq_length": 4}
    with pytest.raises(BadRecord, match="2: the parts that cannot be cut take 10 tokens"):
        read(records, "squad", **lengths)
    with pytest.warns(CutWarning, match="src_seq_length=12 and tgt_seq_length=5 would keep them whole"):
        found, examples = read(records, "squad", {"skip_bad": BadRecords()}, **lengths)
    assert found == [("<ENC> q<MASK>. abcd", " yes")]
    with pytest.raises(ValueError, match="src_seq_length"):
        glmjax.Loader(examples, seq2seq.preset("squad", special_ids="gpt2"), 1)


def test_infilling_as_published(tmp_path):
    texts = {"train.txt": "a  bc _UNK\n", "test.txt": "a b c\n", "blank/test.maskratio0.5.blank": "<blank> b <blank>\n"}
    found, examples = read(write(tmp_path, texts), "blank")
    assert found == [(" a bc <unk>",)]
    assert np.flatnonzero(examples.take(np.array([0])).starts).tolist() == [0, 2, 5]
    found, examples = read(tmp_path, "blank", split="test")
    assert (found, examples.references) == ([("<MASK> b<MASK>", " a b c")], [("a b c",)])
    with pytest.raises(FileNotFoundError, match=r"maskratio0\.3"):
        read(tmp_path, "blank", split="test", blank_maskratio=0.3)
    with pytest.raises(ValueError, match="set data_split='dev'"):
        read(tmp_path / "test.txt", "infill", split="test")
