"""What a conversation may use that some templates lose, and a small conversation to try each thing with."""

import itertools
import re
from collections.abc import Iterator, Sequence

from glmjax.chat.template import Tools
from glmjax.host.dialogues import Message, ToolCall

WORD = re.compile("qz[a-z]{2}zq")
"""Finds the words of the trial conversations. Each stands in one place only."""
_WORDS = (f"qz{first}{second}zq" for first, second in itertools.product("abcdefghij", repeat=2))
INLINE = re.compile(r"\s*(?:<think>)?((?:(?!</?think>).)*+)</think>((?:(?!</think>).)*+)", re.DOTALL)
"""Matches a reply whose reasoning stands in its text, in the usual way."""


def _says(role: str, form: str = "{}", **fields: object) -> Message:
    return {"role": role, "content": form.format(*(next(_WORDS) for _ in range(form.count("{}")))), **fields}  # type: ignore[typeddict-item]


def _call(number: int) -> ToolCall:
    name, key, value = itertools.islice(_WORDS, 3)
    return {"type": "function", "id": f"call0000{number}", "function": {"name": name, "arguments": {key: value}}}


SYSTEM, ASK, REPLY, ASK_AGAIN, REPLY_AGAIN = map(_says, ("system", "user", "assistant", "user", "assistant"))
CALL = _says("assistant", "", tool_calls=[_call(1)])
RESULT, _OTHER_RESULT = (_says("tool", tool_call_id=f"call0000{number}", name="lookup") for number in (1, 2))
THOUGHT = _says("assistant", reasoning_content=next(_WORDS))
INLINE_THOUGHT = _says("assistant", "<think>{}</think>{}")
_PARAMETERS = {"type": "object", "properties": {next(_WORDS): {"type": "string", "description": next(_WORDS)}}}
TOOLS: Tools = [
    {"type": "function", "function": {"name": next(_WORDS), "description": next(_WORDS), "parameters": _PARAMETERS}}
]

TRIALS: dict[str, list[Message]] = {
    "a system message": [SYSTEM, ASK, REPLY],
    "a second or late system message": [SYSTEM, ASK, REPLY, _says("system"), ASK_AGAIN, REPLY_AGAIN],
    "a reply before any question": [REPLY, ASK, REPLY_AGAIN],
    "two questions in a row": [ASK, ASK_AGAIN, REPLY],
    "two replies in a row": [ASK, REPLY, REPLY_AGAIN],
    "tools": [ASK, REPLY],
    "a system message beside tools": [SYSTEM, ASK, REPLY],
    "a tool call": [ASK, CALL, RESULT, REPLY],
    "a tool call at the end": [ASK, CALL],
    "text beside a tool call": [ASK, CALL | {"content": next(_WORDS)}, RESULT, REPLY],
    "several calls in one reply": [ASK, CALL | {"tool_calls": [_call(1), _call(2)]}, RESULT, _OTHER_RESULT, REPLY],
    "a tool's result without a call": [ASK, REPLY, RESULT, REPLY_AGAIN],
    "reasoning": [ASK, THOUGHT],
    "reasoning before a tool call": [ASK, CALL | {"reasoning_content": next(_WORDS)}, RESULT, REPLY],
    "reasoning in <think> tags": [ASK, INLINE_THOUGHT],
    "text before <think>, or a second </think>": [ASK, _says("assistant", "{}<think>{}</think>{}</think>{}")],
    "a speaker's name": [ASK | {"name": next(_WORDS)}, REPLY],
    "metadata on a reply": [ASK, REPLY | {"metadata": next(_WORDS)}],
    "metadata on another message": [ASK | {"metadata": next(_WORDS)}, REPLY],
}
"""By feature, a conversation that uses it. Those whose name ends in "tools" are rendered with `TOOLS`."""


def has_reasoning(message: Message) -> bool:
    """Say whether a reply reasons first, in a field or in its text."""
    return "reasoning_content" in message or "</think>" in message["content"]


def features_of(messages: Sequence[Message], tools: Tools) -> Iterator[str]:
    """Yield the keys of `TRIALS` that a conversation uses."""
    if tools:
        yield "tools"
    before: Message = {"role": "", "content": ""}
    for message in messages:
        role = message["role"]
        if role == "assistant":
            if before["role"] != "user" or len(message) > 2 or "</think>" in message["content"]:
                yield from _of_reply(message, before["role"], message is messages[0] or before is messages[0])
        elif role == "system":
            yield "a second or late system message" if before["role"] else "a system message"
            if tools:
                yield "a system message beside tools"
        elif role == before["role"] == "user":
            yield "two questions in a row"
        elif role == "tool" and before["role"] != "tool" and "tool_calls" not in before:
            yield "a tool's result without a call"
        if len(message) > 2:
            if "name" in message and role != "tool":
                yield "a speaker's name"
            if "metadata" in message:
                yield "metadata on a reply" if role == "assistant" else "metadata on another message"
        before = message
    if "tool_calls" in before:
        yield "a tool call at the end"


def _of_reply(reply: Message, after: str, early: bool) -> Iterator[str]:
    if after == "assistant":
        yield "two replies in a row"
    elif early and after in ("", "system"):
        yield "a reply before any question"
    if calls := reply.get("tool_calls"):
        yield "a tool call"
        if len(calls) > 1:
            yield "several calls in one reply"
        if reply["content"].strip():
            yield "text beside a tool call"
    if "reasoning_content" in reply:
        yield "reasoning before a tool call" if calls else "reasoning"
    elif "</think>" in reply["content"]:
        usual = INLINE.fullmatch(reply["content"])
        yield "reasoning in <think> tags" if usual else "text before <think>, or a second </think>"
