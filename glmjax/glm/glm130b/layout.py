"""Builds the batch of one text row from its samples. `glmjax.glm.layout` explains the table of pieces.

The samples lie end to end, so a row has padding only on its right. Here is a MASK row of two samples: `a b c d e` with
the spans `d e` and `a`, and `f g h` with the span `g`. Every token of a span has the position of its blank.

    tokens     MASK b c MASK sop d e   sop a   | f MASK h sop g
    targets    MASK b c MASK d   e eop a   eop | f MASK h g   eop
    scored     0    0 0 0    1   1 1   1   1   | 0 0    0 1   1
    position   0    1 2 3    3   3 3   0   0   | 0 1    2 1   1

In a gMASK row the positions count on, and no eop follows the suffix `c d e`.

    tokens     a b gMASK sop c d
    targets    a b gMASK c   d e
    scored     0 0 0     1   1 1
    position   0 1 2     3   4 5
"""

import jax
import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import Batch
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.blanks import AFTER_BLANK, BLOCK, FLAG, Arrangement, PieceColumn, Places, arrange
from glmjax.device.examples import ExampleLayout
from glmjax.device.fusion import materialize
from glmjax.device.status import row_status
from glmjax.device.tables import flags, iota, take, total
from glmjax.glm.glm130b.batches import batch_of
from glmjax.glm.glm130b.config import GMASK, Config
from glmjax.glm.glm130b.sampler import Samples


def _arranged(
    config: Config, tokens: Array, samples: Samples, part_a: Array, lengths: Array
) -> tuple[ExampleLayout, Arrangement]:
    """Lay the samples out whole, at their `lengths`, and then cut each to its room. Full rows need no cut."""
    segments, spans = samples.segments, samples.spans
    whole = ExampleLayout(lengths, config.seq_length if config.full_rows else len(tokens) + 2 * len(spans.start))
    places = Places(whole.starts, whole.starts + part_a, whole.length[None], whole.width)
    arranged = arrange(tokens, segments, spans, places, PieceColumn(len(tokens), block=spans.blank_positions(segments)))
    if config.full_rows:
        return whole, arranged
    row = ExampleLayout(materialize(jnp.minimum(lengths, samples.rooms)), config.seq_length)
    kept = row.position + row.spread(whole.starts)
    return row, jax.tree.map(lambda column: take(materialize(column), kept), arranged)


def lay_out_row(config: Config, text: Rows, length: Array, samples: Samples) -> Batch:
    """Build the batch of one row, whose `text` has `length` tokens."""
    segments, spans, generates = samples.segments, samples.spans, samples.objective == GMASK
    tokens = text.tokens if text.loss_mask is None else materialize(text.tokens | ~jnp.asarray(text.loss_mask) * FLAG)
    part_a = materialize(spans.part_a_lengths(segments))
    uncut = materialize(segments.length + jnp.where(generates, spans.counts, 2 * spans.counts))
    row, arranged = _arranged(config, tokens, samples, part_a, uncut)
    separators = jnp.minimum(part_a, row.lengths)

    in_block, is_blank = arranged.kind == BLOCK, arranged.first & (arranged.kind == AFTER_BLANK)
    closes = arranged.last & ~generates
    in_a = jnp.where(is_blank, jnp.where(generates, config.gmask_id, config.mask_id), arranged.token & ~FLAG)
    in_b = jnp.where(arranged.first, config.sop_id, arranged.token_before & ~FLAG)
    target = jnp.where(closes, config.eop_id, arranged.token & ~FLAG)
    scored, count = in_block, total(row.lengths - separators)
    if text.loss_mask is not None:
        scored &= (closes | (arranged.token >= 0)) & (iota(row.width) < row.length)
        count = total(scored)

    at_blank = in_block if config.positions == "2d" else in_block & ~generates
    return batch_of(
        config,
        row,
        separators,
        tokens=jnp.where(in_block, in_b, in_a),
        targets=jnp.where(in_block, target, in_a),
        scored=scored,
        count=count,
        positions=(jnp.where(at_blank, arranged.columns[0], row.position), in_block * (arranged.offset + 1)),
        objective=samples.objective,
        status=samples.status | row_status(text, length, count) | flags((row.length < total(uncut), Status.CUT)),
        text_length=total(segments.length),
    )
