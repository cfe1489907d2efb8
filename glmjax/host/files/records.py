"""A record with its place in a file, and the reporting of bad records."""

import contextlib
import math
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


class BadRecords:
    """Counts the records that are skipped. Pass one as `skip_bad=`, and read it afterwards.

    Args:
        skip: If False, the first bad record is raised.
        keep: How many errors to keep in `errors`; None keeps all. `count` counts all in any case.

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

    def add(self, error: BadRecord) -> None:
        """Count a bad record, or raise it if skipping was not asked for."""
        if not self.skip:
            raise error from None
        self.count += 1
        if len(self.errors) < self.keep:
            # A fresh error, since a raised one holds the whole record through its traceback.
            self.errors.append(BadRecord(*error.args))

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
