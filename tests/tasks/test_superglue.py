"""SuperGLUE's tasks against GLM's own readers and patterns. The records are model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax import cloze
from glmjax.cloze.tasks import CandidateTexts, candidates
from glmjax.cloze.tasks.superglue import SUPERGLUE
from glmjax.host.files import BadRecord, Record
from glmjax.host.templates.template import OneOf
from tests.tasks.helpers import write_lines
from tests.tasks.original_tasks import examples, ours, theirs

A, B = "“The ferry” left – at noon. ", "It’s late, isn't it?! "
NEWS = "Ann met Bo’s dog in Oslo.\n@highlight\nAnn left"
SPANS = [{"start": start, "end": end} for start, end in ((20, 23), (0, 2), (8, 11), (37, 39))]
TALE = "Ann  told “Bo” that she saw him, once."
OPTIONS = [{"text": text, "idx": number, "label": number % 2} for number, text in enumerate(("At “noon”", "", "No"))]


def pairs(first, second, *labels, **more):
    return [{first: A, second: B.rstrip(), "label": label, **more} for label in labels]


def schema(noun, pronoun, at, label, *others):
    target = {"span1_text": noun, "span1_index": 0, "span2_text": pronoun, "span2_index": at}
    listed = {"candidates": [{"text": other} for other in others]} if others else {}
    return {"text": TALE, "target": target, "label": label, **listed}


def query(text, idx, *answers):
    return {"query": text, "idx": idx, "answers": [{"text": answer} for answer in answers]}


ENTAILED = "not_entailment", "entailment"
OFFICIAL = {
    "boolq": pairs("passage", "question", True, False),
    "cb": pairs("premise", "hypothesis", "neutral", "entailment", "contradiction"),
    "copa": [
        *pairs("choice1", "choice2", 0, premise="It’s wet.", question="cause"),
        *pairs("choice2", "choice1", 1, premise="Rain fell!", question="effect"),
    ],
    "multirc": [{"passage": {"text": A, "questions": [{"question": B, "idx": 7, "answers": OPTIONS}]}}],
    "record": [
        {
            "passage": {"text": NEWS, "entities": SPANS},
            "qas": [query("“So”  @placeholder left.", 4, "Ann", "Ann"), query("@placeholder", 5, "Oslo", "Bo’s")],
        }
    ],
    "rte": pairs("premise", "hypothesis", *ENTAILED),
    "wic": pairs("sentence1", "sentence2", False, True, word="left"),
    "wsc": [
        schema("Ann", "she", 4, True),
        schema("Ann", "she", 3, False),
        schema("Bo", "him", 6, True, "Ann", "once", "Ann"),
        schema("Bo", "she", 5, False, "Ann"),
    ],
    "ax-b": pairs("sentence1", "sentence2", *ENTAILED),
    "ax-g": pairs("premise", "hypothesis", *ENTAILED),
}


def official(name):
    return [record | {"idx": number} for number, record in enumerate(OFFICIAL[name], 10)]


def unlabelled(value):
    """Return records without their labels, as the published test files have them."""
    if isinstance(value, dict):
        labels = ("label", "answers") if "query" in value else ("label",)
        return {key: unlabelled(item) for key, item in value.items() if key not in labels}
    return list(map(unlabelled, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("name", SUPERGLUE)
def test_parts_and_candidates_equal_the_originals(name, tmp_path):
    files = SUPERGLUE[name].files
    for split in ("test",) if name.startswith("ax-") else files:
        labelled = split != "test" or name.startswith("ax-")
        write_lines(tmp_path / files[split], *(official(name) if labelled else unlabelled(official(name))))
        found, wanted = ours(name, tmp_path, split), theirs(name, tmp_path, split)
        if split == "train":  # the original has mirror images last, and a query's answers in any order
            found.sort(), wanted.sort()
        if (name, split) == ("record", "train"):
            wanted = [shown._replace(right=[True] + [False] * (len(shown.texts) - 1)) for shown in wanted]
        assert found == wanted
        assert {shown.right is not None for shown in found} == {labelled}


FLAT = {
    "multirc": [
        {"paragraph": A, "question": B, "answer": each["text"], "label": each["label"]}
        | {"idx": {"paragraph": 10, "question": 7, "answer": each["idx"]}}
        for each in OPTIONS
    ],
    "record": [
        {"passage": NEWS, "query": each["query"], "entities": ["Ann", "Bo’s", "Oslo"]}
        | {"answers": [answer["text"] for answer in each["answers"]], "idx": {"passage": 10, "query": each["idx"]}}
        for each in OFFICIAL["record"][0]["qas"]
    ],
    "wsc": [
        {**each["target"], "text": TALE, "label": int(each["label"]), "idx": each["idx"]}
        | {"candidates": [other["text"] for other in each.get("candidates", ())]}
        for each in official("wsc")
    ],
}


@pytest.mark.parametrize("name", FLAT)
def test_hugging_faces_flat_rows_give_the_same_examples(name):
    assert ours(name, FLAT[name]) == ours(name, official(name))
    for rows in FLAT[name], official(name):
        assert [example.value["idx"] for example in examples(name, rows)] == [row["idx"] for row in FLAT[name]]
    hidden = [row | ({"answers": []} if name == "record" else {"label": -1}) for row in FLAT[name]]
    assert ours(name, hidden, "test") == ours(name, unlabelled(official(name)), "test")


def news(entities, answers, text="See @placeholder."):
    return [{"passage": "Text.", "query": text, "entities": entities, "answers": answers}]


def test_record_counts_what_exact_match_counts_and_trains_on_ten_candidates():
    (shown,) = ours("record", news(["the U.S.", "US", "Usk"], ["US"]))
    assert dict(zip(shown.texts, shown.right, strict=True)) == {" US": True, " Usk": False, " the U.S.": True}
    first, second = ours("record", news([f"e{number}" for number in range(40)], ["e7", "e9"]), "train")
    assert [first.texts[0], second.texts[0]] == [" e7", " e9"]
    assert first.texts[1:] != second.texts[1:]
    for shown in first, second:
        assert len(set(shown.texts[1:]) - {" e7", " e9"}) == 9
        assert shown.right == [True] + [False] * 9


@pytest.mark.parametrize(
    ("name", "records", "cause"),
    [
        ("record", news(["Ann"], ["Bo"]), r"none of the answers \['Bo'\] is among the entities"),
        ("record", news(["Ann"], ["Ann"], "Who?"), "query must hold @placeholder once, got 'Who"),
        ("record", news([" "], []), "entities must hold candidates, and no blank one"),
        ("record", [{"passage": {"text": "Ann", "entities": [{"start": 0, "end": 3}]}}], "end must be a number from"),
        ("wsc", [schema("Ann", "she", 0, True)], "span2_text is 'she', but word 0 of the text is 'Ann'"),
        ("wsc", [schema("Ann", "she", -4, True)], "span2_index must be a number from 0 to 7, got -4"),
        ("wsc", [schema("Ann", "she", 4, "maybe")], "label must be one of false, true, got 'maybe'"),
        ("copa", [OFFICIAL["copa"][0] | {"label": 2}], "label must be a .* from 0 to 1, got 2. If these labels count"),
        ("copa", [OFFICIAL["copa"][0] | {"question": "why"}], "question must be one of cause, effect"),
        ("rte", pairs("premise", "hypothesis", 1), "label must be .*, got '1'. Data sets number these labels"),
        ("multirc", [{"paragraph": A, "question": " ", "answer": "No", "label": 0}], "question is blank"),
    ],
)
def test_a_bad_record_is_named_with_its_cause(name, records, cause):
    with pytest.raises(BadRecord, match=f"<list>, record 1: {cause}"):
        cloze.load(records, cloze.preset(name))


KEYS = "text passage entities start end qas query answers questions span1_text span2_text span2_index candidates label"
JSON = st.recursive(
    st.none() | st.integers(-2, 9) | st.sampled_from(["", "she", "a @placeholder"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=4,
)


@given(st.sampled_from(["copa", "multirc", "record", "wsc"]), st.booleans(), JSON, st.data())
def test_any_value_in_any_place_is_read_or_is_a_bad_record(name, flat, value, data):
    def changed(old):
        if not (isinstance(old, dict | list) and old) or (old is not record and data.draw(st.booleans())):
            return value
        key, new = data.draw(st.sampled_from(list(old if isinstance(old, dict) else range(len(old))))), old.copy()
        new[key] = changed(old[key])
        return new

    record = FLAT[name][0] if flat and name in FLAT else OFFICIAL[name][0]
    try:
        found = ours(name, [changed(record)], data.draw(st.sampled_from(["train", "test"])))
    except ValueError:
        return
    assert all(shown.right is None or len(shown.right) == len(shown.texts) > 0 for shown in found)


@pytest.mark.parametrize(
    ("label", "right"),
    [
        (1, [False, True]),
        ("1.0", [False, True]),
        ("[0, 1]", [True, True]),
        ([], [False, False]),
        (-1, None),
        ("", None),
    ],
)
def test_a_label_is_a_place_or_a_list_of_places(label, right):
    pattern, example = cloze.Pattern(cloze.BLANK, OneOf("ends")), {"ends": ["up", 4], "label": label}
    assert candidates(pattern, Record("a", 1, example)) == CandidateTexts([" up", " 4"], right)
