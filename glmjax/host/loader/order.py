"""The order in which items are read, as arithmetic on a position: no index, and no state."""

import dataclasses
import functools
import math

import numpy as np

from glmjax.core.draws import Stream, threefry

ORDERS = ("shuffle", "sequential", "random", "lanes", "sampled")
DRAWN = ("shuffle", "random")
"""The orders that follow the seed in an evaluation too."""


def draw(stream: Stream, counters: np.ndarray) -> np.ndarray:
    """Return a uint64 draw for each 64-bit counter. The stream's keys broadcast against the counters."""
    high, low = threefry(*stream, (counters >> 32).astype(np.uint32), counters.astype(np.uint32))
    return high.astype(np.uint64) << 32 | low


@functools.lru_cache(maxsize=16)
def _blanks(seed: int) -> Stream:
    return Stream.from_seed(seed).fork("blanks")


def step_keys(seed: int, steps: np.ndarray) -> np.ndarray:
    """Return each step's key for `collate`, as uint32 [steps, 2]."""
    keys = draw(_blanks(seed), steps)
    return np.stack([keys >> 32, keys], axis=1).astype(np.uint32)


def _network(size: int) -> tuple[np.uint64, list[np.uint64]]:
    """Return the width of the smallest near-square that holds `size`, and the side that each round moves along."""
    height = math.isqrt(size - 1) + 1
    width = np.uint64(-(-size // height))
    return width, [np.uint64(height), width] * (4 if size > 256 else 16)  # short sides mix slowly


def _shift(other: np.ndarray, keys: np.ndarray, turn: int, sides: list[np.uint64]) -> np.ndarray:
    """Return how far a round moves along its side, given the place on the other side."""
    mixed = keys + (other * np.uint64(len(sides)) + np.uint64(turn)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's output function
        mixed = (mixed ^ mixed >> shift) * np.uint64(factor)
    return (mixed >> 32) * sides[turn] >> 32


def permute(items: np.ndarray, size: int, keys: np.ndarray) -> np.ndarray:
    """Send each item through the permutation of `range(size)` that its uint64 key selects.

    A Feistel network is a bijection whatever its round function. This one works on the smallest
    near-square that holds `size`; the few results that land past `size` go through it again.
    """
    width, sides = _network(size)
    left, right = np.divmod(items.astype(np.uint64), width)
    for turn, side in enumerate(sides):
        total = left + _shift(right, keys, turn, sides)
        left, right = right, np.minimum(total, total - side)  # below `side`, the difference wraps to a huge value
    result = (left * width + right).astype(np.int64)
    if (outside := result >= size).any():
        result[outside] = permute(result[outside], size, keys[outside])
    return result


def unpermute(item: int, size: int, key: np.ndarray) -> int:
    """Return what `permute` sends to an item, under a key of shape [1]."""
    width, sides = _network(size)
    left, right = np.divmod(np.array([item], np.uint64), width)
    for turn, side in reversed(list(enumerate(sides))):
        left, right = (right + side - _shift(left, key, turn, sides)) % side, left
    before = (left * width + right).item()
    return before if before < size else unpermute(before, size, key)


@dataclasses.dataclass(frozen=True)
class Order:
    """Maps positions in a run to the numbers of the items of one source.

    Attributes:
        kind: One of `ORDERS`. Items that cannot be "sampled" are shuffled.
        size: How many items an epoch has.
        epochs: After so many epochs come fillers, numbered -1. None never ends.
        shards: The items form so many consecutive shards, each of which is read on its own.
        lanes: How many rows of a batch come from one shard.
        first_epoch: The epoch that position 0 opens.
    """

    kind: str
    size: int
    stream: Stream
    epochs: int | None = None
    shards: int = 1
    lanes: int = 1
    first_epoch: int = 0

    @functools.cached_property
    def longest_shard(self) -> int:
        """How many items the largest shard has."""
        return -(-self.size // self.shards)

    def numbers(self, positions: np.ndarray, shard: np.ndarray) -> np.ndarray:
        """Return the item that each shard has at each position."""
        least, longer = divmod(self.size, self.shards)
        numbers = np.empty_like(positions)
        for size, rows in ((least + 1, shard < longer), (least, shard >= longer)):
            if rows.any():
                numbers[rows] = self._within(positions[rows], shard[rows], size)
        return np.where(numbers < 0, -1, numbers + shard * least + np.minimum(shard, longer))

    def _within(self, positions: np.ndarray, shard: np.ndarray, size: int) -> np.ndarray:
        if self.kind == "lanes":
            step, lane = np.divmod(positions, self.lanes)
            if self.epochs is None:
                return (step + lane * (size // self.lanes)) % size
            stride = -(-self.longest_shard // self.lanes)  # rounded up, so that an epoch misses no row
            items = step % stride + lane * stride
            return np.where(items < size, items, -1)
        epoch, items = np.divmod(positions, size)
        if self.kind == "random":
            counters = (positions + self.first_epoch * size) * self.shards + shard
            items = (draw(self.stream, counters) % np.uint64(size)).astype(np.int64)
        elif self.kind != "sequential":
            items = permute(items, size, self._keys(epoch, shard))
        return items if self.epochs is None else np.where(epoch < self.epochs, items, -1)

    def _keys(self, epoch: np.ndarray, shard: np.ndarray | int) -> np.ndarray:
        return draw(self.stream, (self.first_epoch + epoch) * self.shards + shard)

    def position_of_last(self, epoch: int) -> int:
        """Return where an epoch of a shuffle without shards has the last item."""
        return epoch * self.size + unpermute(self.size - 1, self.size, self._keys(np.array([epoch]), 0))


class EpochOrder(Order):
    """The order of rows that change with the epoch. Epoch e numbers them from `e * size`."""

    def numbers(self, positions: np.ndarray, shard: np.ndarray) -> np.ndarray:
        numbers = super().numbers(positions, shard)
        return np.where(numbers < 0, -1, numbers + (self.first_epoch + positions // self.size) * self.size)


class SampledOrder(Order):
    """The order of rows that are drawn at random. A number only seeds its row, so none comes twice."""

    def numbers(self, positions: np.ndarray, shard: np.ndarray) -> np.ndarray:
        numbers = positions * self.shards + shard
        if self.epochs is None:
            return numbers
        return np.where(numbers < self.epochs * self.size, numbers + self.first_epoch * self.size, -1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PartsOrder(Order):
    """Shuffles the parts of the rows that another shuffle has left of its epoch. Row n has those from `n * parts`.

    Attributes:
        whole, first: That shuffle, and its first unread position.
        gap: Where the text's last row, which may be short, lacks parts in a list of those of all the unread rows.
    """

    whole: Order
    first: int
    parts: int
    gap: range

    @classmethod
    def of(cls, whole: Order, first: int, parts: int, count: int) -> "PartsOrder":
        """Return the order for a text of `count` parts in all."""
        epoch, done = divmod(first, whole.size)
        at = (whole.position_of_last(epoch) - first) * parts
        gap = range(at + (count - 1) % parts + 1, at + parts) if at >= 0 else range(0)
        size, rows = (whole.size - done) * parts - len(gap), dataclasses.replace(whole, epochs=None)
        return cls("shuffle", size, whole.stream.fork("rest"), whole=rows, first=first, parts=parts, gap=gap)

    def numbers(self, positions: np.ndarray, shard: np.ndarray) -> np.ndarray:
        listed = super().numbers(positions, shard)
        row, part = np.divmod(listed + len(self.gap) * (listed >= self.gap.start), self.parts)
        return self.whole.numbers(self.first + row, shard) * self.parts + part

    def position_of_last(self, epoch: int) -> int:
        """Return where the text's last part is, or -1 if it was read before."""
        return unpermute(self.gap.start - 1, self.size, self._keys(np.array([0]), 0)) if self.gap.start else -1
