"""Turns the records of a source into documents: text with its prompt, or ids with their loss mask."""

import dataclasses
import itertools
import reprlib
from collections.abc import Generator, Iterable, Iterator, Mapping

from glmjax.host.corpus import long_texts
from glmjax.host.corpus.chunks import RawDocument
from glmjax.host.corpus.columns import OPTIONAL, SCORING, TEXT_COLUMNS, UNUSED, DocumentFields
from glmjax.host.corpus.manifest import TokenizerEntry
from glmjax.host.corpus.reading import check_ids
from glmjax.host.corpus.tokenized import ids_and_mask, is_list, is_number, masks_in, spelled
from glmjax.host.files import BadRecord, BadRecords, Record, Source, read_records
from glmjax.host.files.fields import fold
from glmjax.host.tokenizers import Tokenizer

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


def read_document_records(source: Source, options: InputOptions, bad: BadRecords) -> Generator[Record, None, None]:
    """Yield a source's records, with the fields that a document may have."""
    fields, columns = DocumentFields(options.columns), options.columns
    return read_records(source, fields, optional=OPTIONAL, columns=columns, encoding=options.encoding, skip_bad=bad)


def as_documents(
    records: Iterable[Record], options: InputOptions, bad: BadRecords, check: bool
) -> Iterator[RawDocument]:
    """Yield each record's document. With `check`, it is checked against the tokenizer."""
    records, spells_ids = iter(records), False
    own_column = fold((options.columns or {}).get("text", "text")) not in TEXT_COLUMNS
    if own_column and (first := next(records, None)) is not None:
        # Such a column holds ids if it begins with a cell such as "[11, 12]".
        spells_ids = _are_several_ids(cell := first.value.get("text")) and cell.startswith("[")
        records = itertools.chain([first], records)
    longest = 0 if options.tokenizer is None or spells_ids else long_texts.WINDOW
    masking = _Masking()
    for record in records:
        _, line, value, _ = record
        text = value.get("text")
        # A short record costs as much here as in the tokenizer, so plain text skips the general checks.
        if type(text) is str and len(text) < longest and not text.isspace():
            if len(value) == 1:
                yield _new(RawDocument, (line, text, "", None))
                continue
            if len(value) == 2 and type(prompt := value.get("prompt")) is str and len(prompt) < longest:
                yield _new(RawDocument, (line, text, prompt, None))
                continue
        masks = masks_in(value) if len(value) > 1 else {}
        if masks and "input_ids" in value and not masks.keys().isdisjoint(SCORING):
            value.pop("text", None)  # the ids hold the whole example, and the masks refer to them
        elif len(value) > 1:
            _refuse_halves(record)
        try:
            document = _document(record, masks, options, spells_ids)
            document = _checked(options, document) if check else document
        except ValueError as error:
            bad.add(error if isinstance(error, BadRecord) else record.error(str(error)))
        else:
            if fault := masking.fault(record, masks, document):
                bad.add(fault)
            else:
                yield document


class _Masking:
    """Holds the records of ids in one file to its first: where that has labels, one without would be scored whole."""

    def __init__(self) -> None:
        self._first: tuple[Record, str | None] | None = None

    def fault(self, record: Record, masks: Mapping[str, object], document: RawDocument) -> BadRecord | None:
        """Return the error of a record that lacks labels. Raise it if that was the first, which is taken already."""
        if not len(document.text) or (isinstance(document.text, str) and "input_ids" not in record.value):
            return None
        name = next((name for name in SCORING if name in masks and name != "loss_mask"), None)
        if name is None and document.loss_mask is not None:
            return None
        first, usual = self._first = self._first or (record._replace(value=None), name)
        if (name is None) == (usual is None):
            return None
        lacking, other = (first, record) if name else (record, first)
        error = lacking.error(
            f"{name or usual} is missing, but {other.unit} {other.line} has it; fill it in, or remove the record"
        )
        if name:
            raise error
        return error


def _are_several_ids(cell: object) -> bool:
    return isinstance(cell, str) and (ids := spelled(cell)) is not None and len(ids) > 1


def _refuse_halves(record: Record) -> None:
    """Stop at a column that would be lost. It is the whole file's fault, so it cannot be skipped."""
    text = None if "prompt" in record.value else record.value.get("text")
    for field, cell in record.value.items():
        if field.startswith(UNUSED) and not is_number(cell) and len(cell) > 0:
            if isinstance(cell, str) and isinstance(text, str) and cell.strip() in text:
                continue  # the text was made of it, as Alpaca's is
            name = field.removeprefix(UNUSED)
            raise record.error(
                f"the column {name!r} would be lost, and may hold half of each example. Name the columns to read: "
                "--column prompt=NAME --column text=NAME for both halves, or --column text=NAME for one "
                "(columns= in Python)"
            )


def _document(record: Record, masks: Mapping[str, object], options: InputOptions, spells_ids: bool) -> RawDocument:
    value = record.value
    if isinstance(cell := value.get("text"), RawDocument):  # from a corpus, which has been verified whole
        return cell
    if "tokens" in value:
        cell = value["tokens"]
        if is_number(cell) or (isinstance(cell, str) and spelled(cell) is None):
            raise ValueError(
                f"there is no column 'text', and 'tokens' holds a count or words, not ids: {reprlib.repr(cell)}. "
                "Name the right column with --column text=NAME, or columns= in Python"
            )
    elif "input_ids" in value and cell is None:
        cell = value["input_ids"]
        if "text" in (options.columns or ()) and isinstance(cell, str) and _is_prose(cell):
            return _text_document(record._replace(value=value | {"text": cell}), masks)
    elif cell is None:
        raise ValueError("the ids are null")
    elif not (spells_ids or is_list(cell) or (masks and _are_several_ids(cell))):
        return _text_document(record, masks)
    ids, mask = ids_and_mask(cell, masks, value.get("prompt"))
    return RawDocument(record.line, ids, loss_mask=mask)


def _is_prose(cell: str) -> bool:
    return not cell.lstrip().startswith("[") and any(map(str.isalpha, cell))


def _text_document(record: Record, masks: Mapping[str, object]) -> RawDocument:
    if name := next((name for name in masks if name in SCORING and name != "labels"), None):
        raise ValueError(f"{name} goes with ids; put the text that is not scored in prompt")
    return RawDocument(record.line, record.text("text"), record.text("prompt"))


def _checked(options: InputOptions, document: RawDocument) -> RawDocument:
    """Check a document against the tokenizer, and remove its `eod_id`. White space alone counts as empty."""
    line, text, prompt, mask = document
    if isinstance(text, str):
        if options.tokenizer is None:
            raise ValueError("this is text, but earlier documents are ids; name the tokenizer that made them")
        long_texts.check_length(options.tokenizer, max(len(text), len(prompt)))
        return RawDocument(line, "", prompt) if text.isspace() else document
    if len(text) and (entry := options.tokenizer_entry):
        check_ids(int(text.max()), entry["size"], entry["name"], "it")
    if len(text) and int(text[-1]) == options.eod_id:
        return RawDocument(line, text[:-1], loss_mask=None if mask is None else mask[:-1])
    return document
