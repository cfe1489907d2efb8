"""Puts rows of several readers, whose arrays may differ in width, into one batch."""

from collections.abc import Iterable

import jax
import numpy as np

from glmjax.core.packed import Packed
from glmjax.core.rows import BaseRows, Rows


def merge(filler: BaseRows, count: int, parts: Iterable[tuple[np.ndarray, BaseRows]]) -> BaseRows:
    """Return `count` rows as wide as `filler`, with each part in the rows that it names."""
    merged = jax.tree.map(lambda leaf: leaf.repeat(count, 0), filler)
    for rows, part in parts:
        for whole, leaf in zip(jax.tree.leaves(merged), jax.tree.leaves(_with_fields_of(part, merged)), strict=True):
            whole[(rows, *map(slice, leaf.shape[1:]))] = leaf
    return merged


def layout(rows: BaseRows) -> tuple[object, ...]:
    """Return what rows must share to be of one type and width."""
    leaves, structure = jax.tree.flatten(rows)
    return structure, [(leaf.shape[1:], leaf.dtype) for leaf in leaves]


def _with_fields_of(rows: BaseRows, other: BaseRows) -> BaseRows:
    """Give rows a loss mask, or a count of removed ids, if the others have one."""
    if isinstance(rows, Packed) and isinstance(other, Packed) and hasattr(rows.examples, "removed"):
        return rows.replace(examples=_with_fields_of(rows.examples, other.examples))
    if getattr(rows, "removed", 0) is None and getattr(other, "removed", None) is not None:
        return rows.replace(removed=np.zeros_like(rows.index))
    if isinstance(rows, Rows) and rows.loss_mask is None and getattr(other, "loss_mask", None) is not None:
        return rows.replace(loss_mask=np.ones(rows.tokens.shape, bool))
    return rows


def _marks(special: BaseRows, rows: BaseRows) -> bool:
    """Say whether `special` has a subclass of the type of `rows` that adds no field."""
    return type(rows) in type(special).__mro__[1:] and vars(special).keys() == vars(rows).keys()


def widest_filler(samples: list[BaseRows]) -> BaseRows:
    """Return a filler row of the most special type among the sources' rows, as wide in every array as the widest."""
    special = max(samples, key=lambda rows: len(type(rows).__mro__))
    samples = [special.replace(**vars(rows)) if _marks(special, rows) else rows for rows in samples]
    fullest = max(samples, key=lambda rows: len(jax.tree.leaves(rows)))
    samples = [_with_fields_of(rows, fullest) for rows in samples]
    for number, rows in enumerate(samples):
        if len({jax.tree.structure(rows), jax.tree.structure(samples[0])}) > 1:
            raise ValueError(
                f"the sources of a Mixture must give the same kind of rows, but source {number} and source 0 differ; "
                "load them all with one config"
            )
    return jax.tree.map(_widest, *samples)


def _widest(*leaves: np.ndarray) -> np.ndarray:
    shape, largest = np.max([leaf.shape for leaf in leaves], 0), max(leaves, key=np.size)
    return np.pad(largest, [(0, more) for more in shape - largest.shape], mode="edge")
