"""Lays a packed batch's examples end to end, and finds the boundaries that variable-length kernels read."""

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.interop.arrays import arange, array_module, real_tokens, repeat
from glmjax.interop.convention import Trainer


def counts_each_segment(batch: AnyBatch) -> bool:
    """Say whether positions count from 0 in each segment, and restart nowhere else."""
    width, start = batch.tokens.shape[1], batch.mask.start
    return not ((batch.positions + start != arange(width, start)) & real_tokens(batch.lengths, width)).any()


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
        if not counts_each_segment(batch):
            trainer.refuse(
                "positions and attention that restart at different tokens without a square mask",
                f"give reset_position_ids and reset_attention_mask the same value, or {square}",
            )
        xp, lengths, width = array_module(batch.tokens), batch.lengths, batch.tokens.shape[1]
        self._kept = real_tokens(lengths, width) if trim else None
        if self._kept is None:
            self.positions = self.join(arange(width, lengths) - xp.minimum(batch.mask.start, lengths[:, None]))
        elif lengths.any():
            self.positions = self.join(batch.positions)
        else:  # no model takes an empty row, so one token of filler stays
            self._kept[0, 0] = True
            self.positions = self.join(batch.mask.start)
        (starts,) = xp.where(self.positions[0] == 0)
        self.boundaries = xp.concat([starts, xp.full_like(starts[:1], self.positions.shape[1])])
        self.lengths = self.boundaries[1:] - self.boundaries[:-1]

    def join(self, array: AnyArray) -> AnyArray:
        """Return [B, W] as [1, N]."""
        return array.reshape(1, -1) if self._kept is None else array[self._kept][None]

    def numbers(self) -> AnyArray:
        """Return [1, N], the number of each token's sequence."""
        return repeat(arange(len(self.lengths), self.positions), self.lengths)[None]
