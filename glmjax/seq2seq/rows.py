"""What these recipes read beside `Pairs`: finished prompts, and texts that are divided into words."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import ClassVar

import jax
import numpy as np

from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids, exclusive_sum, flatten
from glmjax.core.rows import BaseRows, FlaggedRows, row_index


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class FramedPairs(FlaggedRows):
    """Pairs whose prompt is a whole Part A, with its markers, and cut already. `load` and `from_parts` build them.

    Attributes:
        prompts, prompt_lengths, answers, answer_lengths, index, filler: As in `Pairs`.
        removed: int32 [B], how many tokens the cut took from each source.
        blank: int32 [B], the index of the blank. None for infilling, where every MASK is one.
        numbers: int32 [B] or None, each example's number in its source.
    """

    RAGGED: ClassVar = {"prompts": "prompt_lengths", "answers": "answer_lengths"}

    prompts: AnyArray
    prompt_lengths: AnyArray
    answers: AnyArray
    answer_lengths: AnyArray
    index: AnyArray
    removed: AnyArray
    blank: AnyArray | None = None
    numbers: AnyArray | None = None
    filler: AnyArray | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Words(BaseRows):
    """Texts for infilling, as a pytree. `load` or `from_lists` builds it.

    Attributes:
        tokens, lengths, index: As in `Rows`. The loader leaves out what no row can hold, and keeps the true length.
        starts: bool [B, N], which tokens open a word.
        word_counts: int32 [B], how many words the whole text has.
        chosen: bool [B, N], the tokens to blank, or None to draw them.
        numbers: int32 [B] or None, each example's number in its source.

    >>> Words.from_lists([[[11, 12], [13]]], length=4).starts.tolist()
    [[True, False, True, False]]
    """

    RAGGED: ClassVar = {"tokens": "lengths", "starts": "lengths", "chosen": "lengths"}

    tokens: AnyArray
    lengths: AnyArray
    starts: AnyArray
    word_counts: AnyArray
    index: AnyArray
    chosen: AnyArray | None = None
    numbers: AnyArray | None = None

    @classmethod
    def from_lists(
        cls,
        word_ids: Iterable[Sequence[Ids]],
        length: int | None = None,
        *,
        chosen: Iterable[Ids] | None = None,
        first_row: int | jax.Array = 0,
    ) -> "Words":
        """Pad texts, each a list of its words' ids, to `length`: by default a power of two.

        Args:
            chosen: For each text, the numbers of the words to blank, in place of a draw.
        """
        return cls.joined(word_ids, chosen).padded(length, first_row, round_up=True)

    @classmethod
    def joined(cls, word_ids: Iterable[Sequence[Ids]], chosen: Iterable[Ids] | None = None) -> "Words":
        """Return the texts with their tokens end to end in flat arrays, as `Ragged` takes them."""
        texts = list(word_ids)
        tokens, sizes = flatten("each text of word_ids", [word for text in texts for word in text])
        counts = np.array([len(text) for text in texts], np.int32)
        owner, starts = np.arange(len(texts)).repeat(counts), np.zeros(len(tokens), bool)
        starts[exclusive_sum(sizes)[sizes > 0]] = True  # a word without tokens is none
        lengths, words = (np.bincount(owner, each, len(texts)).astype(np.int32) for each in (sizes, sizes > 0))
        rows = cls(tokens, lengths, starts, words, row_index(len(texts)))
        if chosen is None:
            return rows
        numbers, picks = flatten("chosen", chosen)
        if len(picks) != len(texts) or (numbers >= counts.repeat(picks)).any():
            raise ValueError("chosen must have a list for each text, with the numbers of some of its words from 0")
        flags = np.zeros(len(sizes), bool)
        flags[numbers + exclusive_sum(counts).repeat(picks)] = True
        return rows.replace(chosen=flags.repeat(sizes))
