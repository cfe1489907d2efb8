"""Rows that score the end of a text. With the context `a b` and the scored tokens `x y`:

    GLM              ENC a b blank | sop x        ->  x y
    unidirectional   ENC a blank   | sop b x      ->  b x y, where b has no weight
    causal           a b x                        ->  b x y, where b has no weight

For a last word, eos follows the blank. Each part lies at a fixed distance from its place in the text, so nothing is
gathered. There are no extras.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.pairs import Pairs
from glmjax.core.rows import Rows
from glmjax.device.examples import window
from glmjax.device.fusion import materialize
from glmjax.device.status import status_of, text_length
from glmjax.device.tables import iota, max_last_axis
from glmjax.glm.common_row import AnswerSlots, CommonRow, PartASlots, common_row
from glmjax.scoring.config import ScoringConfig
from glmjax.scoring.rows import WindowRows


class _ScoredText(NamedTuple):
    """A row's text. The tokens from `context` to `length` are scored, or only those of them in `loss_mask`."""

    tokens: Array
    length: Array
    context: Array
    loss_mask: Array | None
    bad: Array
    cut: Array | bool = False


def _of_rows(config: ScoringConfig, row: Rows) -> _ScoredText:
    """The context ends where a window says, or at the next token in the loss mask. Without either, it is one token."""
    length, index = text_length(row, config.text_length, "config.text_length"), iota(len(row.tokens))
    given = row.context_lengths if isinstance(row, WindowRows) else None
    context = jnp.clip(int(row.loss_mask is None) if given is None else given, int(config.needs_context), length)
    if row.loss_mask is not None:
        scored = row.loss_mask & (index >= context) & (index < length)
        context = length - max_last_axis(scored * (length - index))
    return _ScoredText(row.tokens, length, materialize(context), row.loss_mask, length != row.lengths)


def _of_pair(config: ScoringConfig, row: Pairs) -> _ScoredText:
    """Join the prompt's end and the whole answer."""
    most, answer = config.text_length, row.answer_lengths
    held = jnp.clip(row.prompt_lengths, 0, len(row.prompts))
    context = materialize(jnp.clip(most - answer, 0, held))
    bad = (row.prompt_lengths < 0) | (answer < 0) | (answer > min(len(row.answers), most))
    cue = 0 if row.cue_lengths is None else row.cue_lengths
    bad |= (held < row.prompt_lengths) & (cue < context)  # it is the prompt's end that has gone
    if config.needs_context:
        bad |= (context == 0) & (answer > 0)
    prompt = lax.dynamic_slice(jnp.pad(row.prompts, (0, most)), [held - context], [most])
    moved = lax.dynamic_slice(window(row.answers, -most, 2 * most), [most - context], [most])
    real = row.is_example() & ~bad
    tokens = materialize(jnp.where(iota(most) < context, prompt, moved))
    return _ScoredText(
        tokens,
        materialize((context + answer) * real),
        materialize(context * real),
        None,
        bad,
        context < row.prompt_lengths,
    )


def _glm_row(config: ScoringConfig, text: _ScoredText, shift: int) -> tuple[CommonRow, Array, Array]:
    """Return the row, its length and its separator."""
    ids, width, index = config.ids, config.width, iota(config.width)
    # Where a text's start is cut, its first token has gone, and Part A has none.
    seen = jnp.where(text.cut, 0, jnp.minimum(text.context, 1)) if config.unidirectional else text.context
    separator, length = (jnp.where(text.length > 0, each + shift, 0) for each in (seen, text.length))
    marker = jnp.where(index == 0, ids.ENC, jnp.where(index == seen + 1, config.blank_id("gMASK"), ids.eos))
    part_a = jnp.where((index > 0) & (index <= seen), window(text.tokens, -1, width), marker)
    token, token_before = (window(text.tokens, first, width) for first in (-shift, -shift - 1))
    in_answer = (index >= separator) & (index < length)
    answers = AnswerSlots(in_answer, index - separator, token, token_before, text.length - seen, seen + 1)
    row = common_row(ids, PartASlots(index < separator, part_a, index), answers, config.block_position_encoding)
    return row, length, separator


def _causal_row(config: ScoringConfig, text: _ScoredText, shift: int) -> tuple[CommonRow, Array, int]:
    """Return the row, padded with 0, its length, and that it has no two-way prefix."""
    width, index = config.width, iota(config.width)
    length, tokens = jnp.maximum(text.length + shift, 0), window(text.tokens, -shift - 1, width)
    if config.bos_id is not None:
        tokens = jnp.where(index == 0, config.bos_id, tokens)
    real = index < length
    return CommonRow(tokens * real, window(text.tokens, -shift, width) * real, index * real), length, 0


def build(config: ScoringConfig, row: Rows | Pairs) -> Batch:
    """Lay out one row."""
    row = jax.tree.map(materialize, row)  # in a scan, slicing the row inside each loop triples the time
    text = _of_rows(config, row) if isinstance(row, Rows) else _of_pair(config, row)
    width, index = config.width, iota(config.width)
    shift = width - config.text_length  # token n of the text is the target at n + shift
    (tokens, targets, positions), length, separator = (_causal_row if config.causal else _glm_row)(config, text, shift)
    first = jnp.maximum(text.context + shift, 0)
    scored = (index >= first) & (index < length)
    if text.loss_mask is not None:
        scored &= window(text.loss_mask, -shift, width)
    present = row.lengths != 0 if isinstance(row, Rows) else row.is_example()
    return Batch(
        tokens=tokens,
        targets=targets,
        weights=scored.astype(jnp.float32),
        positions=positions,
        mask=Mask.of_row(width, length, 0, separator),
        lengths=length,
        status=status_of(filler=~present, bad_length=present & text.bad, no_loss=first >= length, cut=text.cut),
        objective=jnp.int32(0),
        config=config,
    )
