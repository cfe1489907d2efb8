"""What GLM's sampler decides and its layout reads."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
from jax.typing import ArrayLike

from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.rows import PerRow, as_int32, flatten
from glmjax.device.blanks import ORDER_BITS, Segments, Spans

BERT, SENTENCE, GPT = range(3)
_KINDS = {"bert": BERT, "sentence": SENTENCE, "gpt_infill": GPT, "gpt_suffix": GPT}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Blanks(PerRow):
    """Every random choice for a batch of rows, as a pytree. From `glm.sample`, or `Blanks.from_lists`.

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
