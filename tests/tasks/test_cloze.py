"""The cloze tasks against GLM's own patterns, from files in their published formats."""

import csv
import functools
import json
import pickle
import re
import zlib

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from benchmarks.cloze_original import original_rows
from glmjax import Status, cloze, glm
from glmjax.cloze.config import shortened
from glmjax.cloze.tasks.multitask import MULTI_TASK
from glmjax.host.files import BadRecord, BadRecords
from glmjax.host.templates.template import FIRST, FIXED, SECOND
from glmjax.host.tokenizers import Tokenizer
from glmjax.interop import to_numpy
from tests.tasks.helpers import write_lines
from tests.tasks.original_tasks import ours, theirs


class Words(Tokenizer):
    """One id for each word with its leading space, so that a misplaced space or boundary shows."""

    name = digest = "words"
    pieces = functools.cached_property(lambda self: ["x"] * 40000)

    def _encode(self, texts):
        return [[zlib.crc32(word.encode()) % 40000 for word in re.findall(r"(?s) ?\w+|.", text)] for text in texts]

    def _decode(self, ids):
        raise NotImplementedError


WORDS, CONFIG = Words(), cloze.preset(seq_length=40, special_ids=glm.Config(special_ids="gpt2").ids)
A, B = ['"The ferry left at noon!', "Boats sail. " * 20], ["When did it, the boat, leave?", "Why so late? " * 9]
TEXTS = [(a, b) for a in A for b in B]
TABLES = {  # the header, or None; a row's cells; the labels
    "mnli": ("index sentence1 sentence2 label1 gold_label", "0 a b x y", ["contradiction", "entailment", "neutral"]),
    "cola": (None, "gj04 y * a", "01"),
    "mrpc": ("\ufeffQuality #1_ID #2_ID #1_String #2_String", "y 7 8 a b", "01"),
    "qnli": ("index question sentence label", "0 a b y", ["entailment", "not_entailment"]),
    "qqp": ("id qid1 qid2 question1 question2 is_duplicate", "0 1 2 a b y", "01"),
    "sst2": ("sentence label", "a y", "01"),
    "agnews": (None, "y a b", "1234"),
    "yelp-polarity": (None, "y a", "12"),
    "yelp-full": (None, "y a", "12345"),
    "yahoo": (None, "y a more b", [str(label) for label in range(1, 11)]),
}


