"""Sorting and ranking a row's tables: by all pairs while they are short, by a real sort when long."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.device.fusion import materialize
from glmjax.device.tables import ALL_PAIRS, iota, offsets, put, running_sum, sum_last_axis, take


def count_at_most(values: Array, queries: Array, bound: int) -> Array:
    """For each of the `queries`, which lie in [0, bound), count the `values` that do not exceed it."""
    if len(values) <= ALL_PAIRS // 2:
        return sum_last_axis((materialize(values)[None] <= queries[:, None]).astype(jnp.int32))
    return take(running_sum(put(bound, values, jnp.ones_like(values))), queries)


def _order(keys: Array, bound: int) -> Array:
    """Return the stable argsort. One packed operand sorts several times faster than two."""
    shift = (len(keys) - 1).bit_length()
    if bound << shift > 2**32:
        return lax.sort((keys, iota(len(keys))))[1]
    packed = keys.astype(jnp.uint32) << shift | iota(len(keys)).astype(jnp.uint32)
    return (lax.sort(packed, is_stable=False) & (2**shift - 1)).astype(jnp.int32)


@functools.partial(jax.jit, static_argnums=2)
def sum_ahead(values: Array | None, keys: Array, bound: int) -> Array:
    """For each entry, sum the `values` of those that a stable sort by `keys` (below `bound`) puts ahead of it.

    With None for `values`, count them.
    """
    size = len(keys)
    if size <= ALL_PAIRS and bound * size < 2**31:
        keys = materialize(keys * size + iota(size))
        return sum_last_axis(
            jnp.where(keys[None] < keys[:, None], np.int32(1) if values is None else materialize(values)[None], 0)
        )
    order = _order(keys, bound)
    return put(size, order, iota(size) if values is None else offsets(take(materialize(values), order)))


def rank(keys: Array, bound: int) -> Array:
    """Return each entry's place in a stable sort by `keys`, which lie below `bound`."""
    return sum_ahead(None, keys, bound)


def sort(keys: Array, bound: int) -> Array:
    """Sort `keys`, which lie below `bound`."""
    keys = materialize(keys)
    return put(len(keys), rank(keys, bound), keys) if len(keys) <= ALL_PAIRS else lax.sort(keys, is_stable=False)


def is_first(values: Array, bound: int) -> Array:
    """Say which of the `values`, which lie below `bound`, do not repeat an earlier one."""
    index = iota(len(values))
    if len(values) <= ALL_PAIRS // 2:
        return (
            sum_last_axis(((values[None] == values[:, None]) & (index[None] < index[:, None])).astype(jnp.int32)) == 0
        )
    return take(jnp.full(bound, len(values), jnp.int32).at[values].min(index, mode="drop"), values) == index
