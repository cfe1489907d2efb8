"""How a corpus becomes text rows, and prompts and answers become multi-task rows."""

import functools
from typing import Unpack

import numpy as np

from glmjax.core import checks
from glmjax.core.pairs import Pairs
from glmjax.glm.glm130b import tasks
from glmjax.glm.glm130b.config import Config
from glmjax.glm.glm130b.tasks import TaskRows
from glmjax.glm.rows import ExactRows
from glmjax.host.corpus import Corpus
from glmjax.host.examples import Examples, hash_arrays
from glmjax.host.files import ReadOptions, Record, Source, read_records, skipping
from glmjax.host.loader.excerpts import Excerpts
from glmjax.host.loader.joined import JoinedRows
from glmjax.host.loader.split import Subset
from glmjax.host.loading import TokenizerOrPath, finish, load_examples, tokenizer_for
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer

_COLUMNS = {"prompt": ("prompt", "text", "inputs", "content"), "answer": ("answer", "target", "targets", "summary")}


class TextPieces(JoinedRows):
    """Reads consecutive pieces of the joined documents. The last piece starts early, so that it is full too."""

    def __init__(self, corpus: Corpus, part: Subset, config: Config) -> None:
        super().__init__(corpus, part, config.eod_id, config.text_length)
        self.stride = 1  # so that the base class plans a row at any place
        self.config = config

    def exact(self, evaluation: bool) -> JoinedRows:
        """Return the reader of rows that hold each token once. Training keeps these pieces, to fill its rows."""
        return EvaluationPieces(self.corpus, self.text.part, self.config) if evaluation else self

    def plan(self, numbers: np.ndarray) -> Excerpts:
        return super().plan(np.minimum(numbers * self.width, max(self.text.size - self.width, 0)))


class EvaluationPieces(JoinedRows):
    """Reads consecutive pieces that are short enough for a full row to take all of one, whatever it draws.

    A span adds two tokens. A row has no more spans than its table holds, nor more than its quota of tokens and what
    each sample adds to that by rounding.
    """

    def __init__(self, corpus: Corpus, part: Subset, config: Config) -> None:
        full, ratio = config.replace(full_rows=True, length_per_sample=None), config.mask_ratio * (config.gpt_prob < 1)
        by_quota = int(config.seq_length / (1 + 2 * ratio)) - 2 * full.max_samples
        length = max(config.seq_length - 2 * full.max_spans, by_quota, 1)
        super().__init__(corpus, part, config.eod_id, min(length, config.text_length))

    def read(self, excerpts: Excerpts) -> ExactRows:
        return ExactRows(**vars(super().read(excerpts)))


class GroupedPairs(Examples):
    """Pairs grouped into multi-task rows, which are the items that the loader shuffles and splits."""

    def __init__(self, pairs: Ragged[Pairs], samples: int) -> None:
        self.pairs, self.members = pairs, tasks.in_rows(np.arange(len(pairs)), samples)

    @functools.cached_property
    def digest(self) -> str:
        return hash_arrays(f"{self.members.shape[1]} pairs a row of {self.pairs.digest}", [])

    def __len__(self) -> int:
        return len(self.members)

    def take(self, numbers: np.ndarray) -> TaskRows:
        numbers = np.asarray(numbers)
        return TaskRows.take(self.pairs, np.where(numbers[:, None] < 0, -1, self.members[numbers]))

    def origin(self, number: int) -> str:
        return "; ".join(self.pairs.origin(member) for member in self.members[number].tolist() if member >= 0)


def _parse(record: Record) -> tuple[str, str]:
    return record.text("prompt"), record.text("answer")


def _encode(tokenizer: Tokenizer, pairs: list[tuple[str, str]]) -> Pairs:
    prompts, answers = zip(*pairs, strict=True)
    return Pairs.joined(tokenizer.encode(prompts), tokenizer.encode(answers))


def load_tasks(
    source: Source | Pairs, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> Examples:
    """Group prompts and answers into multi-task rows, as a loader's source or its `tasks`.

    Args:
        source: `Pairs` of ids, or any source of text. Each row takes the next `config.samples` pairs.
        tokenizer: For files, the corpus's tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`. `columns` has the file's own names for "prompt" and "answer".

    >>> len(load_tasks(Pairs.from_lists([[11, 12]] * 6, [[21]] * 6), Config(samples=4)))
    2
    """
    checks.made_by("config", config, Config, "glm.preset('130B')")
    if isinstance(source, Pairs):
        return GroupedPairs(Ragged.from_rows(source, tasks.limits(config)), config.samples)
    tokenizer = tokenizer_for(config, tokenizer)
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"] = bad
        records, encode = read_records(source, _COLUMNS, **reading), functools.partial(_encode, tokenizer)
        pairs = load_examples(source, records, _parse, encode, bad, tasks.limits(config))
    return finish(GroupedPairs(pairs, config.samples), config, tokenizer)
