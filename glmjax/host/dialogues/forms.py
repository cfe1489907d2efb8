"""The normal form, into which records of every shape are read."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

import numpy as np

Json: TypeAlias = "str | int | float | bool | list[Json] | dict[str, Json] | None"


class Function(TypedDict):
    """A function's name, and the arguments of one call."""

    name: str
    arguments: dict[str, Json]


class ToolCall(TypedDict):
    """One call, as OpenAI's API writes it but for its parsed arguments. `type` is "function"."""

    type: str
    function: Function
    id: NotRequired[str]


class Message(TypedDict):
    """One message, as chat templates take it. An optional key is absent, and never empty.

    Attributes:
        role: "system", "user", "assistant" or "tool", which GLM-4 calls "observation".
        content: The text, with its parts joined. It may be empty.
        reasoning_content: A reply's reasoning. Tags such as <think> that the text itself holds stay in `content`.
        tool_calls: The calls that end a reply.
        tool_call_id: The call that a tool's result answers.
        name: The tool that gave a result, or else the speaker.
        metadata: What GLM-4 writes after the role, such as the name of the tool that a reply calls.
    """

    role: str
    content: str
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    name: NotRequired[str]
    metadata: NotRequired[str]


class Dialogue(NamedTuple):
    """A conversation, for a chat template.

    Attributes:
        weights: Each message's weight in the loss, which is 0 for all but the replies to learn.
        tools: Each is `{"type": "function", "function": {"name": ...}}`, or a built-in tool with another `type`.
        options: The record's own variables for the template, its `chat_template_kwargs`.
        paired: Whether the record has a question and its answer as texts, as Alpaca's do, rather than messages.
    """

    messages: list[Message]
    weights: list[float]
    tools: list[dict[str, Json]]
    options: Mapping[str, Json]
    paired: bool = False


class Completion(NamedTuple):
    """A prompt and its completion as plain strings, which take no chat template. Only the completion is learnt."""

    prompt: str
    completion: str


class Tokenized(NamedTuple):
    """Ids that are ready, without padding. `loss_mask` is 1 at each id to predict; None stands for all."""

    ids: np.ndarray
    loss_mask: np.ndarray | None


class Group(NamedTuple):
    """Several answers to one prompt, or one answer with a verdict.

    Attributes:
        answers: Each is a whole example, prompt included; all are of one type. Dialogues share their tools, their
            options and their first `shared` messages, whose weights are 0. Completions share their prompt.
        weights: One for each answer: 1 if it is chosen or labelled true, -1 if it is rejected or labelled false, or
            else the record's own.
        shared: How many messages the prompt has; 0 for completions.
        kind: A "pair" of chosen and rejected, in that order; one answer with KTO's "label"; or a "weighted" list.
    """

    answers: tuple[Dialogue, ...] | tuple[Completion, ...]
    weights: tuple[float, ...]
    shared: int
    kind: Literal["pair", "label", "weighted"]


Example = Dialogue | Completion | Tokenized | Group
"""What one record holds."""
