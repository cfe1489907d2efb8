"""T5's, UL2's and fill-in-the-middle's denoising: `sampler` draws a row's blanks, `layout` builds the row."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import Stream
from glmjax.core.rows import Rows, as_int32
from glmjax.core.status import Status
from glmjax.denoise.config import Config
from glmjax.denoise.layout import NoisedRow
from glmjax.denoise.sampler import Noise, sample_row
from glmjax.device.arithmetic import fork
from glmjax.device.status import text_length
from glmjax.device.tables import previous, put, running_sum, total


def _length(config: Config, row: Rows) -> Array:
    return text_length(row, config.row_length, "config.row_length")


def build(config: Config, row: Rows, key: Stream) -> AnyBatch:
    """Draw one row's blanks, and lay it out."""
    length = _length(config, row)
    objective, noise = sample_row(config, row, length, fork(key, "row", row.index))
    return NoisedRow(config, row, length, objective, noise).batch()


def blank(config: Config, row: Rows, starts: Array, lengths: Array) -> AnyBatch:
    """From inside a `recipe` of your own, build one row with sentinels for the spans [start, start + length).

    Spans go from left to right, and those of length 0 are skipped. If they overlap, leave the row, outnumber
    the sentinels or overflow the config's widths, the row is empty and has `Status.BAD_LENGTH`.

    >>> import jax
    >>> config = Config(seq_length=8, target_length=4, text_length=5, sentinel_ids=(99, 98))
    >>> row = Rows(jnp.array([11, 12, 13, 14, 15]), lengths=jnp.array(5), index=jnp.array(0))  # no batch axis
    >>> one = jax.jit(blank)(config, row, starts=jnp.array([1]), lengths=jnp.array([2]))
    >>> one.encoder_tokens.tolist(), one.targets.tolist()
    ([11, 99, 14, 15, 1, 0, 0, 0], [99, 12, 13, 1])
    """
    starts, lengths = as_int32("starts", jnp.asarray(starts), 1), as_int32("lengths", jnp.asarray(lengths), 1)
    if starts.shape != lengths.shape or not len(starts):
        raise ValueError(f"starts and lengths must have the same size, at least 1, got {len(starts)}, {len(lengths)}")
    if [each.kind for each in config.denoisers] != ["spans"]:
        raise ValueError(f"blank needs a config with one denoiser of spans, got {', '.join(config.objectives)}")
    length, used, objective = _length(config, row), lengths != 0, jnp.zeros((), jnp.int32)
    entry, count = jnp.where(used, running_sum(used) - 1, len(used)), total(used)
    starts, lengths = put(len(used), entry, starts), put(len(used), entry, lengths)
    outside = (lengths < 0) | (starts < previous(starts + lengths)) | (lengths > length - starts)
    bad = (outside & (lengths != 0)).any() | (count > len(config.sentinel_ids))
    bad |= ~NoisedRow(config, row, length, objective, Noise.whole(length, starts, lengths, count)).fits
    bad &= length > 0
    row, length = dataclasses.replace(row, lengths=row.lengths * ~bad), length * ~bad
    batch = NoisedRow(
        config, row, length, objective, Noise.whole(length, starts, lengths, count * (length > 0))
    ).batch()
    return dataclasses.replace(batch, status=jnp.where(bad, int(Status.BAD_LENGTH | Status.NO_LOSS), batch.status))
