"""Writes a compact mask out as a square array, once, in its final dtype."""

from typing import Any, NamedTuple

import numpy as np

from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.interop.arrays import arange, library

_SHORT_ROW = 256
"""Up to this many keys, copying rows from a table beats writing runs."""


class Square(NamedTuple):
    """A column that the export writes as a dense mask, in the trainer's form and dtype.

    Attributes:
        mask: Query q sees the keys from `start[q]` to `stop[q]`, which may be none.
        head_axis: Whether the shape is [B, 1, Q, K] or [B, Q, K].
    """

    mask: Mask
    head_axis: bool = True

    def write(self, values: AnyArray) -> AnyArray:
        """Return a new array that holds `values[1]` where a query may attend, and `values[0]` elsewhere."""
        mask = self.mask
        shape = (len(mask.start), *(1,) * self.head_axis, mask.start.shape[1], mask.keys)
        if library(values) is not np:
            prompts = () if mask.prompt is None else (mask.prompt[:, :, None], mask.prompt[:, None])
            allowed = _allowed(mask, mask.start, mask.stop, *prompts)
            return library(values).where(allowed, values[1], values[0]).reshape(shape)
        if mask.prompt is not None:
            square = _from_distinct_rows(mask, values)
        elif mask.keys <= _SHORT_ROW and not mask.start.any():
            square = _prefixes(mask.keys, values).take(mask.stop, axis=0)
        else:
            square = _from_runs(mask, values)
        square.resize(shape, refcheck=False)  # moves nothing, and unlike reshape leaves the array its own owner
        return square


def looks_back_only(mask: Mask) -> bool:
    """Say whether every query's last key is itself."""
    return bool((mask.stop == arange(mask.stop.shape[1], mask.stop) + 1).all())


def _allowed(mask: Mask, start: AnyArray, stop: AnyArray, from_prompt: Any = None, to_prompt: Any = None) -> AnyArray:
    key = arange(mask.keys, start)
    allowed = (start[..., None] <= key) & (key < stop[..., None])
    if from_prompt is not None and not mask.prompt_sees_text:
        allowed &= ~from_prompt | to_prompt
    if from_prompt is not None and not mask.text_sees_prompt:
        allowed &= from_prompt | ~to_prompt
    return allowed


def _prefixes(keys: int, values: np.ndarray) -> np.ndarray:
    """Return the table whose row n allows the first n keys, as windows on one line."""
    line = values[::-1].repeat(keys)
    return np.ndarray((keys + 1, keys), line.dtype, line, keys * line.itemsize, (-line.itemsize, line.itemsize))


def _from_runs(mask: Mask, values: np.ndarray) -> np.ndarray:
    """Read flat, the mask alternates between blocked and allowed runs, one pair a query."""
    start, stop = np.ravel(mask.start), np.ravel(mask.stop)
    counts = np.empty(2 * len(start) + 1, np.intp)
    counts[0], counts[-1] = start[0], mask.keys - stop[-1]
    counts[1::2] = stop - start
    counts[2:-1:2] = start[1:] - stop[:-1] + mask.keys
    return np.tile(values, len(start) + 1)[:-1].repeat(counts)


def _from_distinct_rows(mask: Mask, values: np.ndarray) -> np.ndarray:
    """Prompt flags cut the runs up. But neighbouring queries mostly see the same keys, so work out one of each."""
    start, stop, prompt = (np.asarray(each).ravel() for each in (mask.start, mask.stop, mask.prompt))
    queries = mask.start.shape[1]
    differs = np.ones(len(start), bool)
    differs[1:] = (start[1:] != start[:-1]) | (stop[1:] != stop[:-1]) | (prompt[1:] != prompt[:-1])
    differs[::queries] = True
    first = np.flatnonzero(differs)
    allowed = _allowed(mask, start[first], stop[first], prompt[first, None], np.asarray(mask.prompt)[first // queries])
    return values.take(allowed.view(np.uint8)).repeat(np.diff(first, append=len(start)), axis=0)
