"""Decides whether a text file holds JSON, articles, a table or plain lines, and yields its records."""

import dataclasses
from collections.abc import Iterator, Sequence

from glmjax.host.files.articles import looks_like_articles, read_articles
from glmjax.host.files.fields import Fields
from glmjax.host.files.headers import begins_with_header
from glmjax.host.files.json_files import looks_like_json, read_json
from glmjax.host.files.json_wrappers import unwrapped
from glmjax.host.files.records import BadRecord, BadRecords, RecordTuple
from glmjax.host.files.tables import read_table
from glmjax.host.files.text import TextFile


@dataclasses.dataclass(frozen=True)
class TextOptions:
    """The options of `read_records` that bear on a text file."""

    fields: Fields
    encoding: str
    names: Sequence[str] | None
    quoted: bool | None
    format: str | None


def _read_plain(text: TextFile, bad: BadRecords) -> Iterator[RecordTuple]:
    for number, line in enumerate(text.lines(), 1):
        if cause := text.has_bad_text and text.fault(line):
            bad.add(BadRecord(text.path, number, cause))
        elif (line := line.removeprefix("\ufeff").rstrip(" \t")) and not line.isspace():
            yield text.path, number, line, "line"


def read_text(text: TextFile, kind: str | None, bad: BadRecords, options: TextOptions) -> Iterator[RecordTuple]:
    """Yield the records of a text file. `kind` is the format that the options or the file's name give."""
    fields, detect = options.fields, options.format is None
    if kind in ("json", "jsonl") or (detect and looks_like_json(text.head)):
        return unwrapped(read_json(text, bad, kind == "jsonl"), fields, text.head)
    if detect and looks_like_articles(text.head):
        return read_articles(text, bad)
    needs_columns = options.names or len(fields.required) > 1 or fields.renamed
    if kind in ("csv", "tsv") or (detect and (needs_columns or begins_with_header(text.head, fields))):
        return read_table(text, bad, "," if kind == "csv" else "\t", fields, options.names, options.quoted)
    return _read_plain(text, bad)
