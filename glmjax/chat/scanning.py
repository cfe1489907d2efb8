"""Finds the replies in a rendered conversation, by tokens that trial renderings reveal.

A reply starts after the header, with which the template asks for one, and after as much of that request as follows.
It ends with the first stop token, and any closing tokens that follow at once. GLM has no closing token of its own:
its stop is the next role's token, which is added after a last reply.
"""

import os
import re
from collections.abc import Sequence

import numpy as np

from glmjax.chat.features import (
    ASK,
    ASK_AGAIN,
    CALL,
    INLINE_THOUGHT,
    REPLY,
    REPLY_AGAIN,
    RESULT,
    SYSTEM,
    THOUGHT,
    TOOLS,
    WORD,
)
from glmjax.chat.template import ChatTemplate, Tools
from glmjax.host.dialogues import Message
from glmjax.host.tokenizers.base import MARK


def _as_text(ids: np.ndarray) -> str:
    """Write each id as the character of that number, so that a regular expression can search ids."""
    return str(ids.astype("<u4").data, "utf-32-le", "surrogatepass")


def _after(text: str, other: str) -> str:
    """Return what is left of `text` after the beginning that it shares with `other`."""
    return text[len(os.path.commonprefix([text, other])) :]  # noqa: RUF071 (they are no paths)


