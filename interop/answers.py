"""Finds the answers in a batch of groups, and numbers them for a trainer whose rows are not the batch's."""

import numpy as np

from glmjax.core.batch import BaseBatch
from glmjax.interop.convention import Columns

TABLES = ("answer_groups", "answer_orders", "answer_weights")
"""The columns that have an entry for each answer. The column "answers" gives each token's index into them, or -1."""


def has_answers(batch: BaseBatch) -> bool:
    """Say whether a batch holds groups of answers to compare."""
    return "answers" in batch.extras


def batch_tables(batch: BaseBatch) -> Columns:
    """Return the tables as vectors without spare entries, in which the groups are numbered through the batch."""
    real = np.asarray(batch.extras["answer_groups"]) >= 0
    tables = {name: batch.extras[name][real] for name in TABLES}
    return tables | {"answer_groups": (tables["answer_orders"] == 0).cumsum() - 1}


def batch_numbers(batch: BaseBatch) -> np.ndarray:
    """Return [B, W]: each token's index into `batch_tables`, or -1."""
    answers, real = np.asarray(batch.extras["answers"]), np.asarray(batch.extras["answer_groups"]) >= 0
    numbers = real.cumsum(dtype=np.int32).reshape(real.shape) - 1
    return np.where(answers < 0, -1, np.take_along_axis(numbers, answers, 1))


class Sequences:
    """Each answer after a copy of its prompt, all in one row of N tokens. A batch of filler gives one token.

    Attributes:
        sizes: [answers, 2], how many tokens each sequence has before its answer, and in it.
        numbers: [answers], each one's index into `batch_tables`, or -1 for that token of filler.
    """

    def __init__(self, batch: BaseBatch) -> None:
        answers, width = np.asarray(batch.extras["answers"]).ravel(), batch.tokens.shape[1]
        changes = np.empty(len(answers) + 1, bool)
        np.not_equal(answers[1:], answers[:-1], out=changes[1:-1])
        changes[::width] = True
        (edges,) = changes.nonzero()
        (runs,) = (answers.take(edges[:-1]) >= 0).nonzero()
        start, stop, self.numbers = edges[runs], edges[runs + 1], np.arange(len(runs), dtype=np.int32)
        if not len(runs):
            start, stop, self.numbers = np.array([0]), np.array([1]), np.array([-1], np.int32)
        first = start - start % width + np.asarray(batch.mask.start).take(start)
        starts, stops = np.empty((2, len(start), 2), np.intp)
        starts[:, 0], stops[:, 0] = first, first + np.asarray(batch.positions).take(start)
        starts[:, 1], stops[:, 1] = start, stop
        self.sizes = stops - starts
        self._parts = list(map(slice, starts.ravel().tolist(), stops.ravel().tolist()))

    def join(self, array: object) -> np.ndarray:
        """Return [B, W] as a new array [1, N]."""
        return np.concatenate(list(map(np.ravel(np.asarray(array)).__getitem__, self._parts)))[None]

    def positions(self, dtype: str) -> np.ndarray:
        """Return [1, N], from 0 in each sequence."""
        lengths = self.sizes.sum(1).tolist()
        count = np.arange(max(lengths), dtype=dtype)
        return np.concatenate([count[:length] for length in lengths])[None]

    def answers(self, dtype: str) -> np.ndarray:
        """Return [1, N]: each token's index into `batch_tables`, or -1."""
        numbers = np.full(self.sizes.shape, -1, dtype)
        numbers[:, 1] = self.numbers
        return numbers.repeat(self.sizes.ravel())[None]
