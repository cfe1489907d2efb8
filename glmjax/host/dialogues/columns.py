"""Which of a record's columns make an example, which are metadata, and which would be lost."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping

from glmjax.host.corpus.columns import SCORING
from glmjax.host.corpus.tokenized import is_number
from glmjax.host.files.fields import FieldRules, fold

_NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "prompt": ("prompt", "instruction", "query", "question"),
    "input": ("content", "input", "context", "passage"),
    "answer": ("answer", "summary", "response", "output", "completion"),
    "system": ("system", "system_prompt"),
    "reasoning": ("reasoning", "reasoning_content", "thinking"),
    "tools": ("tools", "functions"),
    "chosen": ("chosen", "chosen_messages"),
    "rejected": ("rejected", "rejected_messages", "rejected_response"),
    "label": ("label", "kto_tag"),
}
MASKS = ("attention_mask", *SCORING)
PACKING = ("seq_lengths", "position_ids")
_ALONE = ("history", "chat_template_kwargs", "completions", "weights", "input_ids", *MASKS, *PACKING)
FIELD_OF = {name: field for field, names in _NAMES.items() for name in names} | {name: name for name in _ALONE}
"""The field that each known column holds."""
_WHOLE = (*_NAMES["messages"], *_NAMES["chosen"], "input_ids")
_QUESTIONS = ("prompt", "content", *_NAMES["prompt"][1:])
_BEGINNINGS = (*_QUESTIONS, "input", *_WHOLE)
_ENDINGS = (*_NAMES["answer"], *_WHOLE, "completions")
KNOWN, OTHER = "known ", "other "
"""What precedes a column's name in a record's value. Metadata is not read."""
_BEGUN = frozenset(mark + name for name in _BEGINNINGS for mark in ("", KNOWN))
TEXT_ANSWERS = tuple(KNOWN + name for name in _NAMES["answer"] if name != "completion")
"""The answers that are always text, as is the question beside them."""
TEXT_PAIRS = frozenset((KNOWN + question, answer) for question in _QUESTIONS for answer in TEXT_ANSWERS)
_RANKS = {field: rank for rank, field in enumerate(dict.fromkeys(FIELD_OF.values()))}

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_METADATA = frozenset(
    """id ids idx uid uuid guid index key hash origin dataset subset split category categories type
    domain tag tags lang language url link file filename path license author model generator version
    date time timestamp created updated at score scores rating ratings difficulty quality length len count tokens
    meta metadata note notes comment comments title country state header ip toxic redacted moderation
    identifier usage""".split()  # noqa: SIM905 (a list would take a line for each word)
)
_TAGS = frozenset(["source", "src", "topic", "subject", "task", "info"])
"""The last words of names that are metadata's, unless the column holds prose."""
_PARTS = frozenset(
    """prompt instruction query question input context contexts passage passages paragraph article document documents
    evidence knowledge background options choices hint system history messages answer answers response responses
    output completion target solution reasoning rationale explanation thought thinking cot tool tools function call
    calls text chosen rejected image images video videos audio audios 问题 答案 回答 上下文 背景 材料 文章 选项
    schema snippet premise hypothesis sentence
    """.split()  # noqa: SIM905
)
_CHOICES = ("a", "b", "c", "d", "choices", "options")
_WEIGHTS = (
    "weight",
    "loss",
    "loss_weight",
    "loss_scale",
    "sample_weight",
    "weights",
    *(name for name in SCORING if name != "labels"),
)
_PROSE = re.compile(r"(?:\S++\s++){5}\S|[\u0e00-\u0eff\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]{12}")
_SEARCHED = 400


@functools.lru_cache(1024)
def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)] or ["id"]  # pandas leaves its index without a name


def is_metadata(name: str) -> bool:
    """Say whether a column or a message's key is named as ids and metadata are, such as "question_id"."""
    return _words(name)[-1] in _METADATA or _words(name)[-1] in _TAGS


def _names_a_part(name: str) -> bool:
    words = _words(name)
    return fold(name) in FIELD_OF or (words[-1] not in _TAGS and not _PARTS.isdisjoint(words))


def _texts(cell: object) -> Iterator[str]:
    if isinstance(cell, str):
        yield cell
    elif isinstance(cell, bytes):
        yield "bytes"
    elif isinstance(cell, list | dict):
        for part in cell.values() if isinstance(cell, dict) else cell:
            yield from _texts(part)


def lost(name: str, use: str = "") -> ValueError:
    """Return the error for a column that may be part of the example, but has no place in it."""
    return ValueError(
        f"the column {name!r} would be lost, and may be part of the example. {use}To do without it, pass "
        f"--column {name}= (in Python, columns={{{name!r}: ''}})"
    )


