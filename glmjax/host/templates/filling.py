"""Fills templates from records, and tokenizes each distinct part once."""

import array
import json
import reprlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Unpack

import numpy as np

from glmjax.core.flat import exclusive_sum, ranges
from glmjax.host.files import ReadOptions, Record, Source, read_records
from glmjax.host.loading import WrongData
from glmjax.host.templates.template import (
    FILTERS,
    FIXED,
    BaseTask,
    Each,
    Pick,
    Role,
    Template,
    Token,
    from_cell,
    label_value,
    listed,
    parsed,
)
from glmjax.host.tokenizers import Tokenizer

FilledParts = list[tuple[str | Token, int]]
"""The parts of a filled template, each with its role."""
_CHUNK = 4096


def records_of(
    path: Source, task: BaseTask, fields: Iterable[str], optional: Collection[str], **reading: Unpack[ReadOptions]
) -> Iterator[Record]:
    """Return the records of a task's files. Its templates read `fields`, and can do without `optional`."""
    if task.examples is not None:
        fields, optional = task.fields, ()
    reading = {"names": task.names, "quoted": task.quoted, **reading}
    return read_records(path, list(dict.fromkeys(fields)), optional=(*task.optional, *optional), **reading)


def examples_of(task: BaseTask, record: Record) -> Iterator[Record]:
    """Yield a record's examples, each with the record's place."""
    if task.examples is None:
        yield record
    else:
        yield from (record._replace(value=example) for example in task.examples(record.value))


def text_of(record: Record, field: str) -> str:
    """Return the text of a field that must be there."""
    value = record.value.get(field)
    if value is None:
        raise record.error(f"{field} is missing")
    if isinstance(value, bool):
        return json.dumps(value)
    return value if type(value) is str else record.text(field)


def fill(template: Template, record: Record, role: int = FIXED) -> FilledParts:
    """Return the parts of a template for one example."""
    if isinstance(template, str):
        text = ""
        for literal, field, filters in parsed(template):
            value = "" if field is None else text_of(record, field)
            for name in filters:
                value = FILTERS[name](value)
            text += literal + value
        return [(text, role)]
    if isinstance(template, Token):
        return [(template, role)]
    if isinstance(template, Role):
        return fill(template.body, record, template.role)
    if isinstance(template, Pick):
        return fill(_picked(template, record), record, role)
    if isinstance(template, Each):
        return _repeat(template, record, role)
    return [part for each in template for part in fill(each, record, role)]


def _picked(pick: Pick, record: Record) -> Template:
    label = text_of(record, pick.field).strip()
    if (option := pick.find(label)) is not None:
        return option
    cause = f"{pick.field} must be one of {', '.join(pick.options)}, got {label!r:.60}"
    if label_value(label) == 0 and "1" in pick.options:
        # Skipping such records would leave the others with their neighbour's word.
        raise WrongData(record.error(f"{cause}. If these labels count from 0, add 1 to them all"))
    raise record.error(cause)


def _repeat(each: Each, record: Record, role: int) -> FilledParts:
    items = from_cell(record.value.get(each.field))
    if isinstance(items, dict) or (items and each.names):
        items = listed(record.value, each.field, list if each.names else object)
    elif not isinstance(items, list):
        items = [] if items in (None, "") else [items]
    parts: FilledParts = []
    for number, item in enumerate(items):
        if each.names and len(item) != len(each.names):
            raise record.error(f"each item of {each.field} must be [{', '.join(each.names)}], got {reprlib.repr(item)}")
        names = {"item": item, "number": number} | dict(zip(each.names, item if each.names else (), strict=True))
        after = each.end if number == len(items) - 1 else each.between
        try:
            parts += fill((each.body, after), record._replace(value=record.value | names), role)
        except ValueError as error:
            raise record.error(f"in {each.field}, {getattr(error, 'cause', error)}") from None
    return parts


class DistinctParts:
    """The distinct parts of a data set. `add` numbers them, and `encode` tokenizes them all.

    Attributes:
        numbers: The number of each part that was added, in order.
    """

    def __init__(self) -> None:
        self.numbers = array.array("i")
        self._known: dict[str | Token, int] = {}

    def add(self, parts: FilledParts) -> None:
        known = self._known
        self.numbers.extend([known.setdefault(part, len(known)) for part, _ in parts])

    def encode(self, tokenizer: Tokenizer, special: dict[str, int]) -> "TokenizedParts":
        """Tokenize the parts. `special` has the ids of the tokens that the config knows better than the tokenizer."""
        ids = {piece: id_ for id_, piece in enumerate(tokenizer.pieces)} | special
        texts = [part if isinstance(part, str) else part.text for part in self._known]
        chunks = [tokenizer.encode_joined(texts[first : first + _CHUNK]) for first in range(0, len(texts), _CHUNK)]
        whole = {n: ids[part.text] for part, n in self._known.items() if isinstance(part, Token) and part.text in ids}
        tokens = np.concatenate([*(tokens for tokens, _ in chunks), np.array(list(whole.values()), np.int32)])
        lengths = np.concatenate([lengths for _, lengths in chunks])
        starts = exclusive_sum(lengths)
        starts[list(whole)], lengths[list(whole)] = np.arange(len(tokens) - len(whole), len(tokens)), 1
        return TokenizedParts(tokens, starts, lengths.astype(np.int32))


class TokenizedParts(NamedTuple):
    """The ids of the distinct parts: part n has `lengths[n]` of `tokens`, from `starts[n]`."""

    tokens: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    def joined(self, numbers: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """Return these parts end to end, or the first `lengths` ids of each."""
        lengths = self.lengths[numbers] if lengths is None else lengths
        return self.tokens[ranges(self.starts[numbers].ravel(), lengths.ravel())]
