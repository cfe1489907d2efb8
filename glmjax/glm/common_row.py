"""The row that every use of a trained GLM shares: a Part A, and answers to its blanks.

    tokens      ENC a MASK eos | sop x y   | pad
    targets     0   0 0    0   | x   y eop | 0
    positions   0   1 2    3   | 2   2 2   | 0
    block       0   0 0    0   | 1   2 3   | 0

A recipe says for each token where it lies, so a row may hold several answers, or several packed examples.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from glmjax.device.examples import two_rows
from glmjax.glm.ids import SpecialIds


class PartASlots(NamedTuple):
    """For each token of a row, [W]: whether it lies in a Part A, and there its id and its position."""

    live: Array
    token: Array
    position: Array


class AnswerSlots(NamedTuple):
    """For each token of a row, [W], its place in an answer. A value that all tokens share may be a scalar.

    Attributes:
        live: Whether the token lies in an answer. Elsewhere the other values are ignored.
        step: Its index in the answer, which is 0 at sop.
        token, token_before: The answer's ids at `step` and at `step - 1`.
        length: How many ids the answer has. If it takes one slot more, that slot's target is eop.
        blank: The position of the blank that it answers.
    """

    live: Array
    step: Array
    token: Array
    token_before: Array
    length: Array
    blank: Array | int


class CommonRow(NamedTuple):
    """A row's `tokens` [W], `targets` [W] and `positions` [2, W]."""

    tokens: Array
    targets: Array
    positions: Array


def common_row(ids: SpecialIds, part_a: PartASlots, answers: AnswerSlots, block_position_encoding: bool) -> CommonRow:
    """Fill in a row. Padding is eos at position (0, 0), and only answers have targets."""
    written = jnp.where(answers.step == 0, ids.sop, answers.token_before)
    block = jnp.where(answers.live, answers.step + 1 if block_position_encoding else 1, 0).astype(jnp.int32)
    return CommonRow(
        tokens=jnp.where(part_a.live, part_a.token, jnp.where(answers.live, written, ids.eos)),
        targets=jnp.where(answers.live, jnp.where(answers.step == answers.length, ids.eop, answers.token), 0),
        positions=two_rows(jnp.where(answers.live, answers.blank, part_a.position * part_a.live), block),
    )
