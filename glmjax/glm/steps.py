"""The two steps of `collate` on their own: drawing blanks, and laying out rows with given blanks."""

import jax
import numpy as np
from jax import Array

from glmjax.core.batch import AnyBatch
from glmjax.core.collate import check_rows
from glmjax.core.draws import Stream
from glmjax.core.mapping import checked_key, map_rows
from glmjax.core.recipe import recipe_of
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.core.traced import Ratio
from glmjax.glm import own
from glmjax.glm.blanks import Blanks
from glmjax.glm.config import Config
from glmjax.glm.layout import lay_out_row
from glmjax.glm.parts import BlankedRow, without_blanks
from glmjax.glm.sampler import sample_row


def _check_arguments(config: Config, rows: Rows) -> None:
    if not isinstance(config, Config):
        raise TypeError(f"config must be a GLM config, such as glm.preset('base'), got {config!r:.80}")
    check_rows(recipe_of(config), rows)


def _check_blanks(config: Config, rows: Rows, blanks: Blanks) -> None:
    if not isinstance(blanks, Blanks):
        raise TypeError(f"blanks must come from glm.sample, glm.Blanks.from_lists or from_arrays, got {blanks!r:.80}")
    if len(blanks) != len(rows):
        raise ValueError(f"there are blanks for {len(blanks)} rows, but {len(rows)} rows")
    widths = {"hidden": {config.room.decoder}, "hidden_context": {rows.tokens.shape[-1], config.room.input}}
    for name, wanted in widths.items():
        if (hidden := getattr(blanks, name)) is None:
            continue
        if config.ids.dBLOCK is None:
            raise ValueError(f"blanks.{name} needs a dBLOCK id; set block_mask_prob, or add dBLOCK= to special_ids")
        if hidden.shape[1:] not in [(width,) for width in wanted]:
            raise ValueError(f"blanks.{name} must have the shape {(len(rows), min(wanted))}, got {hidden.shape}")


def sample(config: Config, rows: Rows, key: Array, **ratios: Ratio) -> Blanks:
    """Draw the blanks that `collate(config, rows, key, **ratios)` would use.

    >>> config = Config(seq_length=8, bert_prob=0, gpt_infill_prob=1)  # blank a suffix
    >>> blanks = sample(config, Rows.from_lists([[101, 11, 12, 13, 14, 15, 16, 0]]), jax.random.key(0))
    >>> blanks.spans.start.tolist(), blanks.spans.length.tolist()
    ([[2]], [[6]])
    """
    _check_arguments(config, rows)
    sampler = own.sample_row if isinstance(config, own.OwnConfig) else sample_row
    return map_rows(sampler, config, rows, checked_key(key), ratios=ratios)


def _checked_row(config: Config, row: Rows, _: Stream, blanks: Blanks) -> AnyBatch:
    parts = BlankedRow(config, row, blanks)
    return lay_out_row(config, row, without_blanks(blanks, parts.misplaced() | parts.overflows()))


def lay_out(config: Config, rows: Rows, blanks: Blanks) -> AnyBatch:
    """Build the batch of `rows` with these `blanks`, from `sample`, `Blanks.from_lists` or `Blanks.from_arrays`.

    Blanks that do not fit their row are refused. Under `jit` that row gets none, and `Status.BAD_LENGTH`.

    >>> config = Config(seq_length=5, width=7)  # ENC is 101, MASK 103, eos 0 and sop 30522
    >>> batch = lay_out(config, Rows.from_lists([[101, 11, 12, 13, 0]]), Blanks.from_lists([[(2, 4)]]))
    >>> batch.tokens.tolist()
    [[101, 11, 103, 0, 30522, 12, 13]]
    """
    _check_arguments(config, rows)
    _check_blanks(config, rows, blanks)
    batch = map_rows(_checked_row, config, rows, None, blanks)
    if not isinstance(batch.status, jax.core.Tracer) and (bad := batch.has(Status.BAD_LENGTH)).any():
        raise ValueError(
            f"the blanks of row {np.argmax(bad)} do not fit it: spans must lie inside its length and not overlap, a "
            f"suffix must be the only span and end the row, and the result must fit width={config.room.decoder} "
            f"and num_positions={config.num_positions}"
        )
    return batch
