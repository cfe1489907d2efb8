"""Mixtures of corpora or tasks."""

import functools
import math
import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from glmjax.core import checks
from glmjax.core.rows import BaseRows
from glmjax.host.corpus import Corpus
from glmjax.host.examples import Examples
from glmjax.host.loader.stages import Stages
from glmjax.host.ragged import Ragged

TASK_LIMIT = 200_000
"""GLM's multi-task training counts no task as larger than this."""
MAX_SOURCES, MAX_WEIGHTS = 4096, 2**19

DataSource = Corpus | Examples | BaseRows
Weights = Sequence[float | None] | Mapping[str, float | None] | None


def _source(source: DataSource) -> Corpus | Examples:
    if isinstance(source, BaseRows) and source.RAGGED:
        return Ragged.from_rows(source)
    if not isinstance(source, Corpus | Examples):
        hint = "; open it first" if isinstance(source, str | os.PathLike) else ""
        raise TypeError(f"a source must come from Corpus.open or a recipe's load, got {source!r:.80}{hint}")
    return source


def check_one_tokenizer(sources: Mapping[str, "DataSource | Mixture | None"]) -> None:
    """Refuse sources in which one id would mean different text. Those whose tokenizer is unknown pass."""
    known = [
        (each.tokenizer_digest, each, name)
        for name, source in sources.items()
        for each in (source.sources if isinstance(source, Mixture) else [source])
        if isinstance(each, Corpus | Examples) and each.tokenizer_digest
    ]
    # One vocabulary may come from several files, such as a vocab.txt and a tokenizer.json.
    pieces = {
        digest: each.vocabulary.pieces_hash
        for digest, each, _ in known
        if isinstance(each, Corpus) and each.vocabulary and each.vocabulary.pieces_hash
    }
    made = {
        pieces.get(digest, digest): f"{(each.path if isinstance(each, Corpus) else None) or name}"
        for digest, each, name in known
    }
    if len(made) > 1:
        raise ValueError(
            f"{' and '.join(made.values())} were made with different tokenizers, so one run cannot read them; "
            "prepare or load them with the same one"
        )


