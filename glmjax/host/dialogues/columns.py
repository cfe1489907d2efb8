"""Which of a record's columns make an example, which are metadata, and which would be lost."""

import functools
import re
from collections.abc import Iterator, Mapping

from glmjax.host.corpus.columns import SCORING
from glmjax.host.dialogues.cells import is_empty
from glmjax.host.files.fields import FieldRules, fold

_NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "prompt": ("prompt", "instruction", "query", "question"),
    "input": ("input", "content", "context", "passage"),
    "answer": ("answer", "summary", "response", "output", "completion"),
    "system": ("system", "system_prompt"),
    "reasoning": ("reasoning", "reasoning_content", "thinking"),
    "tools": ("tools", "functions"),
    "chosen": ("chosen", "chosen_messages"),
    "rejected": ("rejected", "rejected_messages", "rejected_response"),
    "label": ("label", "kto_tag"),
}
MASKS = ("attention_mask", *SCORING)
_ALONE = ("history", "chat_template_kwargs", "completions", "weights", "input_ids", *MASKS)
FIELD_OF = {name: field for field, names in _NAMES.items() for name in names} | {name: name for name in _ALONE}
"""The field that each known column holds."""
_WHOLE = (*_NAMES["messages"], *_NAMES["chosen"], "input_ids")
_BEGINNINGS = (*_NAMES["prompt"], "content", "input", *_WHOLE)
_ENDINGS = (*_NAMES["answer"], *_WHOLE, "completions")
OTHER = "other "
"""Begins the name under which a record holds a column that is neither known nor metadata."""

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_METADATA = frozenset(
    """id ids idx uid uuid guid index key hash source src origin dataset subset split category categories type topic
    domain subject task tag tags lang language url link file filename path license author model generator version
    date time timestamp created updated at score scores rating ratings difficulty quality length len count tokens
    meta metadata info note notes comment comments title country state header ip toxic redacted moderation
    identifier usage""".split()  # noqa: SIM905 (a list would take a line for each word)
)
_PARTS = frozenset(
    """prompt instruction query question input context contexts passage passages paragraph article document documents
    evidence knowledge background options choices hint system history messages answer answers response responses
    output completion target solution reasoning rationale explanation thought thinking cot tool tools function call
    calls chosen rejected image images video videos audio audios 问题 答案 回答 上下文 背景 材料 文章 选项
    """.split()  # noqa: SIM905
)
_WEIGHTS = ("weight", "loss", "loss_weight", "loss_scale", "sample_weight")
_PROSE = re.compile(r"(?:\S++\s++){5}\S|[\u0e00-\u0eff\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]{12}")
_SEARCHED = 400


@functools.lru_cache(1024)
def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)] or ["id"]  # pandas leaves its index without a name


def is_metadata(name: str) -> bool:
    """Say whether a column or a message's key is named as ids and metadata are, such as "question_id"."""
    return _words(name)[-1] in _METADATA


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
        super().__init__(dict.fromkeys(FIELD_OF, ()))
        # Tables and JSON wrappers are recognized by the required fields, so two stand for every shape's columns.
        needed = {"prompt": _BEGINNINGS} | ({"answer": _ENDINGS} if answered else {})
        self._needed = {field: names for field, names in needed.items() if self.named.keys().isdisjoint(names)}
        self.update(self._needed)
        self.optional = [name for name in self if name not in self._needed]

    def settle(self, found: dict[str, str], keys: list[str]) -> dict[str, str]:
        found = {name: found[name] for name in self.named}
        taken, ignored = set(found.values()), set(self.ignored)
        if "answer" in map(FIELD_OF.get, found):  # the user has chosen among the answers
            ignored.update(_NAMES["answer"], _NAMES["chosen"], _NAMES["rejected"][:1])
        if any(fold(key) in _NAMES["chosen"] and FIELD_OF[name] != "chosen" for name, key in found.items()):
            ignored.update(_NAMES["rejected"])
        if "messages" in found:
            ignored.update(_NAMES["messages"])
        for key in keys:
            if key in taken or (name := fold(key)) in ignored:
                continue
            if name in FIELD_OF and name not in self.named:
                if name in found and name not in (key, found[name]):
                    raise ValueError(f"the columns {[found[name], key]!r:.200} could each be {name}; rename one")
                if found.get(name) != name:
                    found[name] = key
            elif not is_metadata(key):
                found[OTHER + key] = key
        return found

    def check_other(self, name: str, cell: object, said: list[str]) -> None:
        """Refuse a column that the example does not use, unless it is a short tag or repeats what is `said`."""
        if fold(name) in _WEIGHTS and cell not in (1, "1", "1.0"):
            raise lost(name, "Give each reply its weight, in messages. ")
        texts = [text.strip() for text in _texts(cell) if not is_empty(text)]
        if fold(name) not in FIELD_OF and _PARTS.isdisjoint(_words(name)):
            if not self.named.keys().isdisjoint(_BEGINNINGS):  # the user has said where the example is
                return
            texts = [text for text in texts if _PROSE.search(" ".join(text[:_SEARCHED].split()))]
        if len(texts) == 1 and len(said) > 1 and all(each.partition("\n")[0].strip() in texts[0] for each in said):
            return  # the whole example, in some template
        if len(texts) > 1 or (texts and not any(texts[0] in each for each in said)):
            raise lost(name, f"To put it after the question, pass --column input={name}. " * isinstance(cell, str))
