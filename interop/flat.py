"""Lays a packed batch's examples end to end, and finds the boundaries that variable-length kernels read."""

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.interop.arrays import arange, array_module, repeat
from glmjax.interop.convention import Trainer, settings_of
from glmjax.interop.square import is_two_way


def _real_parts(batch: AnyBatch) -> list[slice]:
    """Return the stretches without padding, counted through the rows. Most packed rows are full, so they are few."""
    parts, start, width = [], 0, batch.tokens.shape[1]
    for row, length in enumerate(batch.lengths.tolist()):
        if length < width or row == len(batch.lengths) - 1:
            parts.append(slice(start, row * width + length))
            start = (row + 1) * width
    # No model takes an empty row, so of a batch of filler one token stays.
    return [part for part in parts if part.start < part.stop] or [slice(1)]


def _join(array: AnyArray, parts: list[slice]) -> AnyArray:
    line = array.reshape(-1)
    return (line[parts[0]] if len(parts) == 1 else array_module(line).concat([line[part] for part in parts]))[None]


def needs_square(batch: AnyBatch) -> bool:
    """Say whether boundaries cannot express the attention: it is two-way, or restarts where positions do not."""
    return is_two_way(batch.mask) or (not batch.packed and settings_of(batch).positions_run_on)


def counts_each_segment(batch: AnyBatch) -> bool:
    """Say whether positions count from 0 in each segment, and restart nowhere else."""
    differs = batch.positions + batch.mask.start != arange(batch.tokens.shape[1], batch.lengths)
    count = array_module(differs).count_nonzero
    return not (count(differs) and count(_join(differs, _real_parts(batch))))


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
        xp, positions = array_module(batch.tokens), batch.positions
        if needs_square(batch) or not counts_each_segment(batch):
            trainer.refuse(
                "positions and attention that restart at different tokens without a square mask",
                f"give reset_position_ids and reset_attention_mask the same value, or {square}",
            )
        if not trim:
            positions = arange(positions.shape[1], positions) - xp.minimum(batch.mask.start, batch.lengths[:, None])
        self._kept = _real_parts(batch) if trim else [slice(None)]
        self.positions = self.join(positions)
        opens = self.positions[0] == 0
        (self.boundaries,) = xp.where(xp.concat([opens, opens[:1]]))  # the first token opens one, so N is marked too
        self.lengths = self.boundaries[1:] - self.boundaries[:-1]

    def join(self, array: AnyArray) -> AnyArray:
        """Return [B, W] as [1, N], which may be a view of it."""
        return _join(array, self._kept)

    def numbers(self) -> AnyArray:
        """Return [1, N], the number of each token's sequence."""
        return repeat(arange(len(self.lengths), self.positions), self.lengths)[None]
