"""Reads a fine-tuning file into examples."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack, cast

from glmjax.chatglm.config import ROLES, Config
from glmjax.chatglm.conversations import Conversations
from glmjax.chatglm.mindrecord import finished_examples
from glmjax.chatglm.text import Codec, Message, parse_messages, prompt_text
from glmjax.core.pairs import Pairs
from glmjax.host.files import (
    BadRecords,
    Input,
    Paths,
    ReadOptions,
    Record,
    Source,
    find_inputs,
    is_mindrecord,
    read_records,
    skipping,
)
from glmjax.host.loading import TokenizerOrPath, finish, load_examples
from glmjax.host.ragged import Ragged

_PAIR_COLUMNS = {
    "prompt": ("prompt", "content", "query", "question"),
    "answer": ("answer", "summary", "response"),
    "history": ("history",),
}
_MESSAGE_COLUMNS = {"messages": ("messages", "conversations"), "tools": ("tools",)}


def _nested(record: Record, field: str) -> Any:
    """Return a field that holds a list. A table has it as JSON in a cell."""
    value = record.value.get(field, [])
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else []
    except (ValueError, RecursionError):
        raise record.error(f"{field} must be a list, in JSON with double quotes, got {value!r:.60}") from None


def _parse_pair(config: Config, record: Record) -> tuple[str, str]:
    prompt, answer = (record.text(field, blank=config.phase != "train") for field in ("prompt", "answer"))
    return prompt_text(config, prompt, _nested(record, "history")), answer


def _encode_pairs(codec: Codec, pairs: list[tuple[str, str]]) -> Pairs:
    prompts, answers = (codec.ids([pair[side] for pair in pairs]) for side in (0, 1))
    return Pairs.joined(prompts, answers, codec.cue_length())


def _parse_conversation(config: Config, record: Record) -> list[Message]:
    if _nested(record, "tools"):
        raise record.error("the record has tools, which would be lost; write them into the system message")
    messages, assistant = parse_messages(_nested(record, "messages")), ROLES.index("assistant")
    if config.phase == "train" and not any(message.learn for message in messages):
        raise record.error("the conversation has no assistant message to learn")
    if config.phase != "train" and messages[-1].role != assistant:
        messages.append(Message(assistant, "", "", True))
    return messages


def _encode_conversations(codec: Codec, parsed: list[list[Message]]) -> Conversations | Pairs:
    """For evaluation, a conversation's last reply is the answer, and all before it the prompt."""
    conversations = codec.turns(parsed)
    if codec.config.phase == "train":
        return Conversations.joined(conversations)
    prompts = [[id_ for ids, _ in turns[:-1] for id_ in ids] + turns[-1][0][:1] for turns in conversations]
    return Pairs.joined(prompts, [turns[-1][0][1:] for turns in conversations], int(codec.config.keep_cue))


def _holds_messages(inputs: list[Input], reading: ReadOptions) -> bool:
    """Tell from the user's columns, or else from the first good record. A pipe is taken to hold pairs."""
    previews = [each.preview() for each in inputs]
    if (columns := reading.get("columns")) or None in previews:
        return "messages" in (columns or ())
    messages = _MESSAGE_COLUMNS["messages"]
    wanted = {"messages": messages, "either": messages + _PAIR_COLUMNS["prompt"]}
    try:
        first = next(read_records(previews, wanted, optional=["messages"], **reading | {"skip_bad": BadRecords()}))
    except (ValueError, StopIteration):
        return False  # reading it in earnest gives the better message
    return "messages" in first.value


def load(path: Source, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]) -> Ragged:
    """Read and tokenize a data file, for `Loader` or `pack`.

    Args:
        path: Any source, such as a file or a `Dataset`. MindRecord files hold finished rows; see `load_mindrecord`.
        tokenizer: The version's tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `encoding`. `columns` has the file's own names for "prompt",
            "answer" and "history", or for "messages". A bad record is an error, unless `skip_bad` is set.

    >>> from pathlib import Path
    >>> from glmjax import chatglm
    >>> _ = Path("train.csv").write_text("q,a\\nWhy?,Because.\\n")
    >>> examples = load("train.csv", chatglm.preset("v2"), columns={"prompt": "q", "answer": "a"})
    >>> len(examples), examples.origin(0)
    (1, 'train.csv, line 2')
    """
    codec = Codec(config, tokenizer)
    inputs = [] if is_mindrecord(path) else find_inputs(path)
    if is_mindrecord(stored := [each.path for each in inputs] or path):  # an iterator's paths are known only now
        return finished_examples(cast(Paths, stored), config, **reading)
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"] = bad
        parse: Callable[[Record], Any]
        encode: Callable[[list], Conversations | Pairs]
        if _holds_messages(inputs, reading):
            records = read_records(inputs, _MESSAGE_COLUMNS, optional=["tools"], **reading)
            parse, encode = partial(_parse_conversation, config), partial(_encode_conversations, codec)
        else:
            optional = ["history"] if config.phase == "train" else ["history", "answer"]
            records = read_records(inputs, _PAIR_COLUMNS, optional=optional, **reading)
            parse, encode = partial(_parse_pair, config), partial(_encode_pairs, codec)
        examples = load_examples(inputs, records, parse, encode, bad, config.limits)
    return finish(examples, config, codec.tokenizer)
