"""From a task's files, or your own contexts and choices, to tokenized examples."""

import functools
import itertools
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Unpack

import numpy as np

from glmjax.cloze.choices.config import LEADING, Config, kept_parts
from glmjax.cloze.choices.rows import AROUND_A_BLANK, Questions, flags_of
from glmjax.cloze.source import is_one_token, parts_of, task_records
from glmjax.cloze.tasks import TASKS, candidates
from glmjax.core import checks
from glmjax.core.flat import exclusive_sum, flatten, gather
from glmjax.host.files import BadRecords, ReadOptions, Record, Source, choose_split, read_records, skipping
from glmjax.host.loading import TokenizerOrPath, finish, no_example, parse_records, tokenizer_for
from glmjax.host.origins import RecordOrigins, place_of
from glmjax.host.ragged import Ragged
from glmjax.host.templates.filling import DistinctParts, examples_of, right_items
from glmjax.host.templates.template import OneOf, Token, listed
from glmjax.host.tokenizers import Tokenizer

FIELDS = {
    "context": ("context", "inputs_pretokenized", "prompt"),
    "choices": ("choices", "choices_pretokenized"),
    "after": ("after",),
    "label": ("label",),
    "idx": ("idx",),
}
"""The fields of your own records, and the columns that may hold each. The last three are optional."""
_CHUNK = 1024
_Text = str | Token | tuple[int, ...]


class _Question(NamedTuple):
    """An example before it is tokenized."""

    record: Record
    parts: Sequence[_Text]
    roles: Sequence[int]
    choices: Sequence[_Text]
    right: list[bool] | None


class ChoiceExamples(Ragged[Questions]):
    """Examples with their choices. Look a row of a batch up in these lists by its `extras["uid"]`.

    Attributes:
        idx: Each example's field "idx", which names it in a file of predictions; or None. In ReCoRD and MultiRC it
            is a dict, such as {"paragraph": 0, "question": 2, "answer": 9}.
        choices: Each example's choices as they were tokenized, in the order of `predict`. A task's follow a space.
        right: For each of those whether it is right, or None for an example without a label.
    """

    idx: list[object]
    choices: list[Sequence[_Text]]
    right: list[list[bool] | None]


def _text_or_ids(record: Record, name: str, value: object) -> _Text:
    if not isinstance(value, list | tuple | np.ndarray):
        return record._replace(value={name: value}).text(name)
    if not all(isinstance(id_, int | np.integer) and type(id_) is not bool and 0 <= id_ < 2**31 for id_ in value):
        raise record.error(f"{name} must be a text or a list of ids, got {reprlib.repr(value)}")
    return tuple(value)


def _own_question(config: Config, record: Record) -> list[_Question]:
    before, after = (_text_or_ids(record, name, record.value.get(name)) for name in ("context", "after"))
    if config.marker and isinstance(before, str) and config.marker in before:
        if after or before.count(config.marker) > 1:
            raise record.error(f"an example has one blank; give it one {config.marker}, and then no after")
        before, after = before.split(config.marker)
        before = before.rstrip()  # the choice brings the space, as in pre-training
    texts = [_text_or_ids(record, "each choice", choice) for choice in listed(record.value, "choices")]
    if not texts:
        raise record.error("choices is empty")
    right = right_items(OneOf("choices"), record, len(texts))
    flags = None if right is None else flags_of("label", right, len(texts))
    return [_Question(record, (before, "", after), AROUND_A_BLANK, texts, flags)]


def _task_questions(config: Config, record: Record) -> list[_Question]:
    task, questions = TASKS[str(config.task)], []
    pattern = task.patterns[config.pattern]
    for example in examples_of(task, record, config.data_split == "train"):
        parts, roles = zip(*parts_of(pattern, example), strict=True)
        texts, right = candidates(pattern, example)
        if right is None and config.data_split != "test":
            remedy = "name its column with --column or columns=, or set data_split='test' to only predict"
            raise record.error(f"{pattern.label_fields[0]} is missing; {remedy}")
        questions.append(_Question(example, parts, roles, texts, right))
    return questions


def _encode(tokenizer: Tokenizer, texts: list[_Text]) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of texts end to end, and their lengths. Each distinct text is tokenized once."""
    distinct, given = DistinctParts(), {at: text for at, text in enumerate(texts) if isinstance(text, tuple)}
    distinct.add([("" if isinstance(text, tuple) else text, 0) for text in texts])
    encoded, (ids, sizes) = distinct.encode(tokenizer, {}), flatten("ids", given.values())
    starts, lengths = encoded.starts[distinct.numbers], encoded.lengths[distinct.numbers]
    starts[list(given)], lengths[list(given)] = len(encoded.tokens) + exclusive_sum(sizes), sizes
    return gather(np.concatenate([encoded.tokens, ids], dtype=np.int32), starts, lengths), lengths


def choice_sizes(config: Config, flat: Questions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the counts of targets of each example's shortest choice, of its longest, and of all together."""
    counts, eop = flat.choice_counts, flat.closed | config.multi_token
    lengths, starts = flat.choice_lengths[: counts.sum()], exclusive_sum(counts)
    shortest, longest = (each.reduceat(lengths, starts) + eop for each in (np.minimum, np.maximum))
    return shortest, longest, flat.choice_totals + counts * eop


