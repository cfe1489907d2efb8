"""What GLM's sampler decides and its layout reads."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.core.rows import PerRow, as_int32, flatten
from glmjax.core.status import Status
from glmjax.device.blanks import ORDER_BITS, Segments, Spans
from glmjax.device.ordering import rank
from glmjax.device.tables import flags, iota, put, total

BERT, SENTENCE, GPT = range(3)
_KINDS = {"bert": BERT, "sentence": SENTENCE, "gpt_infill": GPT, "gpt_suffix": GPT}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Blanks(PerRow):
    """Every random choice for a batch of rows, as a pytree. From `glm.sample`, `from_lists` or `from_arrays`.

    Attributes:
        spans: The blanks of each row: `start`, `length` (0 in spare entries) and Part B's `order`.
        objective: [B], an index into `config.objectives`.
        status: [B], what the sampler has to report.
        segments: The crops or isolated documents of each row, or None if every row is whole.
        opens_crop: [B, C], the segments that begin with an ENC in place of their first token.
        suffix: [B, C], the segments whose one span is a suffix.
        position_offset: [B, C], added to the first position row.
        single_span: [B], the bert rows that drew one span only.
        evenly: [B], the bert rows whose spans were shared out evenly, as the original's rule would have lost some.
        hidden: In the shape of the batch's `tokens`: where a span token of Part B shows as dBLOCK.
        hidden_context: Tokens that Part A shows as dBLOCK, by index in the segments laid end to end.
        mixed: [B], under traced shares: whether they give several objectives. It stands in for `config.mixed`.
        marked_as: [B], beside objectives of your own: which of GLM's three lends the row its mask token.

    >>> blanks = Blanks.from_lists([[(5, 7), (2, 3)]])  # Part B has tokens 5 and 6, then token 2
    >>> blanks.spans.start.tolist(), blanks.spans.length.tolist(), blanks.spans.order.tolist()
    ([[2, 5]], [[1, 2]], [[1, 0]])
    """

    spans: Spans
    objective: AnyArray
    status: AnyArray
    segments: Segments | None = None
    opens_crop: AnyArray | None = None
    suffix: AnyArray | None = None
    position_offset: AnyArray | None = None
    single_span: AnyArray | None = None
    hidden: AnyArray | None = None
    hidden_context: AnyArray | None = None
    evenly: AnyArray | None = None
    mixed: AnyArray | None = None
    marked_as: AnyArray | None = None

    @property
    def shortened(self) -> AnyArray | None:
        """[B], the rows that were replaced by crops, or None if the config shortens none."""
        return None if self.opens_crop is None else self.opens_crop[..., 0]

    @classmethod
    def from_lists(
        cls,
        spans: Sequence[Sequence[tuple[int, int]]],
        objective: str | Sequence[str] = "bert",
        *,
        capacity: int | None = None,
        position_offset: Sequence[int] | None = None,
        hidden: ArrayLike | None = None,
        hidden_context: ArrayLike | None = None,
    ) -> "Blanks":
        """Describe blanks of your own.

        Args:
            spans: For each row, its [start, stop) pairs in Part B's order.
            objective: "bert", "sentence", "gpt_infill" or "gpt_suffix", for all rows or for each.
            capacity: The table's size, by default the most spans in a row. A fixed one compiles once.
            position_offset: For each row, a number to add to its first position row.
            hidden, hidden_context: Bool arrays in the shapes of the batch's tokens and of the rows' tokens.
        """
        names = [objective] * len(spans) if isinstance(objective, str) else list(objective)
        if len(names) != len(spans):
            raise ValueError(f"objective has {len(names)} entries for {len(spans)} rows of spans")
        counts = np.array([len(row) for row in spans], np.int32)
        most = int(counts.max(initial=1))
        capacity = checks.integer("capacity", most if capacity is None else capacity, most, 2**ORDER_BITS)
        start, length, order = np.zeros((3, len(spans), capacity), np.int32)
        for row, pairs in enumerate(spans):
            bounds, sizes = flatten(f"spans[{row}]", pairs)
            if (sizes != 2).any() or (bounds[::2] >= bounds[1::2]).any():
                raise ValueError(f"spans[{row}] must hold (start, stop) pairs with start < stop, got {pairs}")
            leftmost = np.argsort(bounds[::2])
            used = (row, slice(len(pairs)))
            start[used], length[used], order[used] = bounds[::2][leftmost], np.diff(bounds)[::2][leftmost], leftmost
        offsets = None if position_offset is None else as_int32("position_offset", position_offset, 1)[:, None]
        return cls(
            Spans(start, length, counts[:, None], order),  # type: ignore[arg-type]
            objective=np.array([_KINDS[checks.choice("objective", name, _KINDS)] for name in names], np.int32),
            status=np.zeros(len(spans), np.int32),
            suffix=np.array([name == "gpt_suffix" for name in names], bool)[:, None],
            position_offset=offsets,
            hidden=None if hidden is None else np.asarray(hidden, bool),
            hidden_context=None if hidden_context is None else np.asarray(hidden_context, bool),
        )

    @classmethod
    def from_arrays(
        cls,
        starts: ArrayLike | Sequence[ArrayLike],
        lengths: ArrayLike | Sequence[ArrayLike],
        objective: str | ArrayLike = "bert",
    ) -> "Blanks":
        """Describe blanks of your own, from arrays that may be traced by `jit` or `vmap`.

        `lay_out` refuses spans that overlap or leave their row or, under `jit`, gives it `Status.BAD_LENGTH`.

        Args:
            starts, lengths: Integers [B, K], or [K] for one row: the spans in Part B's order. Those of length 0
                are skipped.
            objective: "bert", "sentence", "gpt_infill" or "gpt_suffix", or for each row a number from 0 to 3 that
                stands for one of these.

        >>> blanks = Blanks.from_arrays(starts=[[5, 0, 2]], lengths=[[2, 0, 1]])
        >>> blanks.spans.start.tolist(), blanks.spans.length.tolist(), blanks.spans.counts.tolist()
        ([[2, 5, 0]], [[1, 2, 0]], [[2]])
        """
        first, size = _integers("starts", starts), _integers("lengths", lengths)
        if first.shape != size.shape or first.ndim not in (1, 2) or not 0 < first.shape[-1] <= 2**ORDER_BITS:
            raise ValueError(
                f"starts and lengths must have one shape, [rows, spans] or [spans], with 1 to {2**ORDER_BITS} spans, "
                f"got {list(first.shape)} and {list(size.shape)}"
            )
        if isinstance(objective, str):
            objective = list(_KINDS).index(checks.choice("objective", objective, _KINDS))
        kind = _integers("objective", objective)
        if kind.shape not in ((), first.shape[:-1]):
            raise ValueError(f"objective must be one name, or one number a row, got the shape {list(kind.shape)}")
        kind = jnp.broadcast_to(kind, first.shape[:-1])
        return _sorted_blanks(first, size, kind) if first.ndim == 1 else jax.vmap(_sorted_blanks)(first, size, kind)


def _integers(name: str, given: object) -> jax.Array:
    """Return int32 values. Traced ones that are wider are clipped, so that they cannot wrap into a row."""
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given)):
        known = np.asarray(given)
        return jnp.asarray(as_int32(name, known.ravel(), 1, low=-(2**31)).reshape(known.shape))
    values = jnp.asarray(given)
    if values.dtype == np.int64:
        values = values.clip(-1, checks.INT32_MAX)
    return as_int32(name, values, values.ndim)


@jax.jit
def _sorted_blanks(start: jax.Array, length: jax.Array, kind: jax.Array) -> Blanks:
    """Put one row's spans in order from left to right, with the skipped ones last."""
    used, size, known = length != 0, len(start), (kind >= 0) & (kind < len(_KINDS))
    used &= known
    place = rank(jnp.where(used, jnp.clip(start, 0, MAX_LENGTH), MAX_LENGTH + 1), MAX_LENGTH + 2)
    start, length, order = (put(size, place, column * used) for column in (start, length, iota(size)))
    count = total(used)[None]
    return Blanks(
        Spans(start, length, count, order),
        objective=jnp.clip(kind, BERT, GPT),
        status=flags((~known, Status.BAD_LENGTH)),
        suffix=(kind == len(_KINDS) - 1) & (count > 0),
    )
