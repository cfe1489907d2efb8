"""FlexAttention's BlockMask beside torch's `create_block_mask`, and the cost of the check in `segment_ids`."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
import torch
from torch.nn.attention.flex_attention import create_block_mask

import glmjax
from benchmarks.harness import Case
from glmjax import attention, causal, chatglm

SHAPES = {"small": (8, 512), "usual": (1, 8192), "large": (2, 16384)}


def packed_prefix_rows(rows: int, length: int) -> glmjax.Batch:
    """Return ChatGLM v1 examples of varied length, packed."""
    most = length // 8
    config = chatglm.preset("v1", max_source_length=most, max_target_length=most)
    prompts, answers = (
        [[7] * size for size in side] for side in np.random.default_rng(0).integers(1, most, (2, 16 * rows))
    )
    return glmjax.collate(config, glmjax.pack(config, glmjax.Pairs.from_lists(prompts, answers), length)[:rows])


def cases(size: str) -> Iterator[Case]:
    rows, length = SHAPES[size]
    batch = packed_prefix_rows(rows, length)
    # The peer is handed the same key ranges, already as tensors.
    mask_mod = attention.block_mask(batch).mask_mod
    arguments = (mask_mod, rows, None, length, length, "cpu")
    compiled = functools.partial(torch.compile(create_block_mask, dynamic=False), *arguments)
    peers = {"create_block_mask": lambda _: create_block_mask(*arguments), "the same, compiled": lambda _: compiled()}
    if size == "large":
        del peers["create_block_mask"]  # it would take several gigabytes
    yield Case(
        "packed prefix rows",
        "torch BlockMask",
        f"{rows}×{length}",
        ours=lambda _: attention.block_mask(batch).as_tuple(),
        peers=peers,
        target=10 if length >= 8192 else None,
    )

    tokens = np.random.default_rng(0).integers(0, 200, (rows, length + 1))
    documents = glmjax.collate(causal.Config(eod_id=0), glmjax.Rows.from_array(tokens))
    checked = jax.jit(lambda batch: attention.segment_ids(batch).query)
    unchecked = jax.jit(lambda batch: batch.segments)
    yield Case(
        "causal documents",
        "jitted segment_ids",
        f"{rows}×{length}",
        ours=lambda _: checked(documents),
        peers={"batch.segments, unchecked": lambda _: unchecked(documents)},
        target=0.9,
    )
