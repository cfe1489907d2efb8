"""Examples whose input has several parts, as token ids: what the CPM-2 and cloze recipes read."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import ClassVar

import jax
import numpy as np

from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids, flatten, pad
from glmjax.core.rows import FlaggedRows, flatten_answers, row_index


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Parts(FlaggedRows):
    """A batch of inputs in parts, and their answers, as a pytree. `load` or `from_lists` builds it.

    Attributes:
        text: int32 [B, N], the parts end to end.
        parts: int32 [B, P], each part's length.
        answers: int32 [B, M]. In a ranking pair, the worse text.
        text_lengths, answer_lengths, index, filler: As in `Pairs`.
        ids: int32 [B] by name, such as "idx": numbers that the batch carries as extras.
        roles: For cloze, int32 [B, P]: which parts may be cut, and which is the blank.
        closed: For cloze, bool [B]: whether eop follows the answer.
        sized: For CPM-2, whether N and M are already the widths of the encoder and the decoder, as `load` makes them.

    >>> rows = Parts.from_lists([[[11, 12], [13]]], [[21]])
    >>> rows.text.tolist(), rows.parts.tolist(), rows.answers.tolist()
    ([[11, 12, 13]], [[2, 1]], [[21]])
    """

    RAGGED: ClassVar = {"text": "text_lengths", "answers": "answer_lengths"}

    text: AnyArray
    text_lengths: AnyArray
    parts: AnyArray
    answers: AnyArray
    answer_lengths: AnyArray
    index: AnyArray
    ids: dict[str, AnyArray] = dataclasses.field(default_factory=dict)
    roles: AnyArray | None = None
    closed: AnyArray | None = None
    filler: AnyArray | None = None
    sized: bool = dataclasses.field(default=False, metadata={"static": True})

    @classmethod
    def from_lists(
        cls,
        part_ids: Iterable[Sequence[Ids]],
        answer_ids: Iterable[Ids] | None = None,
        length: int | None = None,
        *,
        first_row: int | jax.Array = 0,
    ) -> "Parts":
        """Pad examples, each a list of parts, to `length`: by default the longest. A fixed one compiles once."""
        try:
            examples = [list(parts) for parts in part_ids]
        except TypeError as error:
            raise TypeError(f"part_ids must be a list of examples, each a list of parts ({error})") from None
        text, sizes = flatten("each example of part_ids", [part for parts in examples for part in parts])
        counts = np.array([len(parts) for parts in examples], np.int32)
        parts = pad(sizes, counts, int(counts.max(initial=1)))
        answers = flatten_answers(answer_ids, len(examples))
        flat = cls(text, parts.sum(1, dtype=np.int32), parts, *answers, row_index(len(examples)))
        return flat.padded(length, first_row)
