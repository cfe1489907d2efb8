"""Rendered conversations as token ids, with short tables of what is scored and of where each answer lies."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids, boundaries, flatten, to_host
from glmjax.core.rows import BaseRows, row_index

Weights = Sequence[float] | np.ndarray


class ScoredSpans(NamedTuple):
    """The scored stretches of several examples, end to end. Those of an example are in order, and do not overlap.

    Attributes:
        starts, stops: The tokens `start <= i < stop` of the example are predicted. Nothing predicts its first.
        weights: What each token of the span counts.
        counts: How many spans each example has.
    """

    starts: ArrayLike
    stops: ArrayLike
    weights: ArrayLike
    counts: ArrayLike

    @classmethod
    def of_weights(cls, weights: np.ndarray, lengths: np.ndarray) -> "ScoredSpans":
        """Find the runs in a loss mask or a weight for each token, where examples of `lengths` lie end to end.

        >>> [each.tolist() for each in ScoredSpans.of_weights(np.array([0, 1, 1, 1, 0, 0.5]), np.array([3, 3]))]
        [[1, 0, 2], [3, 1, 3], [1.0, 1.0, 0.5], [1, 2]]
        """
        bounds = boundaries(lengths)
        edges = np.union1d(np.flatnonzero(weights[1:] != weights[:-1]) + 1, bounds)
        scored = weights[edges[:-1]] != 0
        starts, stops = edges[:-1][scored], edges[1:][scored]
        owner = bounds.searchsorted(starts, "right") - 1
        counts = np.bincount(owner, minlength=len(lengths))
        return cls(starts - bounds[owner], stops - bounds[owner], weights[starts], counts)


class GroupAnswers(NamedTuple):
    """The answers of several examples, end to end. An example's tokens are its prompt, then each answer once.

    Attributes:
        lengths: How many tokens each answer has. The rest of the example, at least one token, is the prompt.
        weights: Any number, such as a reward. A chosen answer has 1 and a rejected one -1.
        counts: How many answers each example has.
    """

    lengths: ArrayLike
    weights: ArrayLike
    counts: ArrayLike


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Chats(BaseRows):
    """A batch of conversations or of groups, as a pytree. `load`, `from_lists` or `from_groups` builds it.

    Attributes:
        tokens: int32 [B, N], exactly what the model reads: no marker is added. A row of length 0 is filler.
        lengths, index: int32 [B], as in `Rows`.
        removed: int32 [B]: how much more of a row the example took before `load` cut it.
        span_starts, span_stops, span_weights, span_counts: [B, S] and [B]; see `ScoredSpans`.
        answer_lengths, answer_weights, answer_counts: [B, A] and [B]; see `GroupAnswers`. None without groups.
            For `phase="eval"`, each example has one answer: its reference.
        prompt_lengths: int32 [B], the tokens before the answers. None without groups.

    >>> chats = Chats.from_groups([[11, 12]], [[[21, 22], [31]]])
    >>> chats.tokens[:, :6].tolist(), chats.answer_lengths.tolist(), chats.answer_weights.tolist()
    ([[11, 12, 21, 22, 31, 0]], [[2, 1]], [[1.0, -1.0]])
    """

    RAGGED: ClassVar = {
        "tokens": "lengths",
        **dict.fromkeys(("span_starts", "span_stops", "span_weights"), "span_counts"),
        **dict.fromkeys(("answer_lengths", "answer_weights"), "answer_counts"),
    }
    TABLES: ClassVar = ("span_counts", "answer_counts")

    tokens: AnyArray
    lengths: AnyArray
    index: AnyArray
    removed: AnyArray
    span_starts: AnyArray
    span_stops: AnyArray
    span_weights: AnyArray
    span_counts: AnyArray
    answer_lengths: AnyArray | None = None
    answer_weights: AnyArray | None = None
    answer_counts: AnyArray | None = None
    prompt_lengths: AnyArray | None = None

    def is_example(self) -> AnyArray:
        return self.lengths > 0

    @classmethod
    def joined(
        cls,
        tokens: ArrayLike,
        lengths: ArrayLike,
        spans: ScoredSpans,
        answers: GroupAnswers | None = None,
        removed: ArrayLike | None = None,
    ) -> "Chats":
        """Return examples whose tokens and tables lie end to end in flat arrays, as `Ragged` takes them."""
        ids, sizes = np.asarray(tokens, np.int32), np.asarray(lengths, np.int32)
        cut = np.zeros_like(sizes) if removed is None else np.asarray(removed, np.int32)
        chats = cls(ids, sizes, row_index(len(sizes)), cut, **_columns("span", spans))
        if answers is None:
            return chats
        table = _columns("answer", answers)
        return chats.replace(**table, prompt_lengths=sizes - _sums(table["answer_lengths"], table["answer_counts"]))

    @classmethod
    def from_lists(
        cls,
        token_lists: Iterable[Ids],
        weights: Iterable[Weights] | None = None,
        length: int | None = None,
        *,
        first_row: int | jax.Array = 0,
    ) -> "Chats":
        """Pad conversations to `length`, by default a power of two.

        Args:
            weights: For each token, what predicting it counts: a loss mask that is not shifted. By default, 1.
        """
        tokens, lengths = flatten("token_lists", token_lists)
        each = np.ones(len(tokens), bool) if weights is None else _flat_weights(weights, lengths, "token")
        if (each < 0).any():
            raise ValueError(f"weights must not be negative, got {each.min():g}; for labels, give labels != -100")
        spans = ScoredSpans.of_weights(each, lengths)
        return cls.joined(tokens, lengths, spans).padded(length, first_row, round_up=True)

    @classmethod
    def from_groups(
        cls,
        prompt_ids: Iterable[Ids],
        answer_ids: Iterable[Iterable[Ids]],
        weights: Iterable[Weights] | None = None,
        length: int | None = None,
        *,
        first_row: int | jax.Array = 0,
    ) -> "Chats":
        """Pad prompts, each with a list of answers, to `length`, by default a power of two. All answers are scored.

        Args:
            weights: A number for each answer. By default the first is chosen, with 1, and the others have -1.
        """
        prompts, groups = list(prompt_ids), [list(answers) for answers in answer_ids]
        if len(prompts) != len(groups):
            raise ValueError(f"each prompt needs a list of answers, got {len(prompts)} prompts and {len(groups)} lists")
        asked, counts = flatten("prompt_ids", prompts)[1], np.array([*map(len, groups)], np.int32)
        if (empty := (asked == 0) | (counts == 0)).any():
            raise ValueError(f"group {empty.argmax()} needs a prompt of at least one token, and at least one answer")
        sizes = flatten("each group of answer_ids", [answer for answers in groups for answer in answers])[1]
        tokens, _ = flatten("ids", [ids for at, answers in enumerate(groups) for ids in (prompts[at], *answers)])
        if weights is None:
            weights = [[1] + [-1] * (count - 1) for count in counts]
        lengths = asked + _sums(sizes, counts)
        spans = ScoredSpans(asked, lengths, np.ones_like(asked), np.ones_like(asked))
        answers = GroupAnswers(sizes, _flat_weights(weights, counts, "answer"), counts)
        return cls.joined(tokens, lengths, spans, answers).padded(length, first_row, round_up=True)


def _columns(prefix: str, table: ScoredSpans | GroupAnswers) -> dict[str, np.ndarray]:
    return {
        f"{prefix}_{name}": np.asarray(column, np.float32 if name == "weights" else np.int32)
        for name, column in table._asdict().items()
    }


def _sums(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.diff(boundaries(values)[boundaries(counts)]).astype(np.int32)


def _flat_weights(lists: Iterable[Weights], counts: np.ndarray, unit: str) -> np.ndarray:
    rows = [to_host(row) for row in lists]
    if [row.shape for row in rows] != [(count,) for count in counts] or any(r.dtype.kind not in "biuf" for r in rows):
        raise ValueError(f"weights must have a list for each example, with one number for each {unit}")
    flat = np.concatenate([np.zeros(0, np.float32), *rows], dtype=np.float32)
    if not np.isfinite(flat).all():
        raise ValueError(f"weights must be finite, got {flat[~np.isfinite(flat)][0]}")
    return flat
