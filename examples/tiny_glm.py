"""A tiny GLM in plain JAX: a pre-norm transformer with one embedding for each row of positions.

It reads any decoder-only `Batch`. With 1D positions, the table of block positions goes unused.
"""

import functools
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from glmjax import Batch, generate

Cache = list[tuple[Array, Array]]
"""Each layer's keys and values, both [B, slots, heads, size]."""


class Params(TypedDict):
    """Three embedding tables, and each layer's matrices by name."""

    tokens: Array
    positions: Array
    block_positions: Array
    layers: list[dict[str, Array]]


def init(key: Array, vocab_size: int, max_positions: int, dim: int = 64, layers: int = 2, heads: int = 2) -> Params:
    """Return random weights. Ids must lie below `vocab_size`, and positions below `max_positions`."""
    layer = {
        "qkv": (3, dim, heads, dim // heads),
        "out": (heads, dim // heads, dim),
        "up": (dim, 4 * dim),
        "down": (4 * dim, dim),
    }
    shapes = {
        "tokens": (vocab_size, dim),
        "positions": (max_positions, dim),
        "block_positions": (max_positions, dim),
        "layers": [layer] * layers,
    }
    # One draw for all the weights, because each new shape of draw takes a while to compile.
    zeros = jax.tree.map(
        lambda shape: np.zeros(shape, np.float32), shapes, is_leaf=lambda node: isinstance(node, tuple)
    )
    flat, unravel = ravel_pytree(zeros)
    return unravel(0.02 * jax.random.normal(key, flat.shape, jnp.float32))


def _embed(table: Array, index: Array) -> Array:
    # An index past the table gives NaN, where table[index] would read the last entry in silence.
    return jnp.take(table, index, axis=0, mode="fill")


def _norm(x: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-5)


def _run(
    params: Params, tokens: Array, positions: Array, visible: Array, cache: Cache | None = None, slot: Array | int = 0
) -> tuple[Array, Cache]:
    """Return the logits, and each layer's keys and values. Those of `tokens` join a `cache` from `slot` on."""
    x = _embed(params["tokens"], tokens)
    if positions.ndim == 3:
        x += _embed(params["positions"], positions[:, 0]) + _embed(params["block_positions"], positions[:, 1])
    else:
        x += _embed(params["positions"], positions)
    kept, mask = [], visible[:, None]  # the same for every head
    for number, layer in enumerate(params["layers"]):
        query, key, value = jnp.einsum("bwd,cdhe->cbwhe", _norm(x), layer["qkv"])
        if cache is not None:
            key = jax.lax.dynamic_update_slice_in_dim(cache[number][0], key, slot, axis=1)
            value = jax.lax.dynamic_update_slice_in_dim(cache[number][1], value, slot, axis=1)
        kept.append((key, value))
        x += jnp.einsum("bwhe,hed->bwd", jax.nn.dot_product_attention(query, key, value, mask=mask), layer["out"])
        x += jax.nn.gelu(_norm(x) @ layer["up"]) @ layer["down"]
    return _norm(x) @ params["tokens"].T, kept


def logits(params: Params, batch: Batch) -> Array:
    """Return [B, W, vocab_size]: at each index, the scores for `batch.targets` at that index."""
    return _run(params, batch.tokens, batch.positions, batch.mask.dense())[0]


def loss(params: Params, batch: Batch) -> Array:
    """Return the weighted mean cross-entropy. Nothing is shifted: the batch's targets are aligned."""
    scores = logits(params, batch)
    chosen = jnp.take_along_axis(scores, batch.targets[..., None], axis=-1)[..., 0]
    total = batch.weights.sum()
    return (batch.weights * (jax.nn.logsumexp(scores, axis=-1) - chosen)).sum() / jnp.where(total > 0, total, 1)


def empty_cache(params: Params, rows: int, slots: int) -> Cache:
    """Return room for `slots` keys and values in each row and layer."""
    shapes = [(rows, slots, *layer["qkv"].shape[2:]) for layer in params["layers"]]
    return [(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32)) for shape in shapes]


def cached_logits(params: Params, cache: Cache, inputs: generate.ModelInputs) -> tuple[Array, Cache]:
    """Run the tokens of `inputs` after those in the cache. This is the model that `generate.decode` takes."""
    return _run(params, inputs.tokens, inputs.positions, inputs.visible, cache, inputs.slot)


@jax.jit
def decode(params: Params, batch: Batch) -> generate.Decoding:
    """Fill the blanks of a batch of prompts with the likeliest tokens."""
    state = generate.Decoding.start(batch)
    cache = empty_cache(params, len(batch), state.slots)
    return generate.decode(functools.partial(cached_logits, params), cache, state)
