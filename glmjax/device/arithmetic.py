"""Draws, shares and quotients in integers, so that every back end gives the same bits."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.core.draws import AnyArray, Stream, below, threshold
from glmjax.device.decimals import floor_times
from glmjax.device.fusion import materialize
from glmjax.device.tables import iota, narrow, running_sum, sum_last_axis, take


def share_table(ratio: float | Array, most: int) -> AnyArray:
    """Return `int(ratio * count)` as float64 gives it, for the counts from 0 to `most`, without device floats."""
    if isinstance(ratio, Array):
        return floor_times(ratio, iota(most + 1))
    return (ratio * np.arange(most + 1)).astype(np.int32)


def share_of(ratio: float | Array, counts: Array, most: int) -> Array:
    """Return the entries of `share_table` for `counts`."""
    return take(jnp.asarray(share_table(ratio, most)), counts)


def pick_traced(bits: Array, weights: Array) -> Array:
    """Do what `pick` does, with traced integer `weights` that total at most 2**31."""
    reached = running_sum(weights).astype(jnp.uint32)
    drawn = materialize(below(bits, reached[-1]).astype(jnp.uint32))
    return sum_last_axis((drawn[..., None] >= jnp.expand_dims(reached, range(drawn.ndim))).astype(jnp.int32))


def short_threshold(*probabilities: AnyArray) -> AnyArray:
    """Return `round(sum(probabilities) * 2**16)`, for draws of 16 bits. Any of them may be traced."""
    if not any(isinstance(each, Array) for each in probabilities):
        return round(sum(probabilities) * 2**16)
    return materialize(sum(map(threshold, probabilities)) + 2**14 >> 15)


def quotient(a: Array | int, b: Array) -> Array:
    """Divide integers below 2**21 into a float32 of 22 bits. Long division gives the same bits on a GPU."""
    a, b = jnp.asarray(a, jnp.uint32), b.astype(jnp.uint32)
    exponent = (127 - 22 + lax.clz(b) - lax.clz(a)).astype(jnp.uint32)
    a, b = a << lax.clz(a) >> 11, b << lax.clz(b) >> 11
    digits = (a << 11) // b << 11 | ((a << 11) % b << 11) // b
    return digits.astype(jnp.float32) * lax.bitcast_convert_type(exponent << 23, jnp.float32)


def row_weights(scored: Array, count: Array, length: Array, mixed: bool | Array) -> Array:
    """Weigh a row's `count` scored tokens: 1 each or, if objectives are `mixed`, so that they total its `length`."""
    if isinstance(mixed, Array):
        length, mixed = jnp.where(mixed, length, jnp.maximum(count, 1)), True
    return jnp.where(scored, quotient(length, jnp.maximum(count, 1)) if mixed else np.float32(1), np.float32(0))


def fork(stream: Stream, purpose: str, counter: Array) -> Stream:
    """Return `stream.fork(purpose, counter)`, computed once."""
    return Stream(*map(materialize, stream.fork(purpose, counter)))


def draws(stream: Stream, purpose: str, count: int) -> Array:
    """Return a table of `count` uint32 draws."""
    return materialize(stream.bits(purpose, iota(count)))


def small_draws(stream: Stream, purpose: str, count: int, value: Callable[[Array], Array], bound: int) -> Array:
    """Return `value(draws(stream, purpose, count))` as int32, for values in [0, bound).

    A CPU loop that stores narrow results runs in more lanes. It is fastest if they fill whole vectors of 32 bytes.
    """
    lanes = 32 // np.min_scalar_type(bound - 1).itemsize
    values = value(stream.bits(purpose, iota(count + -count % lanes)))
    return materialize(narrow(values, bound))[:count].astype(jnp.int32)