class Mixture:
    """Several corpora, or several sets of examples, for one `Loader`.

    With no `weights`, `stages` or `temperature`, each source counts by its size, as if they were joined.

    Args:
        sources: A list, or a dict whose keys name the sources in origins and messages.
        weights: Each source's share of the rows, on any scale: a list, or a dict with the same keys.
        stages: Weights by the optimizer step at which they begin, from 0. Each source goes on where it stopped.
            None in place of all weights but the zeros weighs those sources by size, or by `temperature`.
            There may be 1,024 stages, and 2**19 weights in all. See docs/stages.md.
        temperature: Weigh each source by `min(size, max_limit) ** temperature`. GLM uses 0.8. The
            size is the number of rows in an epoch.
        max_limit: By default 200,000 for examples, as in GLM, and no limit for corpora.

    >>> web, books = Corpus.from_lists([[11, 12, 13]]), Corpus.from_lists([[21, 22]])
    >>> Mixture({"web": web, "books": books}, weights=[3, 1]).shares([100, 100]).tolist()
    [0.75, 0.25]
    >>> Mixture({"web": web, "books": books}, stages={0: [1, 0], 1000: [1, 3]}).shares([100, 100], 1000).tolist()
    [0.25, 0.75]
    """

    def __init__(
        self,
        sources: Sequence[DataSource] | Mapping[str, DataSource],
        weights: Sequence[float] | Mapping[str, float] | None = None,
        *,
        stages: Mapping[int, Weights] | None = None,
        temperature: float | None = None,
        max_limit: int | None = None,
    ) -> None:
        if not isinstance(sources, list | tuple | Mapping):
            raise TypeError(f"sources must be a list or a dict of corpora or examples, got {sources!r:.80}")
        checks.integer("the number of sources", len(sources), 1, MAX_SOURCES)
        named = sources if isinstance(sources, Mapping) else dict(enumerate(sources))
        self.names, self.sources = tuple(map(str, named)), tuple(map(_source, named.values()))
        if len({isinstance(source, Corpus) for source in self.sources}) > 1:
            raise ValueError("a Mixture holds corpora or examples, not both; to add tasks to GLM, use tasks=")
        check_one_tokenizer({f"source {name}": each for name, each in zip(self.names, self.sources, strict=True)})
        if weights is not None and temperature is not None:
            raise ValueError("give a Mixture weights or a temperature, not both")
        if max_limit is not None and temperature is None:
            raise ValueError(f"max_limit={max_limit} applies to a temperature; give one, such as temperature=0.8")
        if stages is not None:
            if weights is not None:
                raise ValueError("give a Mixture weights or stages, not both; the first weights are the stage at 0")
            if not isinstance(stages, Mapping):
                raise TypeError(f"stages must be a dict such as {{0: [3, 1], 1000: [1, 3]}}, got {stages!r:.80}")
            checks.integer("the number of stages times that of sources", len(stages) * len(named), 0, MAX_WEIGHTS)
        read = functools.partial(_read_weights, "weights" if stages is None else "each stage", list(named))
        self.stages = Stages.of("stages", {0: weights} if stages is None else stages, read)
        if temperature is not None and not any(None in each for each in self.stages.values):
            raise ValueError("temperature applies to the stages whose weights are None, and there is none; omit it")
        self.temperature = None if temperature is None else checks.number("temperature", temperature, high=10)
        self.max_limit = None if max_limit is None else checks.integer("max_limit", max_limit, 1, 2**63)

    @property
    def weights(self) -> list[float | None] | None:
        """The weights at step 0, or None if they all follow the sources' sizes."""
        first = self.stages.at(0)
        return None if set(first) == {None} else list(first)

    @property
    def weighted(self) -> bool:
        """Whether the shares are ever other than the sources' sizes."""
        return len(self.stages) > 1 or self.weights is not None or self.temperature is not None

    def by_size(self, step: int) -> bool:
        """Say whether the sources that a step reads count by their sizes alone."""
        return self.temperature is None and None in self.stages.at(step)

    def shares(self, sizes: Sequence[int], step: int = 0) -> np.ndarray:
        """Return the fraction of the rows that each source gives at a step, if an epoch of each has `sizes` rows."""
        given = self.stages.at(step)
        weights = np.array([size if w is None else w for w, size in zip(given, sizes, strict=True)], np.float64)
        if self.temperature is not None and None in given:
            limit = self.max_limit or (math.inf if isinstance(self.sources[0], Corpus) else TASK_LIMIT)
            weights = np.minimum(weights, limit) ** self.temperature * (weights > 0)
        # Zeros at the end can change how a sum rounds, and a source that joins later must change nothing before.
        return weights / (np.trim_zeros(weights, "b") if len(self.stages) > 1 else weights).sum()


def _read_weights(name: str, keys: list[object], weights: Weights) -> tuple[float | None, ...]:
    """Return a weight for each source, in their order. None stands for one that follows the source's size."""
    if weights is None:
        return (None,) * len(keys)
    if isinstance(weights, Mapping):
        if set(weights) != set(keys):
            staged = "; for weights by step, give stages=" if 0 in weights and name == "weights" else ""
            raise ValueError(f"{name} has the keys {list(weights)}, but the sources are {keys}{staged}")
        by_key: dict[object, float | None] = dict(weights.items())
        weights = [by_key[key] for key in keys]
    if not isinstance(weights, Iterable):
        raise TypeError(f"{name} must be a list or a dict of numbers, got {weights!r:.80}")
    read = tuple(None if w is None else checks.number("each weight", w, high=math.inf) for w in weights)
    if len(read) != len(keys) or set(read) == {0}:
        raise ValueError(f"{name} must have one number for each of {len(keys)} sources, not all 0; got {weights}")
    if None in read and any(read):
        raise ValueError(f"{name} must weigh its sources by numbers or by size (None), not both; got {weights}")
    return read
