"""Renders conversations with a model's template, so that only the template can write a special token."""

import copy
import datetime
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

from glmjax.core import checks
from glmjax.host.dialogues import Message
from glmjax.host.tokenizers import Tokenizer
from glmjax.host.tokenizers.base import MARK, any_of

Tools = Sequence[Mapping[str, object]]

# Digits survive a template's changes of case, `repr` and `tojson`. They are taken out again, so no id depends on them.
_BREAK = f"{secrets.randbits(80):025}"
_RESERVED = ("messages", "tools", "add_generation_prompt")


class ChatTemplate:
    """One of a tokenizer's templates, with the variables that it gets beside the messages.

    Attributes:
        calls_as_replies: Whether calls and results are written as GLM-4 wants them; see `adapted`.
        tools_in_message: Whether tools go on the system message, where GLM-4-9B reads them.

    >>> from glmjax import load_tokenizer
    >>> template = ChatTemplate(load_tokenizer(), "default", datetime.date(2025, 1, 1))
    >>> template.render([{"role": "user", "content": "Is <|user|> text?"}], prompt=True).replace(MARK, "^")
    '^<|user|>\\nIs <|user|> text?^<|assistant|>\\n'
    """

    def __init__(self, tokenizer: Tokenizer, name: str, date: datetime.date) -> None:
        checks.extra("jinja2", "chat")
        from glmjax.chat.sandbox import Sandbox

        self.tokenizer, self.name = tokenizer, name
        self.variables: dict[str, object] = {"documents": None, **tokenizer.token_variables}
        self.calls_as_replies = self.tools_in_message = False
        self._special = any_of(tokenizer.specials)
        try:
            self._sandbox = Sandbox(tokenizer.chat_templates[name], date)
        except ValueError as error:
            raise ValueError(f"{self} cannot be used: {error}") from None

    def __str__(self) -> str:
        return f"the chat template {f'{self.name!r} ' * (self.name != 'default')}of {self.tokenizer.name}"

    def reads(self, variable: str) -> bool:
        """Say whether the template has an option of this name."""
        return variable in self._sandbox.variables and variable not in _RESERVED

    def given(self, variables: Mapping[str, object]) -> Self:
        """Return the template with more variables."""
        other = copy.copy(self)
        other.variables = self.variables | dict(variables)
        return other

    def adapted(self, messages: list[Message]) -> list[Message]:
        """Return messages in the form that the template reads.

        For GLM-4 each call becomes a reply, with the function's name as its `metadata`, and a result an observation.
        """
        return self.with_weights(messages, [0] * len(messages))[0]

    def with_weights(self, messages: list[Message], weights: Sequence[float]) -> tuple[list[Message], list[float]]:
        """Return the `adapted` messages, and for each the weight of the message that it came from."""
        if not self.calls_as_replies:
            return messages, list(weights)
        pairs = [(each, weight) for message, weight in zip(messages, weights, strict=True) for each in _split(message)]
        return [message for message, _ in pairs], [weight for _, weight in pairs]

    def render(self, messages: Sequence[Message], tools: Tools = (), *, prompt: bool = False) -> str:
        """Return the text for `encode_marked`. With `prompt`, it ends by asking for a reply."""
        plain: list[dict[str, Any]] = [
            message
            if len(message) == 2 and not self._special.search(message["content"])
            else self._hide(_aliased(message))
            for message in cast(Sequence[dict[str, Any]], messages)
        ]
        listed = self._hide(tools) if tools else None
        if listed and self.tools_in_message:
            has_system = plain[0]["role"] == "system"
            plain[:has_system] = [(plain[0] if has_system else {"role": "system", "content": ""}) | {"tools": listed}]
        text = self._sandbox.render(
            self.variables | {"messages": plain, "tools": listed, "add_generation_prompt": prompt}
        )
        return self._special.sub(_marked, text).replace(_BREAK, "")

    def hidden(self, variables: Mapping[str, object]) -> dict[str, object]:
        """Return a record's own variables, which are data like its messages."""
        return self._hide(dict(variables))

    def _hide(self, value: Any) -> Any:
        """Break each spelling of a special token in a JSON value, even in its keys."""
        if isinstance(value, str):
            while self._special.search(value):  # again, in case two spellings overlap
                value = self._special.sub(_broken, value)
            return value
        if isinstance(value, dict):
            return {self._hide(key): self._hide(item) for key, item in value.items()}
        return [self._hide(item) for item in value] if isinstance(value, list | tuple) else value


def _marked(token: re.Match[str]) -> str:
    return MARK + token[0]


def _broken(token: re.Match[str]) -> str:
    if len(token[0]) == 1 or token[0].isdigit():
        raise ValueError(f"the text holds {token[0]!r}, which this tokenizer can only read as a special token")
    return token[0][0] + _BREAK + token[0][1:]


def _aliased(message: dict[str, Any]) -> dict[str, Any]:
    """Give reasoning its second name too, as transformers does."""
    return {"thinking": message["reasoning_content"], **message} if "reasoning_content" in message else message


def _split(message: Message) -> list[Message]:
    if message["role"] == "tool":
        return [{**message, "role": "observation"}]
    if "tool_calls" not in message:
        return [message]
    text = message.copy()
    functions = [call["function"] for call in text.pop("tool_calls")]
    calls = [
        Message(role="assistant", metadata=each["name"], content=json.dumps(each["arguments"], ensure_ascii=False))
        for each in functions
    ]
    return [text, *calls] if text["content"] else [text | calls[0], *calls[1:]]
