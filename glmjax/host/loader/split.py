"""Which documents are for training, validation and test. They are the ones that GLM's trainer picks."""

import functools
import math
import re

import numpy as np

from glmjax.core.flat import boundaries

PARTS = ("train", "valid", "test")
_SEED = 1234


def fractions(split: str, *, valid_data: bool = False, test_data: bool = False) -> tuple[float, ...]:
    """Read "949,50,1", "8/1/1" or "0.9" as three fractions. A part with data of its own gets 0."""
    if not isinstance(split, str):
        raise TypeError(f"split must be a string such as '949,50,1', got {split!r}")
    try:
        shares = [float(field) for field in re.split("[,/]", split)]
    except ValueError:
        shares = [math.nan]
    if not (math.isfinite(sum(shares)) and min(shares) >= 0):
        raise ValueError(f"split must be numbers from 0 up, separated by ',' or '/' as in '949,50,1', got {split!r}")
    train, valid, test = [*shares, max(1 - sum(shares), 0.0), 0.0][:3]
    kept = (train, 0.0 if valid_data else valid, 0.0 if test_data else test)
    if not (any(shares) and any(kept)):
        raise ValueError(f"split={split!r} gives no part any documents; raise its first number")
    return tuple(share / sum(kept) for share in kept)


def sizes(count: int, shares: tuple[float, ...]) -> list[int]:
    """Divide `count` documents in order, carrying fractions forward, so that the sizes total `count`."""
    parts, carry = [], 0.0
    for share in shares:
        carry += count * share % 1
        parts.append(int(int(count * share) + carry))
        carry %= 1
    parts[np.flatnonzero(shares)[-1]] += count - sum(parts)
    if any(share and not size for share, size in zip(shares, parts, strict=True)):
        # Too few documents to go round: the carry would hand a whole one to the smallest part.
        parts = [int(count * share) for share in shares]
        parts[np.argmax(shares)] += count - sum(parts)
    return parts


def _repeats(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of places that hold the same value below `count`, with none like it between them."""
    bits = len(values).bit_length()
    if count.bit_length() + bits < 64:  # sorting one packed integer is many times quicker than a stable argsort
        order = values << bits | np.arange(len(values))
        order.sort()
        again = np.flatnonzero(order[1:] ^ order[:-1] < 1 << bits)
        return order[again] % (1 << bits), order[again + 1] % (1 << bits)
    order = values.argsort(kind="stable")
    again = np.flatnonzero(np.diff(values[order]) == 0)
    return order[again], order[again + 1]


def shuffled_tail(count: int, size: int) -> np.ndarray:
    """Return the last `size` entries of NumPy's `RandomState(1234).permutation(count)`, without the rest.

    That shuffle swaps the last place with a random one, then the place before, and so on. So `size`
    swaps decide the tail, and holding out 5% of a corpus costs 5% of shuffling it. This is no draw of
    a run: NumPy keeps `RandomState` frozen, and the split must be the same under every seed.
    """
    other = np.random.RandomState(_SEED).randint(0, np.arange(count, count - size, -1), dtype=np.int64)
    # A swap leaves in `other` what its place held by then, which an earlier swap may have put there.
    filled_by = np.arange(size)
    into_tail = np.flatnonzero(other >= count - size)
    into_tail = into_tail[other[into_tail] != count - 1 - into_tail]
    filled = count - 1 - other[into_tail]
    filled_by[filled] = 0
    np.maximum.at(filled_by, filled, into_tail)
    while not np.array_equal(earlier := filled_by[filled_by[filled]], filled_by[filled]):
        filled_by[filled] = earlier
    first, second = _repeats(other, count)
    other[second] = count - 1 - filled_by[first]
    return other[::-1]


class Subset:
    """A subset of documents or examples in their stored order, kept as runs of consecutive numbers.

    Attributes:
        first, stop: Each run's first number, and the number after its last.
        before: How many members precede each run, and last how many there are.
        skip: How many tokens of the first document are left out.
    """

    def __init__(self, first: np.ndarray, stop: np.ndarray, skip: int = 0) -> None:
        kept = first < stop
        self.first, self.stop, self.skip = first[kept], stop[kept], skip
        self.before = boundaries(self.stop - self.first)

    @classmethod
    @functools.lru_cache(maxsize=4)
    def of(cls, count: int, shares: tuple[float, ...], name: str) -> "Subset":
        """Return one of `PARTS` of `count` documents. Loaders that differ in seed or rank share it."""
        _, valid, test = sizes(count, shares)
        held = shuffled_tail(count, test if name == "test" else valid + test)
        if name == "train":
            held = np.sort(held)
            return cls(np.append(0, held + 1), np.append(held, count))
        members = np.sort(held[:valid] if name == "valid" else held)
        return cls(members, members + 1)

    @classmethod
    def whole(cls, count: int) -> "Subset":
        """Return all of `count` documents."""
        return cls(np.array([0]), np.array([count]))

    def starting_at(self, document: int, token: int) -> "Subset":
        """Return the members from a token of one document on."""
        return Subset(np.maximum(self.first, document), self.stop, token)

    def __len__(self) -> int:
        return int(self.before[-1])

    def __getitem__(self, members: np.ndarray) -> np.ndarray:
        """Return the stored number of the subset's n-th members. Filler, -1, stays -1."""
        if len(self) == self.stop[-1]:
            return members
        run = self.before.searchsorted(members, "right") - 1
        return np.where(members < 0, -1, self.first[run] + members - self.before[run])
