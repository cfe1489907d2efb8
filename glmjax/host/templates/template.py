"""Templates: how the fields of a record become text. The tasks of CPM-2 and cloze are data in these terms.

A template is a part or a tuple of templates. Each part is tokenized on its own. A plain string is a
part in which `{field}` stands for a field's text, and `{field:filter,...}` passes it through `FILTERS`.
Write a literal brace twice. A label that a `Pick` does not know makes a bad record.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import itertools
import json
import re
import reprlib
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from glmjax.core import checks
from glmjax.host.templates.filters import FILTERS

Example = dict[str, Any]
"""The fields of one example, as a JSON file gives them."""
FIXED, FIRST, SECOND, BLANK = range(4)
"""The roles of a cloze part: never cut, cut with the first or the second text, or the blank."""

_LIST = re.compile(r"""\s*\[\s*(["'{[\]]|[-0-9.]+, )""")


def label_value(label: str) -> str | int:
    """Return a whole number in any spelling as an int, and other text in one letter case."""
    whole = re.fullmatch(r"\s*([-+]?[0-9]{1,18})(\.0*)?\s*", label)
    return int(whole[1]) if whole else label.strip().casefold()


def is_label(value: object) -> bool:
    """Say whether a label's cell holds one. Test files leave it out or empty, or write -1."""
    return value is not None and label_value(str(value)) not in ("", -1)


@dataclasses.dataclass(frozen=True)
class Token:
    """One entry of the vocabulary, looked up by its text. If there is none, the text is tokenized.

    >>> list(fields_of((Token("“"), "{title}", Token("”"))))
    ['title']
    """

    text: str


@dataclasses.dataclass(frozen=True)
class Pick:
    """The template that `options` has for the value of `field`, such as a label's word.

    A label is found in any spelling: `1`, `"1"` and `1.0` are one, letter case does not matter, and where the
    labels are 0 and 1, `false` and `true` stand for them.

    >>> pick = Pick("label", {0: "no", 1: "yes"})
    >>> pick.find("1.0"), pick.find("FALSE"), pick.find("2")
    ('yes', 'no', None)
    """

    field: str
    options: Mapping[Any, Template]

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", {str(key): option for key, option in self.options.items()})

    @functools.cached_property
    def _by_value(self) -> dict[str | int, str]:
        """The keys by what they mean. Keys that mean the same are found only by their own spelling."""
        values = list(map(label_value, self.options))
        if set(values) <= {0, 1} or set(values) <= {"false", "true"}:
            others: dict[str | int, str | int] = {0: "false", 1: "true", "false": 0, "true": 1}
            values += [others[value] for value in values]
        pairs = zip(values, itertools.cycle(self.options))
        return {value: key for value, key in pairs if values.count(value) == 1}

    def key(self, label: str) -> str | None:
        """Return the key of `options` for a label as a file spells it, or None."""
        return label if label in self.options else self._by_value.get(label_value(label))

    def find(self, label: str) -> Template | None:
        """Return the template for a label as a file spells it, or None."""
        return self.options.get(self.key(label))


@dataclasses.dataclass(frozen=True)
class OneOf:
    """An example's own candidates: the items of the list `field`. As a template, it gives the first right one.

    Attributes:
        label: The field with the right item's place, from 0, or a list of such places.
        body: Sees the item as `{item}`.

    >>> list(fields_of(OneOf("endings", label="gold")))
    ['endings', 'gold']
    """

    field: str
    label: str = "label"
    body: Template = " {item}"


@dataclasses.dataclass(frozen=True)
class Each:
    """A template repeated for each item of a list. A text counts as one item, or none if it is empty.

    Attributes:
        body: Sees the item as `{item}` and its place from 0 as `{number}`.
        between, end: Go between the items, and after the last if there is one.
        names: If each item is a list, the names under which `body` sees its entries.

    >>> from glmjax.host.files import Record
    >>> from glmjax.host.templates.filling import fill
    >>> record = Record("a.jsonl", 1, {"tags": ["red", "wool"]})
    >>> [text for text, _ in fill(Each("tags", between=", ", end="."), record)]
    ['red', ', ', 'wool', '.']
    """

    field: str
    body: Template = "{item}"
    between: Template = ()
    end: Template = ()
    names: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Role:
    """Gives the parts of `body` a role other than `FIXED`."""

    role: int
    body: Template


Template: TypeAlias = str | Token | Pick | OneOf | Each | Role | Sequence["Template"]


@functools.lru_cache(maxsize=4096)
def parsed(part: str) -> tuple[tuple[str, str | None, tuple[str, ...]], ...]:
    """Split a string into (literal text, the field after it or None, that field's filters)."""
    try:
        pieces = list(string.Formatter().parse(part))
    except ValueError as error:
        raise ValueError(f"cannot read the template {part!r} ({error}); write a brace of the text twice") from None
    if any(field == "" or conversion for _, field, _, conversion in pieces):
        raise ValueError(f"in the template {part!r}, write each field as {{name}} or {{name:filter}}")
    return tuple(
        (literal, field, tuple(checks.choice("filter", name, FILTERS) for name in spec.split(",")) if spec else ())
        for literal, field, spec, _ in pieces
    )


def fields_of(template: Template) -> Iterator[str]:
    """Yield the fields that a template reads, and refuse what is no template."""
    if isinstance(template, str):
        yield from (field for _, field, _ in parsed(template) if field)
    elif isinstance(template, tuple | list):
        for part in template:
            yield from fields_of(part)
    elif isinstance(template, Pick):
        yield from (template.field, *fields_of(tuple(template.options.values())))
    elif isinstance(template, OneOf):
        yield from (template.field, template.label, *(field for field in fields_of(template.body) if field != "item"))
    elif isinstance(template, Each):
        inner = fields_of((template.body, template.between, template.end))
        yield from (template.field, *(field for field in inner if field not in ("item", "number", *template.names)))
    elif isinstance(template, Role):
        yield from fields_of(template.body)
    elif not isinstance(template, Token):
        raise TypeError(f"a template holds strings, Token, Pick, OneOf, Each and tuples of them, got {template!r:.80}")


def _always_shown(parts: Template) -> Iterator[str]:
    """Yield the fields whose text every example shows: those outside `Pick`, `OneOf` and `Each`."""
    if isinstance(parts, str):
        yield from fields_of(parts)
    elif isinstance(parts, Role):
        yield from _always_shown(parts.body)
    elif isinstance(parts, tuple | list):
        for part in parts:
            yield from _always_shown(part)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BaseTask:
    """How a task's file is read. By default a record is an example, with the fields that the templates name.

    Attributes:
        examples: For nested files: turns a record into dicts, one an example. A ValueError marks the record as bad.
        fields: With `examples`, the fields that it needs. Without any, it gets whatever the file holds.
        training: Turns an example into those that training uses in its place: several, or none.
        optional: Fields that a record may lack.
        may_be_blank: The fields whose text may be empty. In any other, that makes a bad record.
        aliases: For some fields, other columns that may hold them.
        names, quoted: As `read_records` takes them.
    """

    examples: Callable[[Any], Iterator[Example]] | None = None
    fields: tuple[str, ...] = ()
    training: Callable[[Example], Iterator[Example]] | None = None
    optional: tuple[str, ...] = ()
    may_be_blank: tuple[str, ...] = ()
    aliases: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    names: tuple[str, ...] | None = None
    quoted: bool | None = None

    def columns_of(self, field: str) -> tuple[str, ...]:
        """Return the columns that may hold a field, best first."""
        return field, *self.aliases.get(field, ())

    def texts_in(self, template: Template) -> tuple[str, ...]:
        """Return the fields of a template that must not be blank."""
        return tuple(field for field in dict.fromkeys(_always_shown(template)) if field not in self.may_be_blank)

    @functools.cached_property
    def texts(self) -> tuple[str, ...]:
        """The fields of an example that must not be blank."""
        return ()

    @functools.cached_property
    def verbalizers(self) -> dict[str, Pick]:
        """For each field of labels, its words. If they know a source's names for its labels, those are read."""
        return {}


def from_cell(value: Any) -> Any:
    """Return the list that a table's cell holds, as JSON or as pandas writes it. Any other value stays as it is.

    >>> from_cell('["a", "b"]'), from_cell("['a', 'b']"), from_cell("[2020]")
    (['a', 'b'], ['a', 'b'], '[2020]')
    """
    if isinstance(value, str) and _LIST.match(value):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            # Only what Python itself would write, since it reads NumPy's ['a' 'b'] as one text.
            if isinstance(items := ast.literal_eval(value), list) and repr(items) == value:
                return items
    return value


def listed(record: object, field: str, kind: type = object) -> list[Any]:
    """Return the list that a nested record has under `field`, whose items must be of `kind`."""
    items = from_cell(record.get(field)) if isinstance(record, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
        what = {"dict": " of objects", "str": " of texts", "list": " of lists"}.get(kind.__name__, "")
        raise ValueError(f"{field} must be a list{what}, got {reprlib.repr(items)}")
    return items
