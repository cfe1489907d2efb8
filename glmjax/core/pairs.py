"""Fine-tuning examples as token ids, uncut and without markers: prompt and answer pairs."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.rows import FlaggedRows, as_int32, as_lengths, flatten, pad, row_index

_NARROWEST = 128


def padded_width(length: int | None, **lengths: np.ndarray) -> int:
    """Return `length`, checked, or else a power of two: new data then seldom has a new shape to compile."""
    if length is None:
        longest = max(int(each.max(initial=_NARROWEST)) for each in lengths.values())
        return 1 << (longest - 1).bit_length()
    length = checks.integer("length", length, 1)
    for name, each in lengths.items():
        if each.max(initial=0) > length:
            raise ValueError(f"{name} {each.argmax()} has {each.max()} tokens, more than length={length}; raise length")
    return length


def _count(prompts: Any, answers: Any) -> int:
    if len(prompts) != len(answers):
        raise ValueError(f"each prompt needs one answer, got {len(prompts)} prompts and {len(answers)} answers")
    return len(prompts)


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

    @classmethod
    def from_arrays(
        cls,
        prompts: Any,
        answers: Any,
        prompt_lengths: Any = None,
        answer_lengths: Any = None,
        *,
        cue_length: int = 0,
        first_row: Any = 0,
    ) -> "Pairs":
        """Wrap ids [B, N] and [B, M] from NumPy, JAX or torch. Works on traced arrays too."""
        prompts, answers = as_int32("prompts", prompts, 2), as_int32("answers", answers, 2)
        count = _count(prompts, answers)
        return cls(
            prompts,
            as_lengths("prompt_lengths", prompt_lengths, prompts),
            answers,
            as_lengths("answer_lengths", answer_lengths, answers),
            row_index(count, first_row),
            _cues(count, cue_length),
        )

    @classmethod
    def from_lists(
        cls,
        prompt_ids: Iterable[Sequence[int]],
        answer_ids: Iterable[Sequence[int]] | None = None,
        length: int | None = None,
        *,
        cue_length: int = 0,
        first_row: Any = 0,
    ) -> "Pairs":
        """Pad lists of ids to `length`, by default a power of two. Prompts to generate from need no answers."""
        prompt_ids = list(prompt_ids)
        flat = cls.joined(prompt_ids, [()] * len(prompt_ids) if answer_ids is None else answer_ids, cue_length)
        width = padded_width(length, prompt=flat.prompt_lengths, answer=flat.answer_lengths)
        return dataclasses.replace(
            flat,
            prompts=pad(flat.prompts, flat.prompt_lengths, width),
            answers=pad(flat.answers, flat.answer_lengths, width),
            index=row_index(len(prompt_ids), first_row),
        )

    @classmethod
    def joined(cls, prompt_ids: Iterable[Any], answer_ids: Iterable[Any], cue_length: int = 0) -> "Pairs":
        """Return the pairs with their tokens end to end in flat arrays, as `Ragged` takes them."""
        prompts, answers = flatten("prompt_ids", prompt_ids), flatten("answer_ids", answer_ids)
        count = _count(prompts[1], answers[1])
        return cls(*prompts, *answers, row_index(count, 0), _cues(count, cue_length))
