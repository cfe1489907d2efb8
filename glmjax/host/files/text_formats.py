"""Decides whether a text file holds JSON, a table or plain lines, and yields its records."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from glmjax.host.files.fields import Fields
from glmjax.host.files.json_files import looks_like_json, read_json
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


def _unwrapped(records: Iterator[RecordTuple], fields: Fields) -> Iterator[RecordTuple]:
    """Where a file is one object such as {"data": [...]}, return the records inside it."""
    head = list(itertools.islice(records, 1))
    if head and isinstance(value := head[0][2], dict) and not fields.fit(value):
        lists = [items for items in value.values() if items and isinstance(items, list)]
        lists = [items for items in lists if isinstance(items[0], dict) and fields.fit(items[0])]
        if len(lists) == 1:
            head += itertools.islice(records, 1)
            if len(head) == 1:
                return ((head[0][0], number, item, "record") for number, item in enumerate(lists[0], 1))
    return itertools.chain(head, records)


def read_text(text: TextFile, kind: str | None, bad: BadRecords, options: TextOptions) -> Iterator[RecordTuple]:
    """Yield the records of a text file. `kind` is the format that the options or the file's name give."""
    fields, detect = options.fields, options.format is None
    if kind in ("json", "jsonl") or (detect and looks_like_json(text.head)):
        return _unwrapped(read_json(text, bad, kind == "jsonl"), fields)
    if kind in ("csv", "tsv") or (detect and (options.names or len(fields.required) > 1)):
        return read_table(text, bad, "," if kind == "csv" else "\t", fields, options.names, options.quoted)
    return _read_plain(text, bad)
