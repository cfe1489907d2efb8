"""Finds the texts of a task's examples in flat records, and in the nested ones of SQuAD and CMRC."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from glmjax.host.files import BadRecords, ReadOptions, Record, Source, choose_split, read_records
from glmjax.host.files.fields import FieldRules, fold
from glmjax.host.templates.filling import fill
from glmjax.host.templates.template import Example, fields_of, from_cell, listed
from glmjax.seq2seq.config import SharedConfig
from glmjax.seq2seq.folders import published_records
from glmjax.seq2seq.published import DATASETS, PublishedData
from glmjax.seq2seq.tasks import Task

COLUMNS = {
    "source": ("source", "context", "article", "document", "prompt", "content", "text"),
    "target": ("target", "summary", "highlights", "completion", "response", "answer"),
    "answer": ("answers", "answer"),
}
"""The columns that may hold a field. Any other field is read from the column of its own name."""


class _OneColumnEach(FieldRules):
    """Refuses to guess between two of a field's usual columns, since "source" may as well name a web site."""

    named: Collection[str] = ()

    def settle(self, found: dict[str, str], keys: list[str]) -> dict[str, str]:
        for field, column in found.items():
            others = [key for key in keys if fold(key) in self.get(field, ()) and key not in found.values()]
            if others and field not in self.named:
                raise ValueError(
                    f"{column!r} and {others[0]!r} could each be the {field}; "
                    f"name the right one with --column {field}=NAME, or columns= in Python"
                )
        return found


class ExampleTexts(NamedTuple):
    """The text of each of a task's `parts`, and the answers that are right. The first is the target."""

    parts: tuple[str, ...]
    answers: list[str]


def dataset_of(config: SharedConfig) -> PublishedData:
    """Return the config's data set."""
    return DATASETS[config.dataset] if config.dataset else PublishedData()


def records_of(
    path: Source,
    config: SharedConfig,
    fields: Iterable[str],
    optional: Iterable[str],
    bad: BadRecords,
    reading: ReadOptions,
) -> Iterator[Record]:
    """Return the records of the config's split. Of questions, a record may be a whole article or paragraph."""
    if (records := published_records(path, config, bad, reading)) is not None:
        return records
    columns = _OneColumnEach({field: COLUMNS.get(field, (field,)) for field in fields})
    columns.named = reading.get("columns") or ()
    if {"source", "question", "answer"} <= columns.keys():
        columns.update(source=("paragraphs", "context_text", *columns["source"]), question=("question", "qas"))
        optional = (*optional, "question", "answer")
    source = choose_split(path, config.data_split, dataset_of(config).files)
    return read_records(source, columns, optional=tuple(optional), **reading | {"skip_bad": bad})


def questions_of(record: Record) -> list[Record]:
    """Return a record for each question of an article or a paragraph, or else the record itself."""
    source, asked = record.value.get("source"), record.value.get("question")
    if isinstance(asked, list):
        paragraphs = [{"context": source, "qas": asked}]
    elif isinstance(source, list) and asked is None:
        paragraphs = listed({"paragraphs": source}, "paragraphs", dict)
    else:
        return [record]
    questions = []
    for paragraph in paragraphs:
        if (context := paragraph.get("context")) is None:
            raise record.error("a paragraph has no context")
        for each in listed(paragraph, "qas", dict):
            fields = each | {"source": context, "answer": each.get("answers", each.get("answer"))}
            questions.append(record._replace(value={"question": each.get("query_text")} | fields))
    return questions


def _answers(cell: object) -> list[object]:
    """Return a question's answers, from one text, a list of texts or of objects, or an object with such a list."""
    if isinstance(cell, str) and cell.lstrip().startswith("{") and (inner := from_cell(f"[{cell}]")) != f"[{cell}]":
        cell = inner[0]  # an object, as a table's cell holds it
    elif isinstance(cell, str) and cell.lstrip().startswith("{'text': array("):
        raise ValueError("answers holds NumPy's printed arrays, which are not data; save it as JSON or Parquet")
    cell = cell.get("text", [cell]) if isinstance(cell, dict) else from_cell(cell)
    items = cell if isinstance(cell, list) else [] if cell == "" else [cell]
    return [item.get("text", item) if isinstance(item, dict) else item for item in items]


def texts_of(record: Record, task: Task, config: SharedConfig) -> list[ExampleTexts]:
    """Return a record's examples: one for each distinct answer, but only one for equal prompts to generate from.

    A question that is blank, as a few of CMRC's are, or has no answer gives none, unless it is to be answered.
    """
    dataset, inputs, outputs = dataset_of(config), set(fields_of(task.parts)), set(fields_of(task.target))
    needed = inputs | outputs if config.training else inputs
    variants: list[Example] = [record.value]
    if "answer" in inputs | outputs and record.value.get("answer") is not None:
        answers = _answers(record.value["answer"]) or ([task.no_answer] if task.no_answer else [])
        variants = [record.value | {"answer": each} for each in answers or [None] * ("answer" not in needed)]

    def text(example: Record, field: str) -> str:
        if field in needed and example.value.get(field) is None:
            raise record.error(f"{field} is missing. Name its column with --column {field}=NAME, or columns= in Python")
        return dataset.clean(example.text(field, blank=field not in needed or field == "question"), field in outputs)

    found: dict[tuple[str, ...], dict[str, None]] = {}
    for variant in variants:
        example = record._replace(value=variant)
        example = record._replace(value={field: text(example, field) for field in sorted(inputs | outputs)})
        if config.training and example.value.get("question") == "":
            return []
        *parts, target = (str(part) for part, _ in fill((*task.parts, task.target), example))
        found.setdefault(tuple(parts), {}).update({target: None} if all(map(example.value.get, outputs)) else {})
    if config.training:
        return [ExampleTexts(parts, [target]) for parts, targets in found.items() for target in targets]
    return [ExampleTexts(parts, list(targets)) for parts, targets in found.items()]
