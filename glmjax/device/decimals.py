"""Arithmetic on traced ratios, in integers that give what Python gives for the same decimal number.

A float32 is not the number that was written: 0.35 becomes 0.34999999, which would blank 6 tokens of 20 and not 7.
So a ratio is first rounded to millionths, and a mean length to thousandths.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.core.draws import MILLION, below, in_units, times_millionths
from glmjax.device.fusion import materialize
from glmjax.device.tables import iota


def _float_error(millionths: Array, exact: Array) -> Array:
    """Return -1, 0 or 1: how float64 misses a product with a ratio that is exactly the whole number `exact`.

    Python's `0.29 * 100` is just under 29. That happens if the ratio's own rounding error, scaled up to the
    product, exceeds half the distance between floats there.
    """
    mantissa = millionths << lax.clz(millionths) - (32 - MILLION.bit_length())
    mantissa = jnp.where(mantissa < MILLION, mantissa << 1, mantissa)  # from 1 to 2, in millionths
    dropped = times_millionths(mantissa, np.uint32(2**52 % MILLION))[1].astype(jnp.int32)
    down = dropped < MILLION // 2
    error = jnp.where(down, dropped, MILLION - dropped)
    to_power_of_two = np.uint32(2**31) - (exact << lax.clz(exact - down) - 1)
    missed = (below(to_power_of_two, 8 * error) < 4 * error - mantissa.astype(jnp.int32)) & (exact > 0)
    return missed * jnp.where(down, np.int32(-1), np.int32(1))


@jax.jit
def floor_times(ratio: Array, counts: Array) -> Array:
    """Return `int(ratio * count)` for a ratio up to 1 and counts up to 2**21."""
    millionths = materialize(in_units(ratio, MILLION))
    whole, rest = times_millionths(millionths, counts.astype(jnp.uint32))
    return materialize(whole.astype(jnp.int32) - ((rest == 0) & (_float_error(millionths, whole) < 0)))


def round_times(millionths: Array, counts: Array) -> Array:
    """Return `round(ratio * count)` for a ratio up to 1 and counts up to 2**20."""
    halves, rest = times_millionths(millionths, 2 * counts.astype(jnp.uint32))
    error = _float_error(millionths, halves)
    rises = (rest > 0) | (error > 0) | (error == 0) & (halves & 2 > 0)
    return materialize((halves + rises >> 1).astype(jnp.int32))


def round_over(counts: Array, mean: Array) -> Array:
    """Return `round(count / mean)` for a mean of at least 1. An exact half goes to the even number."""
    scaled, thousandths = counts.astype(jnp.uint32) * 2000, in_units(mean, 1000)
    halves = scaled // thousandths
    return materialize((halves + ((halves * thousandths < scaled) | (halves & 2 > 0)) >> 1).astype(jnp.int32))


def _fraction(a: Array, b: Array) -> Array:
    """Return `min(a / b, 1)` in units of 2**-31, by long division of numbers below 2**21."""
    digits, rest = jnp.zeros_like(a + b), jnp.minimum(a, b)
    for bits in (11, 10, 10):
        digits, rest = (digits << bits) + (rest << bits) // b, (rest << bits) % b
    return digits


def poisson_weights(mean: Array, count: int) -> Array:
    """Return uint32 weights for `pick` of the lengths 1 to `count` under a Poisson distribution.

    Each length is `mean / length` times as likely as the one before. So the likeliest gets a fixed weight, and the
    others a running product of factors below 1, outwards from it.
    """
    mean, lengths = in_units(mean, 1000), (iota(count).astype(jnp.uint32) + 1) * 1000
    one = np.uint32(2**31)
    # The first row runs up from the shortest length, and the second down from the longest.
    above, beneath = jnp.where(lengths > 1000, mean, lengths), (lengths + 1000)[::-1]
    beneath = jnp.where(iota(count) == 0, mean, beneath)
    products = _fraction(jnp.stack([above, beneath]), jnp.stack([lengths, jnp.broadcast_to(mean, (count,))]))

    def times(a: Array, b: Array) -> Array:
        return materialize(jnp.where(a == one, b, below(a << 1, b).astype(jnp.uint32)))

    products = materialize(products)
    for step in range((count - 1).bit_length()):
        products = times(products, lax.pad(products, one, [(0, 0, 0), (2**step, -(2**step), 0)]))
    most = int(math.sqrt(2 * math.pi * count)) + 2  # the weights total less than this times the largest
    return materialize(jnp.minimum(products[0], products[1, ::-1]) >> most.bit_length())
