"""Random draws as integer arithmetic on threefry bits, the same on NumPy and JAX arrays.

`jax.random` keeps no values stable across releases or flags, and floats differ between back
ends. Here a draw has an address (key, row, purpose, counter) and depends on nothing else.
Changing this file changes the batches of every seed.
"""

import zlib
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

AnyArray = Any
"""A NumPy or JAX array. Results come in the library of the arguments."""

CERTAIN = 2**31
"""A probability of 1, as an integer."""
MILLION = 10**6

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def word(value: AnyArray) -> AnyArray:
    """Return an integer or an integer array as uint32."""
    return np.uint32(value) if isinstance(value, int) else value.astype(np.uint32)


def threefry(k0: AnyArray, k1: AnyArray, c0: AnyArray, c1: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Encrypt counter pairs with Threefry-2x32-20 (Salmon et al. 2011), elementwise on uint32."""
    keys = (k0, k1, k0 ^ k1 ^ _PARITY)
    with np.errstate(over="ignore"):  # NumPy scalars warn of the wrap-around that the cipher needs
        x0, x1 = c0 + k0, c1 + k1
        for block in range(5):
            for rotation in _ROTATIONS[block % 2]:
                x0 = x0 + x1
                x1 = x0 ^ ((x1 << np.uint32(rotation)) | (x1 >> np.uint32(32 - rotation)))
            x0 = x0 + keys[(block + 1) % 3]
            x1 = x1 + (keys[(block + 2) % 3] + np.uint32(block + 1))
    return x0, x1


class Stream(NamedTuple):
    """A threefry key, from which any number of draws can be read in any order.

    A purpose is a short name such as "length". Draws of different purposes are independent.

    >>> stream = Stream.from_seed(0).fork("row", 3)
    >>> below(stream.bits("length", np.arange(4)), 100).tolist()
    [81, 56, 45, 22]
    >>> int(below(stream.bits("length", 2), 100))  # a draw does not depend on which others are read
    45
    """

    k0: AnyArray
    k1: AnyArray

    @classmethod
    def from_seed(cls, seed: int) -> "Stream":
        """Return the stream of a seed of up to 64 bits."""
        return cls(np.uint32(seed >> 32), np.uint32(seed & 0xFFFFFFFF))

    def pair(self, purpose: str, counter: AnyArray = 0) -> tuple[AnyArray, AnyArray]:
        """Return two uint32 draws for each 32-bit counter."""
        return threefry(self.k0, self.k1, np.uint32(zlib.crc32(purpose.encode())), word(counter))

    def bits(self, purpose: str, counter: AnyArray = 0) -> AnyArray:
        """Return one uint32 draw for each 32-bit counter."""
        return self.pair(purpose, counter)[0]

    def fork(self, purpose: str, counter: AnyArray = 0) -> "Stream":
        """Return an independent stream for each 32-bit counter, such as a row's index."""
        return Stream(*self.pair(purpose, counter))


def below(bits: AnyArray, bound: AnyArray) -> AnyArray:
    """Turn draws into int32 values in [0, bound): the high word of `bits * bound`.

    The product is taken in 16-bit halves, because JAX has no 64-bit integers by default.

    >>> below(np.array([0, 2**31, 2**32 - 1], np.uint32), 10).tolist()
    [0, 5, 9]
    """
    bound = word(bound)
    a, b, c, d = bits >> 16, bits & 0xFFFF, bound >> 16, bound & 0xFFFF
    middle = a * d + (b * d >> 16)
    return (a * c + (middle >> 16) + ((b * c + (middle & 0xFFFF)) >> 16)).astype(np.int32)


def in_units(value: AnyArray, unit: int) -> AnyArray:
    """Return `round(value * unit)` as uint32. No step rounds a float, so every back end gives the same."""
    value = value.astype(np.float32)
    whole = value.astype(np.uint32)
    fraction = ((value - whole.astype(np.float32)) * np.float32(2**31)).astype(np.uint32) << 1
    return whole * np.uint32(unit) + word(below(fraction, 2 * unit) + 1 >> 1)


def times_millionths(millionths: AnyArray, counts: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return `divmod(millionths * counts, MILLION)` in uint32, for a product under 4 * 10**12."""
    low = millionths % 1000 * counts
    thousands = millionths // 1000 * counts + low // 1000
    return thousands // 1000, thousands % 1000 * 1000 + low % 1000


def threshold(probability: AnyArray) -> AnyArray:
    """Return `round(probability * CERTAIN)` as uint32.

    An array may be traced. It is clipped to [0, 1], and NaN counts as 0. A float32 that stands for a number of up
    to six decimals gives just what that number gives.
    """
    if isinstance(probability, Real):
        return np.uint32(round(float(probability) * CERTAIN))
    xp = probability.__array_namespace__()
    probability = xp.where(probability > 0, xp.minimum(probability.astype(np.float32), np.float32(1)), np.float32(0))
    binary, millionths = xp.round(probability * np.float32(CERTAIN)).astype(np.uint32), in_units(probability, MILLION)
    whole, rest = times_millionths(millionths, np.uint32(CERTAIN % MILLION))
    decimal = millionths * np.uint32(CERTAIN // MILLION) + whole + word(rest >= MILLION // 2)
    return xp.where(xp.maximum(binary, decimal) - xp.minimum(binary, decimal) <= (binary >> 23) + 1, decimal, binary)


def chance(bits: AnyArray, probability: AnyArray) -> AnyArray:
    """Turn draws into bools that are true with `probability`, which may be traced.

    >>> chance(np.array([0, 2**31, 2**32 - 1], np.uint32), 0.75).tolist()
    [True, True, False]
    """
    return (bits >> 1) < threshold(probability)


def bounds_of(weights: Sequence[float]) -> list[int]:
    """Return the `threshold` at which each of `weights` after the first begins."""
    return [round(share * CERTAIN) for share in np.cumsum(weights)[:-1] / np.sum(weights)]


def pick(bits: AnyArray, weights: Sequence[float]) -> AnyArray:
    """Turn draws into int32 indices in proportion to a few dozen static `weights` at most."""
    index = (bits & 0).astype(np.int32)
    for bound in bounds_of(weights):
        if bound == 0:
            index = index + 1
        elif bound < CERTAIN:
            index = index + ~((bits >> 1) < np.uint32(bound))
    return index