def publish(root, name):
    """Write a task's training file, and return its examples as the original's readers would."""
    task = cloze.TASKS[name]
    (path := root / task.folder / task.files["train"]).parent.mkdir(exist_ok=True)
    if name == "squad":
        answers = [[{"text": "at noon"}, {"text": "noon"}], []]
        qas = [{"id": "q", "question": B[0], "answers": each} for each in answers]
        path.write_text(
            json.dumps({"version": "v2.0", "data": [{"paragraphs": [{"context": a, "qas": qas} for a in A]}]})
        )
        return [("0", a, B[0], {"answer": {"text": text}}) for a in A for text in ("at noon", "N/A")]
    if name == "race":
        questions, options = [*B, "It left  _  , or _ .", "_ " + B[1]], ["no", "at noon", "late", "never"]
        (path / "high").mkdir(parents=True)
        record = {"id": "r", "questions": questions, "options": [options] * 4, "answers": ["B"] * 4}
        for number, a in enumerate(A):
            write_lines(path / "high" / f"{number}.txt", record | {"article": a + "\n\nEnd . Yes"})
        return [("B", f"{a.strip()} End. Yes", q, {"choices": ["at noon"]}) for a in A for q in questions]
    header, cells, labels = TABLES[name]
    examples = [(label, a, b) for label in labels for a, b in TEXTS]
    rows = [
        [{"y": y, "a": a.replace('"', "“", y == labels[0]), "b": b}.get(c, c) for c in cells.split()]
        for y, a, b in examples
    ]
    with open(path, "w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            escaped = "\\" if name == "agnews" else "\\n"
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(
                [[c.replace(" ", escaped, 1) for c in row] for row in rows]
            )
        else:
            names = [[re.sub("(?<=#.)_", " ", column) for column in header.split()]] if header else []
            file.writelines("\t".join(row) + "\n" for row in names + rows)
    return [(y, a + " more" * (name == "yahoo"), b, {}) for y, a, b in examples]


def exported(config, examples):
    rows = examples.take(np.arange(256) % len(examples))
    return to_numpy(glmjax.collate(config, rows), "glm", trim=False)


@pytest.mark.parametrize("multi_token", [False, True])
@pytest.mark.parametrize("name", MULTI_TASK)
def test_rows_equal_the_originals(name, multi_token, tmp_path):
    config, published = CONFIG.replace(task=name, multi_token=multi_token), publish(tmp_path, name)
    examples = cloze.load(tmp_path / cloze.TASKS[name].folder, config, WORDS)
    columns, original = exported(CONFIG, examples), original_rows(config, WORDS)
    count = len(cloze.TASKS[name].patterns)
    assert len(examples) == len(published) * count
    for row in range(len(examples)):
        label, a, b, meta = published[row // count]
        for column, wanted in original(row % count, label, a, b, **meta).items():
            assert columns[column][row].tolist() == wanted.tolist(), (column, examples.origin(row))


@pytest.mark.parametrize("name", ["mnli", "qnli", "yahoo", "race"])
def test_candidates_are_in_the_order_of_the_originals_labels(name, tmp_path):
    publish(tmp_path, name)
    folder, reading = tmp_path / MULTI_TASK[name].folder, {"quoted": False} if MULTI_TASK[name].glue else {}
    found, wanted = ours(name, folder, "train", **reading), theirs(name, folder, "train")
    assert sorted(found) == sorted(wanted)


ARTICLE, FOUR = {"article": "Boats sail."}, ["no", "yes", "late", "never"]


@pytest.mark.parametrize(
    ("name", "row", "published"),
    [
        ("mrpc", {"sentence1": "A", "sentence2": "B", "label": 1}, {"#1 String": "A", "#2 String": "B", "Quality": 1}),
        (
            "qqp",
            {"question1": "A", "question2": "B", "label": 1},
            {"question1": "A", "question2": "B", "is_duplicate": 1},
        ),
        (
            "squad",
            {"context": "A", "question": "B", "answers": {"text": ["C", "D"]}},
            {"paragraphs": [{"context": "A", "qas": [{"question": "B", "answers": [{"text": "C"}]}]}]},
        ),
        (
            "race",
            ARTICLE | {"question": "Do _ ?", "options": FOUR, "answer": "B"},
            ARTICLE | {"questions": ["Do _ ?"], "options": [FOUR], "answers": ["B"]},
        ),
    ],
)
def test_hugging_faces_columns_give_the_published_examples(name, row, published):
    assert ours(name, [row]) == ours(name, [published])


@pytest.mark.parametrize(
    ("name", "record", "cause"),
    [
        ("sst2", {"sentence": " ", "label": 1}, "sentence is blank"),
        ("mnli", {"sentence1": "A", "sentence2": "", "gold_label": "neutral"}, "sentence2 is blank"),
        ("squad", {"context": "A", "question": "B", "answers": {"text": [""]}}, "answer is blank"),
        ("race", ARTICLE | {"question": "\n", "options": FOUR, "answer": "B"}, "a question is blank"),
        ("yahoo", {"label": 1, "title": "", "question": "A", "answer": "B"}, "title is blank"),
    ],
)
def test_blank_text_is_a_bad_record(name, record, cause):
    with pytest.raises(BadRecord, match=f"record 1: {cause}"):
        cloze.load([record], cloze.preset(name))


def test_a_yahoo_question_needs_only_its_title():
    assert len(cloze.load([{"label": 1, "title": "Why?", "question": "", "answer": ""}], cloze.preset("yahoo"))) == 6


def test_there_are_37_patterns():
    assert sum(len(task.patterns) for task in MULTI_TASK.values()) == 37


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([FIXED, FIRST, SECOND])), min_size=1), st.integers(0, 30))
def test_cutting_equals_taking_tokens_one_by_one(table, room):
    parts, roles = np.array(table).T
    left = parts.copy()
    while left[roles != FIXED].sum() > room:
        side = FIRST if left[roles == FIRST].sum() > left[roles == SECOND].sum() else SECOND
        left[np.flatnonzero((roles == side) & (left > 0))[-1]] -= 1
    assert shortened(parts, roles, np.int32(room)).tolist() == left.tolist()


