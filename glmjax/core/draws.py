"""Random draws as integer arithmetic on threefry bits, the same on NumPy and JAX arrays.

`jax.random` keeps no values stable across releases or flags, and floats differ between back
ends. Here a draw has an address (key, row, purpose, counter) and depends on nothing else.
Changing this file changes the batches of every seed.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

AnyArray = Any
"""A NumPy or JAX array. Results come in the library of the arguments."""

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


def chance(bits: AnyArray, probability: float) -> AnyArray:
    """Turn draws into bools that are true with `probability`.

    >>> chance(np.array([0, 2**31, 2**32 - 1], np.uint32), 0.75).tolist()
    [True, True, False]
    """
    return (bits >> 1) < np.uint32(round(probability * 2**31))


def pick(bits: AnyArray, weights: Sequence[float]) -> AnyArray:
    """Turn draws into int32 indices in proportion to a few dozen static `weights` at most."""
    index = (bits & 0).astype(np.int32)
    for share in np.cumsum(weights)[:-1] / np.sum(weights):
        if round(share * 2**31) == 0:
            index = index + 1
        elif round(share * 2**31) < 2**31:
            index = index + ~chance(bits, share)
    return index
