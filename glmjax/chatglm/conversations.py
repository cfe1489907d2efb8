"""Multi-turn conversations as token ids, uncut and without markers."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.pairs import padded_width
from glmjax.core.rows import FlaggedRows, flatten, pad, row_index


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Conversations(FlaggedRows):
    """A batch of multi-turn conversations, as a pytree. Build it with `from_lists`.

    Attributes:
        tokens: int32 [B, N], the messages end to end, each with its role id.
        replies: bool [B, N], True within the messages to be learnt.
        lengths, index, filler: As in `Pairs`.
    """

    RAGGED: ClassVar = {"tokens": "lengths", "replies": "lengths"}

    tokens: AnyArray
    replies: AnyArray
    lengths: AnyArray
    index: AnyArray
    filler: AnyArray | None = None

    @classmethod
    def joined(cls, conversations: Iterable[Iterable[tuple[Sequence[int], bool]]]) -> "Conversations":
        """Return the conversations with their tokens end to end in flat arrays, as `Ragged` takes them."""
        try:
            turns = [[(ids, checks.flag("learn", learn)) for ids, learn in each] for each in conversations]
        except (TypeError, ValueError) as error:
            raise TypeError(f"each conversation must be a list of (ids, learn) messages ({error})") from None
        tokens, sizes = flatten("the messages", [ids for each in turns for ids, _ in each])
        replies = np.array([learn for each in turns for _, learn in each], bool).repeat(sizes)
        lengths = np.array([sum(len(ids) for ids, _ in each) for each in turns], np.int32)
        return cls(tokens, replies, lengths, row_index(len(turns), 0))

    @classmethod
    def from_lists(
        cls,
        conversations: Iterable[Iterable[tuple[Sequence[int], bool]]],
        length: int | None = None,
        *,
        first_row: Any = 0,
    ) -> "Conversations":
        """Pad conversations, each a list of (a message's ids, whether to learn it), as `Pairs.from_lists` does."""
        flat = cls.joined(conversations)
        width = padded_width(length, conversation=flat.lengths)
        tokens, replies = pad(flat.tokens, flat.lengths, width), pad(flat.replies, flat.lengths, width)
        return cls(tokens, replies, flat.lengths, row_index(len(tokens), first_row))
