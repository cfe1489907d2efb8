"""Fine-tuning examples as token ids, uncut and without markers: prompt and answer pairs."""

import dataclasses
from collections.abc import Iterable
from typing import ClassVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids, flatten
from glmjax.core.rows import FlaggedRows, as_int32, as_lengths, check_answer_count, flatten_answers, row_index


def _cues(count: int, cue_length: int) -> np.ndarray | None:
    return np.full(count, cue_length, np.int32) if checks.integer("cue_length", cue_length) else None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Pairs(FlaggedRows):
    """A batch of prompts and answers, as a pytree. Build it with `from_lists` or `from_arrays`.

    Attributes:
        prompts, answers: int32 [B, N]. Whatever lies past a length is ignored.
        prompt_lengths, answer_lengths: int32 [B]. The loader leaves out what the config would cut
            and keeps the true length, which may then exceed N.
        index: int32 [B], each row's number in the global batch.
        cue_lengths: int32 [B] or None: how many closing ids of each prompt survive a cut.
        filler: bool [B] or None: rows that hold no example. An empty pair is still an example.
        removed: int32 [B] or None: how many ids of earlier turns are gone already. Such a row counts as cut.
        whole_answers: Whether the answers are references that no limit cuts.

    >>> pairs = Pairs.from_lists([[11, 12], [13]], [[21], [22, 23]], length=3)
    >>> pairs.prompts.tolist(), pairs.answer_lengths.tolist()
    ([[11, 12, 0], [13, 0, 0]], [1, 2])
    """

    RAGGED: ClassVar = {"prompts": "prompt_lengths", "answers": "answer_lengths"}
    TAILS: ClassVar = {"prompts": "cue_lengths"}

    prompts: AnyArray
    prompt_lengths: AnyArray
    answers: AnyArray
    answer_lengths: AnyArray
    index: AnyArray
    cue_lengths: AnyArray | None = None
    filler: AnyArray | None = None
    removed: AnyArray | None = None
    whole_answers: bool = dataclasses.field(default=False, metadata={"static": True})

    @classmethod
    def from_arrays(
        cls,
        prompts: ArrayLike,
        answers: ArrayLike,
        prompt_lengths: ArrayLike | None = None,
        answer_lengths: ArrayLike | None = None,
        *,
        cue_length: int = 0,
        first_row: int | jax.Array = 0,
    ) -> "Pairs":
        """Wrap ids [B, N] and [B, M] from NumPy, JAX or torch. Works on traced arrays too."""
        prompt_ids, answer_ids = as_int32("prompts", prompts, 2), as_int32("answers", answers, 2)
        check_answer_count(len(prompt_ids), len(answer_ids))
        return cls(
            prompt_ids,
            as_lengths("prompt_lengths", prompt_lengths, prompt_ids),
            answer_ids,
            as_lengths("answer_lengths", answer_lengths, answer_ids),
            row_index(len(prompt_ids), first_row),
            _cues(len(prompt_ids), cue_length),
        )

    @classmethod
    def from_lists(
        cls,
        prompt_ids: Iterable[Ids],
        answer_ids: Iterable[Ids] | None = None,
        length: int | None = None,
        *,
        cue_length: int = 0,
        first_row: int | jax.Array = 0,
    ) -> "Pairs":
        """Pad lists of ids to `length`, by default a power of two. Prompts to generate from need no answers."""
        return cls.joined(prompt_ids, answer_ids, cue_length).padded(length, first_row, round_up=True)

    @classmethod
    def joined(cls, prompt_ids: Iterable[Ids], answer_ids: Iterable[Ids] | None, cue_length: int = 0) -> "Pairs":
        """Return the pairs with their tokens end to end in flat arrays, as `Ragged` takes them."""
        prompts, lengths = flatten("prompt_ids", prompt_ids)
        count = len(lengths)
        return cls(prompts, lengths, *flatten_answers(answer_ids, count), row_index(count), _cues(count, cue_length))
