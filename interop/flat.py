"""Lays a packed batch's examples end to end, and finds the boundaries that variable-length kernels read."""

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.interop.arrays import arange, array_module, repeat
from glmjax.interop.convention import Trainer

_Parts = list[tuple[slice, slice]]
"""A stretch of each of some rows."""


def _real_parts(batch: AnyBatch) -> _Parts:
    """Leave out the padding. No model takes an empty row, so of a batch of filler one token stays."""
    parts = [(slice(row, row + 1), slice(length)) for row, length in enumerate(batch.lengths.tolist()) if length]
    return parts or [(slice(1), slice(1))]


def _join(array: AnyArray, parts: _Parts) -> AnyArray:
    return array_module(array).concat([array[part] for part in parts], axis=1)


def counts_each_segment(batch: AnyBatch, real: _Parts | None = None) -> bool:
    """Say whether positions count from 0 in each segment, and restart nowhere else."""
    differs = batch.positions + batch.mask.start != arange(batch.tokens.shape[1], batch.lengths)
    return not array_module(differs).count_nonzero(_join(differs, real or _real_parts(batch)))


class Flat:
    """The segments of a causal batch, as sequences in one row of N tokens.

    Args:
        trim: Whether to drop the padding. Otherwise each row's padding is one more sequence, and no token moves.
        square: How to ask for a square mask instead, for the message if the batch needs one.

    Attributes:
        positions: [1, N], from 0 in each sequence.
        boundaries: Where each sequence starts, and then N.
        lengths: The length of each sequence.
    """

    def __init__(self, trainer: Trainer, batch: AnyBatch, trim: bool, square: str) -> None:
        xp, real, positions = array_module(batch.tokens), _real_parts(batch), batch.positions
        if not counts_each_segment(batch, real):
            trainer.refuse(
                "positions and attention that restart at different tokens without a square mask",
                f"give reset_position_ids and reset_attention_mask the same value, or {square}",
            )
        if not trim:
            positions = arange(positions.shape[1], positions) - xp.minimum(batch.mask.start, batch.lengths[:, None])
        self._kept = real if trim else [(slice(row, row + 1), slice(None)) for row in range(len(batch))]
        self.positions = self.join(positions)
        (starts,) = xp.where(self.positions[0] == 0)
        self.boundaries = xp.concat([starts, xp.full_like(starts[:1], self.positions.shape[1])])
        self.lengths = self.boundaries[1:] - self.boundaries[:-1]

    def join(self, array: AnyArray) -> AnyArray:
        """Return [B, W] as a new array [1, N]."""
        return _join(array, self._kept)

    def numbers(self) -> AnyArray:
        """Return [1, N], the number of each token's sequence."""
        return repeat(arange(len(self.lengths), self.positions), self.lengths)[None]
