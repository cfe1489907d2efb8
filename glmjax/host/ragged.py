"""Tokenized examples in memory, without padding: the `Examples` that every fine-tuning recipe loads."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, TypeVar

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glmjax.core.flat import exclusive_sum, gather
from glmjax.core.rows import BaseRows, row_index
from glmjax.host.examples import Examples, hash_arrays, run_starts

RowsType = TypeVar("RowsType", bound=BaseRows)


def _append(values: np.ndarray, more: np.ndarray) -> None:
    """Lengthen an array that has no views. The allocator moves a large one's pages, and makes no copy."""
    values.resize(len(values) + len(more), refcheck=False)
    values[len(values) - len(more) :] = more


class Ragged(Examples, Generic[RowsType]):
    """Examples of any packable type of rows (see `BaseRows.RAGGED`), with random access.

    Args:
        flat: The examples, such as `Pairs`, with each field of tokens as one flat array.
        limits: The config's `limits`: the most tokens that it reads, by field of lengths. The
            rest is dropped, but for as many closing tokens as the type's `TAILS` says. The
            lengths stay true, so that the recipe reports the cut.
        origins: Where each example came from, for messages.
        starts: By field of lengths, where each example starts in `flat`, if they do not lie end to end.
        copy: With False the tokens stay where they are, if they can. The `digest` then depends on that layout.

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

    stored: dict[str, np.ndarray]
    starts: dict[str, np.ndarray]
    _fields: dict[str, str]

    def __init__(
        self,
        flat: RowsType,
        limits: Mapping[str, int] | None = None,
        origins: Sequence[str] | None = None,
        *,
        starts: Mapping[str, np.ndarray] | None = None,
        copy: bool = True,
    ) -> None:
        self._measure(flat, limits, origins)
        after_cuts = self.starts
        self.starts = dict(starts or {name: exclusive_sum(getattr(flat, name)) for name in self.stored})
        if copy or any(getattr(flat, tails) is not None for tails in flat.TAILS.values()):
            self.examples = flat.replace(**{name: self._cut(flat, name) for name in self._fields})
            self.starts = after_cuts

    def _measure(self, flat: RowsType, limits: Mapping[str, int] | None, origins: Sequence[str] | None) -> None:
        """Set the attributes as they are once the tokens are cut and lie end to end."""
        self.examples, self._fields, self._origins = flat, flat.ragged_fields(), origins
        self.stored = {name: getattr(flat, name).clip(0, (limits or {}).get(name)) for name in self._fields.values()}
        self.widths = {name: int(stored.max(initial=1)) for name, stored in self.stored.items()}
        self.starts = {name: exclusive_sum(stored) for name, stored in self.stored.items()}

    def _cut(self, flat: RowsType, name: str) -> np.ndarray:
        """Return a field's kept tokens end to end, and then enough zeros to give the last example a full window."""
        field = self._fields[name]
        starts, stored = self.starts[field], self.stored[field]
        if name in flat.TAILS and (tails := getattr(flat, flat.TAILS[name])) is not None:
            tails = np.minimum(tails, stored)
            starts = np.stack([starts, starts + getattr(flat, field) - tails], 1).ravel()
            stored = np.stack([stored - tails, tails], 1).ravel()
        return gather(getattr(flat, name), starts, stored, self.widths[field])

    @classmethod
    def join(
        cls, parts: Iterable[RowsType], limits: Mapping[str, int] | None, origins: Sequence[str] | None
    ) -> "Ragged[RowsType]":
        """Hold one or more flat `parts` as one set of examples, numbered from 0.

        Each part is cut and appended in turn, so the parts of an iterator never lie in memory together. It may
        add to `origins` as it goes.
        """
        tokens: dict[str, np.ndarray] = {}
        others = []
        for part in parts:
            cut = Ragged(part, limits)
            for name, field in cut._fields.items():
                kept = getattr(cut.examples, name)[: -cut.widths[field]]
                _append(tokens.setdefault(name, np.empty(0, kept.dtype)), kept)
            others.append(part.replace(**dict.fromkeys(cut._fields)))
        flat = jax.tree.map(lambda *leaves: np.concatenate(leaves), *others)
        joined = cls.__new__(cls)
        joined._measure(flat.replace(**tokens, index=row_index(len(flat.index))), limits, origins)
        for name, field in joined._fields.items():
            _append(tokens[name], np.zeros(joined.widths[field], tokens[name].dtype))
        return joined

    @classmethod
    def from_rows(
        cls,
        rows: RowsType,
        limits: Mapping[str, int] | None = None,
        origins: Sequence[str] | None = None,
        *,
        copy: bool = True,
    ) -> "Ragged[RowsType]":
        """Hold padded rows, such as the result of `Pairs.from_lists`. Filler rows are left out."""
        if origins is not None and len(origins) != len(rows):
            raise ValueError(f"origins must have one entry for each of the {len(rows)} rows, got {len(origins)}")
        rows = jax.tree.map(np.asarray, rows)
        real, fields = np.flatnonzero(rows.is_example()), rows.ragged_fields()
        widths = {field: getattr(rows, name).shape[1] for name, field in fields.items()}
        flat = rows.map_examples(lambda leaf: leaf[real], **{name: getattr(rows, name).ravel() for name in fields})
        held = {field: getattr(flat, field).clip(0, width) for field, width in widths.items()}
        starts = {field: real * width for field, width in widths.items()}
        return cls._of_stretches(flat, starts, held, limits, origins and [origins[row] for row in real.tolist()], copy)

    def subset(self, numbers: np.ndarray) -> "Ragged[RowsType]":
        """Return some of the examples, numbered from 0."""
        chosen = self.select(numbers, index=row_index(len(numbers)))
        starts, held = ({field: each[numbers] for field, each in table.items()} for table in (self.starts, self.stored))
        origins = self._origins and [self._origins[number] for number in numbers.tolist()]
        return Ragged._of_stretches(chosen, starts, held, None, origins, copy=True)

    @classmethod
    def _of_stretches(
        cls,
        flat: RowsType,
        starts: Mapping[str, np.ndarray],
        held: Mapping[str, np.ndarray],
        limits: Mapping[str, int] | None,
        origins: Sequence[str] | None,
        copy: bool,
    ) -> "Ragged[RowsType]":
        """Hold examples that may be cut already: `flat` has their true lengths, and `held` tokens from `starts`."""
        ragged = cls(flat.replace(**held), limits, origins, starts=starts, copy=copy)
        ragged.examples = ragged.examples.replace(**{field: getattr(flat, field) for field in held})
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
