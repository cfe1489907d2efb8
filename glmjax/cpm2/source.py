"""From a CPM-2 task's files to tokenized examples."""

import collections
import warnings
from collections.abc import Mapping
from typing import Unpack

import numpy as np

from glmjax.core import checks
from glmjax.core.parts import Parts
from glmjax.cpm2.config import PROMPTS_PER_CHOICE, Config
from glmjax.cpm2.presets import SPECIAL, VOCABS
from glmjax.cpm2.tasks import NUMERALS, Choices
from glmjax.host.files import ReadOptions, Record, Source, choose_split, skipping, source_name
from glmjax.host.loading import TokenizerOrPath, finish, no_example, parse_records, tokenizer_for
from glmjax.host.ragged import Ragged
from glmjax.host.templates.filling import (
    DistinctParts,
    FilledParts,
    examples_of,
    fill,
    records_of,
    refuse_blank,
    text_of,
)
from glmjax.host.templates.template import FIXED, Template, fields_of, label_value, listed
from glmjax.host.tokenizers import Tokenizer


class TaskExamples(Ragged[Parts]):
    """A task's examples. Filler repeats example 0, so that a trainer which ignores the flag still gets a sound row.

    Attributes:
        skipped: How many examples the task's own rules left out, by reason.
    """

    def __init__(self, flat: Parts, config: Config, origins: list[str], widths: list[int], skipped: Mapping[str, int]):
        super().__init__(flat, config.limits, origins)
        self.skipped = dict(skipped)
        # Rows have the batch's widths, so that a mixture of sources gets those of the widest.
        self.widths["text_lengths"] = widths[0]
        if config.scores:
            self.widths["answer_lengths"] = widths[1]
        text, answers = np.pad(self.examples.text, (0, widths[0])), np.pad(self.examples.answers, (0, widths[1]))
        self.examples = self.examples.replace(text=text, answers=answers, sized=True)

    def take(self, numbers: np.ndarray) -> Parts:
        numbers = np.asarray(numbers)
        return super().take(numbers.clip(0)).replace(filler=numbers < 0)


class _Parser:
    """Reads a task's records, and fills its templates from each of their examples."""

    def __init__(self, config: Config) -> None:
        self.config, self.task = config, config.definition
        self.texts = (self.task.plain_template,) if config.prompt_len is None else self.task.templates
        self.answer: Template = self.task.negative or ()
        if config.scores and self.task.answer is not None:
            self.answer = self.task.answer
        self.answer_texts = self.task.texts_in(self.answer)
        self.optional_ids = self.task.infer_ids if config.do_infer else {}
        self.id_names = list(self.task.ids or ["idx"])
        self.choices = next((each for each in self.task.segments if isinstance(each, Choices)), None)

    def read(self, path: Source, **reading: Unpack[ReadOptions]) -> list[Record]:
        needed = [*fields_of((self.texts, self.answer)), *self.task.ids.values()]
        unused = [field for field in fields_of(self.task.answer or ()) if field not in needed]
        return list(records_of(path, self.task, needed, [*unused, *self.optional_ids.values()], **reading))

    def parse(self, record: Record) -> list[tuple[Record, list[FilledParts], list[int]]]:
        """Return each example of a record, with its columns and its ids."""
        return [(example, self.columns(example), self.ids(example)) for example in examples_of(self.task, record)]

    def columns(self, example: Record) -> list[FilledParts]:
        """Return the parts of each of the encoder's texts and choices, and last those of the answer."""
        refuse_blank(example.value, self.answer_texts)
        answer, count = fill(self.answer, example), self._count_choices(example)
        if self.choices and any(answer == [(NUMERALS[number], FIXED)] for number in range(count, len(NUMERALS))):
            raise ValueError(f"the answer must be one of the {count} choices, counted from 0")
        columns = [fill(text, example) for text in self.texts]
        if self.choices and self.config.prompt_len is not None:
            at = self.config.choice_parts.start
            parts, size = columns[at], len(columns[at]) // count
            columns[at : at + 1] = [parts[size * n : size * (n + 1)] for n in range(self.choices.most)]
        return [*columns, answer]

    def _count_choices(self, example: Record) -> int:
        if self.choices is None:
            return 0
        count = len(choices := listed(example.value, self.choices.field))
        if not all(str(choice).strip() for choice in choices):
            raise ValueError(f"one of {self.choices.field} is blank")
        if not 1 <= count <= self.choices.most:
            raise ValueError(f"{self.choices.field} must have 1 to {self.choices.most} choices, got {count}")
        if self.config.prompt_len is not None and PROMPTS_PER_CHOICE * count > self.config.prompt_len:
            raise ValueError(
                f"{count} choices need {PROMPTS_PER_CHOICE * count} soft prompts, "
                f"but prompt_len={self.config.prompt_len}; raise it"
            )
        return count

    def ids(self, example: Record) -> list[int]:
        """Return the numbers that the file gives an example, with -1 where its place in the data is to be used."""
        given = {name: field for name, field in self.optional_ids.items() if example.value.get(field) is not None}
        fields = {**self.task.ids, **given}
        return [_integer(example, fields[name]) if name in fields else -1 for name in self.id_names]