def test_cuts_and_filler_are_flagged_and_markers_in_text_are_text(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", *({"sentence": text, "label": 1} for text in ("[MASK] fine", A[1])))
    examples = pickle.loads(pickle.dumps(cloze.load(path, CONFIG.replace(task="sst2"), WORDS)))
    batch = glmjax.collate(CONFIG, examples.take(np.resize([0, 2, -1], 256)))
    assert batch.status[:3].tolist() == [0, Status.CUT, Status.FILLER]
    assert batch.weights[:3].sum(1).tolist() == [1, 1, 0]
    assert (batch.tokens[:3] == CONFIG.ids.MASK).sum(1).tolist() == [1, 1, 0]
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        shapes = jax.eval_shape(glmjax.collate, CONFIG, examples.take([0]))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(shapes)} == {"int32", "float32"}
    assert examples.origin(3) == f"{path}, line 2, pattern 1"


def test_tasks_alternate_with_glm_at_one_width(tmp_path):
    for name in ("sst2", "squad"):
        publish(tmp_path, name)
    tokenizer = glmjax.load_tokenizer()
    pretraining = glm.preset("base", tokenizer=tokenizer, seq_length=64, multi_task_ratio=0.5, split="1,0,0")
    config = cloze.preset(like=pretraining)
    tasks = cloze.load_tasks(tmp_path, ["SST2", "squad"], config, tokenizer)
    loader = glmjax.Loader(glmjax.Corpus.from_lists([range(300, 400)] * 9), pretraining, 16, tasks=(tasks, config))
    step = next(step for step in range(4) if loader.config_at(step) == config)
    batch = glmjax.collate(config, *loader[step])
    assert batch.positions.shape == (16, 2, pretraining.room.tokens)
    assert {origins[0].source for origins in loader.origins(step)} == {"sst2", "squad"}
    answers = {
        tokenizer.decode(row[weights > 0][:-1])
        for row, weights in zip(*np.array([batch.targets, batch.weights]), strict=True)
    }
    assert answers <= {" terrible", " great", " bad", " good", " at noon", " N/A"}


def test_a_task_folder_gives_only_the_wanted_split(tmp_path):
    (tmp_path / "train.tsv").write_text("sentence\tlabel\ngood\t1\n")
    (tmp_path / "dev.tsv").write_text("sentence\tlabel\ngood\t1\nbad\t0\n")
    assert [len(cloze.load(tmp_path, cloze.preset("sst2", split=split))) for split in ("train", "dev")] == [2, 4]


def test_bad_records_are_named_or_counted(tmp_path):
    questions = [{"question": text, "answers": []} for text in ("Why?", A[1])]
    records = [{"paragraphs": [{"context": "x", "qas": questions}]}, {"paragraphs": [{"qas": questions}]}]
    path, config, bad = write_lines(tmp_path / "a.jsonl", *records), CONFIG.replace(task="squad"), BadRecords()
    with pytest.raises(BadRecord, match="line 2: context is missing"):
        cloze.load(path, config, WORDS)
    assert len(cloze.load(path, config, WORDS, skip_bad=bad)) == 1
    assert re.search("line 1: .* more than seq_length=40", str(bad.errors[1]))


def test_ids_of_another_tokenizer_are_refused(tmp_path):
    with pytest.raises(ValueError, match="special_ids='bert' are not those of built-in"):
        cloze.load(tmp_path, cloze.preset("sst2", special_ids="bert"))


def test_a_table_saved_again_gives_the_same_rows(tmp_path):
    digests = set()
    for row in ('"{}","{}"\n', '"{}"\t"{}"\r\n', '{}.0,"{}"\n\n'):
        (tmp_path / "a.csv").write_text(row.format(4, "Good, cheap.") + row.format(1, "Cold."))
        digests.add(cloze.load(tmp_path / "a.csv", cloze.preset("yelp-full")).digest)
    assert len(digests) == 1
