"""The examples of one row, laid end to end. An unpacked row is the case of one example."""

import dataclasses
import functools

import jax.numpy as jnp
from jax import Array, lax

from glmjax.core.packed import Packed
from glmjax.device.arithmetic import quotient
from glmjax.device.partition import Partition
from glmjax.device.pieces import Pieces
from glmjax.device.status import status_of
from glmjax.device.tables import iota, offsets, take, total


def window(values: Array, first: int, width: int) -> Array:
    """Return `width` entries from the static index `first` on, with zeros past either end."""
    return lax.pad(values, jnp.zeros((), values.dtype), [(-first, first + width - len(values), 0)])


def two_rows(first: Array, second: Array) -> Array:
    """Stack two rows of positions in one loop. Under `vmap`, `jnp.stack` is followed by a transposing copy."""
    return jnp.where(iota(2)[:, None] == 0, first[None], second[None])


@dataclasses.dataclass(frozen=True, eq=False)
class ExampleLayout:
    """K examples of `lengths` tokens in a row of `width`. The padding continues the last example.

    Attributes:
        lengths: int32 [K], 0 in the spare entries.
    """

    lengths: Array
    width: int

    @functools.cached_property
    def starts(self) -> Array:
        """Each example's first index in the row."""
        return offsets(self.lengths)

    @functools.cached_property
    def length(self) -> Array:
        """How many tokens of the row are not padding."""
        return jnp.minimum(total(self.lengths), self.width)

    @functools.cached_property
    def _pieces(self) -> Pieces:
        return Pieces.join(self.lengths, self.width)

    def spread(self, column: Array, bound: int | None = None) -> Array:
        """Give each token its example's entry of `column`, as `Pieces.spread` does. With one example it is a scalar."""
        return column[0] if len(column) == 1 else self._pieces.spread(column, bound)

    @functools.cached_property
    def start(self) -> Array:
        """The first index of each token's example."""
        return self.spread(self.starts, self.width)

    @functools.cached_property
    def position(self) -> Array:
        """Each token's index within its example."""
        return iota(self.width) - self.start

    def read(self, values: Array, stored: Array, shift: int = 0) -> Array:
        """Give each token the entry at `position + shift` of its example. `values` holds examples of `stored` entries.

        Outside the example's own entries the result is arbitrary.
        """
        if len(stored) == 1:
            return window(values, shift, self.width)  # spares a gather, which is scalar code
        return take(values, self.position + self.spread(offsets(stored), len(values)) + shift)

    def weights(self, scored: Array, loss_per: str) -> Array:
        """Weigh the `scored` tokens so that each "token" or each "example" counts 1."""
        if loss_per == "token":
            return scored.astype(jnp.float32)
        counts = Partition(self.lengths, self.width).sums(scored)
        return jnp.where(scored, self.spread(quotient(1, jnp.maximum(counts, 1))), jnp.float32(0))

    def status(self, present: Array, *, cut: Array, bad: Array, no_loss: Array | bool = False) -> Array:
        """Return the row's flags. `present`, `cut` and `bad` have an entry for each example; `no_loss` is the row's."""
        bad_length = (bad & present).any() | (total(self.lengths) > self.width)
        return status_of(filler=~present.any(), bad_length=bad_length, no_loss=no_loss, cut=(cut & present).any())


def packed_extras(row: object) -> dict[str, Array]:
    """Return the extras that mark a packed batch: "examples" [B, K], the examples' numbers or -1."""
    return {"examples": row.examples.index} if isinstance(row, Packed) else {}
