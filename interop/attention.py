"""A batch's compact mask in the forms that torch's attention kernels take."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import BaseBatch
from glmjax.core.draws import AnyArray
from glmjax.core.flat import exclusive_sum
from glmjax.device.attention.forms import Part, is_causal, mask_of, segment_ids

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn.attention.flex_attention import BlockMask
    from torch.types import Device


class Varlen(NamedTuple):
    """A batch's segments end to end, without padding, for a variable-length kernel.

    Attributes:
        query_index, key_index: int64. `x.flatten(0, 1)[index]` picks the real tokens of [B, W, ...].
        cu_seqlens_q, cu_seqlens_k: int32, where each segment starts among those, then their count.
        max_seqlen_q, max_seqlen_k: The longest segment.
        causal: The flag to give the kernel.
    """

    query_index: AnyArray
    key_index: AnyArray
    cu_seqlens_q: AnyArray
    cu_seqlens_k: AnyArray
    max_seqlen_q: int
    max_seqlen_k: int
    causal: bool


def cu_seqlens(
    batch: BaseBatch, part: Part = "decoder", *, causal: bool | None = None, device: Device = None
) -> Varlen:
    """Return the offsets of a batch's segments. Masks are refused as in `segment_ids`.

    The sizes depend on the data, so call it outside `jit`.

    Args:
        causal: By default, true for the decoder alone.
        device: A torch device for the arrays. By default they are NumPy's.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 9, 13, 14]]))
    >>> cu_seqlens(batch).cu_seqlens_q.tolist()  # two documents, of three tokens and of one
    [0, 3, 4]
    """
    sides = [np.asarray(ids) for ids in segment_ids(batch, part, causal=causal)]
    counts = np.maximum(*(ids.max(1) for ids in sides))
    before = exclusive_sum(counts)
    indices, offsets, longest = [], [], []
    for ids in sides:
        indices.append(np.flatnonzero(ids))
        lengths = np.bincount((ids + before[:, None]).ravel()[indices[-1]], minlength=counts.sum() + 1)
        offsets.append(lengths.cumsum(dtype=np.int32))  # no segment has number 0, so this starts at 0
        longest.append(int(lengths.max()))
    arrays = indices + offsets
    if device is not None:
        arrays = [checks.extra("torch").from_numpy(array).to(device) for array in arrays]
    return Varlen._make([*arrays, *longest, is_causal(part, causal)])


def block_mask(batch: BaseBatch, part: Part = "decoder", *, device: Device = "cpu", block_size: int = 128) -> BlockMask:
    """Return a FlexAttention `BlockMask`, computed from the key ranges with no square array.

    Args:
        device: Where the queries and keys will be.
        block_size: The side of the kernel's tiles.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 9, 12, 13, 14]]))
    >>> block_mask(batch, block_size=2).to_dense().tolist()  # the tiles that the kernel has to compute
    [[[[1, 0], [0, 1]]]]
    """
    torch, flex = checks.extra("torch"), checks.extra("torch.nn.attention.flex_attention")
    mask, size = mask_of(batch, part), checks.integer("block_size", block_size, 1)
    # The kernel evaluates whole tiles, so the tables reach past the last query. Those entries see nothing.
    tiles = jax.tree.map(lambda array: _tiles(array, size), mask)
    some, full = _seen_blocks(tiles.start, tiles.stop, mask.keys)
    if tiles.prompt is not None:
        for kind in (tiles.prompt, ~tiles.prompt):
            full &= ~(np.any(mask.confined(tiles.prompt) & kind, 2, keepdims=True) & np.any(~kind[:, None], 3))
    if tiles.until is not None:
        first_query, until = np.arange(some.shape[1])[:, None] * size, np.asarray(tiles.until)[:, None]
        some &= first_query < until.max(3)
        full &= first_query + size <= until.min(3)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    padded = jax.tree.map(lambda array: tensor(array.reshape(len(array), -1)), tiles)

    def mask_mod(row: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return padded.allows(key, (row, query), (row, key), query)

    return flex.BlockMask.from_kv_blocks(
        *map(tensor, (*_listed(some & ~full), *_listed(full))),
        BLOCK_SIZE=size,
        mask_mod=mask_mod,
        seq_lengths=(mask.start.shape[1], mask.keys),
    )


def _tiles(values: AnyArray, size: int) -> np.ndarray:
    """Copy [B, W] into [B, blocks, size], filled with zeros."""
    return np.pad(np.asarray(values), [(0, 0), (0, -values.shape[1] % size)]).reshape(len(values), -1, size)


def _seen_blocks(start: np.ndarray, stop: np.ndarray, keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Mark [B, query block, key block] where some query sees some key, and where all see all."""
    rows, blocks, size = start.shape
    edges = np.arange(0, keys, size)
    full = (start.max(2, keepdims=True) <= edges) & (edges + size <= stop.min(2, keepdims=True))
    # Count the ranges that are open at each key block: add one where a range begins, and take it off after its end.
    slots = len(edges) + 1
    base = np.arange(rows * blocks).reshape(rows, blocks, 1) * slots
    opened, closed = (
        np.bincount((base + block).ravel(), minlength=rows * blocks * slots)
        for block in (start // size, (stop + (size - 1)) // size)
    )
    return (opened - closed).reshape(rows, blocks, slots).cumsum(2)[..., :-1] > 0, full


def _listed(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each query block's count of marked key blocks and their numbers, with one head for all."""
    blocks = blocks[:, None]
    return blocks.sum(-1, dtype=np.int32), np.argsort(~blocks, axis=-1, kind="stable").astype(np.int32)
