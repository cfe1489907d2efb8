"""Mixtures of corpora or tasks."""

import math
import os
from collections.abc import Mapping, Sequence

import numpy as np

from glmjax.core import checks
from glmjax.core.flat import boundaries
from glmjax.core.rows import BaseRows
from glmjax.host.corpus import Corpus
from glmjax.host.examples import Examples
from glmjax.host.ragged import Ragged

TASK_LIMIT = 200_000
"""GLM's multi-task training counts no task as larger than this."""
MAX_SOURCES = 4096
PERIOD = 2**31
"""The quotas of a mixture total about this at most, so that their products fit 64 bits."""

DataSource = Corpus | Examples | BaseRows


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

    With neither `weights` nor `temperature` each source counts by its size, as if they were joined.

    Args:
        sources: A list, or a dict whose keys name the sources in origins and messages.
        weights: Each source's share of the rows, on any scale: a list, or a dict with the same keys.
        temperature: Weigh each source by `min(size, max_limit) ** temperature`. GLM uses 0.8. The
            size is the number of rows in an epoch.
        max_limit: By default 200,000 for examples, as in GLM, and no limit for corpora.

    >>> web, books = Corpus.from_lists([[11, 12, 13]]), Corpus.from_lists([[21, 22]])
    >>> Mixture({"web": web, "books": books}, weights=[3, 1]).shares([100, 100]).tolist()
    [0.75, 0.25]
    """

    def __init__(
        self,
        sources: Sequence[DataSource] | Mapping[str, DataSource],
        weights: Sequence[float] | Mapping[str, float] | None = None,
        *,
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
        if isinstance(weights, Mapping):
            if set(weights) != set(named):
                raise ValueError(f"weights has the keys {list(weights)}, but the sources are {list(named)}")
            by_key: dict[object, float] = dict(weights.items())
            weights = [by_key[name] for name in named]
        self.weights = None if weights is None else [checks.number("each weight", w, high=math.inf) for w in weights]
        if self.weights is not None and (len(self.weights) != len(named) or not any(self.weights)):
            raise ValueError(f"weights must have one number for each of {len(named)} sources, not all 0; got {weights}")
        self.temperature = None if temperature is None else checks.number("temperature", temperature, high=10)
        self.max_limit = None if max_limit is None else checks.integer("max_limit", max_limit, 1, 2**63)

    @property
    def weighted(self) -> bool:
        """Whether the shares are other than the sources' sizes."""
        return self.weights is not None or self.temperature is not None

    def shares(self, sizes: Sequence[int]) -> np.ndarray:
        """Return the fraction of the rows that each source gives, if an epoch of each has `sizes` rows."""
        weights = np.array(self.weights or sizes, np.float64)
        if self.temperature is not None:
            limit = self.max_limit or (math.inf if isinstance(self.sources[0], Corpus) else TASK_LIMIT)
            weights = np.minimum(weights, limit) ** self.temperature
        return weights / weights.sum()


def quotas(shares: Sequence[float] | np.ndarray) -> tuple[int, ...]:
    """Turn fractions into the integers that `interleave` takes. No positive one becomes 0."""
    return tuple(math.ceil(share * PERIOD) for share in shares)


def interleave(positions: np.ndarray, quota: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Assign positions to sources evenly, so that each gets its quota of every `sum(quota)` in a row.

    Return each position's source, and how many earlier positions went to that source. The sources
    are halved again and again, and each halving is a straight line drawn on a grid.
    """
    bounds = boundaries(quota)
    low, high = np.zeros_like(positions), np.full_like(positions, len(quota))
    for _ in range((len(quota) - 1).bit_length()):
        middle = (low + high + 1) // 2
        part, total = bounds[middle] - bounds[low], bounds[high] - bounds[low]
        periods, rest = np.divmod(positions, total)
        earlier, error = np.divmod(rest * part + total // 2, total)
        earlier += periods * part
        first_half = error + part >= total
        positions = np.where(first_half, earlier, positions - earlier)
        low, high = np.where(first_half, low, middle), np.where(first_half, middle, high)
    return low, positions
