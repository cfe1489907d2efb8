"""Hashes of a batch's values, the same on every machine, back end and sharding."""

import dataclasses
import hashlib
import zlib
from collections.abc import Mapping

import jax
import numpy as np

from glmjax.core.batch import BaseBatch


def fields(batch: BaseBatch) -> dict[str, np.ndarray]:
    """Return a batch's arrays under names such as "tokens" and "mask.stop", as little-endian bytes in C order.

    `source` is left out: it says where rows came from, and a model gets the same whatever their source is called.
    """
    named = {}
    for path, leaf in jax.tree.leaves_with_path(jax.device_get(dataclasses.replace(batch, source=None))):
        array = np.asarray(leaf)
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        named[name] = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return named


def hash_fields(arrays: Mapping[str, np.ndarray]) -> str:
    """Hash the name, dtype, shape and values of each array."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {layout(array)}\n".encode())
        digest.update(array.data)
    return digest.hexdigest()[:16]


def layout(array: np.ndarray) -> str:
    """Spell an array's dtype and shape, as in "int32[8, 128]"."""
    return f"{array.dtype.name}{list(array.shape)}"


def fingerprint(batch: BaseBatch) -> str:
    """Return 16 hexadecimal digits that stand for every array of a batch but `source`, or of several batches stacked.

    >>> import glmjax
    >>> fingerprint(glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 13]])))
    'e8bca26bcfc4c74d'
    """
    if not isinstance(batch, BaseBatch):
        raise TypeError(f"batch must be the result of collate, got {batch!r:.80}")
    return hash_fields(fields(batch))


def row_checksums(array: np.ndarray) -> np.ndarray:
    """Return the CRC-32 of each row. They only locate a difference that the hash has found."""
    return np.fromiter((zlib.crc32(row.data) for row in array.reshape(len(array), -1)), "<u4", len(array))
