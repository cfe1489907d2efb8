"""Packing: several examples to a row, so that little of it is padding. See `Recipe.packed_lengths`."""

from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.flat import BLOCK, join_rows
from glmjax.core.packed import Packed
from glmjax.core.recipe import recipe_of
from glmjax.core.rows import BaseRows, power_of_two, row_index
from glmjax.host.examples import Examples
from glmjax.host.planner import PackingPlan
from glmjax.host.ragged import Ragged


class PackedExamples:
    """Examples planned into rows, which the loader shuffles and shards like any others.

    Attributes:
        fill: The share of each sequence's slots that hold tokens.
    """

    def __init__(self, config: BaseConfig, source: BaseRows | Examples, length: int | Sequence[int]):
        recipe = recipe_of(config)
        if isinstance(source, BaseRows) and source.RAGGED:
            source = Ragged.from_rows(source, recipe.limits(), copy=False)
        if not isinstance(source, Ragged):
            raise TypeError(f"packing needs rows such as Pairs, or a recipe's loaded examples, got {source!r:.60}")
        if not len(source):
            raise ValueError("there are no examples to pack")
        lengths = recipe.packed_lengths(source.examples)
        source.check_limits(recipe.limits())
        self.source = source
        wanted = tuple(length) if isinstance(length, Sequence) else (length,) * len(lengths)
        if len(wanted) != len(lengths):
            raise ValueError(f"length must be one number, or (encoder, decoder) for a recipe with both, got {length}")
        self.widths = tuple(checks.integer("length", each, 2, MAX_LENGTH) for each in wanted)
        for each, width in zip(lengths, self.widths, strict=True):
            if each.max() > width:
                raise ValueError(
                    f"{source.origin(int(each.argmax()))} takes {each.max()} tokens, more than length={width}; "
                    "raise length, or cut the examples shorter"
                )
        self.plan = PackingPlan.of(lengths, self.widths)
        self.fill = tuple(float(each.sum() / len(self) / most) for each, most in zip(lengths, self.widths, strict=True))
        self._slots, tables = self.plan.columns, source.examples.TABLES
        # Tokens that are stored but not laid out, such as a cut row's last target, need space too.
        self._array_widths = {
            name: min(
                width + self._slots * int((stored - each).max(initial=0))
                for each, width in zip(lengths, self.widths, strict=True)
            )
            for name, stored in source.stored.items()
            if name not in tables
        }
        self._array_widths |= {
            name: power_of_two(self.plan.largest_sum(stored))
            for name, stored in source.stored.items()
            if name in tables
        }

    def __len__(self) -> int:
        return self.plan.rows

    def widen_to(self, other: "PackedExamples") -> None:
        """Make the arrays of these rows at least as wide as the other's."""
        self._slots = max(self._slots, other._slots)
        self._array_widths = {name: max(own, other._array_widths[name]) for name, own in self._array_widths.items()}

    def members(self, numbers: ArrayLike, stream: Stream | None = None) -> np.ndarray:
        """Return [len(numbers), K]: the numbers of the examples in these rows, then -1."""
        return self.plan.members(np.asarray(numbers, np.int64), self._slots, stream)

    def take(self, numbers: ArrayLike, stream: Stream | None = None) -> Packed:
        """Return these rows for `collate`. Number -1 gives a filler row.

        Args:
            stream: The epoch's stream, one for all rows or one for each. With it, examples meet
                other partners in each epoch.
        """
        return self.rows_of(self.members(numbers, stream))

    def rows_of(self, members: np.ndarray) -> Packed:
        """Return the rows that hold these `members`."""
        source = self.source
        stored = {name: np.where(members < 0, 0, lengths[members]) for name, lengths in source.stored.items()}
        tokens = {
            name: join_rows(
                getattr(source.examples, name), source.starts[field][members], stored[field], self._array_widths[field]
            )
            for name, field in source.examples.ragged_fields().items()
        }
        index = np.where(members < 0, -1, source.examples.index[members])
        examples = source.select(members, **tokens, index=index)
        return Packed(examples, stored, np.arange(len(members), dtype=np.int32), self.widths)


def pack(
    config: BaseConfig, examples: BaseRows | Examples, length: int | Sequence[int], *, rows: int | None = None
) -> Packed:
    """Pack examples into as few rows as possible, for `collate`. Runs on the host, outside `jit`.

    Args:
        config: A chat, ChatGLM, CPM-2 or causal config.
        examples: Rows that `collate` takes with this config, or the result of the recipe's `load`.
        length: The width of the batch. For CPM-2, (encoder, decoder) or one number for both.
        rows: Add filler to make this many rows, so that new data compiles nothing new.

    >>> from glmjax import Rows, causal
    >>> rows = Rows.from_lists([[11, 12, 13], [21, 22, 23, 24], [31]])
    >>> pack(causal.Config(eod_id=0), rows, 4).examples.tokens.tolist()
    [[21, 22, 23, 24], [11, 12, 13, 31]]
    """
    packed = PackedExamples(config, examples, length)
    count = len(packed) if rows is None else checks.integer("rows", rows, 1)
    if count < len(packed):
        raise ValueError(f"these examples fill {len(packed)} rows of {length}, more than rows={rows}; raise rows")
    numbers, size = np.where(np.arange(count) < len(packed), np.arange(count), -1), -(-BLOCK // max(packed.widths))
    if count <= size:
        return packed.take(numbers)
    whole = jax.tree.map(lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), packed.take(numbers[:1]))
    for start in range(0, count, size):
        block = packed.take(numbers[start : start + size])
        for target, leaf in zip(jax.tree.leaves(whole), jax.tree.leaves(block), strict=True):
            target[start : start + size] = leaf
    return whole.replace(index=row_index(count))
