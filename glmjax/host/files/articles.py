"""The `<doc id="12" title="...">` blocks that wikiextractor writes: an article over many lines."""

import re
from collections.abc import Iterator

from glmjax.host.files import text as limits
from glmjax.host.files.records import BadRecord, BadRecords, RecordTuple
from glmjax.host.files.text import TextFile

_OPENING = re.compile(r'\s*<doc \w+="[^\n]*>[ \t]*$', re.MULTILINE)
_ATTRIBUTE = re.compile(r' (\w+)="(.*?)(?:"(?= \w+="| ?>$)|$)')  # a title's own quotes are not escaped


def looks_like_articles(head: str) -> bool:
    """Say whether a file begins with a `<doc>` tag on a line of its own."""
    return _OPENING.match(head) is not None


def read_articles(text: TextFile, bad: BadRecords) -> Iterator[RecordTuple]:
    """Yield each block as a dict: the tag's attributes, and as "text" all that lies between the tags."""
    unclosed = "this <doc> has no </doc>; was the file cut short?"
    start, size, tag = 0, 0, ""
    lines: list[str] = []
    for number, line in enumerate(text.lines(), 1):
        line = line.removeprefix("\ufeff")
        if "<doc " in line and _OPENING.match(line):
            if start:
                bad.add(BadRecord(text.path, start, unclosed))
            start, size, tag, lines = number, 0, line.rstrip(), []
        elif not start:
            if line.strip():
                bad.add(BadRecord(text.path, number, "this line lies outside any <doc>"))
        elif line.strip() != "</doc>":
            lines.append(line)
            if (size := size + len(line) + limits.LINE_COST) > limits.MAX_RECORD:
                raise text.too_long(start)
        else:
            article = "\n".join(lines).strip("\n")
            if cause := text.fault(tag) or text.fault(article):
                bad.add(BadRecord(text.path, start, cause))
            else:
                yield text.path, start, dict(_ATTRIBUTE.findall(tag), text=article), "line"
            start = 0
    if start:
        bad.add(BadRecord(text.path, start, unclosed))
