"""A record with its place in a file, and the reporting of bad records."""

import contextlib
import dataclasses
import math
import re
import reprlib
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from glmjax.core import checks


class BadRecord(ValueError):
    """A record that cannot be used. Its message names the file, the line and the cause.

    >>> print(BadRecord("train.jsonl", 97, "answer is blank"))
    train.jsonl, line 97: answer is blank
    """

    def __init__(self, path: str, line: int, cause: str, unit: str = "line") -> None:
        super().__init__(path, line, cause, unit)
        self.path, self.line, self.cause, self.unit = path, line, cause, unit

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.line}: {self.cause}"


class Record(NamedTuple):
    """One record of a file.

    Attributes:
        line: Where it starts, counted from 1.
        value: A dict of the fields asked for or, if none were, whatever the file holds.
        unit: What `line` counts: "line", "row" in Parquet, or "record" where many share a line.

    >>> record = Record("train.jsonl", 97, {"answer": 42})
    >>> record.origin, record.text("answer")
    ('train.jsonl, line 97', '42')
    """

    path: str
    line: int
    value: Any
    unit: str = "line"

    @property
    def origin(self) -> str:
        """The record's place, such as "train.jsonl, line 97"."""
        return f"{self.path}, {self.unit} {self.line}"

    def error(self, cause: str) -> BadRecord:
        """Return an error about this record, to raise or to add to `BadRecords`."""
        return BadRecord(self.path, self.line, cause, self.unit)

    def text(self, field: str, *, blank: bool = True) -> str:
        """Return a field as text, and a number as the file spells it. `blank=False` refuses white space alone."""
        value = self.value.get(field)
        if not isinstance(value, str):
            if value is None:
                value = ""
            elif type(value) is int or (isinstance(value, float) and math.isfinite(value)):
                value = str(value)
            else:
                raise self.error(f"{field} must be text, got {reprlib.repr(value)}")
        if not blank and (not value or value.isspace()):
            raise self.error(f"{field} is blank")
        return value


RecordTuple = tuple[str, int, object, str]
"""A `Record`'s parts, as each format's reader yields them: a plain tuple costs a tenth as much to make."""


_VALUE = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1).)*+\1|\b\d[\d,]*|(?<=, got ).*""")
_PLACES = 3


@dataclasses.dataclass
class RepeatedError:
    """Bad records whose causes differ only in a number or a quoted value: how many, and the first three.

    >>> print(RepeatedError(7, [BadRecord("a.csv", line, "answer is blank") for line in (2, 5, 6)]))
    a.csv, line 2: answer is blank (7 records: also line 5, line 6, ...)
    """

    count: int
    first: list[BadRecord]

    def __str__(self) -> str:
        error, *others = self.first
        places = [f"{each.path} " * (each.path != error.path) + f"{each.unit} {each.line}" for each in others]
        more = ", ..." * (self.count > len(self.first))
        return f"{error} ({self.count:,} records: also {', '.join(places)}{more})" if others else str(error)


class BadRecords:
    """Counts the records that are skipped. Pass one as `skip_bad=`, and read it afterwards.

    Args:
        skip: If False, the first bad record is raised.
        keep: How many errors to keep in `errors`, and how many `causes`; None keeps all. `count` counts all.

    >>> bad = BadRecords()
    >>> with bad.at(record := Record("train.jsonl", 97, {"answer": " "})):
    ...     record.text("answer", blank=False)
    >>> print(bad)
    skipped 1 bad record; the first is train.jsonl, line 97: answer is blank
    """

    def __init__(self, skip: bool = True, keep: int | None = 1000) -> None:
        self.skip = checks.flag("skip_bad", skip)
        self.keep = math.inf if keep is None else checks.integer("keep", keep, 1)
        self.count = 0
        self.errors: list[BadRecord] = []
        self._causes: dict[str, RepeatedError] = {}

    def add(self, error: BadRecord) -> None:
        """Count a bad record, or raise it if skipping was not asked for."""
        if not self.skip:
            raise error from None
        self.count += 1
        error = BadRecord(*error.args)  # a raised one holds the whole record through its traceback
        if len(self.errors) < self.keep:
            self.errors.append(error)
        if (cause := _VALUE.sub("", error.cause)) in self._causes or len(self._causes) < self.keep:
            repeated = self._causes.setdefault(cause, RepeatedError(0, []))
            repeated.count += 1
            if len(repeated.first) < _PLACES:
                repeated.first.append(error)

    def causes(self) -> list[RepeatedError]:
        """Return each distinct cause once, in the order found. Past `keep` causes, new ones add only to `count`.

        >>> bad = BadRecords()
        >>> for line, label in enumerate(["yes", "no"], 1):
        ...     bad.add(BadRecord("a.csv", line, f"label must be 0 or 1, got {label!r}"))
        >>> print(*bad.causes())
        a.csv, line 1: label must be 0 or 1, got 'yes' (2 records: also line 2)
        """
        return list(self._causes.values())

    @contextlib.contextmanager
    def at(self, record: Record) -> Iterator[None]:
        """Report a ValueError raised in the block as an error of `record`."""
        try:
            yield
        except ValueError as error:
            self.add(error if isinstance(error, BadRecord) else record.error(str(error)))

    def __str__(self) -> str:
        first = f"; the first is {self.errors[0]}" if self.errors else ""
        return f"skipped {self.count} bad record{'s' * (self.count != 1)}{first}"


@contextlib.contextmanager
def skipping(skip_bad: bool | BadRecords) -> Iterator[BadRecords]:
    """Give the collector for a `skip_bad` argument. For a plain True, warn of the count at the end."""
    if isinstance(skip_bad, BadRecords):
        yield skip_bad
        return
    bad = BadRecords(skip_bad, keep=1)
    yield bad
    if bad.count:
        warnings.warn(str(bad), stacklevel=4)
