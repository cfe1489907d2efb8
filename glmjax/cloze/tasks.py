"""GLM's twelve cloze tasks, as data. To add one, put a `Task` into `TASKS`.

Released multi-task checkpoints depend on each space here, and on where one part ends and the next begins.
"""

import dataclasses
import functools
import reprlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from glmjax.host.templates import template
from glmjax.host.templates.template import BaseTask, Example, Pick, Role, Template, fields_of, listed

BLANK = Role(template.BLANK, "")
"""Where the answer belongs."""


def cut(part: Template, side: int = 1) -> Role:
    """Mark a part that may be cut. Of the sides 1 and 2, the one with more such text loses its end first.

    >>> list(fields_of((cut("{premise}"), "?", BLANK, ",", cut(" {hypothesis}", side=2))))
    ['premise', 'hypothesis']
    """
    if side not in (1, 2):
        raise ValueError(f"side must be 1 or 2, got {side!r}")
    return Role(template.FIRST if side == 1 else template.SECOND, part)


class Pattern(NamedTuple):
    """A template with one `BLANK`, and the answer that fills it: a `Pick` of each label's word, or any one part.

    >>> pattern = Pattern(("{text}", " It was", BLANK, "."), Pick("label", {0: " bad", 1: " good"}))
    >>> list(fields_of(pattern))
    ['text', 'label']
    """

    parts: Template
    answer: Template


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Task(BaseTask):
    """A cloze task. Each example is shown in every pattern.

    Attributes:
        folder: The task's folder in the original's data directory.
        files: Each split's file or folder in it.
        glue: Whether all quotes are text in files that have one of GLUE's names, such as train.tsv.

    >>> task = Task(patterns=(Pattern((cut("{text}"), " Topic:", BLANK), " {topic}"),), folder="News")
    >>> task.files
    {'train': 'train.tsv', 'dev': 'dev.tsv'}
    """

    patterns: tuple[Pattern, ...]
    folder: str = ""
    glue: bool = False
    files: Mapping[str, str] = dataclasses.field(default_factory=lambda: {"train": "train.tsv", "dev": "dev.tsv"})

    def __post_init__(self) -> None:
        if not self.patterns or not all(isinstance(pattern, Pattern) for pattern in self.patterns):
            raise TypeError(f"patterns must be a list of Pattern, got {self.patterns!r:.80}")
        list(fields_of(self.patterns))


def _patterns(
    forms: list[Template], field: str, *verbalizers: Mapping[int, str] | Mapping[str, str]
) -> tuple[Pattern, ...]:
    """Return every form with every verbalizer. The words follow a space."""
    answers = [Pick(field, {label: f" {word}" for label, word in words.items()}) for words in verbalizers]
    return tuple(Pattern(form, answer) for answer in answers for form in forms)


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
    return _csv_task(patterns=_patterns(forms, "label", _numbered(words)), names=("label", "text"), folder=folder)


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
    return _patterns(forms, "label", _numbered(words))


def _squad(record: Example) -> Iterator[Example]:
    for paragraph in listed(record, "paragraphs", dict):
        for question in listed(paragraph, "qas", dict):
            answers = listed(question, "answers", dict) or [{"text": "N/A"}]
            yield question | {"context": paragraph.get("context"), "answer": answers[0].get("text")}


def _race(record: Example) -> Iterator[Example]:
    lists = listed(record, "questions", str), listed(record, "options", list), listed(record, "answers", str)
    if len(set(map(len, lists))) > 1:
        raise ValueError(f"questions, options and answers must be equally many, got {list(map(len, lists))}")
    for question, options, letter in zip(*lists, strict=True):
        if (letter := letter.strip().upper()) not in (by_letter := dict(zip("ABCD", options, strict=False))):
            raise ValueError(f"an answer must be one of {', '.join(by_letter)}, got {reprlib.repr(letter)}")
        before, gap, after = f" {question}".partition("_")
        parts = {"question": question, "before": before.rstrip(), "gap": gap, "after": after}
        yield parts | {"article": record["article"], "answer": by_letter[letter]}


def _race_pattern(lead: Template, plain: Template) -> Pattern:
    """A question either has a gap of its own, or is followed by the blank."""
    forms = {"_": (lead, cut("{before}", 2), BLANK, cut("{after}", 2)), "": (plain, BLANK)}
    return Pattern((cut("{article:tidy}"), Pick("gap", forms)), " {answer}")


_csv_task = functools.partial(Task, files={"train": "train.csv", "dev": "test.csv"}, quoted=True)
_NO_YES = _numbered("No Yes", 0)
_SENTENCE = cut("{sentence:straight}")
_PREMISE, _HYPOTHESIS = cut("{sentence1:straight,no_final_punctuation}"), cut("{sentence2:straight}", 2)
_ASKED, _BASED = cut(" {question:straight,no_final_punctuation}"), " Based on the previous passage,"
_ONE, _OTHER = cut("{question1:straight}"), cut("{question2:straight,lower_first}", 2)
_FIRST, _SECOND = cut("{#1 String:straight}"), "{#2 String:straight,lower_first"

TASKS: dict[str, Task] = {
    "mnli": Task(
        patterns=_patterns(
            [('"', _PREMISE, '" ?', BLANK, ', "', _HYPOTHESIS, '"'), (_PREMISE, "?", BLANK, ",", _HYPOTHESIS)],
            "gold_label",
            {"contradiction": "Wrong", "entailment": "Right", "neutral": "Maybe"},
            {"contradiction": "No", "entailment": "Yes", "neutral": "Maybe"},
        ),
        glue=True,
        folder="MNLI",
        files={"train": "train.tsv", "dev": "dev_matched.tsv"},
    ),
    "cola": Task(
        patterns=_patterns([('"', _SENTENCE, '"', " This is", BLANK, ".")], "label", _numbered("incorrect correct", 0)),
        names=("source", "label", "mark", "sentence"),
        glue=True,
        folder="CoLA",
    ),
    "mrpc": Task(
        patterns=_patterns(
            [
                (_FIRST, BLANK, ", ", cut(_SECOND + "}", 2)),
                (_FIRST, " Does it mean that", cut(_SECOND + ",no_final_punctuation}", 2), "?", BLANK),
            ],
            "Quality",
            _NO_YES,
        ),
        glue=True,
        folder="MRPC",
    ),
    "qnli": Task(
        patterns=_patterns(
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
        patterns=_patterns(
            [(_ONE, " Do you mean ", _OTHER, BLANK, "."), (_ONE, BLANK, ", ", _OTHER)], "is_duplicate", _NO_YES
        ),
        glue=True,
        folder="QQP",
    ),
    "sst2": Task(
        patterns=_patterns(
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
        folder="Yahoo",
    ),
    "squad": Task(
        patterns=(Pattern((cut("{context}"), " {question}", BLANK, "."), " {answer}"),),
        examples=_squad,
        fields=("paragraphs",),
        folder="SQuAD",
        files={"train": "train-v2.0.json", "dev": "dev-v2.0.json"},
    ),
    "race": Task(
        patterns=(
            _race_pattern((), (" Question:", cut(" {question}", 2), " Answer:")),
            _race_pattern(_BASED, (_BASED, cut(" {question}", 2))),
        ),
        examples=_race,
        fields=("article", "questions", "options", "answers"),
        folder="RACE",
        files={"train": "train", "dev": "dev"},
    ),
}
