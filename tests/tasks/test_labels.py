"""A task's labels and lists are read however a file holds them."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import cloze, cpm2
from glmjax.host.files import BadRecord
from glmjax.host.templates.template import from_cell, label_value
from tests.tasks.helpers import write_lines

BUILTIN = glmjax.load_tokenizer()


@pytest.mark.parametrize("labels", [("0", "1"), (0.0, 1.0), (False, True), ("False", "TRUE"), (" 0.00", "+1")])
def test_two_labels_in_any_spelling(labels, tmp_path):
    def digests(labels):
        records = [{"sentence": "Dull.", "sentence1": "你", "sentence2": "您", "label": label} for label in labels]
        path = write_lines(tmp_path / "a.jsonl", *records)
        return cloze.load(path, cloze.preset("sst2")).digest, cpm2.load(
            path, cpm2.preset("lcqmc", tokenizer=BUILTIN)
        ).digest

    assert digests(labels) == digests((0, 1)) != digests((1, 0))


def test_keys_of_any_type_match_and_alike_ones_need_their_own_spelling():
    truth = cloze.Pick("label", {True: "yes", False: "no"})
    assert [truth.find(label) for label in ("true", "FALSE", "1", "0.0", "2")] == ["yes", "no", "yes", "no", None]
    words = cloze.Pick("label", {"neutral": "maybe", "US": "country", "us": "people", 2.5: "mixed"})
    assert [words.find(label) for label in ("Neutral", "US", "Us", "2.5")] == ["maybe", "country", None, "mixed"]
    assert cloze.Pick("stars", {1: "bad", 2: "good"}).find("true") is None


@given(st.integers(-(10**17), 10**17), st.sampled_from(["{}", " {} ", "{}.", "{}.00", "{:+}"]), st.text())
def test_a_whole_number_is_itself_in_every_spelling(number, form, text):
    assert label_value(form.format(number)) == number
    assert label_value(f"x{text}") == f"x{text}".strip().casefold()


def test_labels_that_count_from_0_are_not_shifted_by_skipping(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", {"label": 1, "text": "Good."}, {"label": 0, "text": "Bad."})
    with pytest.raises(BadRecord, match=r"line 2: label must be one of 1, 2, got '0'\. If these labels count from 0"):
        cloze.load(path, cloze.preset("yelp-polarity"), skip_bad=True)


@pytest.mark.parametrize("choices", [["床前", "白'日"], [3, 0]])
@pytest.mark.parametrize("write", [json.dumps, repr])
def test_a_table_holds_choices_in_a_cell(write, choices, tmp_path):
    poem, config = {"translation": "月光", "choices": choices, "answer": 1}, cpm2.preset("ccpm", tokenizer=BUILTIN)
    with (table := tmp_path / "a.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([list(poem), ["月光", write(choices), 1.0]])
    assert cpm2.load(table, config).digest == cpm2.load(write_lines(tmp_path / "a.jsonl", poem), config).digest


@given(st.lists(st.text() | st.lists(st.text(), max_size=2), max_size=3), st.text())
def test_a_cell_gives_back_its_list_and_other_text_stays(items, text):
    assert from_cell(repr(items)) == from_cell(json.dumps(items)) == items
    for other in ("['a' 'b']", "[2020]", "['a'], ['b']", f"x{text}"):
        assert from_cell(other) == other


def test_a_numeric_answer_is_found_among_its_choices(tmp_path):
    def digest(choices, answer):
        record = [["文章"], [{"question": "几个", "choice": choices, "answer": answer}]]
        return cpm2.load(write_lines(tmp_path / "a.jsonl", record, record), cpm2.preset("c3", tokenizer=BUILTIN)).digest

    assert digest(["3", "0"], 0) == digest([3, 0], "0") == digest(["3", "0"], "0") != digest(["3", "0"], "3")


@pytest.mark.parametrize(("name", "separator"), [("saved.tsv", "\t"), ("train.csv", ",")])
def test_a_glue_task_that_was_saved_again_loses_the_quotes_of_its_writer(name, separator, tmp_path):
    text, config = 'A "fine" film, too.', cloze.preset("sst2")
    with (saved := tmp_path / name).open("w") as file:
        csv.writer(file, delimiter=separator).writerows([["sentence", "label"], [text, 1]])
    assert cloze.load(saved, config).digest == cloze.load([{"sentence": text, "label": 1}], config).digest
    (published := tmp_path / "train.tsv").write_text('sentence\tlabel\n"A ""b"""\t1\n')
    assert cloze.load(published, config).digest == cloze.load([{"sentence": '"A ""b"""', "label": 1}], config).digest


def test_integer_labels_are_read_by_the_names_in_the_sources_features(tmp_path):
    import datasets
    import pyarrow.feather

    def numbered(*names):
        rows = {"premise": ["Wet."] * 3, "hypothesis": ["Rain."] * 3, "label": [names.index(name) for name in labels]}
        return datasets.Dataset.from_dict(rows).cast_column("label", datasets.ClassLabel(names=list(names)))

    labels, config = ("neutral", "contradiction", "entailment"), cloze.preset("mnli")
    named = [{"sentence1": "Wet.", "sentence2": "Rain.", "gold_label": label} for label in labels]
    dataset = numbered("entailment", "neutral", "contradiction")
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    pyarrow.feather.write_feather(dataset.data.table, tmp_path / "a.feather")
    for source in (dataset, dataset.to_iterable_dataset(), dataset.data.table, *tmp_path.iterdir()):
        assert cloze.load(source, config).digest == cloze.load(named, config).digest, source
    both = [dataset.rename_column("label", "y"), numbered(*labels).rename_column("label", "y")]
    assert cloze.load(both, config, columns={"gold_label": "y"}).digest == cloze.load(named * 2, config).digest
    with pytest.raises(BadRecord, match=r"record 1: gold_label must be .*got '1'\. Data sets number these"):
        cloze.load(dataset.to_list(), config)


def test_names_that_a_task_does_not_know_leave_the_numbers():
    import datasets

    def digest(task, field, labels, names=None):
        dataset = datasets.Dataset.from_dict({field: ["Dull.", "Fine."], "label": labels})
        source = dataset.cast_column("label", datasets.ClassLabel(names=names)) if names else dataset
        return cloze.load(source, cloze.preset(task)).digest

    assert digest("sst2", "sentence", [0, 1], ["negative", "positive"]) == digest("sst2", "sentence", [0, 1])
    assert digest("yelp-polarity", "text", [0, 1], ["1", "2"]) == digest("yelp-polarity", "text", [1, 2])


@pytest.mark.parametrize(
    ("task", "record", "field"),
    [
        ("lcqmc", {"sentence1": "你", "sentence2": "\u3000", "label": 0}, "sentence2"),
        ("lcsts", {"text": "下雨", "summary": ""}, "summary"),
        ("kdconv", {"history": "", "kg": "", "response": " "}, "response"),
    ],
)
def test_cpm2_refuses_a_blank_text_that_it_would_use(task, record, field):
    config = cpm2.preset(task, tokenizer=BUILTIN)
    with pytest.raises(BadRecord, match=f"record 1: {field} is blank"):
        cpm2.load([record], config)
    if field != "sentence2":
        assert len(cpm2.load([record], config.replace(do_infer=True))) == 1