class ReplyScanner:
    """Knows how one template, with its variables, opens and ends a reply.

    Attributes:
        unthinking: The template with `enable_thinking=False`, if only that asks for replies as it writes those
            without reasoning, as GLM-4.7 does. Otherwise None.
        asks_for_reasoning: Whether a reply with reasoning continues the template's request.

    >>> import datetime, glmjax
    >>> template = ChatTemplate(glmjax.load_tokenizer(), "default", datetime.date(2025, 1, 1))
    >>> scanner = ReplyScanner(template)
    >>> messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    >>> ids = template.tokenizer.encode_marked([scanner.closed(messages)])[0]
    >>> [template.tokenizer.decode(ids[start:stop]) for start, stop in scanner.spans(ids, 1)]
    ['Hello<|user|>']
    """

    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self._specials = {chr(id_): token for token, id_ in template.tokenizer.specials.items()}
        self._tools = TOOLS if template.name == "tool_use" else ()
        header, request = self._request(template)
        self.unthinking: ChatTemplate | None = None
        asked = self._text([ASK], prompt=True)
        thoughts = [self._text([ASK, each]) for each in (THOUGHT, INLINE_THOUGHT)]
        self.asks_for_reasoning = any(
            text.startswith(asked) and len(WORD.findall(_after(text, asked))) > 1 for text in thoughts
        )
        whole_request = "(?!)"
        if not (plain := self._text([ASK, REPLY])).startswith(asked):
            if "enable_thinking" not in template.variables:
                other = template.given({"enable_thinking": False})
                if plain.startswith(other.render([ASK], self._tools, prompt=True)):
                    self.unthinking, whole_request = other, re.escape(self._request(other)[1])
            if not (self.unthinking or self.asks_for_reasoning):
                raise ValueError(
                    "it asks for a reply in one way and writes it in another, as one does that strips reasoning"
                )
        self._closings, stops = self._stops()
        part_of_request = "|".join(map(re.escape, self._beginnings(request)))
        self._after_stop = self._ending([ASK, REPLY])[1:].partition(header[0])[0]
        stops, more = re.escape(stops), re.escape(self._after_stop)
        self._reply = re.compile(
            f"{re.escape(header)}(?:{whole_request}|{part_of_request})"
            f"([^{stops}{re.escape(header[0])}]*+)(?=([{stops}](?:{more})?))"
        )

    def _text(self, messages: list[Message], prompt: bool = False) -> str:
        return self.template.render(self.template.adapted(messages), self._tools, prompt=prompt)

    def _ids(self, text: str) -> str:
        return _as_text(self.template.tokenizer.encode_marked([text])[0])

    def _request(self, template: ChatTemplate) -> tuple[str, str]:
        """Split what asks for a reply into the header, which no other message holds, and the rest."""
        asked, unasked = (self._ids(template.render([ASK], self._tools, prompt=each)) for each in (True, False))
        request = _after(asked, unasked)
        request = request[next((at for at, token in enumerate(request) if token in self._specials), len(request)) :]
        others = unasked + self._try([SYSTEM, ASK])
        for length in range(1, len(request) + 1):
            if request[:length] not in others:
                return request[:length], request[length:]
        raise ValueError(
            "with add_generation_prompt it opens a reply with no special token of its own, so replies cannot be found"
        )

    def _beginnings(self, request: str) -> list[str]:
        """Return the beginnings of a request that end inside no tag, from the whole of it down to nothing."""
        beginnings = [request[:length] for length in range(len(request), -1, -1)]
        decode = self.template.tokenizer.decode
        return [each for each in beginnings if each == request or not re.search(r"<[^>]*\Z", decode(map(ord, each)))]

    def _try(self, messages: list[Message]) -> str:
        try:
            return self._ids(self._text(messages))
        except ValueError:  # conversations like it are refused later
            return ""

    def _stops(self) -> tuple[dict[bool, str], str]:
        """Return what to add to a last reply, by whether it calls a tool, and all the tokens that end a reply."""
        after_reply = self._next_token(REPLY, [ASK_AGAIN])
        if ending := self._ending([ASK, REPLY]):
            stops = ending[0]
            if (of_call := self._ending([ASK, CALL])) and stops not in of_call:
                stops += of_call[-1]
            return {False: "", True: ""}, stops + after_reply
        after_call = self._next_token(CALL, [RESULT])
        if (text := WORD.split(self._text([ASK, REPLY]))[-1].strip()) or not after_reply:
            raise ValueError(f"it ends a reply with no special token{f', but the text {text!r:.60}' * bool(text)}")
        closings = {False: MARK + self._specials[after_reply], True: MARK + self._specials[after_call or after_reply]}
        others = self._next_token(REPLY, [REPLY_AGAIN]) + self._next_token(REPLY, [SYSTEM, ASK_AGAIN])
        return closings, after_reply + after_call + others

    def _next_token(self, reply: Message, more: list[Message]) -> str:
        """Return the first special token after a reply, when `more` messages follow it."""
        try:
            last_word = WORD.findall(self._text([ASK, reply]))[-1]
            return self._specials_in(self._text([ASK, reply, *more]).partition(last_word)[2])[:1]
        except (ValueError, IndexError):
            return ""

    def _specials_in(self, text: str) -> str:
        return "".join(token for token in self._ids(text) if token in self._specials)

    def _ending(self, messages: list[Message]) -> str:
        """Return the special tokens after a conversation's last word."""
        try:
            return self._specials_in(WORD.split(self._text(messages))[-1])
        except ValueError:
            return ""

    def closed(self, messages: Sequence[Message], tools: Tools = ()) -> str:
        """Render a conversation, with the token that ends its last reply."""
        text, last = self.template.render(messages, tools), messages[-1]
        return text + self._closings["tool_calls" in last or "metadata" in last] * (last["role"] == "assistant")

    def unclosed(self, reply: np.ndarray) -> np.ndarray:
        """Return a reply's ids without those that close it."""
        return reply[: len(_as_text(reply).removesuffix(self._after_stop)) - 1]

    def spans(self, ids: np.ndarray, count: int) -> list[tuple[int, int]]:
        """Return where each of a conversation's `count` replies starts, and where it ends after its stop token."""
        spans = [(reply.start(1), reply.end(2)) for reply in self._reply.finditer(_as_text(ids))]
        if len(spans) != count:
            raise ValueError(
                f"{self.template} writes {len(spans)} replies where the conversation has {count}, so the wrong text "
                "would be scored; look for a reply that is empty, or out of turn"
            )
        return spans
