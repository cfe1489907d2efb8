"""Cloze rows for GLM's multi-task training: `ENC text with one MASK eos`, then `sop answer`.

Padding holds eos, at positions 0. A one-token answer without eop is the target at every index, as
the original has it, and only the one at sop has a weight. There are no extras.
"""

import jax.numpy as jnp

from glmjax.cloze.config import MARKERS, Config, shortened
from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.parts import Parts
from glmjax.device.pieces import Pieces
from glmjax.device.status import status_of
from glmjax.device.tables import iota, offsets, take, total
from glmjax.glm.common_row import AnswerSlots, PartASlots, common_row
from glmjax.host.templates.template import BLANK


def build(config: Config, row: Parts) -> Batch:
    """Lay out one row."""
    if row.roles is None or row.closed is None:
        raise ValueError("cloze rows need the roles of their parts; get them from cloze.load")
    ids, width, is_blank = config.ids, config.width or config.seq_length, row.roles == BLANK
    closed = row.closed | config.multi_token
    answer = row.answer_lengths + closed
    budget = config.text_budget(row.parts, row.roles, answer)
    kept = shortened(row.parts, row.roles, budget)
    unfit = (budget < 0) | (total(is_blank) != 1) | (row.parts < 0).any() | (total(row.parts) > len(row.text))
    unfit |= (row.answer_lengths < 0) | (row.answer_lengths > len(row.answers)) | (answer == 0)
    present = row.is_example()
    real = present & ~unfit

    lengths = kept + is_blank
    blank = 1 + total(offsets(lengths) * is_blank)
    separator = jnp.where(real, total(lengths) + MARKERS, 0)
    length, index = jnp.where(real, separator + answer, 0), iota(width)
    # ENC is a piece too, so that the text starts at 1.
    source = Pieces.join(jnp.pad(lengths, (1, 0), constant_values=1), width).count_from(
        jnp.pad(offsets(row.parts), (1, 0))
    )
    step = index - separator
    in_text, in_answer = index < separator, (step >= 0) & (index < length)
    text = jnp.where(index == 0, ids.ENC, jnp.where(index == blank, ids.MASK, take(row.text, source)))
    position = blank if config.blank_position is None else config.blank_position
    word, word_before = take(row.answers, step), take(row.answers, step - 1)
    tokens, targets, positions = common_row(
        ids,
        PartASlots(in_text, jnp.where(index < separator - 1, text, ids.eos), index),
        AnswerSlots(in_answer, step, word, word_before, row.answer_lengths, position),
        config.block_position_encoding,
    )
    cut = real & (kept < row.parts).any()
    return Batch(
        tokens=tokens,
        targets=jnp.where(real & ~closed & ~in_answer, row.answers[0], targets),
        weights=in_answer.astype(jnp.float32),
        positions=positions,
        mask=Mask.of_row(width, length, 0, separator),
        lengths=length,
        status=status_of(filler=~present, bad_length=present & unfit, no_loss=unfit, cut=cut),
        objective=jnp.int32(0),
        config=config,
    )
