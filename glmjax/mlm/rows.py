"""Rows that carry the boundaries of their words."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import ClassVar

import jax
import numpy as np
from jax import Array

from glmjax.core.rows import Rows, as_array, as_int32


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class WordRows(Rows):
    """`Rows` whose words are given, rather than read from the pieces. Get them from `with_words` or `segment`.

    Attributes:
        word_starts: bool [B, N], True for the first token of each word.

    >>> rows = with_words(Rows.from_lists([[7, 8, 9]]), [[0, 0, 1]])
    >>> isinstance(rows, WordRows), rows.word_starts.tolist()
    (True, [[True, False, True]])
    """

    RAGGED: ClassVar = {**Rows.RAGGED, "word_starts": "lengths"}

    word_starts: Array | np.ndarray = dataclasses.field(kw_only=True)

    @classmethod
    def of(cls, rows: Rows, word_starts: Array | np.ndarray) -> "WordRows":
        """Add `word_starts` to rows."""
        return cls(rows.tokens, rows.lengths, rows.index, rows.loss_mask, word_starts=word_starts)


def _padded(rows: Rows, word_ids: Iterable[Sequence[int | None]]) -> np.ndarray:
    try:
        lists = [[-1 if id_ is None else id_ for id_ in row] for row in word_ids]
    except TypeError:
        raise TypeError(f"word_ids must be an array, or a list of numbers for each row, got {word_ids!r:.80}") from None
    if len(lists) != len(rows):
        raise ValueError(f"word_ids must have a list for each of the {len(rows)} rows, got {len(lists)}")
    width = rows.tokens.shape[1]
    for number, (ids, length) in enumerate(zip(lists, np.asarray(rows.lengths), strict=True)):
        if len(ids) not in (length, width):
            raise ValueError(f"row {number} has {length} tokens, but word_ids[{number}] has {len(ids)} entries")
    return np.array([ids + [-1] * (width - len(ids)) for ids in lists]).reshape(-1, width)


def with_words(rows: Rows, word_ids: Array | np.ndarray | Iterable[Sequence[int | None]]) -> WordRows:
    """Give rows word boundaries of your own, for a config with `whole_word=True`.

    Args:
        word_ids: The number of each token's word, as transformers' `word_ids()` gives it: a list for each row,
            or an array [B, N], which may be traced. Neighbours with the same number are one word. A token with
            None or -1 is a word by itself.

    >>> with_words(Rows.from_lists([[101, 7, 8, 9, 102]]), [[None, 0, 0, 1, None]]).word_starts.astype(int).tolist()
    [[1, 1, 0, 1, 1]]
    """
    if not isinstance(rows, Rows):
        raise TypeError(f"rows must be a glmjax.Rows, got {rows!r:.80}")
    ids = as_int32("word_ids", as_array(word_ids) if hasattr(word_ids, "shape") else _padded(rows, word_ids), 2, low=-1)
    if ids.shape != rows.tokens.shape:
        raise ValueError(f"word_ids must have the shape of the tokens, {rows.tokens.shape}, got {ids.shape}")
    column = np.arange(ids.shape[1])
    return WordRows.of(rows, (ids != ids[:, column - 1]) | (ids < 0) | (column == 0)[None])
