"""A context and all its choices in one row. Each choice sees the context and itself, by `mask.until`.

    tokens      ENC a MASK eos | sop x | sop       unidirectional    ENC gMASK | sop a | b x | b
    targets                      x   y   z                                               x y   z
    positions   0   1 2    3     2   2   2                           0   1       1   1   1 1   1
    block       0   0 0    0     1   2   1                           0   0       1   2   3 4   3

A position has one target, so each choice opens with a copy of the token before it. The `extras` are:

    answers           [B, W]  each token's choice, or -1
    answer_orders     [B, C]  each choice's place, from 0; -1 in spare entries
    answer_groups     [B, C]  0; -1 in spare entries
    answer_weights    [B, C]  1 for a right choice, and otherwise 0
    labels            [B]     the first right choice; -1 if there is none, as in filler
    labelled          [B]     whether the label is known, even if it says that no choice is right
    uid               [B]     the example's number in its source; -1 for filler
    true_or_false     [B]     only in WSC's evaluation: 1 if the first choice is right, or else 0; -1 without a label
"""

import jax.numpy as jnp

from glmjax.cloze.choices.config import LEADING, Config, kept_parts
from glmjax.cloze.choices.rows import Questions
from glmjax.cloze.config import MARKERS
from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.device.pieces import Pieces
from glmjax.device.status import status_of
from glmjax.device.tables import iota, offsets, previous, take, total
from glmjax.glm.common_row import AnswerSlots, PartASlots, common_row
from glmjax.host.templates.template import BLANK


def _width(config: Config, row: Questions) -> int:
    """Return room for the longest context and all the choices that rows of these shapes can hold."""
    context = min(len(row.text) + MARKERS + 1, config.seq_length - 1)
    return config.width or context + len(row.choices) + len(row.choice_lengths)


def build(config: Config, row: Questions) -> Batch:
    """Lay out one row."""
    ids, causal, width = config.ids, config.unidirectional, _width(config, row)
    index, number, is_blank = iota(width), iota(len(row.choice_lengths)), row.roles == BLANK
    live = number < row.choice_counts
    words = jnp.where(live, row.choice_lengths, 0)
    sizes = words + (live & (row.closed | config.multi_token))
    budget = config.budget(row.parts, row.roles, sizes.max(), total(sizes))
    unfit = (budget < 0) | (total(is_blank) != 1) | (row.parts < 0).any() | (total(row.parts) > len(row.text))
    unfit |= (row.choice_counts < 1) | (row.choice_counts > len(number)) | (total(words) > len(row.choices))
    unfit |= (live & ((words < 0) | (sizes == 0))).any()
    if causal:
        unfit |= total(offsets(row.parts) * is_blank) != total(row.parts)
    present = row.is_example()
    real = present & ~unfit
    live, sizes = live & real, sizes * real

    # The context is a piece for the markers that open it, and one for each part.
    kept = kept_parts(row.parts, row.roles, budget)
    lengths, head = (kept, 3) if causal else (kept + is_blank, 1)
    firsts = offsets(row.parts) + (row.parts - kept) * (row.roles == LEADING)
    pieces = Pieces.join(jnp.pad(lengths, (1, 0), constant_values=head), width)
    text = take(row.text, pieces.count_from(jnp.pad(firsts, (1, 0))))
    context = jnp.where(real, total(lengths) + MARKERS, 0)
    separator = jnp.minimum(context, MARKERS) if causal else context
    blank = 1 if causal else 1 + total(offsets(lengths) * is_blank)
    part_a = jnp.where(index == blank, config.mask_id, jnp.where(index < separator - 1, text, ids.eos))

    # The row is a piece for the context, and one for each choice.
    length, starts = context + total(sizes), context + offsets(sizes)
    pieces = Pieces.join(jnp.concatenate([context[None], sizes]), width)
    in_choice = (index >= context) & (index < length)
    step, until = index - pieces.spread(jnp.pad(starts, (1, 0))), pieces.spread(jnp.pad(starts + sizes, (1, 0)))
    word = take(row.choices, step + pieces.spread(jnp.pad(offsets(words), (1, 0))))
    before, written = previous(word), context - separator
    if causal:  # the answer is the text, and each choice goes on from it
        last = text[context.clip(0, width - 1)]
        before = jnp.where(in_choice, jnp.where(step == 0, last, before), text)
    answer_length = written + pieces.spread(jnp.pad(words, (1, 0)))
    step = jnp.where(in_choice, written + step, index - separator)
    tokens, targets, positions = common_row(
        ids,
        PartASlots(index < separator, jnp.where(index == 0, ids.ENC, part_a), index),
        AnswerSlots((index >= separator) & (index < length), step, word, before, answer_length, blank),
        config.block_position_encoding,
    )
    right, labelled = live & row.right, real & row.labelled
    truth = {"true_or_false": jnp.where(labelled, right[0].astype(jnp.int32), -1)} if config.true_or_false else {}
    cut = real & ((kept < row.parts).any() | (row.removed > 0))
    return Batch(
        tokens=tokens,
        targets=targets * in_choice,
        weights=in_choice.astype(jnp.float32),
        positions=positions,
        mask=Mask.of_row(width, length, 0, separator, until=jnp.where(in_choice, until, length)),
        lengths=length,
        status=status_of(filler=~present, bad_length=present & unfit, no_loss=unfit, cut=cut),
        objective=jnp.int32(0),
        config=config,
        extras={
            "answers": jnp.where(in_choice, pieces.spread(jnp.pad(number, (1, 0))), -1),
            "answer_groups": jnp.where(live, jnp.int32(0), -1),
            "answer_orders": jnp.where(live, number, -1),
            "answer_weights": right.astype(jnp.float32),
            "labels": jnp.where(right.any(), right.argmax().astype(jnp.int32), -1),
            "labelled": labelled,
            "uid": jnp.where(present, row.uid, -1),
            **truth,
        },
    )
