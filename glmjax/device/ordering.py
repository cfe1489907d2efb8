"""Sorting and ranking a row's tables: by all pairs while they are short, by a real sort when long."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmjax.device.fusion import materialize
from glmjax.device.tables import ALL_PAIRS, iota, offsets, put, running_sum, sum_last_axis, take

_FEW_SUMS = 64
"""Up to this size, summing over all pairs beats counting over them and then summing in order."""


def _comparable(values: Array, bound: int) -> Array:
    """Return `values` in [0, bound) in the same order, as int16 if they fit. Signed ones compare fastest."""
    return materialize((values - 2**15).astype(jnp.int16) if bound <= 2**16 else values)


def _count_below(values: Array, queries: Array) -> Array:
    """For each of the `queries`, count the smaller `values` by comparing all pairs."""
    return sum_last_axis((values[None] < queries[:, None]).astype(values.dtype)).astype(jnp.int32)


def _distinct(keys: Array, bound: int, ties: Array | int) -> Array:
    """Return comparable keys that order equal `keys` by `ties`, which are indices."""
    return _comparable(keys * len(keys) + ties, bound * len(keys))


def _has_few_pairs(keys: Array, bound: int) -> bool:
    return len(keys) <= ALL_PAIRS and bound * len(keys) < 2**31


def count_at_most(values: Array, queries: Array, bound: int) -> Array:
    """For each of the `queries`, which lie in [0, bound), count the `values` that do not exceed it."""
    if len(values) > ALL_PAIRS // 2:
        return take(running_sum(put(bound, values, jnp.ones_like(values))), queries)
    if len(queries) <= 32:  # too few to fill the lanes of int16
        return _count_below(materialize(values), queries + 1)
    return _count_below(_comparable(jnp.clip(values, 0, bound), bound + 1), _comparable(queries + 1, bound + 1))


def _order(keys: Array, bound: int) -> Array:
    """Return the stable argsort. One packed operand sorts several times faster than two."""
    shift = (len(keys) - 1).bit_length()
    if bound << shift > 2**32:
        return lax.sort((keys, iota(len(keys))))[1]
    packed = keys.astype(jnp.uint32) << shift | iota(len(keys)).astype(jnp.uint32)
    return (lax.sort(packed, is_stable=False) & (2**shift - 1)).astype(jnp.int32)


@functools.partial(jax.jit, static_argnums=1)
def rank(keys: Array, bound: int) -> Array:
    """Return each entry's place in a stable sort by `keys`, which lie below `bound`."""
    if not _has_few_pairs(keys, bound):
        return put(len(keys), _order(keys, bound), iota(len(keys)))
    keys = _distinct(keys, bound, iota(len(keys)))
    return _count_below(keys, keys)


@functools.partial(jax.jit, static_argnums=2)
def sum_ahead(values: Array, keys: Array, bound: int) -> Array:
    """For each entry, sum the `values` of those that a stable sort by `keys` (below `bound`) puts ahead of it."""
    size, values = len(keys), materialize(values)
    if not _has_few_pairs(keys, bound):
        order = _order(keys, bound)
        return put(size, order, offsets(take(values, order)))
    if size > _FEW_SUMS:
        places = rank(keys, bound)
        return take(materialize(offsets(put(size, places, values))), places)
    keys = _distinct(keys, bound, iota(size))
    return sum_last_axis(jnp.where(keys[None] < keys[:, None], values[None], 0))


def sort(keys: Array, bound: int) -> Array:
    """Sort `keys`, which lie below `bound`."""
    keys = materialize(keys)
    if len(keys) > ALL_PAIRS:
        return lax.sort(keys, is_stable=False)
    return put(len(keys), rank(keys, bound), keys)


def is_first(values: Array, bound: int) -> Array:
    """Say which of the `values`, which lie below `bound`, do not repeat an earlier one."""
    index = iota(len(values))
    if not _has_few_pairs(values, bound):
        return take(jnp.full(bound, len(values), jnp.int32).at[values].min(index, mode="drop"), values) == index
    # The first of equal values keeps its rank if it is given the lowest index.
    return rank(values, bound) == _count_below(_distinct(values, bound, index), _distinct(values, bound, 0))
