"""From the cloze tasks' files to tokenized examples."""

import array
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Unpack

import numpy as np

from glmjax.cloze.config import MARKERS, MAX_PARTS, Config, shortened
from glmjax.cloze.tasks import TASKS, Pattern, Task
from glmjax.core import checks
from glmjax.core.flat import pad
from glmjax.core.parts import Parts
from glmjax.host.examples import Examples, hash_arrays, run_starts
from glmjax.host.files import BadRecords, ReadOptions, Record, Source, choose_split, find_inputs, skipping
from glmjax.host.loader import Mixture
from glmjax.host.loading import TokenizerOrPath, finish, no_example, parse_records, tokenizer_for
from glmjax.host.templates.filling import DistinctParts, FilledParts, TokenizedParts, examples_of, fill, records_of
from glmjax.host.templates.template import BLANK, Pick, Template, fields_of
from glmjax.host.tokenizers import Tokenizer, load_tokenizer

TEMPERATURE = 0.8
_GLUE_FILE = re.compile(r"(^|[/\\])(train|dev|test)(_(mis)?matched)?\.tsv(\.gz)?$")
_CHUNK = 2**16


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ClozeExamples(Examples):
    """A task's rows: row r is example `r // patterns` in pattern `r % patterns`.

    Rows are tables of part numbers, so a text is stored once however many patterns and questions use it.

    Attributes:
        table: [rows, MAX_PARTS + 1], the number in `encoded` of each of a row's parts, and last of its answer.
        roles: [rows, MAX_PARTS], the role of each part.
        closed: [patterns], whether eop follows the answer.
        records: The record of each example, without its value.
    """

    config: Config
    encoded: TokenizedParts
    table: np.ndarray
    roles: np.ndarray
    closed: np.ndarray
    records: list[Record]

    @functools.cached_property
    def digest(self) -> str:
        arrays = self.encoded.tokens, self.encoded.lengths, self.table, self.roles, self.closed
        return hash_arrays("cloze", ((f"{values.shape}", values) for values in arrays))

    @functools.cached_property
    def record_starts(self) -> np.ndarray:
        return run_starts(self.records) * len(self.closed)

    def __len__(self) -> int:
        return len(self.table)

    def _sizes(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the lengths of these rows' parts and answers, whether eop closes them, and their text budget."""
        lengths, closed = self.encoded.lengths[self.table[numbers]], self.closed[numbers % len(self.closed)]
        return lengths, closed, self.config.text_budget(lengths[:, :-1], self.roles[numbers], lengths[:, -1] + closed)

    def row_lengths(self) -> np.ndarray:
        """Return [2, rows]: how many tokens each row has before any cut, and how many of them cannot be cut."""
        chunks = map(self._sizes, np.array_split(np.arange(len(self)), len(self) // _CHUNK + 1))
        markers, most = MARKERS + 1, self.config.seq_length  # the blank is one token too
        both = [(lengths.sum(1) + closed + markers, most - budget) for lengths, closed, budget in chunks]
        return np.concatenate(both, axis=1)

    def without_overlong(self, bad: BadRecords) -> "ClozeExamples":
        """Return the examples that fit a row in every pattern once they are cut. The others go to `bad`."""
        needed, most = self.row_lengths()[1].reshape(len(self.records), -1).max(1), self.config.seq_length
        for example in np.flatnonzero(needed > most).tolist():
            cause = f"the answer and the parts that cannot be cut take {needed[example]} tokens"
            bad.add(self.records[example].error(f"{cause}, more than seq_length={most}; raise it"))
        fits = needed <= most
        records, rows = list(itertools.compress(self.records, fits)), fits.repeat(len(self.closed))
        return dataclasses.replace(self, table=self.table[rows], roles=self.roles[rows], records=records)

    def take(self, numbers: np.ndarray) -> Parts:
        numbers, width = np.asarray(numbers), self.config.seq_length
        table, roles, (lengths, closed, budget) = self.table[numbers], self.roles[numbers], self._sizes(numbers)
        # What the recipe would cut is left out, but for one token, so that it reports the cut.
        parts = shortened(lengths[:, :-1], roles, budget + 1)
        text_lengths, answer_lengths = parts.sum(1, dtype=np.int32), lengths[:, -1]
        return Parts(
            text=pad(self.encoded.joined(table[:, :-1], parts), text_lengths, width),
            text_lengths=text_lengths,
            parts=parts,
            answers=pad(self.encoded.joined(table[:, -1]), answer_lengths, width),
            answer_lengths=answer_lengths,
            index=np.arange(len(numbers), dtype=np.int32),
            roles=roles.astype(np.int32),
            closed=closed,
            filler=numbers < 0,
        )

    def origin(self, number: int) -> str:
        example, pattern = divmod(number, len(self.closed))
        return f"{self.records[example].origin}, pattern {pattern}"


def parts_of(pattern: Pattern, example: Record) -> FilledParts:
    """Return a pattern's parts, filled up with empty ones."""
    parts = fill(pattern.parts, example)
    if len(parts) > MAX_PARTS or sum(role == BLANK for _, role in parts) != 1:
        raise TypeError(f"a pattern needs one BLANK, at most {MAX_PARTS} parts and an answer of one, got {pattern}")
    return parts + [("", 0)] * (MAX_PARTS - len(parts))


def _row(pattern: Pattern, example: Record) -> FilledParts:
    """Return a pattern's parts, and then its answer."""
    parts, answer = parts_of(pattern, example), fill(pattern.answer, example)
    if len(answer) != 1:
        raise TypeError(f"a pattern needs one BLANK and an answer of one part, got {pattern}")
    return parts + answer


def task_records(
    path: Source,
    task: Task,
    split: str,
    fields: Iterable[str],
    optional: Collection[str],
    **reading: Unpack[ReadOptions],
) -> Iterator[Record]:
    """Return the records of a task's split, as `records_of` does."""
    files = find_inputs(choose_split(path, split, task.files))
    if task.glue and all(_GLUE_FILE.search(file.name) for file in files):
        reading.setdefault("quoted", False)
    return records_of(files, task, fields, optional, **reading)


def is_one_token(answer: Template, tokenizer: Tokenizer) -> bool:
    """Say whether an answer is a verbalizer each of whose words is one token."""
    if not isinstance(answer, Pick) or len(set(fields_of(answer))) > 1:
        return False
    words = [word for word in answer.options.values() if isinstance(word, str)]
    return len(words) == len(answer.options) and all(len(ids) == 1 for ids in tokenizer.encode(words))


def load(
    path: Source, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> ClozeExamples:
    """Read and tokenize the config's task in all its patterns, for `Loader` or `Mixture`.

    Args:
        path: Any source. Of one with splits, such as the task's folder as published, the config's is read.
        tokenizer: A tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `columns`. A bad record is an error, unless `skip_bad` is set.

    >>> from glmjax import cloze
    >>> _ = Path("train.tsv").write_text("sentence\\tlabel\\nA fine film.\\t1\\n")
    >>> examples = load("train.tsv", cloze.preset("sst2"))
    >>> len(examples), examples.origin(1)
    (2, 'train.tsv, line 2, pattern 1')
    """
    checks.made_by("config", config, Config, "cloze.preset")
    if config.task is None:
        raise TypeError(f"config must name a task, as cloze.preset('mnli') does, got {config!r:.80}")
    tokenizer, task = tokenizer_for(config, tokenizer), TASKS[config.task]

    def rows_of(record: Record) -> list[FilledParts]:
        examples = examples_of(task, record, config.phase == "train" or task.true_or_false)  # a false one has no answer
        return [_row(pattern, example) for example in examples for pattern in task.patterns]

    distinct, roles, places = DistinctParts(), array.array("b"), []
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"] = bad
        records = task_records(path, task, config.data_split, fields_of(task.patterns), (), **reading)
        for record, rows in parse_records(records, rows_of, bad):
            for row in rows:
                distinct.add(row)
                roles.extend([role for _, role in row[:-1]])
            places += [record._replace(value=None)] * (len(rows) // len(task.patterns))
        if places:
            tables = np.asarray(distinct.numbers).reshape(-1, MAX_PARTS + 1), np.asarray(roles).reshape(-1, MAX_PARTS)
            closed = [config.multi_token or not is_one_token(answer, tokenizer) for _, answer in task.patterns]
            examples = ClozeExamples(config, distinct.encode(tokenizer, {}), *tables, np.array(closed), places)
            if len(examples := examples.without_overlong(bad)):
                return finish(examples, config, tokenizer)
        raise no_example(path, bad)


def load_tasks(
    folder: str | os.PathLike[str],
    tasks: Iterable[str],
    config: Config,
    tokenizer: TokenizerOrPath = None,
    **options: Unpack[ReadOptions],
) -> Mixture:
    """Load tasks from the original's data directory, mixed by its rule. `options` are those of `load`.

    >>> Path("SST-2").mkdir()
    >>> _ = Path("SST-2/train.tsv").write_text("sentence\\tlabel\\nA fine film.\\t1\\n")
    >>> load_tasks(".", ["sst2"], Config()).names
    ('sst2',)
    """
    if isinstance(tasks, str):
        raise TypeError(f"tasks must be a list of names, such as ['mnli', 'squad'], got {tasks!r}")
    names, tokenizer = [checks.choice("task", name.lower(), TASKS) for name in tasks], load_tokenizer(tokenizer)
    paths = {name: Path(folder, TASKS[name].folder or name, TASKS[name].files[config.data_split]) for name in names}
    sources = {name: load(path, config.replace(task=name), tokenizer, **options) for name, path in paths.items()}
    return Mixture(sources, temperature=TEMPERATURE)
