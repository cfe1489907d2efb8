"""A batch as NumPy arrays or as torch tensors, and the few operations that are spelt differently in the two.

The trainers' conventions are written once for both, so that a batch on a GPU can stay there.
"""

import sys
from types import ModuleType

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import AnyBatch, BaseBatch, BatchType
from glmjax.core.draws import AnyArray
from glmjax.core.rows import as_array


def array_module(array: AnyArray) -> ModuleType:
    """Return the module numpy or torch, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def arange(count: int, like: AnyArray) -> AnyArray:
    """Count to `count` with the array type, dtype and device of `like`."""
    return array_module(like).arange(count, dtype=like.dtype, device=like.device)


def real_tokens(lengths: AnyArray, width: int) -> AnyArray:
    """Return bool [B, width], which is False on the padding after each row's length."""
    return arange(width, lengths) < lengths[:, None]


def repeat(values: AnyArray, counts: AnyArray) -> AnyArray:
    """Return a vector that holds each value as many times as its count."""
    return values.repeat(counts) if isinstance(values, np.ndarray) else values.repeat_interleave(counts)


def find_marks(marks: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Return the row and the column of each true entry of [B, W], and its number within its row."""
    xp, width = array_module(marks), marks.shape[1]
    (flat,) = xp.where(marks.reshape(-1))  # several times faster than on two axes
    rows = flat // width
    return rows, flat % width, arange(len(rows), rows) - xp.searchsorted(rows, rows)


def cast(array: AnyArray, integers: str, copy: bool) -> AnyArray:
    """Return a contiguous array: of float32 if it holds floats, and otherwise of the dtype `integers`."""
    if isinstance(array, np.ndarray):
        return array.astype(np.float32 if array.dtype.kind == "f" else integers, order="C", copy=copy)
    dtype = getattr(array_module(array), "float32" if array.is_floating_point() else integers)
    return array.to(dtype, copy=copy).contiguous()


def fill_outside(array: AnyArray, inside: AnyArray, fill: AnyArray) -> AnyArray:
    """Return `where(inside, array, fill)`. A NumPy array is overwritten, which is faster than making a new one."""
    if not isinstance(array, np.ndarray):
        return array_module(array).where(inside, array, fill)
    np.copyto(array, fill, where=~inside)
    return array


def take_windows(array: AnyArray, rows: AnyArray, first: AnyArray, real: AnyArray, padding: int = 0) -> AnyArray:
    """Return [N, ..., C]: row `rows[n]` of [B, W] or [B, 2, W] from `first[n]` on, padded outside `real` [N, C].

    Copying windows of the flat array is several times faster than looking each entry up.
    """
    xp, width = array_module(array), real.shape[1]
    if array.ndim == 3:
        rows, first, real = rows[:, None] * array.shape[1] + arange(array.shape[1], rows), first[:, None], real[:, None]
    margin = xp.zeros(width, dtype=array.dtype, device=array.device)
    flat = xp.concat([margin, array.reshape(-1), margin])
    if xp is np:
        windows = np.ndarray((len(flat) - width + 1, width), flat.dtype, flat, strides=flat.strides * 2)
    else:
        windows = flat.unfold(0, width, 1)
    return fill_outside(windows[rows * array.shape[-1] + first + width], real, padding)


def last_of(array: AnyArray, lengths: AnyArray) -> AnyArray:
    """Return the last real entry of each row of [B, W], or the first of an empty row."""
    return array[arange(len(lengths), lengths), lengths - array_module(lengths).sign(lengths)]


def _local_rows(array: jax.Array) -> np.ndarray:
    """Join the rows that this process holds, in order, taking a replicated row once."""
    shards = {shard.index[0].start or 0: shard.data for shard in array.addressable_shards}
    if any(shard.shape[1:] != array.shape[1:] for shard in shards.values()):
        raise ValueError(f"a batch that spans processes must be sharded by row alone, got {array.sharding}")
    return np.concatenate([shards[start] for start in sorted(shards)])


def _to_host(leaf: AnyArray) -> np.ndarray:
    if not isinstance(leaf, jax.Array):
        return as_array(leaf)
    return np.asarray(leaf) if leaf.is_fully_addressable else _local_rows(leaf)


def check_batch(batch: AnyBatch) -> None:
    """Refuse anything but one computed batch with at least one row."""
    if not isinstance(batch, BaseBatch):
        raise TypeError(f"batch must be what glmjax.collate returns, got {type(batch).__name__}")
    if isinstance(batch.tokens, jax.core.Tracer):
        raise TypeError("a batch cannot be exported inside jit; return it from the jitted function first")
    if batch.tokens.ndim != 2 or not batch.tokens.shape[0]:
        raise ValueError(
            f"batch must have one axis of at least one row, but its tokens have shape {tuple(batch.tokens.shape)}; "
            "export stacked batches one at a time"
        )


def on_host(batch: BatchType) -> BatchType:
    """Return this process's rows as NumPy arrays, which may be read-only views of the batch."""
    leaves, structure = jax.tree.flatten(batch)
    if set(map(type, leaves)) == {np.ndarray}:
        return batch
    # Asking each array where it lives would cost as much as a small export.
    is_local = isinstance(batch.tokens, jax.Array) and batch.tokens.is_fully_addressable
    return jax.tree.unflatten(structure, map(np.asarray if is_local else _to_host, leaves))


def devices(batch: AnyBatch) -> set[jax.Device]:
    """Return the JAX devices on which this process holds the batch, or none if an array is not JAX's."""
    leaves = jax.tree.leaves(batch)
    if not all(isinstance(leaf, jax.Array) for leaf in leaves):
        return set()
    return {device for leaf in leaves for device in leaf.sharding.addressable_devices}


def shared_with_torch(batch: AnyBatch) -> AnyBatch:
    """Return this process's rows as tensors that share the batch's memory."""
    if (count := len(devices(batch))) != 1:
        raise ValueError(f"copy=False needs JAX arrays on one device, but the batch is on {count}; leave copy=True")
    torch = checks.extra("torch")
    return jax.tree.map(lambda leaf: torch.from_dlpack(leaf.addressable_data(0)), batch)
