"""Finds ids outside a config's vocabulary. Those on the host are refused, and compiled code flags the others."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.core.rows import BaseRows


class StrayId(NamedTuple):
    """An id outside the vocabulary, and the row that holds it."""

    row: int
    id: int


def on_host(rows: BaseRows) -> bool:
    """Say whether the ids are NumPy's int32, which can be read at once and without waiting for a device."""
    return all(
        type(ids) is np.ndarray and ids.dtype == np.int32 and type(lengths) is np.ndarray
        for ids, lengths in rows.id_fields()
    )


def first_outside(rows: BaseRows, bound: int) -> StrayId | None:
    """Return the first id that is negative or at least `bound`. What lies past a row's length does not count.

    >>> from glmjax import Rows
    >>> first_outside(Rows.from_array([[1, 99], [2, 70]], [1, 2]), 50)
    StrayId(row=1, id=70)
    """
    for ids, lengths in rows.id_fields():
        unsigned = np.asarray(ids, np.int32).view(np.uint32)  # so that one pass finds negative ids too
        if unsigned.max(initial=0) >= bound:
            places = np.argwhere((unsigned >= bound) & (np.arange(ids.shape[-1]) < lengths[..., None]))
            if len(places):
                return StrayId(int(places[0, 0]), int(ids[tuple(places[0])]))
    return None


def any_outside(row: BaseRows, bound: int) -> Array:
    """From inside a row's function, say whether it has an id that `first_outside` would find."""
    found, zero = jnp.zeros((), bool), np.int32(0)
    for ids, lengths in row.id_fields():
        real = lax.broadcasted_iota(jnp.int32, ids.shape, ids.ndim - 1) < lengths[..., None]
        text = jnp.where(real, ids.astype(jnp.int32), zero)
        # XLA's CPU compiler splits a plain maximum into several passes, but keeps one of two results in one loop.
        low, high = lax.reduce((text, text), (zero, zero), _extremes, range(text.ndim))
        found |= (low < 0) | (high >= bound)
    return found


def _extremes(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    return lax.min(one[0], other[0]), lax.max(one[1], other[1])


def outside_error(place: str, id_: int, bound: int) -> ValueError:
    """Return the refusal of an id that `place` holds."""
    return ValueError(
        f"{place} has the id {id_}, outside the config's vocab_size={bound}; give the preset the tokenizer that made "
        "the ids (tokenizer=, or --tokenizer), or else your model's special ids and size"
    )
