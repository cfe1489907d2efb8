"""SuperGLUE's tasks, with the patterns in the order of the original's `pattern_id`."""

import functools

from glmjax.cloze.tasks import superglue_files as files
from glmjax.cloze.tasks.types import BLANK, Pattern, Task, cut, with_words
from glmjax.host.templates.template import OneOf, Pick, Template

_task = functools.partial(Task, files={"train": "train.jsonl", "dev": "val.jsonl", "test": "test.jsonl"})
_NO_YES = {"false": "No", "true": "Yes"}


def _entailment(words: dict[str, str], asked: str, options: str, answers: str) -> tuple[Pattern, ...]:
    """Four patterns put the hypothesis first. The fifth asks it as a question, and has `answers` for its words."""
    claim, premise = cut("{hypothesis:straight,no_final_punctuation}"), "{premise:straight}"
    forms: list[Template] = [
        ('"', claim, '" ?', BLANK, ",", ' "', cut(premise, 2), '"'),
        (claim, "?", BLANK, ",", cut(f" {premise}", 2)),
        ('"', claim, '" ?', BLANK, '. "', cut(premise, 2), '"'),
        (claim, "?", BLANK, ".", cut(f" {premise}", 2)),
    ]
    question = (cut(premise), " question:", cut(asked), options, " answer:", BLANK)
    last = with_words([question], "label", dict(zip(words, answers.split(), strict=True)))
    return with_words(forms, "label", words) + last


def _boolq() -> tuple[Pattern, ...]:
    passage, question = cut("{passage:straight}"), cut(" {question:straight}")
    forms: list[Template] = [
        (passage, " Question:", question, "? Answer:", BLANK, "."),
        (passage, " Based on the previous passage,", question, "?", BLANK, "."),
        ("Based on the following passage", question, "?", BLANK, ".", cut(" {passage:straight}")),
    ]
    return sum((with_words([form], "label", _NO_YES, {"false": "false", "true": "true"}) for form in forms), ())


def _copa() -> tuple[Pattern, ...]:
    first, second, item = (f"{{{field}:lower_first,no_final_punctuation}}" for field in ("choice1", "choice2", "item"))
    link = Pick("question", {"cause": " because", "effect": ", so"})
    leads = ('"', first, '" or "', second, '"?'), (first, " or", f" {second}", "?")
    end = (cut(" {premise:no_final_punctuation}"), link, BLANK, ".")
    return tuple(Pattern((lead, end), OneOf("choices", body=f" {item}")) for lead in leads)


def _multirc() -> tuple[Pattern, ...]:
    passage = cut("{passage:straight,no_final_space,no_final_punctuation}")
    question, answer = " {question:straight,no_final_space,no_final_punctuation}", "{answer:straight}"
    lead, based = (passage, ".", " Question:"), ". Based on the previous passage,"
    forms: list[Template] = [
        (lead, f"{question}?", " Is it", f" {answer}", "?", BLANK, "."),
        (lead, question, "?", ' Is the correct answer "', answer, '"?', BLANK, "."),
        (passage, based, question, "?", ' Is "', answer, '" a correct answer?', BLANK, "."),
    ]
    return (
        *with_words(forms, "label", {0: "No", 1: "Yes"}),
        *with_words([(passage, question, "- [", BLANK, "]", answer)], "label", {0: "False", 1: "True"}),
        *with_words([(lead, question, "?", f" {answer}", "?", BLANK, ".")], "label", {0: "No", 1: "Yes"}),
    )


def _wic() -> tuple[Pattern, ...]:
    one, other = "{sentence1:straight}", "{sentence2:straight}"
    forms: list[Template] = [
        (cut(f'"{one}" / "{other}"'), ' Similar sense of "{word}"?', BLANK, "."),
        (cut(one), cut(f" {other}"), " Does {word} have the same meaning in both sentences?", BLANK),
    ]
    entry = ("{word}", " .", ' Sense (1) (a) "', cut(one), '"', " (", BLANK, ') "', other, '"')
    return (*with_words(forms, "label", _NO_YES), Pattern(entry, Pick("label", {"false": "2", "true": "b"})))


def _wsc() -> tuple[Pattern, ...]:
    questions: list[Template] = [
        " The pronoun '*{pronoun}*' refers to",
        " In the previous sentence, the pronoun '*{pronoun}*' refers to",
        (" Question: In the passage above, what does the pronoun '*{pronoun}*' refer to?", " Answer:"),
    ]
    return tuple(Pattern((cut("{text}"), question, BLANK, "."), OneOf("nouns")) for question in questions)


_rte_task = functools.partial(
    _task,
    patterns=_entailment(
        {"entailment": "Yes", "not_entailment": "No"},
        " {hypothesis:straight,no_final_punctuation}",
        " True or False?",
        "true false",
    ),
    aliases={"premise": ("sentence1",), "hypothesis": ("sentence2",)},
    glue=True,
)

SUPERGLUE: dict[str, Task] = {
    "boolq": _task(patterns=_boolq(), aliases={"label": ("answer",)}, folder="BoolQ"),
    "cb": _task(
        patterns=_entailment(
            {"entailment": "Yes", "contradiction": "No", "neutral": "Maybe"},
            " {hypothesis:straight}",
            " true, false or neither?",
            "true false neither",
        ),
        folder="CB",
    ),
    "copa": _task(
        patterns=_copa(),
        examples=files.copa,
        training=files.copa_training,
        fields=("premise", "choice1", "choice2", "question"),
        optional=("label", "idx"),
        folder="COPA",
    ),
    "multirc": _task(
        patterns=_multirc(),
        examples=files.multirc,
        fields=("passage",),
        optional=("question", "answer", "label", "idx"),
        aliases={"passage": ("paragraph",)},
        may_be_blank=("answer",),  # four published answers are
        folder="MultiRC",
    ),
    "record": _task(
        patterns=(Pattern((cut("{passage}"), " {before}", BLANK, "{after}"), OneOf("entities")),),
        examples=files.record,
        training=files.record_training,
        fields=("passage",),
        optional=("qas", "query", "entities", "answers", "idx"),
        may_be_blank=("before", "after"),
        folder="ReCoRD",
    ),
    "rte": _rte_task(folder="RTE"),
    "wic": _task(patterns=_wic(), folder="WiC"),
    "wsc": _task(
        patterns=_wsc(),
        examples=files.wsc,
        training=files.wsc_training,
        fields=("text",),
        optional=("target", "span1_text", "span2_text", "span2_index", "candidates", "label", "idx"),
        length_penalty=1.0,
        true_or_false=True,
        folder="WSC",
    ),
    **{
        name.lower(): _rte_task(folder=name, files=dict.fromkeys(("train", "dev", "test"), f"{name}.jsonl"))
        for name in ("AX-b", "AX-g")
    },
}
