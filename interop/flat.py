"""Lays a packed batch's examples end to end, and finds the boundaries that variable-length kernels read."""

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.interop.arrays import arange, array_module, real_tokens, repeat

_BOUNDARY_STEP = 16
"""Without trimming, the number of boundaries is a multiple of this, so that a compiled model meets few shapes."""


def counts_each_segment(batch: AnyBatch) -> bool:
    """Say whether positions count from 0 in each segment, and restart nowhere else."""
    width, start = batch.tokens.shape[1], batch.mask.start
    return not ((batch.positions + start != arange(width, start)) & real_tokens(batch.lengths, width)).any()


class Flat:
    """The segments of a causal batch, as sequences in one row of N tokens.

    Attributes:
        positions: [1, N], from 0 in each sequence.
        boundaries: Where each sequence starts, and then N.
        lengths: The length of each sequence.
        longest: A length that no sequence exceeds.
    """

    def __init__(self, batch: AnyBatch, trim: bool) -> None:
        """With `trim`, drop the padding. Otherwise each row's padding is one more sequence, and nothing moves."""
        xp, width = array_module(batch.tokens), batch.tokens.shape[1]
        self._kept = real_tokens(batch.lengths, width) if trim else None
        if self._kept is None:
            self.positions = self.join(
                arange(width, batch.lengths) - xp.minimum(batch.mask.start, batch.lengths[:, None])
            )
        else:
            positions = batch.positions
            if not batch.lengths.any():  # no model takes an empty row, so one token of filler stays
                self._kept[0, 0], positions = True, batch.mask.start
            self.positions = self.join(positions)
        (starts,) = xp.where(self.positions[0] == 0)
        ends = 1 if trim else _BOUNDARY_STEP - len(starts) % _BOUNDARY_STEP
        self.boundaries = xp.concat([starts, xp.full((ends,), self.positions.shape[1], device=starts.device)])
        self.lengths = self.boundaries[1:] - self.boundaries[:-1]
        self.longest = int(self.lengths.max()) if trim else width

    def join(self, array: AnyArray) -> AnyArray:
        """Return [B, W] as [1, N]."""
        return array.reshape(1, -1) if self._kept is None else array[self._kept][None]

    def numbers(self) -> AnyArray:
        """Return [1, N], the number of each token's sequence."""
        xp = array_module(self.lengths)
        numbers = xp.arange(len(self.lengths), dtype=xp.int32, device=self.lengths.device)
        return repeat(numbers, self.lengths)[None]
