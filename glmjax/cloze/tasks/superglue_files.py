"""Turns SuperGLUE's records into examples: those of the official files, and Hugging Face's flat rows."""

import re
import reprlib
import string
import zlib
from collections.abc import Iterator

from glmjax.host.templates.filters import FILTERS
from glmjax.host.templates.template import Example, from_cell, is_label, label_value, listed

TRAINING_ENTITIES = 10
"""The most candidates of a ReCoRD example in training."""
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_straight = FILTERS["straight"]


def _text(record: Example, field: str) -> str:
    if not isinstance(text := record.get(field), str):
        raise ValueError(f"{field} is missing" if text is None else f"{field} must be text, got {reprlib.repr(text)}")
    return text


def _place(record: Example, field: str, count: int) -> int:
    place = label_value(str(record.get(field)))
    if not (isinstance(place, int) and 0 <= place < count):
        raise ValueError(f"{field} must be a number from 0 to {count - 1}, got {reprlib.repr(record.get(field))}")
    return place


def copa(record: Example) -> Iterator[Example]:
    """Yield the record, with its two alternatives as a list."""
    yield record | {"choices": [record["choice1"], record["choice2"]]}


def copa_training(example: Example) -> Iterator[Example]:
    """Yield the example and its mirror image, so that the order of the alternatives tells nothing."""
    yield example
    if (label := label_value(str(example.get("label")))) in (0, 1):
        yield from copa(
            example | {"choice1": example["choice2"], "choice2": example["choice1"], "label": 1 - int(label)}
        )


def multirc(record: Example) -> Iterator[Example]:
    """Yield an example for each answer to each question."""
    if not isinstance(passage := record["passage"], dict):
        yield record
        return
    for question in listed(passage, "questions", dict):
        for answer in listed(question, "answers", dict):
            yield {
                "passage": passage.get("text"),
                "question": question.get("question"),
                "answer": answer.get("text"),
                "label": answer.get("label"),
                "idx": {"paragraph": record.get("idx"), "question": question.get("idx"), "answer": answer.get("idx")},
            }


def _queries(record: Example) -> Iterator[Example]:
    """Yield each query of an official ReCoRD record as a flat row."""
    text = _text(passage := record["passage"], "text")
    spans = listed(passage, "entities", dict)
    entities = [text[_place(span, "start", len(text)) : _place(span, "end", len(text)) + 1] for span in spans]
    for query in listed(record, "qas", dict):
        answers = listed(query, "answers", dict) if query.get("answers") else []
        yield {
            "passage": text,
            "query": query.get("query"),
            "entities": entities,
            "answers": [_text(answer, "text") for answer in answers],
            "idx": {"passage": record.get("idx"), "query": query.get("idx", query.get("id"))},
        }


def _bare(name: str) -> list[str]:
    """Return what ReCoRD's exact match compares: the words, without letter case, punctuation and articles."""
    return re.sub(r"\b(an?|the)\b", " ", name.lower().translate(_NO_PUNCTUATION)).split()


def record(record: Example) -> Iterator[Example]:
    """Yield an example for each query. The candidates are the passage's entities, sorted."""
    for row in _queries(record) if isinstance(record["passage"], dict) else [record]:
        before, *after = _straight(query := _text(row, "query")).split("@placeholder")
        if len(after) != 1:
            raise ValueError(f"query must hold @placeholder once, got {reprlib.repr(query)}")
        entities = sorted(set(map(_straight, listed(row, "entities", str))))
        answers = sorted(set(map(_straight, listed(row, "answers", str) if row.get("answers") else [])))
        bare = list(map(_bare, answers))
        right = [number for number, entity in enumerate(entities) if _bare(entity) in bare]
        if answers and not right:
            raise ValueError(f"none of the answers {reprlib.repr(answers)} is among the entities")
        passage = _straight(_text(row, "passage")).replace("@highlight\n", "- ")
        texts = {"passage": passage, "before": before.rstrip(), "after": after[0]}
        yield row | texts | {"entities": entities, "answers": answers, "label": right or None}


def record_training(example: Example) -> Iterator[Example]:
    """Yield an example for each right answer: it comes first, and then some wrong ones, drawn by a hash of the text."""
    if not example["answers"]:
        yield example
    wrong = [entity for entity in example["entities"] if entity not in example["answers"]]
    for answer in example["answers"]:
        drawn = sorted((zlib.crc32(f"{entity}{example['query']}{answer}".encode()), entity) for entity in wrong)
        others = sorted(entity for _, entity in drawn[: TRAINING_ENTITIES - 1])
        yield example | {"entities": [answer, *others], "label": 0}


def _starred(text: str, pronoun: str, target: Example) -> str:
    """Put the pronoun between stars. A few published ones are a word off, or have punctuation attached."""
    words = text.split()
    at = _place(target, "span2_index", len(words))
    at = next((place for place in (at, at - 1, at + 1) if words[place : place + 1] == [pronoun]), at)
    if not words[at].startswith(pronoun):
        raise ValueError(f"span2_text is {pronoun!r:.60}, but word {at} of the text is {words[at]!r:.60}")
    words[at] = f"*{pronoun}* {words[at].removeprefix(pronoun)}".rstrip()
    return " ".join(words)


def wsc(record: Example) -> Iterator[Example]:
    """Yield the example. Its candidates are the noun in question, and then any `candidates` that the record lists.

    If the label is false, every one but the first counts as right.
    """
    target = record["target"] if isinstance(record.get("target"), dict) else record
    others = listed(record, "candidates") if from_cell(record.get("candidates")) else []
    others = [_text(other if isinstance(other, dict) else {"text": other}, "text") for other in others]
    nouns, pronoun = [_text(target, "span1_text"), *dict.fromkeys(others)], _text(target, "span2_text")
    right = None
    if is_label(label := record.get("label")):
        if (truth := label_value(str(label))) not in (0, 1, "false", "true"):
            raise ValueError(f"label must be one of false, true, got {reprlib.repr(label)}")
        right = [0] if truth in (1, "true") else list(range(1, len(nouns)))
    text = _starred(_straight(_text(record, "text")), pronoun, target)
    yield {"text": text, "pronoun": pronoun, "nouns": nouns, "label": right, "idx": record.get("idx")}


def wsc_training(example: Example) -> Iterator[Example]:
    """Yield the example unless its label is false, which does not say what the pronoun refers to."""
    if example["label"] in (None, [0]):
        yield example
