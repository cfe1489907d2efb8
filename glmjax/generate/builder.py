"""The row of one prompt: its Part A and the sop of its first blank, or in training that blank's whole answer.

    tokens      ENC a MASK b MASK eos | sop | pad
    positions   0   1 2    3 4    5   | 2   | 0
    block       0   0 0    0 0    0   | 1   | 0

`extras["blanks"]`, [B, K], holds the index of each blank to answer, padded with -1. A row with more blanks than that
has `FEWER_SPANS`. A prompt that is too long, or that lacks the blank which "hub" needs, gives an empty row with
`BAD_LENGTH`.
"""

import jax.numpy as jnp

from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.pairs import Pairs
from glmjax.core.status import Status
from glmjax.device.bitset import BitSet
from glmjax.device.examples import window
from glmjax.device.fusion import materialize
from glmjax.device.status import status_of
from glmjax.device.tables import flags, iota, take
from glmjax.generate.config import Config
from glmjax.glm.common_row import AnswerSlots, PartASlots, common_row


def build(config: Config, row: Pairs) -> Batch:
    """Lay out one row."""
    ids, width, trains = config.ids, config.width, config.phase == "train"
    index, text, text_end = iota(width), window(row.prompts, -config.opens, width), config.opens + row.prompt_lengths
    found = BitSet.where(config.is_blank(text) & (index >= config.opens) & (index < text_end))
    prompts = window(row.prompts, 0, max(len(row.prompts), 1))
    last = jnp.where(row.prompt_lengths > 0, take(prompts, row.prompt_lengths - 1), -1)
    frame = config.frame(row.prompt_lengths, found.size, last)
    count = found.size + frame.appended

    stored = row.answer_lengths.clip(0, len(row.answers)) * trains
    answer = jnp.minimum(stored + 1, config.out_seq_length)
    unfit = (row.prompt_lengths < 0) | (row.prompt_lengths > len(row.prompts)) | (frame.length >= config.seq_length)
    unfit |= (count == 0) | trains & (stored < jnp.minimum(row.answer_lengths, config.out_seq_length))
    unfit |= trains & (row.answer_lengths < 0)
    present = row.is_example()
    real = present & ~unfit
    separator, length = materialize(frame.length * real), materialize((frame.length + answer) * real)
    places = jnp.where(frame.appended, text_end, found.members(config.answered_blanks))
    blanks = materialize(jnp.where(real & (iota(config.answered_blanks) < count), places, -1))

    closing = jnp.where(frame.appended & (index == text_end), config.blank_id("gMASK"), ids.eos)
    part_a = jnp.where(index < config.opens, ids.ENC, jnp.where(index < text_end, text, closing))
    step, in_answer = index - separator, (index >= separator) & (index < length)
    word = word_before = jnp.int32(0)
    if trains and len(row.answers):
        word, word_before = take(row.answers, step), take(row.answers, step - 1)
    tokens, targets, positions = common_row(
        ids,
        PartASlots(index < separator, part_a, index),
        AnswerSlots(in_answer, step, word, word_before, row.answer_lengths, blanks[0]),
        config.block_position_encoding,
    )
    if config.positions == "1d":
        counts_on = jnp.isin(take(materialize(tokens), blanks[0]), jnp.array(config.counts_on_after, jnp.int32))
        positions = jnp.where(in_answer & counts_on, index, positions[0])
    cut = trains & real & (row.answer_lengths >= answer)
    return Batch(
        tokens=tokens,
        targets=targets * trains,
        weights=(in_answer & trains).astype(jnp.float32),
        positions=positions,
        mask=Mask.of_row(width, length, 0, separator),
        lengths=length,
        status=status_of(filler=~present, bad_length=present & unfit, no_loss=trains & unfit, cut=cut)
        | flags((real & (count > config.answered_blanks), Status.FEWER_SPANS)),
        objective=jnp.int32(0),
        config=config,
        extras={"blanks": blanks},
        labelled=trains,
        for_generation=not trains,
    )
