"""Tokenized examples in memory, without padding: the `Examples` that every fine-tuning recipe loads."""

import functools
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glmjax.core.flat import exclusive_sum, ranges
from glmjax.core.rows import BaseRows, row_index
from glmjax.host.examples import Examples, hash_arrays, run_starts

RowsType = TypeVar("RowsType", bound=BaseRows)


class Ragged(Examples, Generic[RowsType]):
    """Examples of any packable type of rows (see `BaseRows.RAGGED`), with random access.

    Args:
        flat: The examples, such as `Pairs`, with each field of tokens as one flat array.
        limits: The config's `limits`: the most tokens that it reads, by field of lengths. The
            rest is dropped, but for as many closing tokens as the type's `TAILS` says. The
            lengths stay true, so that the recipe reports the cut.
        origins: Where each example came from, for messages.

    Attributes:
        examples: `flat` after the cuts. Its fields of lengths are those before the cuts.
        stored: By field of lengths, how many tokens of each example are kept.
        widths: By field of lengths, the width of the arrays that `take` returns.

    >>> from glmjax import Pairs
    >>> pairs = Pairs.from_lists([[11, 12, 13], [14]], [[21], [22]])
    >>> examples = Ragged.from_rows(pairs, {"prompt_lengths": 2}, origins=["a.txt, line 1", "a.txt, line 2"])
    >>> examples.take(np.array([0])).prompts.tolist(), examples.origin(1)
    ([[11, 12]], 'a.txt, line 2')
    """

    def __init__(self, flat: RowsType, limits: Mapping[str, int] | None = None, origins: Sequence[str] | None = None):
        self._fields, self._origins = flat.ragged_fields(), origins
        whole = {name: getattr(flat, name) for name in self._fields.values()}
        self.stored = {name: lengths.clip(0, (limits or {}).get(name)) for name, lengths in whole.items()}
        self.widths = {name: int(stored.max(initial=1)) for name, stored in self.stored.items()}
        self.starts = {name: exclusive_sum(stored) for name, stored in self.stored.items()}
        self.examples = flat.replace(**{name: self._cut(flat, name) for name in self._fields})

    def _cut(self, flat: RowsType, name: str) -> np.ndarray:
        values, lengths_name = getattr(flat, name), self._fields[name]
        lengths, stored = getattr(flat, lengths_name), self.stored[lengths_name]
        if (stored < lengths).any():
            tails = getattr(flat, flat.TAILS[name]) if name in flat.TAILS else None
            tails = np.minimum(0 if tails is None else tails, stored)
            starts = exclusive_sum(lengths)
            pieces = np.stack([starts, starts + lengths - tails], 1), np.stack([stored - tails, tails], 1)
            values = values[ranges(*map(np.ravel, pieces))]
        return np.pad(values, (0, self.widths[lengths_name]))  # so that the last example has a full window

    @classmethod
    def join(
        cls, parts: Sequence[RowsType], limits: Mapping[str, int] | None, origins: Sequence[str] | None
    ) -> "Ragged[RowsType]":
        """Hold several flat `parts` as one set of examples, numbered from 0."""
        flat = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
        return cls(flat.replace(index=row_index(len(flat.index))), limits, origins)

    @classmethod
    def from_rows(
        cls, rows: RowsType, limits: Mapping[str, int] | None = None, origins: Sequence[str] | None = None
    ) -> "Ragged[RowsType]":
        """Hold padded rows, such as the result of `Pairs.from_lists`. Filler rows are left out."""
        if origins is not None and len(origins) != len(rows):
            raise ValueError(f"origins must have one entry for each of the {len(rows)} rows, got {len(origins)}")
        rows = jax.tree.map(np.asarray, rows)
        real = np.flatnonzero(rows.is_example())
        rows, flat, uncut = rows[real], {}, {}
        for name, lengths_name in rows.ragged_fields().items():
            values, lengths = getattr(rows, name), getattr(rows, lengths_name)
            flat[lengths_name] = lengths.clip(0, values.shape[1])
            flat[name] = values[np.arange(values.shape[1]) < lengths[:, None]]
            uncut[lengths_name] = lengths
        ragged = cls(rows.replace(**flat), limits, origins and [origins[row] for row in real.tolist()])
        ragged.examples = ragged.examples.replace(**uncut)  # a loader's rows come already cut
        return ragged

    @functools.cached_property
    def digest(self) -> str:
        leaves = jax.tree.leaves_with_path(self.examples)
        labelled = ((f"{jax.tree_util.keystr(path)}{leaf.dtype.str}{leaf.shape}", leaf) for path, leaf in leaves)
        return hash_arrays(type(self.examples).__name__, labelled)

    @functools.cached_property
    def record_starts(self) -> np.ndarray | None:
        return None if self._origins is None else run_starts(self._origins)

    def __len__(self) -> int:
        return len(self.examples.index)

    def check_limits(self, limits: Mapping[str, int]) -> None:
        """Refuse a config's `limits` if it would read tokens which were dropped under another config's limits."""
        for name, stored in self.stored.items():
            wanted = getattr(self.examples, name).clip(0, limits.get(name))
            if (short := wanted > stored).any():
                number = int(short.argmax())
                raise ValueError(
                    f"{self.origin(number)} was cut to {stored[number]} tokens on loading, but this config reads "
                    f"{wanted[number]}; load the examples again with this config"
                )

    def select(self, numbers: np.ndarray, **fields: np.ndarray) -> RowsType:
        """Pick these examples from each field but those of tokens, which `fields` gives. Number -1 is filler."""
        filler = numbers < 0

        def pick(leaf: np.ndarray) -> np.ndarray:
            picked = leaf[numbers]
            picked[filler] = 0
            return picked

        return self.examples.map_examples(pick, **fields).with_filler(filler)

    def take(self, numbers: np.ndarray) -> RowsType:
        numbers = np.asarray(numbers)
        tokens = {
            name: sliding_window_view(getattr(self.examples, name), self.widths[lengths])[self.starts[lengths][numbers]]
            for name, lengths in self._fields.items()
        }
        return self.select(numbers, **tokens, index=np.arange(len(numbers), dtype=np.int32))

    def origin(self, number: int) -> str:
        return f"example {number}" if self._origins is None else self._origins[number]
