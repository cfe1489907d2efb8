"""WikiText as GLM and Megatron-LM score it: one document, counted in words first and then detokenized."""

import contextlib
import functools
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
from glmjax.host.origins import RecordOrigins, place_of
from glmjax.host.tokenizers import Tokenizer
from glmjax.scoring.config import WindowConfig
from glmjax.scoring.texts import TextWindows, count_words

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


class _LineFinder:
    """Finds about which line a token lies on. The lines are tokenized one by one, and only if someone asks."""

    def __init__(self, lines: list[str], origins: RecordOrigins, tokenizer: Tokenizer, tokens: int) -> None:
        self.lines, self.origins, self.tokenizer, self.tokens = lines, origins, tokenizer, tokens

    @functools.cached_property
    def _ends(self) -> np.ndarray:
        ends = self.tokenizer.encode_joined([detokenize("\n" + line)[1:] for line in self.lines])[1].cumsum()
        return ends * self.tokens // max(ends[-1], 1)

    def __call__(self, document: int, token: int) -> str:
        line = int(self._ends.searchsorted(token, "right")) if token else 0
        return f"{'near ' * bool(token)}{self.origins[line]}"


def load_wikitext(
    path: Source, config: WindowConfig, tokenizer: Tokenizer, bad: BadRecords, **reading: Unpack[ReadOptions]
) -> TextWindows:
    """Join all lines or rows into one document."""
    records = (record for part in find_inputs(path) for record in _records(part, reading))
    lines, origins, size = [], RecordOrigins(), 0
    for record, line in parse_records(records, _published_line, bad):
        lines.append(line)
        origins.extend([place_of(record)])
        if (size := size + len(line)) > MAX_RECORD:
            raise ValueError(
                f"{source_name(path)} is read as one document, which may hold {MAX_RECORD:,} characters at most; "
                "give WikiText's test or validation split, or prepare a corpus for the text preset"
            )
    text = "".join(lines)
    if not text.strip() or len(ids := np.concatenate(encode_long(tokenizer, detokenize(text), "int32"))) < 2:
        raise no_example(path, bad, "it has fewer than two tokens")
    finder = _LineFinder(lines, origins, tokenizer, len(ids))
    return TextWindows(Corpus.from_lists([ids]), config, count_words(text) - 1, finder)
