"""Contexts with their choices, as token ids."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import ClassVar

import jax
import numpy as np

from glmjax.cloze.choices.config import LEADING
from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids, boundaries, flatten, pad
from glmjax.core.rows import FlaggedRows, power_of_two, row_index
from glmjax.host.templates.template import BLANK, FIRST

AROUND_A_BLANK = (LEADING, BLANK, FIRST)
"""The roles of a text before a blank, the blank and a text after it. A cut keeps what is near the blank."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Questions(FlaggedRows):
    """A batch of contexts with one blank, and the choices for it, as a pytree. `load` or `from_lists` builds it.

    Attributes:
        text, text_lengths, parts, roles, closed, index, filler: As in `Parts`.
        removed: int32 [B], how many tokens of the context `load` has cut already.
        choices, choice_totals: int32 [B, M] and [B], the choices end to end, and how many ids they have together.
        choice_lengths, right: int32 and bool [B, C], each choice's length and whether it is right.
        choice_counts: int32 [B], how many choices each example has.
        labelled: bool [B], whether `right` is known. A label may say that no choice is right.
        uid: int32 [B], each example's number in its source.

    >>> rows = Questions.from_lists([[11, 12]], [[[21, 22], [31]]], labels=[1])
    >>> rows.choice_lengths.tolist(), rows.right.tolist()
    ([[2, 1]], [[False, True]])
    """

    RAGGED: ClassVar = {
        "text": "text_lengths",
        "choices": "choice_totals",
        "choice_lengths": "choice_counts",
        "right": "choice_counts",
    }
    TABLES: ClassVar = ("choice_counts",)

    text: AnyArray
    text_lengths: AnyArray
    parts: AnyArray
    roles: AnyArray
    removed: AnyArray
    choices: AnyArray
    choice_totals: AnyArray
    choice_lengths: AnyArray
    right: AnyArray
    choice_counts: AnyArray
    closed: AnyArray
    labelled: AnyArray
    uid: AnyArray
    index: AnyArray
    filler: AnyArray | None = None

    @classmethod
    def joined(
        cls,
        text: np.ndarray,
        parts: np.ndarray,
        roles: np.ndarray,
        choices: tuple[np.ndarray, np.ndarray],
        counts: Sequence[int],
        right: Sequence[Sequence[bool] | None],
        closed: bool = False,
    ) -> "Questions":
        """Return flat rows. `choices` holds all their ids and each one's length. `right` is None without a label."""
        flags, sizes = flatten("right", [each or [False] * count for each, count in zip(right, counts, strict=True)])
        ids, lengths = choices
        return cls(
            text=text,
            text_lengths=parts.sum(1, dtype=np.int32),
            parts=parts.astype(np.int32),
            roles=roles.astype(np.int32),
            removed=np.zeros_like(sizes),
            choices=ids,
            choice_totals=np.diff(boundaries(lengths)[boundaries(sizes)]).astype(np.int32),
            choice_lengths=lengths,
            right=flags != 0,
            choice_counts=sizes,
            closed=np.full(len(counts), closed),
            labelled=np.array([each is not None for each in right], bool),
            uid=row_index(len(counts)),
            index=row_index(len(counts)),
        )

    @classmethod
    def from_lists(
        cls,
        context_ids: Iterable[Ids],
        choice_ids: Iterable[Sequence[Ids]],
        labels: Iterable[int | Sequence[int] | None] | None = None,
        *,
        after_ids: Iterable[Ids] | None = None,
        first_row: int | jax.Array = 0,
    ) -> "Questions":
        """Pad examples whose blank follows the context. An id in a context is always text, even that of MASK.

        Args:
            choice_ids: For each example, a list of its choices. Their number may differ.
            labels: For each example, the place of the right choice from 0, a list of such places, or None or -1.
            after_ids: For each example, the text after the blank.
        """
        contexts = list(context_ids)
        try:
            examples = [list(each) for each in choice_ids]
        except TypeError as error:
            raise TypeError(f"choice_ids must be a list of examples, each a list of choices ({error})") from None
        afters = [()] * len(contexts) if after_ids is None else list(after_ids)
        labels = [None] * len(contexts) if labels is None else list(labels)
        for name, each in (("choice_ids", examples), ("labels", labels), ("after_ids", afters)):
            if len(each) != len(contexts):
                raise ValueError(f"{name} needs an entry for each of the {len(contexts)} contexts, got {len(each)}")
        (before, starts), (after, ends) = flatten("context_ids", contexts), flatten("after_ids", afters)
        text = np.insert(before, starts.cumsum().repeat(ends), after)
        choices = flatten("each example of choice_ids", [choice for each in examples for choice in each])
        right = [_flags(row, label, len(each)) for row, (label, each) in enumerate(zip(labels, examples, strict=True))]
        parts, roles = np.stack([starts, starts * 0, ends], 1), np.tile(AROUND_A_BLANK, (len(contexts), 1))
        flat = cls.joined(text, parts, roles, choices, list(map(len, examples)), right)
        counts = flat.choice_counts
        tables = {name: pad(getattr(flat, name), counts, counts.max(initial=1)) for name in ("choice_lengths", "right")}
        ids = pad(flat.choices, flat.choice_totals, power_of_two(flat.choice_totals.max(initial=1)))
        return flat.padded(None, first_row).replace(choices=ids, **tables)


def _flags(row: int, label: int | Sequence[int] | None, count: int) -> list[bool] | None:
    """Say which of an example's choices its label names, if it has one."""
    if not count:
        raise ValueError(f"choice_ids[{row}] is empty; an example needs at least one choice")
    places = [-1] if label is None else np.ravel(label).tolist()
    places = [checks.integer(f"labels[{row}]", place, low=-1, high=count - 1) for place in places]
    return None if places == [-1] else flags_of(f"labels[{row}]", places, count)


def flags_of(name: str, places: list[int], count: int) -> list[bool]:
    """Say which of `count` choices are at these places. A 0 or 1 for each choice would be misread, so it is refused."""
    if len(places) == count > 1 and max(places) <= 1:
        raise ValueError(f"{name} must list the right choices' places, from 0, not a flag for each, got {places!r:.60}")
    return [place in places for place in range(count)]
