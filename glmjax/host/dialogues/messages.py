"""Reads lists of messages: OpenAI's, ShareGPT's, LLaMA-Factory's, ms-swift's, Firefly's and GLM-4's."""

import re
import reprlib
from collections.abc import Collection, Mapping

from glmjax.core import checks
from glmjax.host.dialogues.cells import as_text, from_json, is_empty
from glmjax.host.dialogues.columns import is_metadata
from glmjax.host.dialogues.forms import Json, Message
from glmjax.host.dialogues.tools import parse_calls, parse_tools
from glmjax.host.files.fields import fold

MAX_MESSAGES = 100_000
"""The most messages in one list."""

_SPEAKERS = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "model"),
    "tool": ("tool", "observation", "tool_response", "function", "function_response", "ipython"),
}
_ROLES = {name: role for role, names in _SPEAKERS.items() for name in names}
_THOUGHT = re.compile(r"\s*<think>.*?</think>", re.DOTALL)  # LLaMA-Factory lets it precede a call
_CALLERS = ("function_call", "tool_call")
_SYNONYMS = {
    "role": ("role", "from"),
    "content": ("content", "value"),
    "reasoning": ("reasoning_content", "reasoning", "thinking"),
    "tool_calls": ("tool_calls", "function_call"),
    "weight": ("weight", "loss", "loss_weight"),
}
_KEYS = {key: key for key in ("tool_call_id", "name", "metadata", "tools", "human", "assistant")} | {
    name: key for key, names in _SYNONYMS.items() for name in names
}
_TEXT_PARTS = ("text", "input_text", "output_text")


def holds_messages(cell: object) -> bool:
    """Say whether a prompt or an answer is given as one or more messages, rather than as text."""
    return isinstance(cell, list | tuple | dict)


def _check_count(count: int) -> None:
    if count > MAX_MESSAGES:
        raise ValueError(f"a list may have {MAX_MESSAGES:,} messages, got {count:,}; split the conversation")


def _weight(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 2**31:
        raise ValueError(f"a message's {name} must be true or false, or a number from 0, got {reprlib.repr(value)}")
    return float(value)


def _text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"a message's {key} must be text, got {reprlib.repr(value)}")
    return value


