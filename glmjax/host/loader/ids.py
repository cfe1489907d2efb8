"""Refuses data whose ids do not belong to a config: another tokenizer's, or outside the vocabulary."""

from collections.abc import Callable, Iterable
from typing import Generic

import numpy as np

from glmjax.core.config import BaseConfig
from glmjax.core.ids import first_outside, outside_error
from glmjax.core.recipe import Recipe
from glmjax.core.rows import BaseRows
from glmjax.core.vocabulary import same_name
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.checksums import checked
from glmjax.host.examples import Examples
from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.order import Order
from glmjax.host.loader.readers import PlanType, Reader
from glmjax.host.ragged import Ragged

_BLOCK = 2**22
"""How many ids are read at once. A corpus of one block is checked whole when a loader opens it."""
_SAMPLED_RUNS, _RUN, _SAMPLED_EXAMPLES, _EXAMPLES_AT_ONCE = 64, 2**12, 16, 256


def check_made_for(recipe: Recipe[BaseConfig], examples: Examples, called: str) -> None:
    """Refuse examples that were loaded for another version, format or tokenizer than the config's."""
    if examples.made_for is None:
        return
    for name, wanted in recipe.made_for().items():
        found = examples.made_for.get(name)
        if name == "vocabulary":
            if isinstance(found, str) and not same_name(found, str(wanted)):
                raise ValueError(f"{called} was loaded for another tokenizer than this config's; load it with this one")
        elif found != wanted:
            raise ValueError(
                f"{called} was loaded for {name}={found!r}, but the config has {name}={wanted!r}; "
                "load it with this config"
            )


def check_same_mask(main: Recipe[BaseConfig], tasks: Recipe[BaseConfig]) -> None:
    """Refuse tasks that mark a blank with another id than the main config, since one model reads both."""
    own, theirs = ([id_ for id_, name in each.markers().items() if name.lower() == "mask"] for each in (main, tasks))
    if own and theirs and own != theirs:
        raise ValueError(
            f"the mask's id is {own[0]} in the config, but {theirs[0]} in that of the tasks; "
            "make theirs from it, as cloze.preset(like=config) does"
        )


def verify_ids(source: Corpus | Examples, config: BaseConfig) -> None:
    """Read every id of a source, and raise an error that names the first one outside the config's vocabulary.

    >>> from glmjax import causal
    >>> verify_ids(Corpus.from_lists([[11, 12], [39_999]]), causal.preset("pangu"))
    """
    if (bound := config.id_bound) is None:
        return
    if isinstance(source, Corpus):
        _check_runs(source, bound, range(0, len(source.tokens), _BLOCK), _BLOCK)
    elif not _all_inside(source, bound):
        for start in range(0, len(source), _EXAMPLES_AT_ONCE):
            _check_examples(source, bound, np.arange(start, min(start + _EXAMPLES_AT_ONCE, len(source))))


def _sample_clears(source: Corpus | Examples, config: BaseConfig, bound: int) -> bool:
    """Check a small source whole and a large one by a sample, and say whether that leaves no id in doubt."""
    if not isinstance(source, Corpus | Ragged):
        _check_examples(source, bound, np.unique(np.linspace(0, len(source) - 1, _SAMPLED_EXAMPLES).astype(np.int64)))
        return False
    if isinstance(source, Ragged) or len(source.tokens) <= _BLOCK:
        verify_ids(source, config)
        return True
    _check_runs(source, bound, range(0, len(source.tokens), len(source.tokens) // _SAMPLED_RUNS), _RUN)
    return source.tokens.dtype.kind == "u" and np.iinfo(source.tokens.dtype).max < bound


def holds_any(corpus: Corpus, ids: Iterable[int]) -> bool:
    """Say whether any of a few ids occurs in a corpus."""
    blocks = range(0, len(corpus.tokens), _BLOCK)
    return any((corpus.tokens[start : start + _BLOCK] == id_).any() for id_ in ids for start in blocks)


def _check_runs(corpus: Corpus, bound: int, starts: range, length: int) -> None:
    for start in starts:
        run = corpus.tokens[start : start + length]
        if run.max() >= bound or run.min() < 0:
            checked(corpus.tokens, start, start + length)  # damage would be the real cause
            place = int(((run >= bound) | (run < 0)).argmax())
            origin = corpus.origin(int(corpus.starts.searchsorted(start + place, "right")) - 1)
            raise outside_error(origin, int(run[place]), bound)


def _all_inside(examples: Examples, bound: int) -> bool:
    """Clear examples in memory by their flat arrays. These may also hold padding, so a larger id proves nothing."""
    if not isinstance(examples, Ragged):
        return False
    return all(0 <= ids.min(initial=0) <= ids.max(initial=0) < bound for ids, _ in examples.examples.id_fields())


def _check_examples(examples: Examples, bound: int, numbers: np.ndarray) -> None:
    _check_rows(examples.take(numbers), bound, lambda row: examples.origin(int(numbers[row])))


def _check_rows(rows: BaseRows, bound: int, origin: Callable[[int], str]) -> None:
    if found := first_outside(rows, bound):
        raise outside_error(origin(found.row), found.id, bound)


class CheckedReader(Generic[PlanType]):
    """Reads a source that was too large to check whole, and refuses the rows that have an id from `bound` on."""

    def __init__(self, reader: Reader[PlanType], bound: int) -> None:
        self.reader, self.bound, self.size = reader, bound, reader.size

    @property
    def order(self) -> type[Order]:
        return self.reader.order

    def plan(self, numbers: np.ndarray) -> PlanType:
        return self.reader.plan(numbers)

    def read(self, plan: PlanType) -> BaseRows:
        rows = self.reader.read(plan)
        _check_rows(rows, self.bound, lambda row: f"the row of {'; '.join(map(str, self.origins(plan)[row][:8]))}")
        return rows

    def origins(self, plan: PlanType) -> list[list[Origin]]:
        return self.reader.origins(plan)


def checked_reader(reader: Reader, source: Corpus | Examples, config: BaseConfig) -> Reader:
    """Check as many of a source's ids as takes no time, and return a reader that checks the others as they come."""
    bound = config.id_bound
    return reader if bound is None or _sample_clears(source, config, bound) else CheckedReader(reader, bound)
