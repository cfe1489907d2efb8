"""What the rows of the tasks share with those of infilling: the mask, the weights and the extras.

The `extras` of rows to generate from are:

    blanks              [B, K]  the index of each blank in Part A, then -1
    references          [B, R]  the whole target, or for infilling the whole text, padded with eos
    reference_lengths   [B]
    numbers             [B]     each example's number in its source, or -1 for filler
"""

import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.rows import BaseRows
from glmjax.device.examples import ExampleLayout, packed_extras
from glmjax.device.tables import iota
from glmjax.glm.common_row import CommonRow
from glmjax.seq2seq.config import SharedConfig


def generation_extras(
    config: SharedConfig, row: BaseRows, blanks: Array, text: Array, length: Array
) -> dict[str, Array]:
    """Return the extras of a row to generate from, whose reference is `length` tokens of `text`."""
    present, numbers = row.is_example(), getattr(row, "numbers", None)
    length = jnp.where(present, jnp.clip(length, 0, len(text)), 0)
    return {
        "blanks": jnp.where(present, blanks, -1),
        "references": jnp.where(iota(len(text)) < length, text, config.ids.eos),
        "reference_lengths": length,
        "numbers": jnp.where(present, row.index if numbers is None else numbers, -1),
    }


def batch_of(
    config: SharedConfig,
    row: BaseRows,
    layout: ExampleLayout,
    separator: Array | int,
    filled: CommonRow,
    status: Array,
    extras: dict[str, Array] | None = None,
) -> Batch:
    """Finish a row, given the length of each token's Part A. Only rows to generate from have `extras`."""
    scored = (layout.position >= separator) & (iota(layout.width) < layout.length) & config.training
    numbered = packed_extras(row)
    return Batch(
        tokens=filled.tokens,
        targets=filled.targets if config.training else jnp.zeros_like(filled.targets),
        weights=scored.astype(jnp.float32),
        positions=filled.positions,
        mask=Mask.of_row(
            layout.width, layout.length, layout.start, jnp.minimum(layout.start + separator, layout.width)
        ),
        lengths=layout.length,
        status=status,
        objective=jnp.int32(0),
        config=config,
        extras=extras or numbered,
        packed=bool(numbered),
        labelled=config.training,
        for_generation=not config.training,
    )
