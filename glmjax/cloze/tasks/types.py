"""What a cloze task is written with, and the candidates for an example's blank."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

from glmjax.host.files import Record
from glmjax.host.templates import template
from glmjax.host.templates.filling import fill, has_label, items_of, picked_key, right_items
from glmjax.host.templates.template import BaseTask, OneOf, Pick, Role, Template, fields_of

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
    """A template with one `BLANK`, and the answer that fills it.

    The answer is a `Pick` of each label's word, a `OneOf` of each example's own candidates, or any one part.

    >>> pattern = Pattern(("{text}", " It was", BLANK, "."), Pick("label", {0: " bad", 1: " good"}))
    >>> list(fields_of(pattern))
    ['text', 'label']
    """

    parts: Template
    answer: Template

    @property
    def choices(self) -> OneOf | None:
        """The answer, if each example brings its own candidates."""
        return self.answer if isinstance(self.answer, OneOf) else None

    @property
    def label_fields(self) -> list[str]:
        """The fields that only a labelled example has."""
        if isinstance(self.answer, Pick | OneOf):
            return [self.answer.label if isinstance(self.answer, OneOf) else self.answer.field]
        return [field for field in fields_of(self.answer) if field not in fields_of(self.parts)]


def with_words(
    forms: list[Template], field: str, *verbalizers: Mapping[int, str] | Mapping[str, str]
) -> tuple[Pattern, ...]:
    """Return every form with every verbalizer. The words follow a space."""
    answers = [Pick(field, {label: f" {word}" for label, word in words.items()}) for words in verbalizers]
    return tuple(Pattern(form, answer) for answer in answers for form in forms)


class CandidateTexts(NamedTuple):
    """What may fill an example's blank.

    Attributes:
        texts: In the order of the original's labels. Their number may differ between examples.
        right: For each text, whether it is right; several may be, or none. None if the example has no label.
    """

    texts: list[str]
    right: list[bool] | None


def candidates(pattern: Pattern, example: Record) -> CandidateTexts:
    """Return an example's candidates. A label that is missing, null, empty or -1 counts as none.

    An answer that is plain text, as SQuAD's, is its own only candidate, so the example must have it.

    >>> pattern = Pattern(("{text}", BLANK), OneOf("endings", label="label"))
    >>> candidates(pattern, Record("a.jsonl", 1, {"endings": ["up", "down"], "label": 1}))
    CandidateTexts(texts=[' up', ' down'], right=[False, True])
    >>> candidates(Pattern(BLANK, Pick("label", {0: " No", 1: " Yes"})), Record("a.jsonl", 1, {"label": -1}))
    CandidateTexts(texts=[' No', ' Yes'], right=None)
    """
    answer = pattern.answer
    if isinstance(answer, OneOf):
        texts = [_one_text(answer.body, item) for item in items_of(answer, example)]
        right = right_items(answer, example, len(texts))
        return CandidateTexts(texts, None if right is None else [number in right for number in range(len(texts))])
    if isinstance(answer, Pick):
        texts = [_one_text(option, example) for option in answer.options.values()]
        key = picked_key(answer, example) if has_label(example, answer.field, answer) else None
        return CandidateTexts(texts, None if key is None else [each == key for each in answer.options])
    return CandidateTexts([_one_text(answer, example)], [True])


def _one_text(answer: Template, example: Record) -> str:
    parts = fill(answer, example)
    if len(parts) != 1 or not isinstance(text := parts[0][0], str):
        raise TypeError(f"a candidate must be one string, got {answer!r:.80}")
    return text


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Task(BaseTask):
    """A cloze task: its patterns, and how its files are read.

    Attributes:
        folder: The task's folder in the original's data directory.
        files: Each split's file or folder in it.
        glue: Whether all quotes are text in files that have one of GLUE's names, such as train.tsv.
        length_penalty: By default, a candidate's score is divided by its length to this power.
        true_or_false: Whether the file's label only says if the first candidate is right, as WSC's does.

    >>> task = Task(patterns=(Pattern((cut("{text}"), " Topic:", BLANK), " {topic}"),), folder="News")
    >>> task.files["test"], task.label_fields
    ('test.tsv', ['topic'])
    """

    patterns: tuple[Pattern, ...]
    folder: str = ""
    glue: bool = False
    files: Mapping[str, str] = dataclasses.field(
        default_factory=lambda: {split: f"{split}.tsv" for split in ("train", "dev", "test")}
    )
    length_penalty: float = 0.0
    true_or_false: bool = False

    def __post_init__(self) -> None:
        if not self.patterns or not all(isinstance(pattern, Pattern) for pattern in self.patterns):
            raise TypeError(f"patterns must be a list of Pattern, got {self.patterns!r:.80}")
        list(fields_of(self.patterns))

    def columns_of(self, field: str) -> tuple[str, ...]:
        return super().columns_of(field) + ("index", "id") * (field == "idx")

    @functools.cached_property
    def texts(self) -> tuple[str, ...]:
        return self.texts_in(self.patterns)

    @functools.cached_property
    def verbalizers(self) -> dict[str, Pick]:
        return {answer.field: answer for _, answer in self.patterns if isinstance(answer, Pick)}

    @functools.cached_property
    def label_fields(self) -> list[str]:
        """The fields that only a labelled example has."""
        return list(dict.fromkeys(field for pattern in self.patterns for field in pattern.label_fields))

    def wanted(self) -> tuple[list[str], list[str]]:
        """Return the fields to read, and those of them that a record may lack, as `records_of` takes them.

        "idx" is the example's name in its file: a number, a text, or a dict of them where records are nested.

        >>> Task(patterns=(Pattern(("{text}", BLANK), " {topic}"),)).wanted()
        (['text', 'topic', 'idx'], ['idx', 'topic'])
        """
        fields = list(dict.fromkeys(fields_of(self.patterns)))
        name = [] if "idx" in fields else ["idx"]
        return fields + name, name + self.label_fields