class DialogueFields(FieldRules):
    """The fields to ask `read_records` for. A record's value then has each known column under its usual name.

    Args:
        columns: The user's column for some of the known names. Any column or key that is given "" is passed over.
        answered: Whether a record must have a column with an answer.

    Attributes:
        named, optional: The `columns` and `optional` of `read_records`.
        ignored: The folded names that the user passes over.
    """

    def __init__(self, columns: Mapping[str, str] | None, answered: bool) -> None:
        given = columns if isinstance(columns, Mapping) else {}
        self.named = {name: column for name, column in given.items() if column != ""}
        self.ignored = {fold(name) for name in given.keys() - self.named.keys()}
        self._beginning = "prompt"  # in the columns that were settled last
        super().__init__(dict.fromkeys(FIELD_OF, ()))
        # Tables and JSON wrappers are recognized by the required fields, so two stand for every shape's columns.
        needed = {"prompt": _BEGINNINGS} | ({"answer": _ENDINGS} if answered else {})
        needed = {field: names for field, names in needed.items() if self.named.keys().isdisjoint(names)}
        self.update(needed)
        self.optional = [name for name in self if name not in needed]

    def settle(self, found: dict[str, str], keys: list[str]) -> dict[str, str]:
        known, others = {name: found[name] for name in self.named}, {}
        ignored = self.ignored | self._not_chosen(known)
        for key in sorted(keys, key=lambda key: key != fold(key)):
            if key in known.values() or (name := fold(key)) in ignored or known.get(name) == name:
                continue
            if name in FIELD_OF and name not in self.named:
                if known.setdefault(name, key) != key:
                    raise ValueError(f"the columns {[known[name], key]!r:.200} could each be {name}; rename one")
            elif _words(key)[-1] not in _METADATA:
                others[OTHER + key] = key
        # Of the columns that could hold one field, the user's comes first, and then the more usual.
        names = sorted(filter(known.get, FIELD_OF), key=lambda name: (_RANKS[FIELD_OF[name]], name not in self.named))
        self._beginning = next((known[name] for name in _BEGINNINGS if name in known), "prompt")
        return {KNOWN + name: known[name] for name in names} | others

    @staticmethod
    def _not_chosen(named: Mapping[str, str]) -> set[str]:
        """Return the columns against which the user has decided by naming another."""
        fields, passed = {FIELD_OF[name] for name in named}, named.keys() - {"input"}
        if "answer" in fields:
            passed.update(_NAMES["answer"], _NAMES["chosen"], ["rejected"])
        if "messages" in fields or {"prompt", "answer"} <= fields:
            passed.update(_NAMES["messages"])
        if any(fold(key) in _NAMES["chosen"] and FIELD_OF[name] != "chosen" for name, key in named.items()):
            passed.update(_NAMES["rejected"])
        return passed

    def check_begun(self, value: Mapping[str, object]) -> None:
        """Refuse a record whose question or messages are null."""
        if _BEGUN.isdisjoint(value):
            raise ValueError(f"{self._beginning} is null")

    @staticmethod
    def check_options(unused: Iterable[tuple[str, object]]) -> None:
        """Refuse an unused column that weights or masks the loss, or that is meant for the template."""
        for name, cell in unused:
            if fold(name) == "enable_thinking":
                raise lost(name, "Put it into the record's chat_template_kwargs. ")
            if fold(name) in _WEIGHTS and cell not in (1, "1", "1.0"):
                raise lost(name, "A weight belongs on each reply in messages, and a mask beside input_ids. ")

    def check_text(self, name: str, cell: object, said: list[str]) -> None:
        """Refuse an unused column, unless it is a short tag or repeats what is `said` in the example."""
        if fold(name) in _CHOICES:
            raise lost(name, "Write the choices into the question. ")
        texts = [text.strip() for text in _texts(cell) if not is_number(text)]
        if not _names_a_part(name):
            if not self.named.keys().isdisjoint((*_QUESTIONS, *_WHOLE)):  # the user has said where the example is
                return
            texts = [text for text in texts if _PROSE.search(text[:_SEARCHED])]
        if name == "text" and len(texts) == 1 and all(each.partition("\n")[0].strip() in texts[0] for each in said):
            return  # the whole example, in some template
        if len(texts) > 1 or (texts and not any(texts[0] in each for each in said)):
            use = f"To use it, pass --column input={name} (after the question), reasoning={name} or answer={name}. "
            raise lost(name, use * isinstance(cell, str))
