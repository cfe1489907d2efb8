"""Joining pieces into a row: the one step that every recipe's layout shares.

A recipe describes its row as a short table of pieces (a prompt, a marker, a span), does its
arithmetic on that table, and spreads the results over the tokens once. To spread them, each piece writes its number
at its start, the numbers are carried forward, and each token looks up the entry of its number.
"""

import dataclasses
import functools

import jax.numpy as jnp
from jax import Array

from glmjax.device.fusion import materialize
from glmjax.device.tables import fill_forward, iota, look_up, narrow, offsets, put

_FEW = 12
"""Up to this many pieces, comparing each token with each start beats a table look-up."""


@dataclasses.dataclass(frozen=True, eq=False)
class Pieces:
    """Pieces that tile a row of `width` tokens. Each reaches to the next, the last to the end.

    Attributes:
        starts: int32 [P], in any order. They are distinct and one of them is 0. A piece that
            starts at `width` or later is absent.
    """

    starts: Array
    width: int

    @classmethod
    def join(cls, lengths: Array, width: int) -> "Pieces":
        """Lay pieces of `lengths` end to end. Any may be empty."""
        return cls(jnp.where(lengths > 0, offsets(lengths), width), width)

    @functools.cached_property
    def _marks(self) -> Array:
        """Return each piece's number, from 1, at its first token, and 0 at the other tokens."""
        count = len(self.starts)
        return put(self.width, self.starts, narrow(iota(count) + 1, count + 1))

    @functools.cached_property
    def _numbers(self) -> Array:
        return fill_forward(self._marks)

    @property
    def first(self) -> Array:
        """Which tokens open their piece."""
        return self._marks > 0

    def spread(self, column: Array, bound: int | None = None) -> Array:
        """Give each token its piece's entry of `column`: [P] to [width].

        Args:
            bound: No entry lies further from 0. A small one halves the memory that the result takes.
        """
        if len(self.starts) > _FEW:
            table = column.astype(jnp.int16) if bound is not None and bound < 2**15 else column
            return look_up(materialize(jnp.pad(table, (1, 0))), self._numbers).astype(column.dtype)
        token = iota(self.width)
        values, nearest = jnp.zeros(self.width, column.dtype), jnp.zeros(self.width, jnp.int32)
        for start, value in zip(self.starts, column, strict=True):
            inside = (nearest <= start) & (start <= token)
            values, nearest = jnp.where(inside, value, values), jnp.where(inside, start, nearest)
        return values

    def count_from(self, firsts: Array) -> Array:
        """Count up through each piece from its entry of `firsts`: source indices, or positions."""
        return iota(self.width) + self.spread(firsts - self.starts)
