"""Finds the fields that a recipe wants among a file's columns."""

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence

from glmjax.core import checks
from glmjax.host.files.records import Record

FieldNames = Sequence[str] | Mapping[str, str | Sequence[str]]
"""The names of fields, or for each field the columns that may hold it, best first."""


def fold(name: str) -> str:
    """Normalize a column's name, so that letter case, outer spaces and a space in place of _ do not matter."""
    return str(name).strip().casefold().replace(" ", "_")


class FieldRules(dict[str, Sequence[str]]):
    """Field names for a reader whose choice of columns depends on which others there are."""

    def settle(self, found: dict[str, str], keys: list[str]) -> dict[str, str]:
        """Return the columns to read, by field, given those `found` by name among `keys`."""
        return found


class Fields:
    """The wanted fields, after the user's `columns` have replaced the usual names.

    Attributes:
        named: The user's column for some fields. An optional field that is given the name "" is not read.
        renamed: Those of the user's columns that are not their field's own name, and that bare text therefore lacks.
    """

    def __init__(self, wanted: FieldNames | None, optional: Collection[str], columns: Mapping[str, str] | None) -> None:
        if not isinstance(columns, Mapping | None) or not all(isinstance(v, str) for v in (columns or {}).values()):
            raise TypeError(f"columns must map fields to column names, such as {{'text': 'body'}}, got {columns!r}")
        columns = columns or {}
        wanted = [wanted] if isinstance(wanted, str) else wanted or list(columns)
        usual = wanted if isinstance(wanted, Mapping) else {field: field for field in wanted}
        usual = {**usual, **{field: field for field in optional if field not in usual}}
        for field in columns:
            checks.choice("field", field, usual)
        self._rules = wanted if isinstance(wanted, FieldRules) else FieldRules()
        self.named = {field: name for field, name in columns.items() if name or field not in optional}
        self.renamed = [name for field, name in self.named.items() if fold(name) != fold(field)]
        # A column that the user gave to one field is no longer another field's default.
        taken = set(map(fold, self.named.values()))
        self.names: dict[str, list[str]] = {}
        for field, names in usual.items():
            free = [name for name in ([names] if isinstance(names, str) else names) if fold(name) not in taken]
            self.names[field] = [self.named[field]] if field in self.named else [] if field in columns else free
        self.required = [field for field in usual if field not in optional or field in self.named]
        self._keys: tuple[str, ...] | None = None
        self._found: dict[str, str] = {}

    def find(self, keys: Iterable[str]) -> dict[str, str]:
        """Return the column of each field that `keys` has. Raise ValueError if one is missing or ambiguous."""
        keys = list(keys)
        folded = list(map(fold, keys))
        found = {}
        for field, names in self.names.items():
            if (name := next((name for name in names if fold(name) in folded), None)) is not None:
                alike = [key for key in keys if key == name] or [key for key in keys if fold(key) == fold(name)]
                if len(alike) > 1:
                    raise ValueError(f"the columns {reprlib.repr(alike)} could each be {field}; rename one")
                found[field] = alike[0]
            elif field in self.required:
                shown = ", ".join(map(reprlib.repr, keys[:20])) or "none"
                raise ValueError(
                    f"no column {' or '.join(map(repr, names)) or 'for ' + field}; there are: {shown}. "
                    f"Name the right one with --column {field}=NAME, or columns= in Python"
                )
        return self._rules.settle(found, keys)

    def columns_to_read(self, keys: Sequence[str], header: Record) -> list[str]:
        """Return the columns to read from a file whose columns are `keys`. An error points at `header`."""
        try:
            return list(dict.fromkeys(self.find(keys).values() or keys))
        except ValueError as error:
            raise header.error(str(error)) from None

    def fit(self, keys: Iterable[str]) -> bool:
        """Say whether `keys` has a column for every required field."""
        folded = set(map(fold, keys))
        return all(any(fold(name) in folded for name in self.names[field]) for field in self.required)

    def pick(self, value: object) -> dict[str, object]:
        """Return the wanted fields of a record; optional ones that it lacks are left out."""
        if type(value) is not dict:
            if type(value) is str and len(self.required) == 1 and not self.renamed:
                return {self.required[0]: value}
            wanted = ", ".join(self.named.get(field, field) for field in self.required)
            raise ValueError(f"expected an object with {wanted}, got {reprlib.repr(value)}")
        if (keys := tuple(value)) != self._keys:
            self._found, self._keys = self.find(keys), keys
        picked = {}
        for field, key in self._found.items():
            if (cell := value[key]) is not None:
                picked[field] = cell
            elif field in self.required:
                raise ValueError(f"{key} is null")
        return picked
