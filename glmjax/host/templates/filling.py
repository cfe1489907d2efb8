"""Fills templates from records, and tokenizes each distinct part once."""

import array
import json
import reprlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Unpack

import numpy as np

from glmjax.core.flat import exclusive_sum, ranges
from glmjax.host.files import ReadOptions, Record, Source, find_inputs, read_records
from glmjax.host.files.fields import Fields
from glmjax.host.loading import WrongData
from glmjax.host.templates.class_labels import label_names, with_names
from glmjax.host.templates.filters import FILTERS
from glmjax.host.templates.template import (
    FIXED,
    BaseTask,
    Each,
    Example,
    OneOf,
    Pick,
    Role,
    Template,
    Token,
    from_cell,
    is_label,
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
    optional, reading = (*task.optional, *optional), {"names": task.names, "quoted": task.quoted, **reading}
    wanted = {field: task.columns_of(field) for field in (*fields, *optional)}
    inputs, columns = find_inputs(path), Fields(wanted, optional, reading.get("columns"))
    names = [label_names(part, columns, task.verbalizers) for part in inputs]
    if not any(names):
        return read_records(inputs, wanted, optional=optional, **reading)
    return (
        with_names(record, named)
        for part, named in zip(inputs, names, strict=True)
        for record in read_records(part, wanted, optional=optional, **reading)
    )


def examples_of(task: BaseTask, record: Record, training: bool = False) -> Iterator[Record]:
    """Yield a record's examples, each with the record's place. Set `training` for the split "train"."""
    for example in (record.value,) if task.examples is None else task.examples(record.value):
        refuse_blank(example, task.texts)
        for each in task.training(example) if training and task.training else (example,):
            yield record if each is record.value else record._replace(value=each)


def refuse_blank(example: Example, fields: Iterable[str]) -> None:
    """Raise a ValueError if one of these fields holds a text of nothing but white space."""
    for field in fields:
        if isinstance(text := example.get(field), str) and (not text or text.isspace()):
            raise ValueError(f"{field} is blank")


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
        return fill(template.options[picked_key(template, record)], record, role)
    if isinstance(template, OneOf):
        items = items_of(template, record)
        if not (right := right_items(template, record, len(items))):
            raise record.error(f"{template.label} is missing" if right is None else "no candidate is right")
        return fill(template.body, items[right[0]], role)
    if isinstance(template, Each):
        return _repeat(template, record, role)
    return [part for each in template for part in fill(each, record, role)]


def has_label(record: Record, field: str, pick: Pick | None = None) -> bool:
    """Say whether a label is given. Test files leave it out, or have "" or -1, unless that is a label of `pick`."""
    label = record.value.get(field)
    return is_label(label) or (label is not None and pick is not None and pick.key(str(label).strip()) is not None)


def items_of(choices: OneOf, record: Record) -> list[Record]:
    """Return the example once for each of its candidates, which it holds as "item"."""
    items = listed(record.value, choices.field)
    if not items or any(item is None or not str(item).strip() for item in items):
        raise record.error(f"{choices.field} must hold candidates, and no blank one, got {reprlib.repr(items)}")
    return [record._replace(value=record.value | {"item": item}) for item in items]


def right_items(choices: OneOf, record: Record, count: int) -> list[int] | None:
    """Return the places of the right ones among `count` candidates, or None if the example has no label."""
    if not has_label(record, choices.label):
        return None
    label = from_cell(record.value[choices.label])
    places = [label_value(str(place)) for place in (label if isinstance(label, list) else [label])]
    right = [place for place in places if isinstance(place, int) and 0 <= place < count]
    if len(right) == len(places):
        return right
    cause = f"{choices.label} must be a candidate's place, from 0 to {count - 1}, got {reprlib.repr(label)}"
    if count in places:
        raise WrongData(record.error(f"{cause}. If these labels count from 1, subtract 1 from them all"))
    raise record.error(cause)


def picked_key(pick: Pick, record: Record) -> str:
    """Return the key of `pick.options` that an example's label means."""
    label = text_of(record, pick.field).strip()
    if (key := pick.key(label)) is not None:
        return key
    cause = f"{pick.field} must be one of {', '.join(pick.options)}, got {label!r:.60}"
    if label_value(label) == 0 and "1" in pick.options:
        # Skipping such records would leave the others with their neighbour's word.
        raise WrongData(record.error(f"{cause}. If these labels count from 0, add 1 to them all"))
    if is_label(label) and isinstance(label_value(label), int) and not any(map(str.isdigit, pick.options)):
        cause += ". Data sets number these labels differently: write the names, or give a source whose features do"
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
