"""NumPy arithmetic on rows of different lengths that lie end to end in one flat array. It imports no JAX."""

import array
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from glmjax.core import checks

Ids = Sequence[int] | np.ndarray
"""One row of token ids. JAX arrays and torch tensors are read too."""

BLOCK = 2**18
"""About how many tokens are moved at a time. An index takes twice their memory, so a whole one is never built."""

_LONG_RUN = 64
"""From about this length on, copying a run as a slice beats looking up its entries."""


def to_host(values: object) -> np.ndarray:
    """Read anything like an array as NumPy, even a torch tensor on an accelerator."""
    return np.asarray(values.cpu() if hasattr(values, "cpu") else values)


def exclusive_sum(lengths: np.ndarray) -> np.ndarray:
    """Return where each row starts, along the last axis: [2, 3, 1] gives [0, 2, 5]."""
    return lengths.cumsum(-1, dtype=np.int64) - lengths


def boundaries(lengths: Ids) -> np.ndarray:
    """Return where each row starts, and then where the last one ends: [2, 3, 1] gives [0, 2, 5, 6]."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=bounds[1:])
    return bounds


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `arange(start, start + length)` for each start and length, end to end."""
    ends = lengths.cumsum(dtype=np.int64)
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + lengths).repeat(lengths)


def gather(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, spare: int = 0) -> np.ndarray:
    """Return `values[ranges(starts, lengths)]` and then `spare` zeros, with little memory beside the result."""
    bounds = boundaries(lengths)
    gathered = np.zeros(bounds[-1] + spare, values.dtype)
    firsts = np.unique(bounds.searchsorted(np.arange(0, bounds[-1], BLOCK), "right") - 1)
    for first, stop in itertools.pairwise([*firsts, len(lengths)]):
        gathered[bounds[first] : bounds[stop]] = values[ranges(starts[first:stop], lengths[first:stop])]
    return gathered


def _holds_integers(row: object) -> bool:
    try:
        values = to_host(row)
    except ValueError:  # lists of uneven depth
        return False
    return values.ndim == 1 and (values.dtype.kind in "iub" or not values.size)


def flatten(name: str, lists: Iterable[Ids], low: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Join lists or arrays of integers end to end. Return the int32 values and the length of each list."""
    lists = list(lists)
    try:
        lengths = np.fromiter(map(len, lists), np.int32, len(lists))
        if lists and not isinstance(lists[0], list | tuple):
            values = np.concatenate([to_host(row) for row in lists if len(row)] or [np.empty(0, int)])
        else:
            values = np.asarray(array.array("q", list(itertools.chain.from_iterable(lists))))
    except (TypeError, ValueError, OverflowError):
        values = None
    if values is None or not _holds_integers(values):
        at = next((number for number, ids in enumerate(lists) if not _holds_integers(ids)), 0)
        raise TypeError(f"{name} must be a list of rows, each a list of integers, but row {at} is {lists[at]!r:.60}")
    if values.size and not low <= values.min() <= values.max() <= checks.INT32_MAX:
        bad = np.argmax((values < low) | (values > checks.INT32_MAX))
        row = np.searchsorted(lengths.cumsum(), bad, side="right")
        raise ValueError(f"{name} must lie between {low} and 2**31 - 1, but row {row} has {values[bad]}")
    return values.astype(np.int32, copy=False), lengths


def pad(values: np.ndarray, lengths: np.ndarray, width: int) -> np.ndarray:
    """Lay flat `values` out as rows of `lengths`, filled with 0 to `width`."""
    rows = np.zeros((len(lengths), width), values.dtype)
    rows[np.arange(width, dtype=np.int32) < lengths[:, None]] = values
    return rows


def join_rows(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, width: int) -> np.ndarray:
    """Return [B, width]: in each row the runs of `values` that `starts` and `lengths` [B, K] give, and then 0."""
    held = lengths.nonzero()
    first, count = starts[held], lengths[held]
    if count.sum() < _LONG_RUN * len(count):
        return pad(values[ranges(first, count)], lengths.sum(1), width)
    rows = np.zeros((len(lengths), width), values.dtype)
    flat, places = rows.ravel(), exclusive_sum(lengths)[held] + held[0] * width
    for place, start, length in zip(places.tolist(), first.tolist(), count.tolist(), strict=True):
        flat[place : place + length] = values[start : start + length]
    return rows
