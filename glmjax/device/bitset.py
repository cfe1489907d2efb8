"""Sets of positions in a row, 32 to a word.

Counting or finding members costs a few word operations, where a row-long `cumsum`, `cummax` or
`searchsorted` would cost many times more.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.device.fusion import materialize
from glmjax.device.ordering import count_at_most
from glmjax.device.tables import following, iota, look_up, narrow, offsets, previous, put, running_max, take

_BITS = np.uint32(1) << np.arange(32, dtype=np.uint32)
_UP_TO = _BITS | (_BITS - np.uint32(1))
_BYTE_BITS, _BYTE_UP_TO = _BITS[:8].astype(np.uint8), _UP_TO[:8].astype(np.uint8)
_BYTE_SHIFTS = np.arange(0, 32, 8, dtype=np.uint32)
"""Words are packed and unpacked through bytes: LLVM vectorizes loops of 4 and of 8 far better than one of 32."""


def _count(words: Array) -> Array:
    return lax.population_count(words).astype(jnp.int32)


def _bit(position: Array) -> Array:
    return np.uint32(1) << (position & 31).astype(jnp.uint32)


@dataclasses.dataclass(frozen=True, eq=False)
class BitSet:
    """A set of positions. Bit `p % 32` of word `p // 32` stands for position `p`."""

    words: Array

    @classmethod
    def where(cls, member: Array) -> "BitSet":
        """Return the positions at which the bool vector `member` is true."""
        member = jnp.pad(member, (0, -len(member) % 32)).reshape(-1, 8)
        bytes_ = materialize((member.astype(jnp.uint8) * _BYTE_BITS[None]).sum(1, dtype=jnp.uint8))
        return cls(
            materialize((bytes_.reshape(-1, 4).astype(jnp.uint32) << _BYTE_SHIFTS[None]).sum(1, dtype=jnp.uint32))
        )

    @classmethod
    def of(cls, positions: Array, size: int) -> "BitSet":
        """Return the set of distinct `positions` below `size`; others are left out."""
        bits = jnp.where(positions < size, _bit(positions), np.uint32(0))
        return cls(put(-(-size // 32), positions >> 5, bits))

    @functools.cached_property
    def _before_word(self) -> Array:
        return materialize(offsets(materialize(_count(self.words))))

    def rank(self, positions: Array) -> Array:
        """Count the members below each of `positions`, which are not negative."""
        word = materialize(narrow(jnp.minimum(positions >> 5, len(self.words) - 1), len(self.words)))
        below = jnp.where(positions >> 5 < len(self.words), _bit(positions) - 1, ~np.uint32(0))
        return materialize(look_up(self._before_word, word) + _count(look_up(self.words, word) & below))

    @functools.cached_property
    def _bytes(self) -> Array:
        return materialize((self.words[:, None] >> _BYTE_SHIFTS[None]).astype(jnp.uint8)).reshape(-1)

    def as_bools(self, size: int) -> Array:
        """Say which of the positions 0 .. size - 1 are members."""
        return materialize(self._bytes[:, None] & _BYTE_BITS[None]).reshape(-1)[:size] != 0

    def running_count(self, size: int) -> Array:
        """Count the members at or below each of the positions 0 .. size - 1."""
        before = materialize(self._before_word[:, None] + _count(self.words[:, None] & (_BITS[None, ::8] - 1)))
        within = _count(self._bytes[:, None] & _BYTE_UP_TO[None])
        return materialize(before.reshape(-1, 1) + within).reshape(-1)[:size]

    def _last_in(self, words: Array, word: Array, otherwise: Array | int) -> Array:
        return jnp.where(words != 0, word * 32 + 31 - lax.clz(words).astype(jnp.int32), otherwise)

    @functools.cached_property
    def _last_before_word(self) -> Array:
        return materialize(
            previous(running_max(materialize(self._last_in(self.words, iota(len(self.words)), -1) + 1))) - 1
        )

    def last(self, positions: Array) -> Array:
        """Return the last member at or below each of `positions`, or -1."""
        word, bit = positions >> 5, _bit(positions)
        return self._last_in(take(self.words, word) & (bit | (bit - 1)), word, take(self._last_before_word, word))

    def running_last(self, size: int) -> Array:
        """Return the last member at or below each of the positions 0 .. size - 1, or -1."""
        # In two loops, each is light enough for XLA not to hand it to other threads.
        word, seen = iota(len(self.words))[:, None], materialize(self.words[:, None] & _UP_TO[None])
        return materialize(self._last_in(seen, word, self._last_before_word[:, None])).reshape(-1)[:size]

    @property
    def size(self) -> Array:
        """How many members there are."""
        return self._before_word[-1] + _count(self.words[-1])

    def members(self, count: int) -> Array:
        """List the first `count` members. Entries past the last member are arbitrary."""
        return self.select(iota(count), count)

    def select(self, numbers: Array, bound: int) -> Array:
        """Return the members with these `numbers`, counted from 0 and below `bound`. Those of none are arbitrary."""
        index = count_at_most(self._before_word[1:], numbers, bound)
        position, index = index * 32, materialize(narrow(index, len(self.words)))
        word, skip = look_up(self.words, index), numbers - look_up(self._before_word, index)
        for half in (16, 8, 4, 2, 1):
            below = _count(word & np.uint32(2**half - 1))
            above = skip >= below
            word, skip = jnp.where(above, word >> half, word), jnp.where(above, skip - below, skip)
            position = jnp.where(above, position + half, position)
        return materialize(position)

    def below(self, limit: Array) -> "BitSet":
        """Return the members below `limit`."""
        word = iota(len(self.words))
        edge = (word == limit >> 5) * self.words & (_bit(limit) - 1)
        return BitSet(materialize(jnp.where(word < limit >> 5, self.words, edge)))

    def preceding(self) -> "BitSet":
        """Return the positions just before the members."""
        return BitSet(self.words >> 1 | following(self.words) << 31)

    def succeeding(self) -> "BitSet":
        """Return the positions just after the members."""
        return BitSet(self.words << 1 | previous(self.words) >> 31)

    def up_to(self, stops: "BitSet") -> "BitSet":
        """Fill in the ranges that begin at these members and end before `stops`. They may touch, but not overlap."""
        # A position lies in a range if an odd number of edges lie at or below it.
        inside = edges = materialize(self.words ^ stops.words)
        for shift in (1, 2, 4, 8, 16):
            inside ^= inside << shift
        return BitSet(materialize(jnp.where(BitSet(edges)._before_word & 1 == 1, ~inside, inside)))

    def __and__(self, other: "BitSet") -> "BitSet":
        return BitSet(materialize(self.words & other.words))

    def __or__(self, other: "BitSet") -> "BitSet":
        return BitSet(materialize(self.words | other.words))

    def __sub__(self, other: "BitSet") -> "BitSet":
        return BitSet(materialize(self.words & ~other.words))


def is_among(tokens: Array, ids: Sequence[int]) -> Array:
    """Say which `tokens` are among the static `ids`, with one look-up each however many there are."""
    table = np.zeros(max(ids) + 2, np.uint8)  # the last entry takes all larger tokens
    table[list(ids)] = 1
    return jnp.asarray(table).at[tokens.astype(jnp.uint32)].get(mode="clip") > 0
