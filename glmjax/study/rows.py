"""What there is to show of a batch's row. `html` draws it for a notebook, and `glmjax.cli.render` for a terminal."""

import functools
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.core.status import Status


class MaskView(NamedTuple):
    """One row's mask, with the number of its queries and of its keys that are not padding."""

    title: str
    mask: Mask
    queries: int
    keys: int

    def sample(self, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return bool [queries, keys] for the given numbers, with no square array of the row's length."""
        return self.mask.allows(keys, (queries, None), keys)


class Side(NamedTuple):
    """The tokens of an encoder or a decoder, without padding.

    Attributes:
        prefix: What the side's titles start with: "encoder ", or nothing for the decoder.
        positions: [1 or 2, tokens].
        masks: The side's own mask, then the cross mask if this is the decoder of an encoder-decoder row.
        targets, weights: None for an encoder.
        answers: Each token's answer or -1, if the row holds groups of answers.
    """

    prefix: str
    tokens: list[int]
    positions: np.ndarray
    segments: np.ndarray
    masks: list[MaskView]
    targets: list[int] | None = None
    weights: list[float] | None = None
    answers: list[int] | None = None

    def left_out(self, most: int | None) -> range:
        """Return the middle tokens to leave out so that `most` remain, half from each end."""
        return range(0) if most is None else range(most // 2, len(self.tokens) - (most + 1) // 2)


class RowView:
    """One row of a batch of NumPy arrays.

    Attributes:
        counts: Such as "8 tokens" and "4 scored".
        objective: The name of the row's objective, if the config has several.
        status: The names of the row's flags, if it has any.
    """

    def __init__(self, batch: AnyBatch, number: int) -> None:
        self.row: AnyBatch = jax.tree.map(itemgetter(number), batch)
        row, objectives = self.row, batch.config.objectives
        self.counts = [f"{row.encoder_lengths} encoder tokens"] if isinstance(row, Seq2SeqBatch) else []
        self.counts += [f"{row.lengths} tokens", f"{np.count_nonzero(row.weights)} scored"]
        self.objective = objectives[row.objective] if len(objectives) > 1 else None
        self.status = Status(int(row.status)).name if row.status else None

    @functools.cached_property
    def sides(self) -> list[Side]:
        """The encoder, if there is one, and the decoder."""
        row, length = self.row, int(self.row.lengths)
        decoder = _side("", row.tokens[:length], row.positions, row.segments, row.mask)
        decoder = decoder._replace(targets=row.targets[:length].tolist(), weights=row.weights[:length].tolist())
        if "answers" in row.extras:
            decoder = decoder._replace(answers=row.extras["answers"][:length].tolist())
        if not isinstance(row, Seq2SeqBatch):
            return [decoder]
        tokens = row.encoder_tokens[: row.encoder_lengths]
        decoder.masks.append(MaskView("cross mask", row.cross_mask, length, len(tokens)))
        return [_side("encoder ", tokens, row.encoder_positions, row.encoder_segments, row.encoder_mask), decoder]


def _side(prefix: str, tokens: jax.Array, positions: jax.Array, segments: jax.Array, mask: Mask) -> Side:
    memory = mask.keys - len(mask.start)  # Transformer-XL's keys from the step before
    own = MaskView(f"{prefix}mask", mask, len(tokens), memory + len(tokens))
    return Side(prefix, tokens.tolist(), np.atleast_2d(positions), np.asarray(segments), [own])
