"""From the cloze tasks' files to tokenized examples."""

import array
import functools
import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glmjax.cloze.config import MAX_PARTS, Config, shortened
from glmjax.cloze.tasks import TASKS, Pattern, Task
from glmjax.core import checks
from glmjax.core.flat import pad
from glmjax.core.parts import Parts
from glmjax.glm.ids import check_special_ids
from glmjax.host.examples import Examples, run_starts
from glmjax.host.files import BadRecords, Record, skipping
from glmjax.host.loader import Mixture
from glmjax.host.templates.filling import Encoded, Filled, Pool, examples_of, fill, records_of
from glmjax.host.templates.template import BLANK, Pick, fields_of
from glmjax.host.tokenizers import Tokenizer, load_tokenizer

TEMPERATURE = 0.8
_CHUNK = 2**16


class ClozeExamples(Examples):
    """A task's rows: row r is example `r // patterns` in pattern `r % patterns`.

    Rows are tables of part numbers, so a text is stored once however many patterns and questions use it.
    """

    def __init__(
        self, config: Config, encoded: Encoded, table: np.ndarray, roles: np.ndarray, closed: np.ndarray, origins: Any
    ) -> None:
        self._config, self._encoded, self._origins = config, encoded, origins
        self._table, self._roles, self._closed = table, roles, closed  # the table's last column is the answer

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the content."""
        content = hashlib.sha256(b"cloze")
        for values in (self._encoded.tokens, self._encoded.lengths, self._table, self._roles, self._closed):
            content.update(f"{values.shape}".encode() + values.tobytes())
        return content.hexdigest()

    @functools.cached_property
    def record_starts(self) -> np.ndarray:
        """Where the rows of each record begin, and the end."""
        return run_starts(self._origins) * len(self._closed)

    def __len__(self) -> int:
        return len(self._table)

    def measure(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return these rows' lengths, whether eop closes them, and their room for text that may be cut."""
        lengths, closed = self._encoded.lengths[self._table[numbers]], self._closed[numbers % len(self._closed)]
        return lengths, closed, self._config.room(lengths[:, :-1], self._roles[numbers], lengths[:, -1] + closed)

    def take(self, numbers: np.ndarray) -> Parts:
        """Return these rows for `collate`. Number -1 gives a filler row."""
        numbers, width = np.asarray(numbers), self._config.seq_length
        table, roles, (lengths, closed, room) = self._table[numbers], self._roles[numbers], self.measure(numbers)
        # What the recipe would cut is left out, but for one token, so that it reports the cut.
        parts = shortened(lengths[:, :-1], roles, room + 1)
        text_lengths, answer_lengths = parts.sum(1, dtype=np.int32), lengths[:, -1]
        return Parts(
            text=pad(self._encoded.joined(table[:, :-1], parts), text_lengths, width),
            text_lengths=text_lengths,
            parts=parts,
            answers=pad(self._encoded.joined(table[:, -1]), answer_lengths, width),
            answer_lengths=answer_lengths,
            index=np.arange(len(numbers), dtype=np.int32),
            roles=roles.astype(np.int32),
            closed=closed,
            filler=numbers < 0,
        )

    def origin(self, number: int) -> str:
        """Say where a row came from."""
        example, pattern = divmod(number, len(self._closed))
        return f"{self._origins[example].origin}, pattern {pattern}"


def _row(pattern: Pattern, example: Record) -> Filled:
    """Return a pattern's parts, filled up with empty ones, and then its answer."""
    parts, answer = fill(pattern.parts, example), fill(pattern.answer, example)
    if len(parts) > MAX_PARTS or len(answer) != 1 or sum(role == BLANK for _, role in parts) != 1:
        raise TypeError(f"a pattern needs one BLANK, at most {MAX_PARTS} parts and an answer of one, got {pattern}")
    return parts + [("", 0)] * (MAX_PARTS - len(parts)) + answer


def _is_one_token(answer: Any, tokenizer: Tokenizer) -> bool:
    """Say whether an answer is a verbalizer each of whose words is one token."""
    if not isinstance(answer, Pick) or len(set(fields_of(answer))) > 1:
        return False
    words = list(answer.options.values())
    return all(isinstance(word, str) for word in words) and all(len(ids) == 1 for ids in tokenizer.encode(words))


