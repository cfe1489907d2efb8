"""WikiText as GLM and Megatron-LM score it: one document, counted in words first and then detokenized."""

import contextlib
import re
from collections.abc import Iterator
from typing import Unpack

import numpy as np

from glmjax.host.corpus import Corpus
from glmjax.host.corpus.long_texts import encode_long
from glmjax.host.files import BadRecords, Input, ReadOptions, Record, Source, find_inputs, read_records, source_name
from glmjax.host.files.inputs import FileInput
from glmjax.host.files.streams import opened
from glmjax.host.files.text import MAX_RECORD, TextFile
from glmjax.host.loading import no_example, parse_records
from glmjax.host.tokenizers import Tokenizer
from glmjax.scoring.config import WindowConfig
from glmjax.scoring.texts import TextWindows

_BEFORE_PAIRS = {"s '": "s'"} | {f" @{mark}@ ": mark for mark in "-,."} | {f" {mark} ": f"{mark} " for mark in ":;.!?,"}
_PAIRS = {"(": ")", "[": "]", "{": "}", '"': '"', "'": "'"}
_AFTER_PAIRS = {" ".join("=" * level): "=" * level for level in (4, 3, 2)}
_AFTER_PAIRS |= {" ° ": "°", " \n": "\n", "\n ": "\n", " N ": " 1 ", " 's": "'s"}


def _replaced(text: str, table: dict[str, str]) -> str:
    for old, new in table.items():
        text = text.replace(old, new)
    return text


def _tightened(pair: re.Match[str]) -> str:
    opening, inside, closing = pair.groups()
    return opening + inside.strip() + closing if closing else pair[0]


def detokenize(text: str) -> str:
    """Undo WikiText's spacing by the published rules, in their order. Quotes pair up across lines, as they do there.

    >>> detokenize(" A well @-@ known play ( 1 @,@ 000 seats ) . ")
    ' A well-known play (1,000 seats). '
    """
    text = _replaced(text, _BEFORE_PAIRS)
    for opening, closing in _PAIRS.items():
        text = re.sub(rf"(\{opening})([^\{closing}]*)(\{closing}?)", _tightened, text)
    return _replaced(text, _AFTER_PAIRS)


def _file_lines(file: FileInput, encoding: str) -> Iterator[Record]:
    """Yield every line of a text file. `read_records` drops the blank ones, which count here."""
    with opened(file.location) as stream, contextlib.closing(TextFile(file.name, stream, encoding)) as text:
        for number, line in enumerate(text.lines(), 1):
            yield Record(file.name, number, {"text": line, "fault": text.fault(line)})


def _records(part: Input, reading: ReadOptions) -> Iterator[Record]:
    """Return the lines of a text file, or the rows of any other input."""
    encoding, kind = reading.get("encoding", "utf-8"), reading.get("format")
    if isinstance(part, FileInput) and not reading.get("columns"):
        if not part.rereadable and kind is None:
            raise ValueError(f"{part} is a pipe, whose blank lines may be text or padding; give a file, or format=")
        if kind is None:
            with contextlib.closing(read_records(part, encoding=encoding, skip_bad=BadRecords())) as values:
                kind = "text" if isinstance(next(values, Record("", 0, "")).value, str) else None
        if kind == "text":
            return _file_lines(part, encoding)
    return read_records(part, ["text"], **reading)


def _published_line(record: Record) -> str:
    """Restore the spaces around a line, which Hugging Face's copy drops from blank lines and editors from all."""
    if cause := record.value.get("fault"):
        raise record.error(cause)
    lines = record.text("text").removeprefix("\ufeff").removesuffix("\n").split("\n")
    return "".join(f" {line.strip()} \n" if line.strip() else " \n" for line in lines)


def load_wikitext(
    path: Source, config: WindowConfig, tokenizer: Tokenizer, bad: BadRecords, **reading: Unpack[ReadOptions]
) -> TextWindows:
    """Join all lines or rows into one document."""
    records = (record for part in find_inputs(path) for record in _records(part, reading))
    lines, size = [], 0
    for _, line in parse_records(records, _published_line, bad):
        lines.append(line)
        if (size := size + len(line)) > MAX_RECORD:
            raise ValueError(
                f"{source_name(path)} is read as one document, which may hold {MAX_RECORD:,} characters at most; "
                "give WikiText's test or validation split, or prepare a corpus for the text preset"
            )
    text = "".join(lines)
    if not text.strip() or len(ids := np.concatenate(encode_long(tokenizer, detokenize(text), "int32"))) < 2:
        raise no_example(path, bad, "it has fewer than two tokens")
    words = text.strip().count(" ")  # as published: all but the first, and a line break between two spaces is one
    return TextWindows(Corpus.from_lists([ids]), config, words, [source_name(path)])
