"""Reads a fine-tuning file into examples."""

import abc
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

from glmjax.chatglm.config import ROLES, Config
from glmjax.chatglm.conversations import Conversations
from glmjax.chatglm.text import Codec, Message, parse_messages, prompt_text
from glmjax.core.pairs import Pairs
from glmjax.host.files import BadRecords, Record, is_mindrecord, read_records, skipping
from glmjax.host.files.paths import as_paths, is_pipe
from glmjax.host.ragged import Ragged
from glmjax.host.stored import load_mindrecord

_CHUNK = 4096
"""Records are tokenized so many at a time, so that neither all the text nor lists of ids stay in memory."""


def _nested(record: Record, field: str) -> Any:
    """Return a field that holds a list. A table has it as JSON in a cell."""
    value = record.value.get(field, [])
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else []
    except (ValueError, RecursionError):
        raise record.error(f"{field} must be a list, in JSON with double quotes, got {value!r:.60}") from None


class _File(abc.ABC):
    """One layout of records: its fields with their usual columns, and those that may be missing."""

    fields: ClassVar[Mapping[str, tuple[str, ...]]]

    def __init__(self, codec: Codec) -> None:
        self.codec, self.training = codec, codec.config.phase == "train"
        optional = {"history", "tools"} if self.training else {"history", "tools", "answer"}
        self.optional = [field for field in self.fields if field in optional]

    @abc.abstractmethod
    def parse(self, record: Record) -> Any:
        """Check a record and return what `encode` needs of it."""

    @abc.abstractmethod
    def encode(self, parsed: list[Any]) -> Any:
        """Return the examples, with flat arrays of tokens."""


class _PairFile(_File):
    """Records with a prompt, an answer and perhaps a history."""

    fields: ClassVar = {
        "prompt": ("prompt", "content", "query", "question"),
        "answer": ("answer", "summary", "response"),
        "history": ("history",),
    }

    def parse(self, record: Record) -> Any:
        prompt, answer = (record.text(field, blank=not self.training) for field in ("prompt", "answer"))
        return prompt_text(self.codec.config, prompt, _nested(record, "history")), answer

    def encode(self, parsed: list[Any]) -> Any:
        prompts, answers = (self.codec.ids([pair[side] for pair in parsed]) for side in (0, 1))
        return Pairs.joined(prompts, answers, self.codec.cue_length())


class _MessageFile(_File):
    """Records with a conversation. For evaluation, its last reply is the answer and the rest the prompt."""

    fields: ClassVar = {"messages": ("messages", "conversations"), "tools": ("tools",)}

    def parse(self, record: Record) -> Any:
        if _nested(record, "tools"):
            raise record.error("the record has tools, which would be lost; write them into the system message")
        messages, assistant = parse_messages(_nested(record, "messages")), ROLES.index("assistant")
        if self.training and not any(message.learn for message in messages):
            raise record.error("the conversation has no assistant message to learn")
        if not self.training and messages[-1].role != assistant:
            messages.append(Message(assistant, "", "", True))
        return messages

    def encode(self, parsed: list[Any]) -> Any:
        conversations = self.codec.turns(parsed)
        if self.training:
            return Conversations.joined(conversations)
        prompts = [[id_ for ids, _ in turns[:-1] for id_ in ids] + turns[-1][0][:1] for turns in conversations]
        return Pairs.joined(prompts, [turns[-1][0][1:] for turns in conversations], int(self.codec.config.keep_cue))


def _kind(path: Any, columns: Mapping[str, str] | None, reading: dict[str, Any]) -> type[_File]:
    """Tell what a file holds from the user's columns, or else from its first good record. A pipe's is not looked at."""
    if columns or any(map(is_pipe, as_paths(path))):
        return _MessageFile if "messages" in (columns or ()) else _PairFile
    messages = _MessageFile.fields["messages"]
    wanted = {"messages": messages, "either": messages + _PairFile.fields["prompt"]}
    try:
        first = next(read_records(path, wanted, optional=["messages"], skip_bad=BadRecords(), **reading))
    except (ValueError, StopIteration):
        return _PairFile  # reading it in earnest gives the better message
    return _MessageFile if "messages" in first.value else _PairFile


def _chunks(records: Iterator[Record], parse: Callable, bad: BadRecords, origins: list[str]) -> Iterator[list[Any]]:
    def good() -> Iterator[Any]:
        for record in records:
            with bad.at(record):
                parsed = parse(record)
                origins.append(record.origin)
                yield parsed

    items = good()
    while chunk := list(itertools.islice(items, _CHUNK)):
        yield chunk


def load(
    path: Any,
    config: Config,
    tokenizer: Any = None,
    *,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool | BadRecords = False,
    **reading: Any,
) -> Any:
    """Read and tokenize a data file, for `Loader` or `pack`.

    Args:
        path: A file, a folder or a list of them. MindRecord files hold finished rows; see `load_mindrecord`.
        tokenizer: The version's tokenizer or its path. None takes the built-in one, for trials.
        columns: The file's own names for "prompt", "answer" and "history", or for "messages".
        skip_bad: By default a bad record is an error. True skips and counts them; so does a `BadRecords`.
        reading: `encoding` and the other options of the file reader.
    """
    codec = Codec(config, tokenizer)
    path = list(path) if isinstance(path, Iterator) else path  # such as Path.glob gives; it is read more than once
    if all(map(is_mindrecord, as_paths(path))):
        reading.pop("encoding", None)  # ids have none
        return load_mindrecord(path, config, columns=columns, skip_bad=skip_bad, **reading)
    kind = _kind(path, columns, reading)(codec)
    origins: list[str] = []
    with skipping(skip_bad) as bad:
        records = read_records(path, kind.fields, optional=kind.optional, columns=columns, skip_bad=bad, **reading)
        parts = [kind.encode(chunk) for chunk in _chunks(records, kind.parse, bad, origins)]
        if not parts:
            raise ValueError(f"{path} holds no example" + (f": {bad}" if bad.count else ""))
    return Ragged.join(parts, config.limits, origins)
