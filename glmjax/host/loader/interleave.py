"""Deals the positions of a run out to several sources, as arithmetic on a position."""

import math
from collections.abc import Sequence

import numpy as np

from glmjax.core.flat import boundaries

PERIOD = 2**31
"""The quotas of a mixture total about this at most, so that their products fit 64 bits."""


def quotas(shares: Sequence[float] | np.ndarray) -> tuple[int, ...]:
    """Turn fractions into the integers that `interleave` takes. No positive one becomes 0."""
    return tuple(math.ceil(share * PERIOD) for share in shares)


def interleave(positions: np.ndarray, quota: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Assign positions to sources evenly, so that each gets its quota of every `sum(quota)` in a row.

    Return each position's source, and how many earlier positions went to that source.
    """
    return _descend(positions, quota, None)


def dealt(count: int, quota: Sequence[int]) -> list[int]:
    """Return how many of the first `count` positions `interleave` gives to each source.

    >>> dealt(10, [3, 1])
    [8, 2]
    """
    if not count:  # as at the opening of every loader, where NumPy's calls would show
        return [0] * len(quota)
    return _descend(np.full(len(quota), count), quota, np.arange(len(quota)))[1].tolist()


def _descend(positions: np.ndarray, quota: Sequence[int], towards: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Halve the sources again and again, following each position to its own source, or else to that of `towards`.

    Each halving is a straight line drawn on a grid.
    """
    bounds = boundaries(quota)
    low, high = np.zeros_like(positions), np.full_like(positions, len(quota))
    for _ in range((len(quota) - 1).bit_length()):
        middle = (low + high + 1) // 2
        part, total = bounds[middle] - bounds[low], bounds[high] - bounds[low]
        periods, rest = np.divmod(positions, total)
        earlier, error = np.divmod(rest * part + total // 2, total)
        earlier += periods * part
        first_half = error + part >= total if towards is None else towards < middle
        positions = np.where(first_half, earlier, positions - earlier)
        low, high = np.where(first_half, low, middle), np.where(first_half, middle, high)
    return low, positions
