"""`collate`: the one entry to every recipe."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from glmjax.core.batch import AnyBatch
from glmjax.core.config import BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.mapping import Key, checked_key, map_rows
from glmjax.core.mask import Mask
from glmjax.core.recipe import Recipe, recipe_of
from glmjax.core.rows import BaseRows
from glmjax.core.traced import Ratio


def check_rows(recipe: Recipe[BaseConfig], rows: BaseRows) -> None:
    """Refuse rows of a type that the recipe does not read."""
    if not isinstance(rows, recipe.row_types):
        wanted = " or ".join(kind.__name__ for kind in recipe.row_types)
        raise TypeError(f"this recipe reads {wanted}, but rows is a {type(rows).__name__}; see its from_lists")


@functools.cache
def _builder(recipe: type[Recipe[BaseConfig]]) -> Callable[[BaseConfig, BaseRows, Stream], AnyBatch]:
    """Return one function for each recipe, so that it compiles once, and again if a notebook defines it anew."""

    def build(config: BaseConfig, row: BaseRows, stream: Stream) -> AnyBatch:
        return dataclasses.replace(_checked(recipe, recipe(config).build(row, stream)), source=row.source_index)

    return build


def _checked(recipe: type[Recipe[BaseConfig]], row: AnyBatch) -> AnyBatch:
    """Refuse a built row whose arrays do not fit each other. This runs once, while compiling."""
    if not (isinstance(row, AnyBatch) and isinstance(row.mask, Mask)):
        raise TypeError(f"{recipe.__name__}.build must return a Batch whose mask is a Mask, got {row!r:.80}")
    width = jnp.shape(row.tokens)[-1:]
    shapes = dict.fromkeys(("tokens", "targets", "weights"), width) | dict.fromkeys(
        ("lengths", "status", "objective"), ()
    )
    shapes["positions"] = (2, *width) if jnp.ndim(row.positions) == 2 else width
    for name, shape in shapes.items():
        array, kind = jax.typeof(getattr(row, name)), jnp.generic if name == "weights" else jnp.integer
        if array.shape != shape or not jnp.issubdtype(array.dtype, kind):
            raise TypeError(
                f"{recipe.__name__}.build must give {name} the shape {list(shape)} for one row, "
                f"and all but weights as integers, got {array.dtype}{list(array.shape)}"
            )
    return row


def collate(config: BaseConfig, rows: BaseRows, key: Key | None = None, **ratios: Ratio) -> AnyBatch:
    """Build a training batch. A pure function: call it eagerly, or in `jit`, `scan` or a sharded step.

    Args:
        config: A recipe's config, such as `glm.preset("base")`.
        rows: What the recipe reads: `Rows`, `Pairs`, or the result of `pack`.
        key: For recipes that draw blanks: a threefry `jax.random.key`, or its uint32[2] data
            as the `Loader` gives it.
        ratios: Values for options in `config.traceable`, such as `bert_ratio`. They may be traced, and new ones
            compile nothing. One that does not fit the config is refused or, if traced, gives `Status.BAD_RATIO`.

    Returns:
        A `Batch`, or a `Seq2SeqBatch` for an encoder-decoder recipe.

    >>> import glmjax
    >>> batch = collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 9, 13, 14]]))
    >>> batch.targets.tolist(), batch.positions.tolist()
    ([[12, 9, 13, 14]], [[0, 1, 2, 0]])
    """
    recipe = recipe_of(config)
    check_rows(recipe, rows)
    return map_rows(_builder(type(recipe)), config, rows, checked_key(key) if recipe.random else None, ratios=ratios)
