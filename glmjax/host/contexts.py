"""Gives each answer its own copy of a context that it shares through `Mask.until`, for kernels without that."""

import dataclasses

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import TOKEN_EXTRAS, Batch
from glmjax.core.draws import AnyArray
from glmjax.core.flat import pad, ranges
from glmjax.core.mask import Mask


def repeat_contexts(batch: Batch, pad_id: int = 0, *, multiple: int = 1) -> Batch:
    """Return a batch of NumPy arrays with the same rows, in which each answer is a segment that opens with its context.

    A model gives every target the same probability in both. A target within a context is scored in its first copy
    alone. A batch without `until` only moves to the host.

    Args:
        multiple: The rows are as wide as the longest needs, rounded up to a multiple of this.

    >>> import glmjax
    >>> rows = glmjax.chat.Chats.from_groups([[11, 12, 13]], [[[21], [31]]])
    >>> batch = glmjax.collate(glmjax.chat.preset("preference", seq_length=6), rows)
    >>> batch.tokens.tolist(), repeat_contexts(batch).tokens.tolist()
    ([[11, 12, 13, 21, 13, 31]], [[11, 12, 13, 21, 11, 12, 13, 31]])
    """
    batch, multiple = jax.device_get(batch), checks.integer("multiple", multiple, 1)
    mask, (count, old_width) = batch.mask, batch.tokens.shape
    if mask.until is None:
        return batch
    row, first, context, start, stop = _answers(mask, np.asarray(batch.lengths))
    sizes = context + stop - start
    lengths = np.bincount(row, sizes, count).astype(np.int32)
    width = -(-int(lengths.max(initial=1)) // multiple) * multiple
    index = np.arange(width, dtype=np.int32)
    real, rows = index < lengths[:, None], np.arange(count)[:, None]
    stretches = np.stack([first, start], 1).ravel(), np.stack([context, stop - start], 1).ravel()
    source = pad(ranges(*stretches), lengths, width)

    def move(array: np.ndarray, padding: int | np.ndarray = 0) -> np.ndarray:
        moved = array[rows, source] if array.ndim == 2 else np.take_along_axis(array, source[:, None], 2)
        return np.where(real if array.ndim == 2 else real[:, None], moved, padding).astype(array.dtype)

    def spread(column: np.ndarray) -> np.ndarray:
        return pad(column.repeat(sizes), lengths, width)

    place = pad(ranges(np.zeros_like(sizes), sizes), lengths, width).astype(np.int32)
    copied = (place < spread(context)) & spread(start > first + context)
    ahead = move(np.asarray(mask.stop) - np.arange(old_width, dtype=np.int32), 1)
    ranges_seen: tuple[AnyArray, AnyArray] = index - place, index + ahead
    fields: dict[str, AnyArray] = {
        "tokens": move(np.asarray(batch.tokens), pad_id),
        "targets": move(np.asarray(batch.targets), pad_id),
        "weights": move(np.asarray(batch.weights)) * ~copied,
        "positions": move(np.asarray(batch.positions)),
        "mask": Mask(*ranges_seen, width),
        "lengths": lengths,
        "extras": {
            name: move(np.asarray(each), -1) if name in TOKEN_EXTRAS else each for name, each in batch.extras.items()
        },
    }
    return dataclasses.replace(batch, **fields)


def _answers(mask: Mask, lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each answer's row, its context's first index and length, and its own start and stop.

    A segment consists of runs of keys with one `until`: the context, and then each answer. Only a context is seen
    past its own end. A segment of one run has nothing to repeat, and counts as an answer without a context.
    """
    until, starts, index = np.asarray(mask.until), np.asarray(mask.start), np.arange(mask.keys)
    row, start = np.nonzero(((starts == index) | (np.diff(until, prepend=0) != 0)) & (index < lengths[:, None]))
    stop = np.where(np.diff(row, append=-1) == 0, np.roll(start, -1), lengths[row])
    first = starts[row, start]
    opens = first == start
    is_context = opens & (stop < until[row, start])
    context = ((stop - start) * is_context)[opens][opens.cumsum() - 1]
    return tuple(each[~is_context] for each in (row, first, context, start, stop))
