"""Tries a template on small conversations, to refuse records where it would lose text or score the wrong role."""

import datetime
import functools
import json
from collections.abc import Mapping

from glmjax.chat.config import Config
from glmjax.chat.features import (
    ASK,
    ASK_AGAIN,
    CALL,
    INLINE,
    INLINE_THOUGHT,
    REPLY,
    REPLY_AGAIN,
    THOUGHT,
    TOOLS,
    TRIALS,
    WORD,
    features_of,
)
from glmjax.chat.scanning import ReplyScanner
from glmjax.chat.template import ChatTemplate, Tools
from glmjax.host.dialogues import Dialogue, Message
from glmjax.host.loading import WrongData
from glmjax.host.tokenizers import Tokenizer


def _words(value: object) -> set[str]:
    return set(WORD.findall(json.dumps(value)))


def _writes(template: ChatTemplate, messages: list[Message], tools: Tools, value: object) -> bool:
    """Say whether the rendering holds all the trial words of `value`."""
    try:
        return _words(value) <= _words(template.render(template.adapted(messages), tools))
    except ValueError:
        return False


class ProbedTemplate:
    """A template that is known to score replies and nothing else.

    Attributes:
        drops_reasoning: Whether it leaves out the reasoning of replies before the last question.
    """

    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self._tools = tools = TOOLS if template.name == "tool_use" else ()
        if not _writes(template, [ASK], TOOLS, TOOLS):
            template.tools_in_message = True
            template.tools_in_message = _writes(template, [ASK], TOOLS, TOOLS)  # kept only if it helps
        if not _writes(template, [ASK, CALL], tools, CALL):
            template.calls_as_replies = True
            template.calls_as_replies = _writes(template, [ASK, CALL], tools, CALL)
        self.scanner = ReplyScanner(template)
        if fault := self._fault([ASK, REPLY, ASK_AGAIN, REPLY_AGAIN], tools):
            raise ValueError(f"in a plain conversation, it {fault}")
        self.drops_reasoning = any(
            _writes(template, [ASK, each], tools, each)
            and not _writes(template, [ASK, each, ASK_AGAIN, REPLY], tools, each)
            for each in (THOUGHT, INLINE_THOUGHT)
        )
        self._faults: dict[str, str] = {}

    def _fault(self, messages: list[Message], tools: Tools) -> str:
        """Say what goes wrong with a trial conversation, or return ""."""
        tokenizer, messages = self.template.tokenizer, self.template.adapted(messages)
        replies = [_words(message) for message in messages if message["role"] == "assistant"]
        try:
            text = self.scanner.closed(messages, tools)
        except ValueError as error:
            return f"cannot write it ({error})"
        if not _words([messages, tools]) <= _words(text):
            return "would lose text"
        ids = tokenizer.encode_marked([text])[0]
        try:
            scored = [_words(tokenizer.decode(ids[slice(*span)])) for span in self.scanner.spans(ids, len(replies))]
        except ValueError:
            scored = []
        return "" if scored == replies else "would have the wrong text scored"

    def _fault_of(self, feature: str) -> str:
        if feature not in self._faults:
            fault = self._fault(TRIALS[feature], TOOLS if feature.endswith("tools") else self._tools)
            if feature.startswith("reasoning") and not (fault or self.scanner.asks_for_reasoning):
                fault = "asks for replies without it, as with enable_thinking=False"
            self._faults[feature] = fault
        return self._faults[feature]

    def admit(self, dialogue: Dialogue) -> tuple[list[Message], list[float]]:
        """Return a conversation's messages in the form that the template reads, with their weights, or refuse it."""
        messages = dialogue.messages
        if "</think>" in self.template.tokenizer.specials and not self._fault_of("reasoning"):
            messages = [*map(_with_reasoning_apart, messages)]  # as text, the tags would not be the model's
        for feature in features_of(messages, dialogue.tools):
            if fault := self._fault_of(feature):
                raise ValueError(
                    f"the conversation has {feature}, but {self.template} {fault}; remove that, or use another template"
                )
        return self.template.with_weights(messages, dialogue.weights)


def _with_reasoning_apart(message: Message) -> Message:
    inline = (
        message["role"] == "assistant" and "reasoning_content" not in message and INLINE.fullmatch(message["content"])
    )
    return message | {"reasoning_content": inline[1], "content": inline[2]} if inline else message


class ProbedTemplates:
    """A tokenizer's templates under a config. Each is compiled and tried when a record first needs it."""

    def __init__(self, tokenizer: Tokenizer, config: Config) -> None:
        self._tokenizer, self._config = tokenizer, config
        self._compiled: dict[str, ChatTemplate] = {}
        self._probed = functools.lru_cache(maxsize=256)(self._probe)

    def for_dialogue(self, dialogue: Dialogue) -> ProbedTemplate:
        """Return "tool_use" for a conversation with tools, if there is one, and otherwise "default"."""
        name = "tool_use" if dialogue.tools and "tool_use" in self._tokenizer.chat_templates else "default"
        return self._probed(name, json.dumps(dict(dialogue.options)) if dialogue.options else "{}")

    def _probe(self, name: str, options: str) -> ProbedTemplate:
        if name not in self._compiled:
            try:
                self._compiled[name] = self._compile(name)
            except ValueError as error:
                raise WrongData(error) from None
        template = self._compiled[name]
        own = {
            key: value
            for key, value in json.loads(options).items()
            if template.reads(key) or value not in (None, "", [])
        }
        _check_read(template, own, "the record's chat_template_kwargs")
        if clash := [key for key, value in self._config.template_variables.items() if own.get(key, value) != value]:
            raise ValueError(f"the record and the config give {clash[0]} different values; leave one out")
        try:
            return ProbedTemplate(template.given(template.hidden(own)))
        except ValueError as error:
            refusal = ValueError(f"{template} cannot be used: {error}. Give a tokenizer with another template")
            raise (refusal if own else WrongData(refusal)) from None

    def _compile(self, name: str) -> ChatTemplate:
        tokenizer, variables = self._tokenizer, self._config.template_variables
        if name not in tokenizer.chat_templates:
            raise ValueError(
                f"{tokenizer.name} has no {'default ' * bool(tokenizer.chat_templates)}chat template; give a chat "
                "model's folder, or put a chat_template.jinja beside the file"
            )
        if not tokenizer.specials:
            raise ValueError(f"{tokenizer.name} has no special token for a template; give the model's tokenizer.json")
        listed = tokenizer.settings.get("added_tokens_decoder")
        for token in listed.values() if isinstance(listed, dict) else ():
            text = str(token.get("content", "")) if isinstance(token, dict) else ""
            if text and text in tokenizer.chat_templates[name] and text not in tokenizer.spellings:
                raise ValueError(
                    f"the chat template uses {text!r}, which tokenizer_config.json adds but {tokenizer.name} lacks; "
                    "give transformers' tokenizer instead, or a folder to which that was saved"
                )
        template = ChatTemplate(tokenizer, name, datetime.date.fromisoformat(self._config.date))
        _check_read(template, variables, "the config")
        return template.given(variables)


def _check_read(template: ChatTemplate, variables: Mapping[str, object], giver: str) -> None:
    if unread := [name for name in variables if not template.reads(name)]:
        raise ValueError(f"{unread[0]!r} in {giver} would have no effect: {template} has no such option; leave it out")
