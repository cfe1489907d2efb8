"""A batch's compact mask in the forms that torch's attention kernels take."""

from typing import Any, NamedTuple

import numpy as np

from glmjax.core import checks
from glmjax.core.batch import BaseBatch
from glmjax.device.attention.forms import Part, is_causal, mask_of, segment_ids


class Varlen(NamedTuple):
    """A batch's segments end to end, without padding, for a variable-length kernel.

    Attributes:
        query_index, key_index: int64. `x.flatten(0, 1)[index]` picks the real tokens of [B, W, ...].
        cu_seqlens_q, cu_seqlens_k: int32, where each segment starts among those, then their count.
        max_seqlen_q, max_seqlen_k: The longest segment.
        causal: The flag to give the kernel.
    """

    query_index: Any
    key_index: Any
    cu_seqlens_q: Any
    cu_seqlens_k: Any
    max_seqlen_q: int
    max_seqlen_k: int
    causal: bool


def cu_seqlens(batch: BaseBatch, part: Part = "decoder", *, causal: bool | None = None, device: Any = None) -> Varlen:
    """Return the offsets of a batch's segments. Masks are refused as in `segment_ids`.

    The sizes depend on the data, so call it outside `jit`.

    Args:
        causal: By default, true for the decoder alone.
        device: A torch device for the arrays. By default they are NumPy's.
    """
    sides = [np.asarray(ids) for ids in segment_ids(batch, part, causal=causal)]
    counts = np.maximum(*(ids.max(1) for ids in sides))
    before = counts.cumsum() - counts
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


def block_mask(batch: BaseBatch, part: Part = "decoder", *, device: Any = "cpu", block_size: int = 128) -> Any:
    """Return a FlexAttention `BlockMask`, computed from the key ranges with no square array.

    Args:
        device: Where the queries and keys will be.
        block_size: The side of the kernel's tiles.
    """
    torch, flex = checks.extra("torch"), checks.extra("torch.nn.attention.flex_attention")
    mask, size = mask_of(batch, part), checks.integer("block_size", block_size, 1)
    # The kernel evaluates whole tiles, so the tables reach past the last query. Those entries see nothing.
    start, stop = _tiles(mask.start, size), _tiles(mask.stop, size)
    some, whole = _seen_blocks(start, stop, mask.keys)

    def tensor(array: np.ndarray) -> Any:
        return torch.from_numpy(array).to(device)

    starts, stops = (tensor(tiles.reshape(len(tiles), -1)) for tiles in (start, stop))

    def in_range(row: Any, head: Any, query: Any, key: Any) -> Any:
        return (starts[row, query] <= key) & (key < stops[row, query])

    mask_mod = in_range
    if mask.prompt is not None:
        prompt = _tiles(mask.prompt, size)
        confined = np.where(prompt, not mask.prompt_sees_text, not mask.text_sees_prompt)
        for kind in (prompt, ~prompt):
            whole &= ~(np.any(confined & kind, 2, keepdims=True) & np.any(~kind[:, None], 3))
        prompts, free = (tensor(tiles.reshape(len(tiles), -1)) for tiles in (prompt, ~confined))

        def in_class(row: Any, head: Any, query: Any, key: Any) -> Any:
            return in_range(row, head, query, key) & (free[row, query] | (prompts[row, query] == prompts[row, key]))

        mask_mod = in_class
    return flex.BlockMask.from_kv_blocks(
        *map(tensor, (*_listed(some & ~whole), *_listed(whole))),
        BLOCK_SIZE=size,
        mask_mod=mask_mod,
        seq_lengths=(mask.start.shape[1], mask.keys),
    )


def _tiles(values: Any, size: int) -> np.ndarray:
    """Copy [B, W] into [B, blocks, size], filled with zeros."""
    return np.pad(np.asarray(values), [(0, 0), (0, -values.shape[1] % size)]).reshape(len(values), -1, size)


def _seen_blocks(start: np.ndarray, stop: np.ndarray, keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Mark [B, query block, key block] where some query sees some key, and where all see all."""
    rows, blocks, size = start.shape
    edges = np.arange(0, keys, size)
    whole = (start.max(2, keepdims=True) <= edges) & (edges + size <= stop.min(2, keepdims=True))
    # Count the ranges that are open at each key block: add one where a range begins, and take it off after its end.
    slots = len(edges) + 1
    base = np.arange(rows * blocks).reshape(rows, blocks, 1) * slots
    opened, closed = (
        np.bincount((base + block).ravel(), minlength=rows * blocks * slots)
        for block in (start // size, (stop + (size - 1)) // size)
    )
    return (opened - closed).reshape(rows, blocks, slots).cumsum(2)[..., :-1] > 0, whole


def _listed(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each query block's count of marked key blocks and their numbers, with one head for all."""
    blocks = blocks[:, None]
    return blocks.sum(-1, dtype=np.int32), np.argsort(~blocks, axis=-1, kind="stable").astype(np.int32)
