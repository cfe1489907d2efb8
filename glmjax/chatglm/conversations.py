"""Multi-turn conversations as token ids, uncut and without markers."""

import dataclasses
from collections.abc import Iterable
from typing import ClassVar

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids, flatten
from glmjax.core.rows import FlaggedRows, row_index

Conversation = Iterable[tuple[Ids, bool]]
"""Each message's ids, and whether to learn it."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Conversations(FlaggedRows):
    """A batch of multi-turn conversations, as a pytree. Build it with `from_lists`.

    Attributes:
        tokens: int32 [B, N], the messages end to end, each with its role id.
        replies: bool [B, N], True within the messages to be learnt.
        lengths, index, filler, removed: As in `Pairs`.

    >>> rows = Conversations.from_lists([[([11, 12], False), ([21], True)]], length=4)
    >>> rows.tokens.tolist(), rows.replies.tolist()
    ([[11, 12, 21, 0]], [[False, False, True, False]])
    """

    RAGGED: ClassVar = {"tokens": "lengths", "replies": "lengths"}

    tokens: AnyArray
    replies: AnyArray
    lengths: AnyArray
    index: AnyArray
    filler: AnyArray | None = None
    removed: AnyArray | None = None

    @classmethod
    def joined(cls, conversations: Iterable[Conversation]) -> "Conversations":
        """Return the conversations with their tokens end to end in flat arrays, as `Ragged` takes them."""
        try:
            turns = [[(ids, checks.flag("learn", learn)) for ids, learn in each] for each in conversations]
        except (TypeError, ValueError) as error:
            raise TypeError(f"each conversation must be a list of (ids, learn) messages ({error})") from None
        tokens, sizes = flatten("the messages", [ids for each in turns for ids, _ in each])
        replies = np.array([learn for each in turns for _, learn in each], bool).repeat(sizes)
        lengths = np.array([sum(len(ids) for ids, _ in each) for each in turns], np.int32)
        return cls(tokens, replies, lengths, row_index(len(turns)))

    @classmethod
    def from_lists(
        cls, conversations: Iterable[Conversation], length: int | None = None, *, first_row: int | jax.Array = 0
    ) -> "Conversations":
        """Pad conversations, each a list of (a message's ids, whether to learn it), as `Pairs.from_lists` does."""
        return cls.joined(conversations).padded(length, first_row, round_up=True)
