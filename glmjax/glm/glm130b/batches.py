"""What the batches of text rows and of multi-task rows share."""

import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.device.arithmetic import row_weights
from glmjax.device.examples import ExampleLayout, two_rows
from glmjax.device.tables import iota
from glmjax.glm.glm130b.config import Config


def batch_of(
    config: Config,
    row: ExampleLayout,
    separators: Array,
    *,
    tokens: Array,
    targets: Array,
    scored: Array,
    count: Array,
    positions: tuple[Array, Array],
    objective: Array,
    status: Array,
    text_length: Array,
) -> Batch:
    """Clear the padding of one row, and add its mask and its weights, which total `seq_length` in every row.

    Args:
        row: The row's samples, end to end.
        separators: The length of each sample's Part A.
        scored, count: Which tokens have a loss, and how many they are.
        positions: The position and the block position. Only "2d" keeps the second.
        text_length: How much text the samples took.
    """
    real, spare = iota(row.width) < row.length, (0, config.max_samples - len(separators))
    position, block_position = (real * each for each in positions)
    return Batch(
        tokens=real * tokens,
        targets=real * targets,
        weights=row_weights(real & scored, count, jnp.int32(row.width), mixed=True),
        positions=two_rows(position, block_position) if config.positions == "2d" else position,
        mask=Mask.of_row(row.width, row.length, row.start, row.spread(row.starts + separators)),
        lengths=row.length,
        status=status,
        objective=objective,
        config=config,
        extras={
            "input_lengths": text_length,
            "sample_lengths": jnp.pad(row.lengths, spare),
            "separators": jnp.pad(separators, spare),
        },
    )
