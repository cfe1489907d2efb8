"""Writes a compact mask out as a square array, once, in its final dtype."""

import dataclasses
from typing import NamedTuple

import numpy as np

from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.interop.arrays import arange, array_module

_SHORT_ROW = 256
"""Up to this many keys, copying rows from a table beats writing runs."""


class Square(NamedTuple):
    """A column that the export writes as a dense mask, in the trainer's form and dtype.

    Attributes:
        mask: Query q sees the keys from `start[q]` to `stop[q]`, which may be none, as far as `until` allows.
        head_axis: Whether the shape is [B, 1, Q, K] or [B, Q, K].

    >>> mask = Mask(start=np.array([[0, 0, 2]]), stop=np.array([[1, 2, 3]]), keys=3)
    >>> Square(mask, head_axis=False).write(np.array([0, 1])).tolist()
    [[[1, 0, 0], [1, 1, 0], [0, 0, 1]]]
    """

    mask: Mask
    head_axis: bool = True

    def write(self, values: AnyArray) -> AnyArray:
        """Return a new array that holds `values[1]` where a query may attend, and `values[0]` elsewhere."""
        mask = self.mask
        shape = (len(mask.start), *(1,) * self.head_axis, mask.start.shape[1], mask.keys)
        if array_module(values) is not np:
            allowed = mask.allows(arange(mask.keys, mask.start))
            return array_module(values).where(allowed, values[1], values[0]).reshape(shape)
        if mask.prompt is not None:
            square = _from_distinct_rows(mask, values)
        elif mask.keys <= _SHORT_ROW and not np.count_nonzero(mask.start):
            square = _prefixes(mask.keys, values).take(mask.stop, axis=0)
        else:
            square = _from_runs(mask, values)
        square.resize(shape, refcheck=False)  # moves nothing, and unlike reshape leaves the array its own owner
        if mask.until is not None:
            _hide_ended_keys(square.reshape(len(square), *shape[-2:]), mask, values[0])
        return square


def looks_back_only(mask: Mask) -> bool:
    """Say whether every query's last key is itself. `until` may still hide earlier ones."""
    return not array_module(mask.stop).count_nonzero(mask.stop != arange(mask.stop.shape[1] + 1, mask.stop)[1:])


def is_two_way(mask: Mask) -> bool:
    """Say whether any query sees a later key. A mask that states its form need not be read."""
    return mask.form != "causal" and not looks_back_only(mask)


def _prefixes(keys: int, values: np.ndarray) -> np.ndarray:
    """Return the table whose row n allows the first n keys, as windows on one line."""
    line = values[::-1].repeat(keys)
    return np.ndarray((keys + 1, keys), line.dtype, line, keys * line.itemsize, (-line.itemsize, line.itemsize))


def _from_runs(mask: Mask, values: np.ndarray) -> np.ndarray:
    """Read flat, the mask alternates between blocked and allowed runs, one pair a query."""
    start, stop = mask.start.ravel(), mask.stop.ravel()
    counts = np.empty(2 * len(start) + 1, np.intp)
    counts[0], counts[-1] = start[0], mask.keys - stop[-1]
    counts[1::2] = stop - start
    counts[2:-1:2] = start[1:] - stop[:-1] + mask.keys
    return values[None].repeat(len(start) + 1, axis=0).ravel()[:-1].repeat(counts)


def _hide_ended_keys(square: np.ndarray, mask: Mask, blocked: AnyArray) -> None:
    """Block each run of keys with one `until` from the later queries whose ranges reach back to it."""
    until, start = np.asarray(mask.until), np.asarray(mask.start)
    row, first = np.diff(until, prepend=-1).nonzero()
    stop = np.where(np.diff(row, append=-1) == 0, np.roll(first, -1), mask.keys)
    earliest = np.pad(np.minimum.accumulate(start[:, ::-1], 1)[:, ::-1], [(0, 0), (0, 1)], constant_values=mask.keys)
    end = until[row, first].clip(0, start.shape[1])
    for at in np.flatnonzero(earliest[row, end] < stop):
        square[row[at], end[at] : earliest[row[at]].searchsorted(stop[at]), first[at] : stop[at]] = blocked


def _from_distinct_rows(mask: Mask, values: np.ndarray) -> np.ndarray:
    """Work out one query of each run that sees the same keys, and repeat it. For masks with soft prompts."""
    start, stop, prompt = (np.asarray(each).ravel() for each in (mask.start, mask.stop, mask.prompt))
    queries = mask.start.shape[1]
    differs = np.ones(len(start), bool)
    differs[1:] = (start[1:] != start[:-1]) | (stop[1:] != stop[:-1]) | (prompt[1:] != prompt[:-1])
    differs[::queries] = True
    first = np.flatnonzero(differs)
    row, query = np.divmod(first, queries)
    allowed = dataclasses.replace(mask, until=None).allows(arange(mask.keys, start), (row, query, None), row)
    return values.take(allowed.view(np.uint8)).repeat(np.diff(first, append=len(start)), axis=0)