class Transcript:
    """The messages of one conversation so far, with their weights and the tools that they bring.

    Args:
        ignored: The folded keys of a message that the user passes over.
    """

    __slots__ = ("ignored", "messages", "tools", "weights")

    def __init__(self, ignored: Collection[str] = ()) -> None:
        self.ignored = ignored
        self.messages: list[Message] = []
        self.weights: list[float] = []
        self.tools: list[dict[str, Json]] = []

    def say(self, role: str, content: str) -> None:
        """Add a message that has only text."""
        self.messages.append({"role": role, "content": content})
        self.weights.append(1.0 if role == "assistant" else 0.0)

    def add_tools(self, cell: object) -> None:
        """Take the conversation's tools, which may be stated again but may not change."""
        if tools := parse_tools(cell):
            if self.tools and tools != self.tools:
                raise ValueError("the record has two different lists of tools; give it one")
            self.tools = tools

    def extend(self, name: str, cell: object) -> None:
        """Add the list of messages that the column `name` holds."""
        messages = from_json(name, cell, "a list of messages")
        if not isinstance(messages, list | tuple) or not messages:
            raise ValueError(f"a conversation must be a list of messages, got {reprlib.repr(messages)}")
        _check_count(len(messages))
        for message in messages:
            if type(message) is dict and len(message) == 2:
                role, content = message.get("role") or message.get("from"), message.get("content", message.get("value"))
                if type(content) is str and type(role) is str and role in _ROLES:
                    self.say(_ROLES[role], content)
                    continue
            self._add(self._fields(message))

    def add_history(self, cell: object) -> None:
        """Add earlier turns: [query, answer] pairs, or messages."""
        history = from_json("history", cell)
        turns = history if isinstance(history, list | tuple) else [None]
        if turns and isinstance(turns[0], dict):
            self.extend("history", turns)
            return
        _check_count(2 * len(turns))
        for turn in turns:
            if not isinstance(turn, list | tuple) or [*map(type, turn)] != [str, str]:
                raise ValueError(f"history must be a list of [query, answer] texts, got {reprlib.repr(history)}")
            self.say("user", turn[0])
            self.say("assistant", turn[1])

    def add_answer(self, cell: object) -> None:
        """Add a reply's text, one message or several."""
        if holds_messages(cell):
            self.extend("an answer", [cell] if isinstance(cell, dict) else cell)
        else:
            self.say("assistant", as_text("an answer", cell))

    def _fields(self, message: object) -> dict[str, object]:
        """Return what a message holds, under one name for each of its keys' synonyms."""
        if not isinstance(message, dict | Mapping):
            raise ValueError(f"a message must be an object with role and content, got {reprlib.repr(message)}")
        fields: dict[str, object] = {}
        for name, value in message.items():
            if value is None or (self.ignored and fold(name) in self.ignored and name not in _SYNONYMS["content"]):
                continue
            if (key := _KEYS.get(name) or _KEYS.get(fold(name))) is None:
                if not is_empty(value) and not is_metadata(str(name)):
                    raise ValueError(
                        f"a message has {name!r:.60}, which would be lost. Write it into its content, or do without "
                        f"it: --column {name!s:.60}= (columns= in Python)"
                    )
            elif key == "content" or not is_empty(value):
                value = _weight(name, value) if key == "weight" else value
                if is_empty(fields.get(key)):
                    fields[key] = value
                elif fields[key] != value and not is_empty(value):
                    raise ValueError(f"a message has two different values for its {key}; keep one")
        return fields

    def _add(self, fields: dict[str, object]) -> None:
        if "human" in fields or "assistant" in fields:
            if fields.keys() - {"weight"} != {"human", "assistant"}:
                raise ValueError(f"a turn must have text in human and assistant alone, got {reprlib.repr(fields)}")
            self.say("user", _text("human", fields.pop("human")))
            fields |= {"role": "assistant", "content": fields.pop("assistant")}
        speaker = _text("role", fields.get("role")).strip().casefold()
        if speaker not in _ROLES and speaker not in _CALLERS:
            checks.choice("role", speaker[:40], (*_SPEAKERS, "observation", *_CALLERS))
        message: Message = {"role": _ROLES.get(speaker, "assistant"), "content": ""}
        if "reasoning" in fields:
            message["reasoning_content"] = _text("reasoning", fields["reasoning"])
        if speaker in _CALLERS:
            calls_written = fields.get("content")
            if isinstance(calls_written, str) and (thought := _THOUGHT.match(calls_written)):
                message["content"], calls_written = thought[0], calls_written[thought.end() :]
            message["tool_calls"] = parse_calls(calls_written)
        elif isinstance(content := fields.get("content", ""), list | tuple):
            _join_parts(message, content)
        else:
            message["content"] = _text("content", content)
        if "tool_calls" in fields and (calls := parse_calls(fields["tool_calls"])):
            message.setdefault("tool_calls", []).extend(calls)
        if "tool_call_id" in fields:
            message["tool_call_id"] = as_text("tool_call_id", fields["tool_call_id"])
        if "name" in fields:
            message["name"] = _text("name", fields["name"])
        if not isinstance(metadata := fields.get("metadata", {}), dict):  # an object is the data set's own notes
            message["metadata"] = _text("metadata", metadata)
        if "tools" in fields:
            self.add_tools(fields["tools"])
            if message == {"role": "system", "content": ""}:
                return
        self._append(message, fields.get("weight"), continues=speaker in _CALLERS and not message["content"])

    def _append(self, message: Message, weight: object, continues: bool) -> None:
        """Add a message. Calls that have a role of their own `continue` the reply before them."""
        role = message["role"]
        if role != "assistant" and (weight or "tool_calls" in message or "reasoning_content" in message):
            what = "be learnt" if weight else "have calls or reasoning"
            raise ValueError(f"only the assistant's messages can {what}, but this is the {role}'s")
        weight = weight if isinstance(weight, float) else float(role == "assistant")
        before = self.messages[-1] if continues and len(message) == 3 and self.messages else None
        if before and before["role"] == "assistant" and self.weights[-1] == weight:
            before.setdefault("tool_calls", []).extend(message["tool_calls"])
        else:
            self.messages.append(message)
            self.weights.append(weight)


def _join_parts(message: Message, parts: list[object] | tuple[object, ...]) -> None:
    """Put a content's parts into the message's text, reasoning and calls."""
    texts: list[str] = []
    thoughts = [message.get("reasoning_content", "")]
    for part in parts:
        given = {"type": "text", "text": part} if isinstance(part, str) else part
        if not isinstance(given, dict) or not isinstance(kind := given.get("type"), str):
            raise ValueError(f"a message's content must be text, or parts with a type, got {reprlib.repr(part)}")
        if kind not in (*_TEXT_PARTS, *_SYNONYMS["reasoning"], "tool_call"):
            raise ValueError(f"a message has a part of type {kind!r:.40}, which would be lost; only text can be read")
        held = {key: each for key, each in given.items() if (each or each == 0) and not is_metadata(key)}
        if len(held) > 1 or not held.keys() <= {"text", "value", kind}:
            raise ValueError(f"a part must have its type, and text or value alone, got {reprlib.repr(part)}")
        value = next(iter(held.values()), "")
        if kind == "tool_call":
            message.setdefault("tool_calls", []).extend(parse_calls(value))
        else:
            (texts if kind in _TEXT_PARTS else thoughts).append(_text("content", value))
    message["content"] = "".join(texts)
    if reasoning := "".join(thoughts):
        message["reasoning_content"] = reasoning