def _files(path: Any, task: Task, split: str) -> Any:
    """In a task's own folder, which holds every split, choose the wanted one."""
    if not isinstance(path, str | os.PathLike):
        return path
    folder = Path(path).expanduser()
    return folder / task.files[split] if any((folder / name).exists() for name in task.files.values()) else path


def load(
    path: Any, config: Config, tokenizer: Any = None, *, skip_bad: bool | BadRecords = False, **reading: Any
) -> ClozeExamples:
    """Read and tokenize the config's task in all its patterns, for `Loader` or `Mixture`.

    Args:
        path: A file, a list of files, or the task's folder as published, in which the config's split is read.
        tokenizer: A tokenizer or its path. None takes the built-in one, for trials.
        skip_bad: By default a bad record is an error. True skips and counts them; so does a `BadRecords`.
        reading: `columns`, `encoding` and the other options of the file reader.
    """
    if not isinstance(config, Config) or config.task is None:
        raise TypeError(f"config must come from cloze.preset and name a task, got {config!r:.80}")
    tokenizer, task = load_tokenizer(tokenizer), TASKS[config.task]
    remedy = "pass this tokenizer to cloze.preset too, or to the GLM preset that it is like"
    check_special_ids(config.special_ids, tokenizer.vocabulary, tokenizer.name, remedy)
    pool, roles, origins = Pool(), array.array("b"), []
    with skipping(skip_bad) as bad:
        files = _files(path, task, config.data_split)
        for record in records_of(files, task, fields_of(task.patterns), (), skip_bad=bad, **reading):
            rows = []
            with bad.at(record):
                rows = [_row(pattern, each) for each in examples_of(task, record) for pattern in task.patterns]
            for row in rows:
                pool.add(row)
                roles.extend([role for _, role in row[:-1]])
            origins += [record._replace(value=None)] * (len(rows) // len(task.patterns))
        if origins:
            tables = np.asarray(pool.numbers).reshape(-1, MAX_PARTS + 1), np.asarray(roles).reshape(-1, MAX_PARTS)
            closed = [config.multi_token or not _is_one_token(answer, tokenizer) for _, answer in task.patterns]
            encoded = pool.encode(tokenizer, {})
            fits = _fitting(ClozeExamples(config, encoded, *tables, np.array(closed), origins), origins, config, bad)
            origins = [origin for origin, fit in zip(origins, fits, strict=True) if fit]
    if not origins:
        raise ValueError(f"{path} holds no example" + (f": {bad}" if bad.count else ""))
    kept = fits.repeat(len(closed))
    return ClozeExamples(config, encoded, tables[0][kept], tables[1][kept], np.array(closed), origins)


def _fitting(examples: ClozeExamples, origins: Sequence[Record], config: Config, bad: BadRecords) -> np.ndarray:
    """Say which examples fit a row in every pattern once they are cut. The others are bad records."""
    chunks = np.array_split(np.arange(len(examples)), len(examples) // _CHUNK + 1)
    room = np.concatenate([examples.measure(numbers)[2] for numbers in chunks]).reshape(len(origins), -1).min(1)
    for example in np.flatnonzero(room < 0).tolist():
        cause = f"the answer and the parts that cannot be cut take {config.seq_length - room[example]} tokens"
        bad.add(origins[example].error(f"{cause}, more than seq_length={config.seq_length}; raise it"))
    return room >= 0


def load_tasks(
    folder: str | os.PathLike[str], tasks: Iterable[str], config: Config, tokenizer: Any = None, **options: Any
) -> Mixture:
    """Load tasks from the original's data directory, mixed by its rule. `options` are those of `load`."""
    if isinstance(tasks, str):
        raise TypeError(f"tasks must be a list of names, such as ['mnli', 'squad'], got {tasks!r}")
    names, tokenizer = [checks.choice("task", name.lower(), TASKS) for name in tasks], load_tokenizer(tokenizer)
    paths = {name: Path(folder, TASKS[name].folder or name, TASKS[name].files[config.data_split]) for name in names}
    sources = {name: load(path, config.replace(task=name), tokenizer, **options) for name, path in paths.items()}
    return Mixture(sources, temperature=TEMPERATURE)