def unfit_examples(config: Config, flat: Questions) -> Iterator[tuple[int, str]]:
    """Yield the number of each example that fits no row or has nothing to train on, with the cause and the remedy."""
    shortest, longest, total = choice_sizes(config, flat)
    frame, over = config.frame(flat.parts, flat.roles), config.budget(flat.parts, flat.roles, longest, total) < 0
    trailing = config.unidirectional & (flat.parts[:, -1] > 0)
    training, lone = config.data_split == "train", flat.choice_counts == 1
    unsolved = training & ~np.logical_or.reduceat(flat.right, exclusive_sum(flat.choice_counts))
    for number in np.flatnonzero(over | (shortest == 0) | trailing | unsolved | (training & lone)).tolist():
        alone, together = frame[number] + longest[number], frame[number] + total[number]
        if unsolved[number]:
            yield number, "no choice is labelled right, so there is nothing to learn; set data_split='test'"
        elif training and lone[number]:
            yield number, "one choice has no other to be preferred to; add some, or learn it with cloze.load"
        elif shortest[number] == 0:
            yield number, "a choice is empty, so it has no token to score; remove it, or set multi_token=True"
        elif trailing[number]:
            yield number, "a unidirectional model cannot see text after the blank; set unidirectional=False"
        elif alone > config.seq_length:
            yield number, f"the longest choice and what cannot be cut take {alone} tokens; raise seq_length to that"
        else:
            yield number, f"the choices and what cannot be cut take {together} tokens; raise width to that"


def _rows(config: Config, tokenizer: Tokenizer, questions: list[_Question], closed: bool) -> Questions:
    """Tokenize examples, and cut their contexts."""
    text, lengths = _encode(tokenizer, [part for each in questions for part in each.parts])
    choices = _encode(tokenizer, [choice for each in questions for choice in each.choices])
    parts, roles = lengths.reshape(len(questions), -1), np.array([each.roles for each in questions])
    counts, right = [len(each.choices) for each in questions], [each.right for each in questions]
    flat = Questions.joined(text, parts, roles, choices, counts, right, closed)
    kept = kept_parts(parts, roles, config.budget(parts, roles, *choice_sizes(config, flat)[1:])).astype(np.int32)
    text = gather(text, exclusive_sum(lengths) + ((parts - kept) * (roles == LEADING)).ravel(), kept.ravel())
    left = kept.sum(1, dtype=np.int32)
    return flat.replace(text=text, parts=kept, text_lengths=left, removed=flat.text_lengths - left)


def _fitting(
    config: Config, encode: Callable[[list[_Question]], Questions], questions: Iterator[_Question], bad: BadRecords
) -> Iterator[tuple[list[_Question], Questions]]:
    """Yield chunks of examples with their rows. Those that do not fit go to `bad`."""
    while chunk := list(itertools.islice(questions, _CHUNK)):
        unfit = dict(unfit_examples(config, rows := encode(chunk)))
        for number, cause in unfit.items():
            bad.add(chunk[number].record.error(cause))
        if chunk := [each for number, each in enumerate(chunk) if number not in unfit]:
            yield chunk, encode(chunk) if unfit else rows


def load(
    path: Source, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> ChoiceExamples:
    """Read and tokenize the config's task in one pattern, or else records of your own, for `Loader`.

    Such a record has a `context`, which the blank follows, and a list of `choices`. It may have a `label`, which is
    the right choice's place from 0 or a list of such places, and a text `after` the blank. Each text may be a list
    of ids instead. Texts are tokenized as they are, so a choice brings its own leading space.

    Args:
        path: Any source, such as a file or a list of dicts. Of one with splits, the config's is read.
        tokenizer: A tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `columns`. A bad record is an error, unless `skip_bad` is set.

    >>> examples = load([{"context": "Snow is", "choices": [" white", " hot"], "label": 0}], Config())
    >>> examples.choices, examples.right
    ([[' white', ' hot']], [[True, False]])
    """
    checks.made_by("config", config, Config, "cloze.choices.preset")
    tokenizer, origins = tokenizer_for(config, tokenizer), RecordOrigins()
    parse = functools.partial(_task_questions if config.task else _own_question, config)
    kept: list[tuple[object, Sequence[_Text], list[bool] | None]] = []
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"], closed = bad, False
        if config.task:
            task = TASKS[config.task]
            records = task_records(path, task, config.data_split, *task.wanted(), **reading)
            closed = not is_one_token(task.patterns[config.pattern].answer, tokenizer)
        else:
            source = choose_split(path, config.data_split)
            records = read_records(source, FIELDS, optional=("after", "label", "idx"), **reading)
        questions = (each for _, parsed in parse_records(records, parse, bad) for each in parsed)

        def chunks() -> Iterator[Questions]:
            encode = functools.partial(_rows, config, tokenizer, closed=closed)
            for chunk, rows in _fitting(config, encode, questions, bad):
                yield rows.replace(uid=rows.uid + len(kept))
                origins.extend(place_of(each.record) for each in chunk)
                kept.extend((each.record.value.get("idx"), each.choices, each.right) for each in chunk)
            if not kept:
                raise no_example(path, bad)

        examples = ChoiceExamples.join(chunks(), None, origins)
    assert isinstance(examples, ChoiceExamples)
    examples.idx, examples.choices, examples.right = map(list, zip(*kept, strict=True))
    return finish(examples, config, tokenizer)
