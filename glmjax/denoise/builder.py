"""T5's, UL2's and fill-in-the-middle's denoising: `sampler` draws a row's blanks, `layout` builds the row."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import Stream
from glmjax.core.rows import Rows, as_int32
from glmjax.core.status import Status
from glmjax.denoise.config import Config
from glmjax.denoise.layout import Layout
from glmjax.denoise.sampler import Noise, sample_row
from glmjax.device.arithmetic import fork
from glmjax.device.blanks import text_length
from glmjax.device.tables import previous, put, running_sum, total


def build(config: Config, row: Rows, key: Stream) -> AnyBatch:
    """Draw one row's blanks, and lay it out."""
    stream = fork(key, "row", row.index)
    return Layout(
        config, row, *sample_row(config, row.tokens, text_length(row, config.row_length, "config.row_length"), stream)
    ).batch()


def blank(config: Config, row: Rows, starts: Array, lengths: Array) -> AnyBatch:
    """From inside a `recipe` of your own, build one row with sentinels for the spans [start, start + length).

    Spans go from left to right, and those of length 0 are skipped. If they overlap, leave the row, outnumber
    the sentinels or overflow the config's widths, the row is empty and has `Status.BAD_LENGTH`.
    """
    starts, lengths = as_int32("starts", jnp.asarray(starts), 1), as_int32("lengths", jnp.asarray(lengths), 1)
    if starts.shape != lengths.shape or not len(starts):
        raise ValueError(f"starts and lengths must have the same size, at least 1, got {len(starts)}, {len(lengths)}")
    if [each.kind for each in config.denoisers] != ["spans"]:
        raise ValueError(f"blank needs a config with one denoiser of spans, got {', '.join(config.objectives)}")
    length, used, objective = (
        text_length(row, config.row_length, "config.row_length"),
        lengths != 0,
        jnp.zeros((), jnp.int32),
    )
    slot, count = jnp.where(used, running_sum(used) - 1, len(used)), total(used)
    starts, lengths = put(len(used), slot, starts), put(len(used), slot, lengths)
    outside = (lengths < 0) | (starts < previous(starts + lengths)) | (lengths > length - starts)
    bad = (outside & (lengths != 0)).any() | (count > len(config.sentinel_ids))
    bad |= ~Layout(config, row, objective, Noise.whole(length, starts, lengths, count)).fits
    bad &= length > 0
    keep = ~bad & (length > 0)
    kept = dataclasses.replace(row, lengths=row.lengths * ~bad)
    batch = Layout(config, kept, objective, Noise.whole(length * keep, starts, lengths, count * keep)).batch()
    return dataclasses.replace(batch, status=jnp.where(bad, int(Status.BAD_LENGTH | Status.NO_LOSS), batch.status))
