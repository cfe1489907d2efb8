"""Reads a source's records as examples."""

from collections.abc import Iterator, Mapping
from typing import Unpack, cast

from glmjax.host.dialogues import groups
from glmjax.host.dialogues.cells import without_nulls
from glmjax.host.dialogues.columns import TEXT_PAIRS, DialogueFields, lost
from glmjax.host.dialogues.forms import Completion, Dialogue, Example, Group, Message, Tokenized
from glmjax.host.dialogues.messages import Transcript
from glmjax.host.dialogues.shapes import Shape
from glmjax.host.files import ReadOptions, Record, Source, read_records, skipping


def read_examples(
    source: Source, *, answered: bool = True, ids: bool = True, **reading: Unpack[ReadOptions]
) -> Iterator[tuple[Record, Example]]:
    """Yield each record of a source with its example. Records may differ in shape.

    Args:
        answered: Whether a prompt must have its answer. Prompts to generate from need none.
        ids: Whether ids with labels are read in place of any text that their record has too.
        reading: The options of `read_records`. `columns` gives the file's own column for any of the usual names, and
            "" for a column, or a key of the messages, to do without.

    >>> [(_, dialogue)] = read_examples([{"instruction": "Add.", "input": "2, 3", "output": "5"}])
    >>> dialogue.messages, dialogue.weights
    ([{'role': 'user', 'content': 'Add.\\n2, 3'}, {'role': 'assistant', 'content': '5'}], [0.0, 1.0])
    """
    columns = reading.get("columns")
    fields = DialogueFields(columns, answered)
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"], reading["columns"] = bad, fields.named if isinstance(columns, Mapping) else columns
        for record in read_records(source, fields, optional=fields.optional, **reading):
            try:
                example = _example(record, fields, answered, ids)
            except ValueError as error:
                bad.add(record.error(str(error)))
            except RecursionError:
                bad.add(record.error("it is nested too deep"))
            else:
                yield record, example


def _example(record: Record, fields: DialogueFields, answered: bool, ids: bool) -> Example:
    # A short pair costs as much here as in the tokenizer, so two texts skip the general steps.
    if tuple(record.value) in TEXT_PAIRS:
        question, answer = record.value.values()
        if type(question) is str and type(answer) is str and question.strip() and answer.strip():
            messages: list[Message] = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
            return Dialogue(messages, [0.0, 1.0], [], {}, True)
    value = cast(dict, without_nulls(record.value)) if record.unit == "row" else record.value
    fields.check_begun(value)
    shape = Shape(value, fields)
    cells = shape.cells
    if "input_ids" in cells and (tokenized := shape.tokenized(ids)) is not None:
        return tokenized
    verdict = shape.verdict() if "label" in cells else None
    example: Dialogue | Completion | Group
    if "chosen" in cells or "rejected" in cells or "completions" in cells:
        if verdict is not None:
            raise lost(shape.names["label"])
        example = groups.weighted(shape) if "completions" in cells else groups.pair(shape)
    else:
        example = shape.single(answered)
        example = example if verdict is None else groups.labelled(example, verdict)
    if cells or shape.others:
        shape.check_rest(example)
    return example


def parse_dialogue(messages: object) -> Dialogue:
    """Return one list of messages, in any of the known shapes, in the normal form.

    >>> parse_dialogue([{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes", "weight": 0}]).weights
    [0.0, 0.0]
    """
    said = Transcript()
    said.extend("a conversation", messages)
    return Dialogue(said.messages, said.weights, said.tools, {})


def for_fine_tuning(example: Example) -> Dialogue | Completion | Tokenized | None:
    """Return what to fine-tune on, or None for an answer that is labelled false. Several answers are refused.

    >>> [for_fine_tuning(each) for _, each in read_examples([{"prompt": "2+2=", "completion": "5", "label": False}])]
    [None]
    """
    if not isinstance(example, Group):
        return example
    if example.kind == "label":
        return example.answers[0] if example.weights[0] > 0 else None
    raise ValueError(
        "the record ranks several answers, and fine-tuning would lose that. Use chat's preset 'preference', or learn "
        "the good answer alone: --column answer=chosen, or --column rejected_response= (columns= in Python)"
    )
