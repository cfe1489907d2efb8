"""Fits an example to a row: its oldest turns go first, then the end of the reply, and never the question."""

import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from glmjax.chat.config import Config
from glmjax.chat.drafts import Draft, Steps, grouped, prompt_length
from glmjax.host.cuts import NOTHING_TO_LEARN, TOO_LONG
from glmjax.host.dialogues import Message


class Omission(NamedTuple):
    """Why an example is left out, and its whole size if that is the cause."""

    reason: str
    size: int = 0


Outcome = Draft | Omission


class Turns(NamedTuple):
    """A conversation's turns. A turn is a question with all that follows it: replies, calls and results.

    Attributes:
        bounds: The number of each turn's first message, then the count of messages. Those before the first turn
            are the opening system messages, which every cut keeps.
    """

    bounds: list[int]

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Turns":
        """Find the turns. A later system message belongs to the question that follows it."""
        bounds = [next((at for at, each in enumerate(messages) if each["role"] != "system"), len(messages))]
        answered, after_others = False, 0
        for at, message in enumerate(messages):
            if message["role"] == "user" and answered:
                bounds.append(after_others)
                answered = False
            answered |= message["role"] == "assistant"
            after_others = after_others if message["role"] == "system" else at + 1
        return cls([*bounds, len(messages)])

    def holding(self, message: int) -> int:
        """Return the number of the turn that a message belongs to."""
        return max(bisect.bisect_right(self.bounds, message, hi=len(self.bounds) - 1) - 1, 0)

    def ends(self, messages: Sequence[Message], spans: Sequence[tuple[int, int]]) -> list[int]:
        """Return 0, then where each turn's last reply ends among the ids, given the spans of the first replies."""
        ends = [0] * len(self.bounds)
        replies = (at for at, message in enumerate(messages) if message["role"] == "assistant")
        for at, (_, stop) in zip(replies, spans, strict=False):
            ends[self.holding(at) + 1] = stop
        return ends


def with_history(
    build: Callable[[int], Steps[Draft]], turn: int, ends: Sequence[int], config: Config, copies: int = 1
) -> Steps[Draft]:
    """Return `turn` with as many of the turns before it as fit; alone, it may still be too long.

    The turns' known sizes say where to start, so the work does not grow with the history that is dropped.

    Args:
        build: Encodes the conversation from a given turn on.
        ends: As `Turns.ends` gives them.
        copies: How often a row holds the history.
    """
    alone = yield from build(turn)
    room = (config.seq_length - alone.size(config)) // copies
    first, step = bisect.bisect_left(ends, ends[turn] - room, min(1, turn), turn), 1
    while first < turn:
        longer = yield from build(first)
        if longer.size(config) <= config.seq_length:
            return longer
        first, step = first + step, 2 * step  # the template wrote a turn differently this time
    return alone


def shortened(draft: Draft, config: Config) -> Outcome:
    """Cut the end off an example that has no history left to lose."""
    if (size := len(draft.ids)) > config.seq_length:
        if config.overlong == "drop":
            return Omission(TOO_LONG, size)
        draft = draft.head(config.seq_length)
    return draft if draft.spans and draft.spans[-1][1] > 1 else Omission(NOTHING_TO_LEARN, size)


def shortened_group(answers: Sequence[Draft], weights: Sequence[float], config: Config) -> Outcome:
    """Join a group that has no history left to lose, and cut its longest answers to one length until it fits."""
    whole = grouped(answers, weights)
    if (size := whole.size(config)) <= config.seq_length:
        return whole
    if config.overlong == "drop":
        return Omission(TOO_LONG, size)
    lengths, excess = np.array([len(each.ids) for each in answers]), size - config.seq_length
    too_long = bisect.bisect_left(range(lengths.max()), True, key=lambda most: (lengths - most).clip(0).sum() < excess)
    cut = [each.head(too_long - 1) for each in answers] if too_long > prompt_length(answers) else []
    if not cut or not all(each.spans for each in cut):
        return Omission(NOTHING_TO_LEARN, size)
    if len(cut) > 1 and all(np.array_equal(each.ids, cut[0].ids) for each in cut):
        return Omission(NOTHING_TO_LEARN, size)  # the answers differ only in what was cut
    return grouped(cut, weights)._replace(removed=sum(each.removed for each in cut))


def whole_prompt(draft: Draft, config: Config) -> Outcome:
    """Refuse to evaluate on part of a question."""
    if (size := draft.size(config)) <= config.seq_length:
        return draft
    if config.overlong == "drop":
        return Omission(TOO_LONG, size)
    raise ValueError(
        f"the prompt takes {size:,} tokens without any history, and evaluation never cuts the question; raise "
        f"seq_length from {config.seq_length:,}, or set overlong='drop'"
    )


def cut_from(outcome: Outcome, size: int, config: Config) -> Outcome:
    """Record that an example took `size` of a row before it was cut."""
    if isinstance(outcome, Omission):
        return outcome._replace(size=size)
    return outcome._replace(removed=size - outcome.size(config))