def _integer(example: Record, field: str) -> int:
    number = label_value(text := text_of(example, field).strip())
    if not (isinstance(number, int) and 0 <= number <= checks.INT32_MAX):
        raise ValueError(f"{field} must be an integer from 0 to 2**31 - 1, got {text!r:.60}")
    return number


def _special_ids(config: Config, tokenizer: Tokenizer) -> dict[str, int]:
    """Return the config's special ids by text, refusing those that are other tokens in this vocabulary."""
    special = dict(zip(SPECIAL, (config.start_id, config.pad_id, *config.sentinel_ids), strict=True))
    published = config.sentinel_ids in [ids["sentinel_ids"] for ids in VOCABS.values()]
    used = {"<s_0>": special["<s_0>"]} | ({"；": config.separator_id} if any(config.separators) else {})
    for text, id_ in used.items():
        clashes = text in tokenizer.pieces or (published and id_ < len(tokenizer.pieces))
        if clashes and tokenizer.piece(id_) != text:
            raise ValueError(
                f"the config takes {id_} for {text}, but in {tokenizer.name} that is {tokenizer.piece(id_)!r}; "
                "give the task's own vocabulary, or pass this tokenizer to cpm2.preset too"
            )
    return special


def load(
    path: Source, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> TaskExamples:
    """Read and tokenize a task's file, for `Loader` or `pack`. Nothing is cached.

    Args:
        path: Any source, such as a file or a `Dataset`. Of one with splits, the config's is read.
        tokenizer: A tokenizer or its path, such as that of `vocab.txt`. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `columns`. A bad record is an error, unless `skip_bad` is set.

    >>> from pathlib import Path
    >>> from glmjax import cpm2, load_tokenizer
    >>> _ = Path("train.jsonl").write_text('{"text": "It rained all day.", "summary": "Rain"}')
    >>> examples = load("train.jsonl", cpm2.preset("lcsts", tokenizer=load_tokenizer()))
    >>> len(examples), examples.origin(0)
    (1, 'train.jsonl, line 1')
    """
    checks.made_by("config", config, Config, "cpm2.preset")
    tokenizer, parser, task = tokenizer_for(config, tokenizer), _Parser(config), config.definition
    special, distinct, skipped = _special_ids(config, tokenizer), DistinctParts(), collections.Counter[str]()
    counts, ids, origins = [], [], []
    ratio = task.ratios.get(config.data_split, task.ratios.get("", 1)) if config.ratio is None else config.ratio
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"] = bad
        records = parser.read(choose_split(path, config.data_split), **reading)
        for record, examples in parse_records(records[: int(ratio * len(records))], parser.parse, bad):
            for example, columns, numbers in examples:
                if task.skip and (reason := task.skip(example.value)):
                    skipped[reason] += 1
                    continue
                distinct.add([part for column in columns for part in column])
                counts.append(tuple(map(len, columns)))
                ids.append(numbers)
                origins.append(record.origin)
    kept = np.empty(0, int)
    if counts:
        named = dict(zip(parser.id_names, np.array(ids, np.int32).T, strict=True))
        flat, widths, kept = _select(config, distinct, tokenizer, special, np.array(counts), named, skipped)
    report = ", ".join(f"{count} for {reason}" for reason, count in skipped.items())
    if not len(kept):
        raise no_example(
            path, bad, f"ratio={ratio} of {len(records)} rows" * (ratio < 1), report and f"left out {report}"
        )
    if skipped:
        warnings.warn(f"{source_name(path)}: by the rules of {config.task}, left out {report}", stacklevel=2)
    return finish(TaskExamples(flat, config, [origins[number] for number in kept], widths, skipped), config, tokenizer)


def _select(
    config: Config,
    distinct: DistinctParts,
    tokenizer: Tokenizer,
    special: dict[str, int],
    counts: np.ndarray,
    ids: dict[str, np.ndarray],
    skipped: collections.Counter[str],
) -> tuple[Parts, list[int], np.ndarray]:
    """Tokenize, drop over-long pairs, and keep `num` examples. Return them, the widths of all, and their places."""
    encoded, numbers = distinct.encode(tokenizer, special), np.asarray(distinct.numbers)
    cells = np.arange(counts.size).repeat(counts.ravel())
    lengths = np.bincount(cells, encoded.lengths[numbers], counts.size).astype(np.int32).reshape(counts.shape)
    kept = np.arange(len(counts))
    if config.layout.kind == "pairs":
        kept = np.flatnonzero(lengths.max(1) <= config.most_text)
        skipped += collections.Counter({f"more than {config.most_text} ids": len(counts) - len(kept)})
    index, parts, none = np.arange(len(kept), dtype=np.int32), lengths[kept, :-1], np.empty((len(kept), 0))
    ids = {name: np.where(given[kept] < 0, index, given[kept]) for name, given in ids.items()}
    flat = Parts(none, parts.sum(1, dtype=np.int32), parts, none, lengths[kept, -1], index, ids)
    widths = [int(each.max(initial=1)) for each in config.example_lengths(flat)]

    first = slice(config.num if config.num > 0 else None)
    example, column = np.divmod(cells, counts.shape[1])
    chosen, answer = np.isin(example, kept[first]), column == counts.shape[1] - 1
    text, answers = encoded.joined(numbers[chosen & ~answer]), encoded.joined(numbers[chosen & answer])
    return flat[first].replace(text=text, answers=answers), widths, kept[first]
