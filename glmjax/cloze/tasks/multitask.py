"""The twelve tasks of GLM's multi-task training."""

import functools
import reprlib
from collections.abc import Iterator

from glmjax.cloze.tasks.types import BLANK, Pattern, Task, cut, with_words
from glmjax.host.templates.template import Example, OneOf, Pick, Template, from_cell, listed


def _numbered(words: str, first: int = 1) -> dict[int, str]:
    return dict(enumerate(words.split(), first))


def _reviews(folder: str, words: str) -> Task:
    text = cut("{text:no_escapes,straight}")
    forms: list[Template] = [
        ("It was", BLANK, ".", text),
        (text, ". All in all, it was", BLANK, "."),
        ("Just", BLANK, "!", text),
        (text, " In summary, the restaurant is", BLANK, "."),
    ]
    return _csv_task(patterns=with_words(forms, "label", _numbered(words)), names=("label", "text"), folder=folder)


def _topics(head: str, body: str, kind: str, words: str) -> tuple[Pattern, ...]:
    both = cut(head), cut(body)
    forms: list[Template] = [
        (BLANK, ":", both),
        (BLANK, f" {kind}:", both),
        (both[0], "(", BLANK, ")", both[1]),
        (both, "(", BLANK, ")"),
        ("[ Category:", BLANK, "]", both),
        (BLANK, "-", both),
    ]
    return with_words(forms, "label", _numbered(words))


def _squad(record: Example) -> Iterator[Example]:
    if "question" in record:  # Hugging Face's row, whose answers are {"text": [...]}
        answers = listed(record.get("answers"), "text", str) or ["N/A"]
        yield record | {"context": record["paragraphs"], "answer": answers[0]}
        return
    for paragraph in listed(record, "paragraphs", dict):
        for question in listed(paragraph, "qas", dict):
            answers = listed(question, "answers", dict) or [{"text": "N/A"}]
            texts = {"context": paragraph.get("context"), "answer": answers[0].get("text")}
            yield question | texts | {"idx": question.get("id")}


def _race(record: Example) -> Iterator[Example]:
    if flat := isinstance(from_cell(record["questions"]), str):  # Hugging Face's row has one question
        record = record | {"questions": [record["questions"]], "options": [from_cell(record["options"])]}
        record["answers"] = [record.get("answers", "")]
    questions, options = listed(record, "questions", str), listed(record, "options", list)
    answers = listed(record, "answers", str) if "answers" in record else [""] * len(questions)
    if len(set(counts := [len(questions), len(options), len(answers)])) > 1:
        raise ValueError(f"questions, options and answers must be equally many, got {counts}")
    for number, (question, choices, letter) in enumerate(zip(questions, options, answers, strict=True)):
        if not question.strip():
            raise ValueError("a question is blank")
        letters = list("ABCD"[: len(choices)])
        if (letter := letter.strip().upper()) and letter not in letters:
            raise ValueError(f"an answer must be one of {', '.join(letters)}, got {reprlib.repr(letter)}")
        before, gap, after = f" {question}".partition("_")
        parts = {"question": question, "before": before.rstrip(), "gap": gap, "after": after, "options": choices}
        place = {"idx": {"article": record.get("idx"), "question": None if flat else number}}
        yield parts | place | {"article": record["article"], "answer": letters.index(letter) if letter else None}


def _race_pattern(lead: Template, plain: Template) -> Pattern:
    """A question either has a gap of its own, or is followed by the blank."""
    forms = {"_": (lead, cut("{before}", 2), BLANK, cut("{after}", 2)), "": (plain, BLANK)}
    return Pattern((cut("{article:tidy}"), Pick("gap", forms)), OneOf("options", label="answer"))


_csv_task = functools.partial(Task, files={"train": "train.csv", "dev": "test.csv", "test": "test.csv"}, quoted=True)
_NO_YES = _numbered("No Yes", 0)
_SENTENCE = cut("{sentence:straight}")
_PREMISE, _HYPOTHESIS = cut("{sentence1:straight,no_final_punctuation}"), cut("{sentence2:straight}", 2)
_ASKED, _BASED = cut(" {question:straight,no_final_punctuation}"), " Based on the previous passage,"
_ONE, _OTHER = cut("{question1:straight}"), cut("{question2:straight,lower_first}", 2)
_FIRST, _SECOND = cut("{#1 String:straight}"), "{#2 String:straight,lower_first"

