"""Cuts that keep an example's meaning: its oldest turns go first, and its current question last.

These remove whole turns, on the host. If the rest is still too long, the recipe cuts its end.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from glmjax.chatglm.config import MARKERS, Config
from glmjax.chatglm.messages import SYSTEM, USER
from glmjax.chatglm.text import Codec, History, Turns, prompt_text


class CutPair(NamedTuple):
    """A prompt and its answer, and how many ids were `removed` from the prompt."""

    prompt: list[int]
    answer: list[int]
    removed: int = 0


def size(turns: Turns) -> int:
    """Count the ids of some messages."""
    return sum(len(ids) for ids, _ in turns)


def check_room(config: Config, template: int) -> None:
    """Refuse a limit under which the `template`, of so many ids, leaves no prompt any of its question."""
    if (over := template - config.limits["prompt_lengths"]) >= 0:
        raise ValueError(
            f"max_source_length={config.max_source_length} leaves no room for a question beside the template; "
            f"raise it above {config.max_source_length + over}"
        )


def latest_rounds(codec: Codec, questions: Sequence[tuple[str, History]]) -> list[tuple[list[int], int]]:
    """Return each prompt of version 1 or 2 with as much of its history as fits, and how many ids that removes.

    The rounds are numbered anew and a prompt is encoded as one text, so each length to try needs its own encoding.
    """
    config, limit = codec.config, codec.config.limits["prompt_lengths"]
    prompts = codec.ids([prompt_text(config, *each) for each in questions])
    whole = list(map(len, prompts))
    # For each prompt, a count of rounds that fits or is 0, and one that does not fit. A round takes several ids.
    bounds = {n: (-1, min(len(each), limit)) for n, (_, each) in enumerate(questions) if each and whole[n] > limit}
    while bounds:
        tried = {n: sum(both) // 2 for n, both in bounds.items()}
        texts = [prompt_text(config, questions[n][0], questions[n][1][-k:] if k else ()) for n, k in tried.items()]
        for (n, rounds), ids in zip(tried.items(), codec.ids(texts), strict=True):
            if fits := len(ids) <= limit or not rounds:
                prompts[n] = ids
            bounds[n] = (rounds, bounds[n][1]) if fits else (bounds[n][0], rounds)
        bounds = {n: (low, high) for n, (low, high) in bounds.items() if high - low > 1}
    return [(ids, before - len(ids)) for ids, before in zip(prompts, whole, strict=True)]


def _latest_turns(config: Config, turns: Turns, room: int) -> Turns:
    """Remove the oldest turns until the messages fit `room`. The last turn and the system messages stay."""
    if (over := size(turns) - room) <= 0:
        return turns
    system, user = config.role_ids[SYSTEM], config.role_ids[USER]
    start = gone = 0
    for number, ((ids, _), (following, _)) in enumerate(itertools.pairwise(turns), 1):
        gone += 0 if ids[0] == system else len(ids)
        if following[0] == user and ids[0] != user:
            start = number
            if gone >= over:
                break
    return [each for each in turns[:start] if each[0][0] == system] + turns[start:]


def cut_conversation(config: Config, turns: Turns) -> Turns:
    """Make room for the last reply to learn. What follows that reply is left for the recipe to cut."""
    end = max((number for number, (_, learn) in enumerate(turns, 1) if learn), default=0)
    return _latest_turns(config, turns[:end], config.conversation_width - MARKERS - 1) + turns[end:]


def has_loss(config: Config, turns: Turns, header: int) -> bool:
    """Say whether a row of these messages scores more than a reply's role and line break, which take `header` ids."""
    before = list(itertools.takewhile(lambda each: not each[1], turns))
    last_target = config.conversation_width - (config.version == 3)
    return len(before) < len(turns) and MARKERS + size(before) + header <= last_target


def as_pair(config: Config, turns: Turns, header: int) -> CutPair:
    """Make the last message the answer, and all before it the prompt. A system message is cut before the question."""
    *before, ((cue, *answer), _) = turns
    room = config.limits["prompt_lengths"] - 1
    kept = [ids for ids, _ in _latest_turns(config, before, room)]
    over = sum(map(len, kept)) - room
    for number in reversed(range(len(kept) - 1)):
        if over > 0 and (ids := kept[number])[0] == config.role_ids[SYSTEM]:
            kept[number] = ids[:-over] if len(ids) - over > header else []
            over -= len(ids) - len(kept[number])
    prompt = list(itertools.chain(*kept, [cue]))
    return CutPair(prompt, answer, size(before) + 1 - len(prompt))
