"""Chooses which examples share a row.

The plan is made over the histogram of lengths: a way to fill a row is found once and used as
often as the examples allow, so its cost hardly grows with their number. Each row starts with the longest
example left, and a subset-sum search completes it.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmjax.core.draws import Stream, below
from glmjax.core.flat import boundaries, pad
from glmjax.core.rows import power_of_two

_WELL_FILLED = 0.98
_MAX_TRIES = 192
"""The most examples that one search for an exact fit looks at."""
_GREEDY_MARGIN = 6
"""A row is filled greedily until its free space would hold fewer than this many of the longest example."""


def _closest_sum(space: int, sizes: list[int], left: dict[int, int], slack: int) -> list[int]:
    """Choose sizes whose sum comes within `slack` of `space`, or else as near as was found. Long ones go first.

    `sizes` is sorted, and `left` says how many examples of each size remain. Bit `r` of `reach` says that
    some choice among the examples tried so far leaves `r` tokens free.
    """
    reach, tried, close = 1 << space, [], (2 << slack) - 1
    for place in range(bisect_right(sizes, space) - 1, -1, -1):
        size = sizes[place]
        for _ in range(left[size]):
            wider = reach | reach >> size
            if wider == reach:
                break
            tried.append((size, reach))
            reach = wider
        if reach & close or len(tried) >= _MAX_TRIES:
            break
    rest, chosen = (reach & -reach).bit_length() - 1, []
    for size, before in reversed(tried):
        if not before >> rest & 1:
            chosen.append(size)
            rest += size
    return chosen


def _patterns(left: dict[int, int], capacity: int, slack: int) -> tuple[list[list[int]], list[int]]:
    """Return ways to fill a row, as lists of sizes, and how often to use each so that nothing is `left`."""
    sizes, patterns, repeats = sorted(left), [], []
    while sizes:
        space = capacity
        pattern: list[int] = []
        while sizes and sizes[0] <= space:
            longest = sizes[bisect_right(sizes, space) - 1]
            greedy = min(max(space // longest - _GREEDY_MARGIN, not pattern), left[longest])
            for size in [longest] * greedy or _closest_sum(space, sizes, left, slack):
                pattern.append(size)
                space -= size
                left[size] -= 1
                if not left[size]:
                    del sizes[bisect_right(sizes, size) - 1]
        uses = dict.fromkeys(pattern, 0)
        for size in pattern:
            uses[size] += 1
        again = min([left[size] // count for size, count in uses.items()])
        if again:
            for size, count in uses.items():
                left[size] -= again * count
                if not left[size]:
                    del sizes[bisect_right(sizes, size) - 1]
        patterns.append(pattern)
        repeats.append(again + 1)
    return patterns, repeats


def _fewest_rows(counts: dict[int, int], capacity: int) -> tuple[list[list[int]], list[int]]:
    """Return the patterns of exact fits or, if those fill poorly and these do better, of loose ones.

    Where most examples are alike in size, exact fits spend the few short ones too soon.
    """
    exact = _patterns(dict(counts), capacity, 0)
    if sum(size * count for size, count in counts.items()) > _WELL_FILLED * capacity * (sum(exact[1]) - 1):
        return exact
    return min(exact, _patterns(dict(counts), capacity, capacity // 16), key=lambda plan: sum(plan[1]))


def _units(lengths: Sequence[np.ndarray], capacities: Sequence[int]) -> tuple[np.ndarray, np.ndarray, int]:
    """Reduce one or two capacities to one. Return each unit's examples (or -1), its size, and the capacity.

    With two, a unit's size is the larger share that it takes of either. So that little of the other
    is wasted, an example that leans one way is coupled with one that leans the other way.
    """
    numbers = np.arange(len(lengths[0]))
    if len(lengths) == 1:
        return numbers[:, None], np.maximum(lengths[0], 1), capacities[0]
    taken, limits = np.array(lengths, np.int64), np.array(capacities)[:, None]
    capacity = capacities[int(np.argmax(taken.sum(1) * limits[::-1, 0]))]  # the fuller side's sizes stay exact
    shares = -(-taken * capacity // limits)
    lean = shares[0] - shares[1]
    order = lean.argsort(kind="stable")
    couples = np.stack([order, order[::-1]], 1)[: min((lean < 0).sum(), (lean > 0).sum())]
    couples = couples[shares[:, couples].sum(2).max(0) <= capacity // 2]
    singles = np.delete(numbers, couples.ravel())
    units = np.concatenate([couples, np.stack([singles, np.full_like(singles, -1)], 1)])
    sizes = (shares[:, units] * (units >= 0)).sum(2).max(0)
    return units[:, : 2 if len(couples) else 1], np.maximum(sizes, 1), capacity


class PackingPlan(NamedTuple):
    """Which examples share each row.

    A unit is an example or, for an encoder and a decoder, up to two examples that stay together. A row is a list
    of slots, and each slot takes a unit of one size. Which unit of that size it takes can change with the epoch.

    Attributes:
        order: The numbers of each unit's examples, with the units sorted by size.
        bounds: Where each size begins in `order`, and the end.
        slots: The places in `order` that fill the rows, row after row.
        starts: Where each row begins in `slots`, and the end.
    """

    order: np.ndarray
    bounds: np.ndarray
    slots: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, lengths: Sequence[np.ndarray], capacities: Sequence[int]) -> "PackingPlan":
        """Plan rows in which each array of `lengths` sums to at most its capacity. Each example must fit."""
        units, sizes, capacity = _units(lengths, capacities)
        counts = np.bincount(sizes)
        used = np.flatnonzero(counts)
        patterns, repeats = _fewest_rows(dict(zip(used.tolist(), counts[used].tolist(), strict=True)), capacity)
        wanted: list[int] = []
        for pattern, repeat in zip(patterns, repeats, strict=True):
            wanted += pattern * repeat
        narrow = np.min_scalar_type(capacity)  # NumPy sorts 16-bit values by radix
        slots = np.empty(len(sizes), np.int64)
        slots[np.array(wanted, narrow).argsort(kind="stable")] = np.arange(len(sizes))
        starts = boundaries(np.repeat(np.array([*map(len, patterns)], np.int64), repeats))
        return cls(units[sizes.astype(narrow).argsort(kind="stable")], boundaries(counts[used]), slots, starts)

    @property
    def rows(self) -> int:
        """How many rows an epoch has."""
        return len(self.starts) - 1

    @property
    def max_examples(self) -> int:
        """No row has more examples than this."""
        return int(np.diff(self.starts).max(initial=1)) * self.order.shape[1]

    @property
    def columns(self) -> int:
        """How many slots hold the examples of any row. It is a power of two, so that few shapes compile."""
        return power_of_two(max(self.max_examples, 5))

    def largest_sum(self, counts: np.ndarray) -> int:
        """Return a positive bound on the sum of a row's examples' `counts`, whichever units take its slots."""
        of_units = np.where(self.order < 0, 0, counts[self.order]).sum(1)
        of_places = np.maximum.reduceat(of_units, self.bounds[:-1]).repeat(np.diff(self.bounds))
        return int(np.add.reduceat(of_places[self.slots], self.starts[:-1]).max(initial=1))

    def members(self, rows: np.ndarray, width: int, stream: Stream | None = None) -> np.ndarray:
        """Return [len(rows), width]: the numbers of each row's examples, then -1. Row -1 is empty.

        A `stream`, one for all rows or one for each, rotates the units of each size through their
        slots. Under any one stream the rows hold every example once.
        """
        counts = np.where(rows < 0, 0, self.starts[rows + 1] - self.starts[rows])
        row, column = np.nonzero(np.arange(width) < counts[:, None])
        places = self.slots[self.starts[rows][row] + column]
        if stream is not None:
            size = self.bounds.searchsorted(places, "right") - 1
            first, count = self.bounds[size], self.bounds[size + 1] - self.bounds[size]
            turn = Stream(*(np.broadcast_to(word, rows.shape)[row] for word in stream)).bits("partners", size)
            places = first + (places - first + below(turn, count)) % count
        examples = self.order[places]
        held = np.bincount(row.repeat((examples >= 0).sum(1)), minlength=len(rows))
        return pad(examples[examples >= 0] + 1, held, width) - 1
