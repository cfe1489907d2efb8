"""JSON Lines, JSON arrays, and objects that span lines. Each is read a record at a time."""

import json
import re
from collections.abc import Iterator

from glmjax.host.files import text as limits
from glmjax.host.files.records import BadRecord, BadRecords, RecordTuple
from glmjax.host.files.text import TextFile

MAX_DEPTH = 100
_BLANK = " \t\n\ufeff\x1a"  # joined files keep their byte order marks, and DOS's end-of-file mark
_NOT_BLANK = re.compile(f"[^{_BLANK}]")
_FIRST_KEY = r'\{\s*"[^"\n]*"\s*:'
_JSON_START = re.compile(rf"[{_BLANK}]*(\[\s*)?{_FIRST_KEY}|.*\n{_FIRST_KEY}.*\n{_FIRST_KEY}")
_GROUPS = {dict, list}
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"JSON may be nested {MAX_DEPTH} deep at most"


class _SpelledFloat(float):
    """A number that prints as the file spells it: an answer of 1.50 must not become 1.5."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


_decode = json.JSONDecoder(parse_float=_SpelledFloat, strict=False).raw_decode


def _contents_fault(value: object) -> str | None:
    """Look for nesting past the limit, and for escapes such as \\ud83d that no tokenizer takes."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        try:
            "".join(item for item in level if isinstance(item, str)).encode()
        except UnicodeEncodeError as error:
            return f"the text holds {error.object[error.start]!a}, half of a character; was it cut inside an emoji?"
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not groups:
            return None
        level = [item for group in groups for item in group]
    return _TOO_DEEP


def _fault(source: str, value: object) -> str | None:
    # Walking every value would double the cost of reading, so the source is screened first.
    if "\\" in source and _SURROGATE.search(source):
        return _contents_fault(value)
    if len(source) <= 2 * MAX_DEPTH or (type(value) is dict and _GROUPS.isdisjoint(map(type, value.values()))):
        return None
    return _contents_fault(value) if source.count("[") + source.count("{") > MAX_DEPTH else None


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        return f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')} near {near!r}"
    return _TOO_DEEP if isinstance(error, RecursionError) else "a number has too many digits; put it in quotes"


def _first_line(head: str) -> tuple[object, str, str]:
    """Return the value on the first line (None if it is no whole value), that line, and what follows."""
    line, _, rest = head.lstrip(_BLANK).partition("\n")
    line = line.rstrip(_BLANK)
    try:
        value, end = _decode(line)
    except (ValueError, RecursionError):
        value, end = None, 0
    return value if line[end:] in ("", ",") else None, line, rest.lstrip(_BLANK)


def looks_like_json(head: str) -> bool:
    """Say whether a file begins with a JSON object or an array of them, or has JSON Lines after one broken line."""
    return _JSON_START.match(head) is not None


def read_json(text: TextFile, bad: BadRecords, one_a_line: bool) -> Iterator[RecordTuple]:
    """Yield the records in any layout. `one_a_line` is what the file's name suggests."""
    value, line, rest = _first_line(text.head)
    if line.startswith("["):
        # If the first line is longer than `head`, only the file's name tells one array from an array on each line.
        unseen = one_a_line and not rest and len(text.head) == limits.BLOCK and not looks_like_json(line)
        spans_lines = not (unseen or (value is not None and rest))
    else:
        spans_lines = (
            line.startswith("{") and value is None and bool(rest) and (rest[0] != "{" or line.endswith(("[", ":")))
        )
    return _JsonScanner(text).records(bad) if spans_lines else _read_lines(text, bad)


def _read_lines(text: TextFile, bad: BadRecords) -> Iterator[RecordTuple]:
    for number, line in enumerate(text.lines(), 1):
        line = line.strip(_BLANK)
        if not line or line.isspace():
            continue
        if not (cause := text.has_bad_text and text.fault(line)):
            try:
                value, end = _decode(line)
                if end < len(line) and line[end:] != ",":
                    raise json.JSONDecodeError("more follows the record on its line", line, end)
                cause = _fault(line, value)
            except (ValueError, RecursionError) as error:
                cause = _cause(error)
        if cause:
            bad.add(BadRecord(text.path, number, cause))
        else:
            yield text.path, number, value, "line"


class _JsonScanner:
    """Reads arrays, and objects that span lines, holding one block or one record in memory at a time.

    The standard library parses each record. Streaming parsers such as ijson report no line numbers, respell
    numbers, and stop at a trailing comma or at one record that is not text.
    """

    def __init__(self, text: TextFile) -> None:
        self.text, self.buffer, self.at, self.line = text, text.head, 0, 1

    def _refill(self) -> bool:
        held = len(self.buffer) - self.at
        if held > limits.MAX_RECORD:
            raise self.text.too_long(self.line)
        # A long value is parsed again after each refill. Doubling the buffer keeps the total time linear.
        more = self.text.read(max(limits.BLOCK, min(held, limits.MAX_RECORD + 1 - held)))
        if more:
            self.buffer, self.at = self.buffer[self.at :] + more, 0
        return bool(more)

    def _advance(self, end: int) -> None:
        self.line += self.buffer.count("\n", self.at, end)
        self.at = end

    def _peek(self) -> str:
        """Skip white space, and return the next character, or "" at the end of the file."""
        while not (found := _NOT_BLANK.search(self.buffer, self.at)):
            self._advance(len(self.buffer))
            if not self._refill():
                return ""
        self._advance(found.start())
        return found[0]

    def _stop(self, cause: str) -> BadRecord:
        """Return an error that cannot be skipped, because nothing shows where the next record begins."""
        cause = self.text.fault(self.buffer[max(self.at - 20, 0) : self.at + 20]) or cause
        return BadRecord(self.text.path, self.line, f"{cause}. The rest of the file cannot be read")

    def _value(self) -> tuple[object, str]:
        """Return the next value and its source."""
        while True:
            # This close to the buffer's end, a number, word or escape may be cut in two, so more is read first.
            edge = len(self.buffer) - 16
            try:
                value, end = _decode(self.buffer, self.at)
            except json.JSONDecodeError as error:
                if (error.pos > edge or error.msg.startswith("Unterminated")) and self._refill():
                    continue
                self._advance(error.pos)
                raise self._stop(_cause(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._stop(_cause(error)) from None
            if end <= edge or not self._refill():
                source = self.buffer[self.at : end]
                self.at, self.line = end, self.line + source.count("\n")
                return value, source

    def records(self, bad: BadRecords) -> Iterator[RecordTuple]:
        """Yield the items of top-level arrays, and other top-level values. A file of one line numbers them by count."""
        one_line, in_array, count = "\n" not in self.buffer.strip(), False, 0
        while mark := self._peek():
            if mark == ("]" if in_array else "["):
                self.at, in_array = self.at + 1, not in_array
                continue
            count += 1
            line, unit = (count, "record") if one_line else (self.line, "line")
            value, source = self._value()
            if cause := (self.text.has_bad_text and self.text.fault(source)) or _fault(source, value):
                bad.add(BadRecord(self.text.path, line, cause, unit))
            else:
                yield self.text.path, line, value, unit
            if self.buffer.startswith(",", self.at) or self._peek() == ",":  # the first test is the quick one
                self.at += 1
            elif in_array and self._peek() not in ("]", ""):
                raise self._stop("not valid JSON: a comma is missing before this record")
        if in_array:
            raise self._stop("the file ends before the array's closing ]; was it cut short?")
