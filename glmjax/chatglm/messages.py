"""The messages that ChatGLM's formats can express. Whatever else a dialogue holds is refused."""

from typing import NamedTuple

from glmjax.chatglm.config import ROLES, Config
from glmjax.host.dialogues import Completion, Dialogue, Example, Tokenized

SYSTEM, USER, ASSISTANT, OBSERVATION = range(len(ROLES))
_ROLES = {"system": SYSTEM, "user": USER, "assistant": ASSISTANT, "tool": OBSERVATION}
_LOST = {"tool_calls": "tool_calls", "reasoning_content": "reasoning", "name": "a name"}
_USE_CHAT = "or use glmjax.chat with the model's own template"


class Utterance(NamedTuple):
    """One checked message. Its `header` follows the role's id."""

    role: int
    content: str
    learn: bool = False
    header: str = "\n"


def checked(dialogue: Dialogue) -> list[Utterance]:
    """Return a dialogue's messages, and refuse one that has more than their text."""
    if dialogue.tools:
        raise ValueError(f"the record has tools, which would be lost; write them into the system message, {_USE_CHAT}")
    if dialogue.options:
        raise ValueError(f"the record has chat_template_kwargs, which would be lost; remove them, {_USE_CHAT}")
    messages = []
    for message, weight in zip(dialogue.messages, dialogue.weights, strict=True):
        role = _ROLES[message["role"]]
        for key, what in _LOST.items() if len(message) > 2 else ():
            if key in message and (key, role) != ("name", OBSERVATION):  # the call before it names the tool
                raise ValueError(f"a message has {what}, which would be lost; write that into its content, {_USE_CHAT}")
        if weight not in (0, 1):
            raise ValueError(f"a reply has the weight {weight:g}, but ChatGLM's rows take only 0 and 1")
        messages.append(Utterance(role, message["content"], weight == 1, message.get("metadata", "") + "\n"))
    return messages


def bare_pair(example: Example) -> tuple[str, str] | None:
    """Return the question and the answer of a record that has these two columns and no other."""
    if isinstance(example, Completion):
        return example
    if isinstance(example, Dialogue) and example.paired and not (example.tools or example.options):
        asked, *rest = example.messages
        if not rest:
            return asked["content"], ""
        if len(rest) == 1 and rest[0]["role"] == "assistant" and "reasoning_content" not in rest[0]:
            return asked["content"], rest[0]["content"]
    return None


def messages_of(config: Config, example: Dialogue | Tokenized) -> list[Utterance]:
    """Return an example's messages. Those for evaluation end with the reference, which may be empty."""
    if isinstance(example, Tokenized):
        raise ValueError("the record holds ready ids, to which ChatGLM's rows would add markers; use glmjax.chat")
    messages = checked(example)
    if config.phase != "train" and messages[-1].role != ASSISTANT:
        messages.append(Utterance(ASSISTANT, "", True, "" if config.version > 2 else "\n"))
    if not any(message.role == ASSISTANT for message in messages):
        raise ValueError("the conversation has no assistant message to learn")
    if config.version < 3:
        _check_rounds(config, messages, example.paired)
    return messages


def _check_rounds(config: Config, messages: list[Utterance], paired: bool) -> None:
    """Versions 1 and 2 know only rounds of a question and its answer, and learn the last answer."""
    if any(message.role == SYSTEM for message in messages):
        lacks = "has no system message; write it into the question, or"
    elif [(each.role, each.header) for each in messages] != [(USER, "\n"), (ASSISTANT, "\n")] * (len(messages) // 2):
        lacks = "has only questions and answers in turn, without metadata;"
    elif config.phase == "train" and not paired and any(message.learn for message in messages[:-1]):
        lacks = "learns only the last reply; give the others weight 0, or"
    else:
        return
    raise ValueError(f"version {config.version} {lacks} use the preset v3 or v4")