MULTI_TASK: dict[str, Task] = {
    "mnli": Task(
        patterns=with_words(
            [('"', _PREMISE, '" ?', BLANK, ', "', _HYPOTHESIS, '"'), (_PREMISE, "?", BLANK, ",", _HYPOTHESIS)],
            "gold_label",
            {"contradiction": "Wrong", "entailment": "Right", "neutral": "Maybe"},
            {"contradiction": "No", "entailment": "Yes", "neutral": "Maybe"},
        ),
        glue=True,
        aliases={"sentence1": ("premise",), "sentence2": ("hypothesis",), "gold_label": ("label",)},
        folder="MNLI",
        files={"train": "train.tsv", "dev": "dev_matched.tsv", "test": "test_matched.tsv"},
    ),
    "cola": Task(
        patterns=with_words(
            [('"', _SENTENCE, '"', " This is", BLANK, ".")], "label", _numbered("incorrect correct", 0)
        ),
        names=("source", "label", "mark", "sentence"),
        glue=True,
        folder="CoLA",
    ),
    "mrpc": Task(
        patterns=with_words(
            [
                (_FIRST, BLANK, ", ", cut(_SECOND + "}", 2)),
                (_FIRST, " Does it mean that", cut(_SECOND + ",no_final_punctuation}", 2), "?", BLANK),
            ],
            "Quality",
            _NO_YES,
        ),
        glue=True,
        aliases={"#1 String": ("sentence1",), "#2 String": ("sentence2",), "Quality": ("label",)},
        folder="MRPC",
    ),
    "qnli": Task(
        patterns=with_words(
            [
                (_SENTENCE, " Question:", _ASKED, "? Do you know the answer?", BLANK, "."),
                (_SENTENCE, f"{_BASED} do you know the answer", _ASKED, "?", BLANK, "."),
                (
                    ("Based on the following passage, do you know the answer", _ASKED, "?"),
                    (BLANK, ".", cut(" {sentence:straight}")),
                ),
            ],
            "label",
            {"entailment": "Yes", "not_entailment": "No"},
        ),
        glue=True,
        folder="QNLI",
    ),
    "qqp": Task(
        patterns=with_words(
            [(_ONE, " Do you mean ", _OTHER, BLANK, "."), (_ONE, BLANK, ", ", _OTHER)], "is_duplicate", _NO_YES
        ),
        glue=True,
        aliases={"is_duplicate": ("label",)},
        folder="QQP",
    ),
    "sst2": Task(
        patterns=with_words(
            [(_SENTENCE, " It was", BLANK, ".")], "label", _numbered("terrible great", 0), _numbered("bad good", 0)
        ),
        glue=True,
        folder="SST-2",
    ),
    "agnews": _csv_task(
        patterns=_topics(
            "{title:no_backslash,straight}", "{text:no_backslash,straight}", "News", "World Sports Business Tech"
        ),
        names=("label", "title", "text"),
        folder="Agnews",
    ),
    "yelp-polarity": _reviews("yelp_review_polarity_csv", "bad good"),
    "yelp-full": _reviews("yelp_review_full_csv", "terrible bad okay good great"),
    "yahoo": _csv_task(
        patterns=_topics(
            "{title:no_escapes,straight} {question:no_escapes,straight}",
            "{answer:no_escapes,straight}",
            "Question",
            "Society Science Health Education Computer Sports Business Entertainment Relationship Politics",
        ),
        names=("label", "title", "question", "answer"),
        may_be_blank=("question", "answer"),
        folder="Yahoo",
    ),
    "squad": Task(
        patterns=(Pattern((cut("{context}"), " {question}", BLANK, "."), " {answer}"),),
        examples=_squad,
        fields=("paragraphs",),
        optional=("question", "answers", "idx"),
        aliases={"paragraphs": ("context",)},
        folder="SQuAD",
        files={"train": "train-v2.0.json", "dev": "dev-v2.0.json"},
    ),
    "race": Task(
        patterns=(
            _race_pattern((), (" Question:", cut(" {question}", 2), " Answer:")),
            _race_pattern(_BASED, (_BASED, cut(" {question}", 2))),
        ),
        examples=_race,
        fields=("article", "questions", "options"),
        optional=("answers", "idx"),
        aliases={"questions": ("question",), "answers": ("answer",), "idx": ("example_id",)},
        folder="RACE",
        files={"train": "train", "dev": "dev", "test": "test"},
    ),
}
