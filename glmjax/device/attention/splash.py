"""Splash attention, the TPU kernel, on packed prefix rows with no square mask.

Splash takes a static mask and segment ids. Neither can say where a row's prefix ends, so causal
queries take their result from a causal pass, and two-way queries from a full one.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from glmjax.core import checks
from glmjax.core.batch import BaseBatch
from glmjax.core.mask import Mask
from glmjax.device.attention.forms import Part, check_unshared, mask_without_memory
from glmjax.device.attention.varying import unchecked, vary_alike
from glmjax.device.tables import iota, take

_LANES = 128
_UNSEEN = -1


def splash_attention(
    query: Float[Array, "batch queries heads dim"],
    key: Float[Array, "batch keys key_heads dim"],
    value: Float[Array, "batch keys key_heads dim"],
    batch: BaseBatch,
    part: Part = "decoder",
    *,
    scale: float | None = None,
    block_size: int = 128,
    interpret: bool = False,
) -> Float[Array, "batch queries heads dim"]:
    """Attend under a batch's mask, with the shapes and default scale of `jax.nn.dot_product_attention`.

    It works under `jit`, `grad` and `shard_map`, and at any width. Results at padding are finite but arbitrary.

    Args:
        block_size: The side of the kernel's tiles, a multiple of 128.
        interpret: Run the kernel slowly on any back end, for tests.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 9, 13, 14]]))
    >>> ones, value = jnp.ones((1, 4, 1, 1)), jnp.arange(4.0).reshape(1, 4, 1, 1)
    >>> splash_attention(ones, ones, value, batch, interpret=True).ravel().tolist()  # the mean of what each sees
    [0.0, 0.5, 1.0, 3.0]
    """
    mask = mask_without_memory(batch, part)
    check_unshared(mask, "splash_attention")
    if checks.integer("block_size", block_size, _LANES) % _LANES:
        raise ValueError(f"block_size must be a multiple of {_LANES}, got {block_size}")
    rows, queries = mask.start.shape
    for name, array, width in (("query", query, queries), ("key", key, mask.keys), ("value", value, mask.keys)):
        if array.ndim != 4 or array.shape[:2] != (rows, width):
            raise ValueError(f"{name} must have the shape [{rows}, {width}, heads, dim], got {list(array.shape)}")
    query = query * (query.shape[-1] ** -0.5 if scale is None else scale)
    query, key, value, mask = vary_alike((query, key, value, mask))
    return _attend(query, key, value, mask, part == "cross", block_size, checks.flag("interpret", interpret))


@jax.vmap
def _causal_fits(mask: Mask) -> Array:
    """Mark the causal queries whose keys all have the same `start`, so that it can serve as a segment id."""
    query = iota(mask.keys)
    opens = (query == 0) | (mask.start != jnp.roll(mask.start, 1))
    return (mask.stop == query + 1) & (lax.cummax(jnp.where(opens, query, 0)) == mask.start)


@jax.vmap
def _range_ids(mask: Mask, wanted: Array) -> tuple[Array, Array]:
    """Give each key the start of the `wanted` queries' range that holds it. Mark the queries it suits."""
    key = iota(mask.keys)
    stops = jnp.zeros_like(key).at[mask.start].max(jnp.where(wanted, mask.stop, 0))
    starts = lax.cummax(jnp.where(stops > 0, key, _UNSEEN))
    ids = jnp.where(key < take(stops, starts), starts, _UNSEEN)
    return ids, (take(stops, mask.start) == mask.stop) & (take(ids, mask.stop - 1) == mask.start)


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _attend(query: Array, key: Array, value: Array, mask: Mask, cross: bool, block: int, interpret: bool) -> Array:
    def run(result: Array, wanted: Array, causal: bool, query_ids: Array, key_ids: Array) -> Array:
        def update() -> Array:
            kernel = functools.partial(_kernel, causal=causal, block=block, interpret=interpret)
            fresh = unchecked(kernel, query, key, value, query_ids, key_ids)
            return jnp.where(wanted[..., None, None], fresh, result)

        return lax.cond(wanted.any(), update, lambda: result)

    def run_by_class(result: Array, wanted: Array, causal: bool, key_ids: Array) -> Array:
        if mask.prompt is None:
            return run(result, wanted, causal, mask.start, key_ids)
        confined = mask.confined(mask.prompt)
        result = run(result, wanted & ~confined, causal, mask.start, key_ids)
        return run(result, wanted & confined, causal, 2 * mask.start + mask.prompt, 2 * key_ids + mask.prompt)

    # A query that sees a single key needs no kernel. That covers padding.
    single = mask.stop == mask.start + 1
    own = jax.vmap(take)(value, mask.start).repeat(query.shape[2] // value.shape[2], axis=2)
    # Ranges that no recipe makes, such as a sliding window, stay NaN and so cannot pass for right.
    result = jnp.where(single[..., None, None], own.astype(query.dtype), jnp.nan)
    left = ~single
    if not cross:
        causal = left & _causal_fits(mask)
        # The last query of a two-way range suits both passes. If no other query is causal, skip that pass.
        causal &= (causal & (mask.stop != jnp.roll(mask.stop, 1, 1))).any()
        result = run_by_class(result, causal, True, mask.start)
        left &= ~causal
    key_ids, fits = _range_ids(mask, left)
    return run_by_class(result, left & fits, False, key_ids)


def _kernel(
    query: Array, key: Array, value: Array, query_ids: Array, key_ids: Array, causal: bool, block: int, interpret: bool
) -> Array:
    from jax.experimental.pallas.ops.tpu import splash_attention as splash  # slow to import

    def whole_blocks(array: Array, fill: int = 0) -> Array:
        widths = [(0, -size % block if axis == 1 else 0) for axis, size in enumerate(array.shape)]
        return jnp.pad(array, widths, constant_values=fill)

    arrays = [whole_blocks(array).swapaxes(1, 2) for array in (query, key, value)]
    shape = (arrays[0].shape[2], arrays[1].shape[2])
    static = splash.CausalMask(shape) if causal else splash.FullMask(shape)
    sizes = ("q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute", "q_dq", "kv_dq")
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([static] * query.shape[2]),
        block_sizes=splash.BlockSizes(**{f"block_{name}": block for name in sizes}),  # type: ignore[arg-type]
        interpret=interpret,
    )
    ids = splash.SegmentIds(whole_blocks(query_ids, _UNSEEN), whole_blocks(key_ids, _UNSEEN))
    return jax.vmap(kernel)(*arrays, ids).swapaxes(1, 2)[:, : query.shape[1]]
