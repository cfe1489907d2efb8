"""Turns the records of a source into documents: text with its prompt, or ids with their loss mask."""

import dataclasses
import reprlib
from collections.abc import Generator, Iterable, Iterator, Mapping

import numpy as np

from glmjax.core import checks
from glmjax.host.corpus.chunks import RawDocument
from glmjax.host.corpus.manifest import TokenizerEntry
from glmjax.host.corpus.reading import check_ids
from glmjax.host.files import BadRecord, BadRecords, Paths, Record, read_records
from glmjax.host.tokenizers import Tokenizer

_FIELDS = {"text": ("text", "content", "input_ids", "tokens"), "prompt": "prompt", "loss_mask": "loss_mask"}
_OPTIONAL = ("prompt", "loss_mask")
_new = tuple.__new__


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """How to read the sources.

    Attributes:
        tokenizer: None if the sources hold ids and none was named.
        tokenizer_entry: The manifest's entry for the tokenizer, which a stored corpus can also supply.
    """

    tokenizer: Tokenizer | None
    tokenizer_entry: TokenizerEntry | None
    columns: Mapping[str, str] | None
    encoding: str
    eod_id: int | None


def read_document_records(source: Paths, options: InputOptions, bad: BadRecords) -> Generator[Record, None, None]:
    """Yield a source's records, with the fields that a document may have."""
    return read_records(
        source, _FIELDS, optional=_OPTIONAL, columns=options.columns, encoding=options.encoding, skip_bad=bad
    )


def as_documents(
    records: Iterable[Record], options: InputOptions, bad: BadRecords, check: bool
) -> Iterator[RawDocument]:
    """Yield each record's document. With `check`, it is checked against the tokenizer."""
    for record in records:
        _, line, value, _ = record
        text = value["text"]
        # A short record costs as much here as in the tokenizer, so plain text skips the general checks.
        if type(text) is str and len(value) == 1 and options.tokenizer is not None and not text.isspace():
            yield _new(RawDocument, (line, text, "", None))
            continue
        try:
            document = _checked(options, _document(record)) if check else _document(record)
        except ValueError as error:
            bad.add(error if isinstance(error, BadRecord) else record.error(str(error)))
        else:
            yield document


def _integers(field: str, value: object, high: int) -> np.ndarray:
    if isinstance(value, np.ndarray):
        whole = value.ndim == 1 and value.dtype.kind in "iub"
    else:
        whole = isinstance(value, list) and set(map(type, value)) <= ({int, bool} if high == 1 else {int})
    if not whole:
        raise ValueError(f"{field} must be a list of integers, got {reprlib.repr(value)}")
    array = np.asarray(value)
    if array.size and not 0 <= array.min() <= array.max() <= high:
        raise ValueError(f"{field} must lie between 0 and {high}, got {array.min()} to {array.max()}")
    return array.astype(np.int32)


def _document(record: Record) -> RawDocument:
    value = record.value
    if isinstance(value["text"], RawDocument):  # from a corpus, which has been verified whole
        return value["text"]
    if not isinstance(value["text"], list | np.ndarray):
        if "loss_mask" in value:
            raise ValueError("loss_mask goes with ids; put the text that is not scored in prompt")
        return RawDocument(record.line, record.text("text"), record.text("prompt"))
    ids = _integers("the ids", value["text"], checks.INT32_MAX)
    mask = _integers("loss_mask", value["loss_mask"], 1) if "loss_mask" in value else None
    if mask is not None and len(mask) != len(ids):
        raise ValueError(f"there are {len(ids)} ids, but loss_mask has {len(mask)} values")
    if "prompt" in value and len(prompt := _integers("prompt", value["prompt"], checks.INT32_MAX)):
        mask = np.concatenate([np.zeros_like(prompt), np.ones_like(ids) if mask is None else mask])
        ids = np.concatenate([prompt, ids])
    return RawDocument(record.line, ids, loss_mask=mask)


def _checked(options: InputOptions, document: RawDocument) -> RawDocument:
    """Check a document against the tokenizer, and remove its `eod_id`. White space alone counts as empty."""
    line, text, prompt, mask = document
    if isinstance(text, str):
        if options.tokenizer is None:
            raise ValueError("this is text, but earlier documents are ids; name the tokenizer that made them")
        return RawDocument(line, "", prompt) if text.isspace() else document
    if len(text) and (entry := options.tokenizer_entry):
        check_ids(int(text.max()), entry["size"], entry["name"], "it")
    if len(text) and int(text[-1]) == options.eod_id:
        return RawDocument(line, text[:-1], loss_mask=None if mask is None else mask[:-1])
    return document
