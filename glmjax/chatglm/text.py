"""ChatGLM's templates, and the way from text to ids and back."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from glmjax.chatglm.config import ROLES, Config
from glmjax.chatglm.conversations import Conversations
from glmjax.core import checks
from glmjax.core.pairs import Pairs
from glmjax.core.recipe import recipe_of
from glmjax.core.rows import as_array
from glmjax.core.vocabulary import LINE_BREAK
from glmjax.host.loading import TokenizerOrPath
from glmjax.host.tokenizers import Tokenizer, load_tokenizer


def _is_turn(turn: object) -> bool:
    return isinstance(turn, list | tuple) and [*map(type, turn)] == [str, str]


def prompt_text(config: Config, query: str, history: Sequence[Sequence[str]] = ()) -> str:
    """Put a query, and the (query, answer) turns before it, into the version's template.

    >>> from glmjax import chatglm
    >>> prompt_text(chatglm.preset("v1"), "Why?", [("Hi", "Hello")])
    '[Round 0]\\n问：Hi\\n答：Hello\\n[Round 1]\\n问：Why?\\n答：'
    """
    if not isinstance(query, str):
        raise TypeError(f"a prompt must be a string, got {reprlib.repr(query)}")
    if not isinstance(history, list | tuple) or not all(map(_is_turn, history)):
        raise ValueError(f"history must be a list of [query, answer] texts, got {reprlib.repr(history)}")
    if config.version > 2 and history:
        raise ValueError(f"version {config.version} has no template for history; give the turns as messages")
    if config.version != 2 and not history:
        return query
    first, gap = (0, "\n") if config.version == 1 else (1, "\n\n")
    turns = enumerate([*history, (query, "")], first)
    return gap.join([f"[Round {number}]{gap}问：{asked}{gap}答：{answer}" for number, (asked, answer) in turns])


class Message(NamedTuple):
    """One checked turn of a conversation."""

    role: int
    header: str
    content: str
    learn: bool

    @classmethod
    def parse(cls, message: object) -> "Message":
        """Read `{"role": ..., "content": ...}`, with the optional "metadata" and "loss"."""
        if not isinstance(message, Mapping):
            raise ValueError(f"a message must be an object with role and content, got {reprlib.repr(message)}")
        fields = {str(key).strip().casefold(): value for key, value in message.items() if value is not None}
        for key in ("tools", "tool_calls"):
            if fields.get(key):
                raise ValueError(f"a message has {key}, which would be lost; write them into its content")
        for key in ("role", "content", "metadata"):
            value = fields.get(key, "" if key == "metadata" else None)
            if not isinstance(value, str):
                raise ValueError(f"a message's {key} must be text, got {reprlib.repr(value)}")
        role = checks.choice("role", fields["role"].strip().casefold()[:40], ROLES)
        if not isinstance(loss := fields.get("loss", True), bool):
            raise ValueError(f"a message's loss must be true or false, got {reprlib.repr(loss)}")
        header = fields.get("metadata", "") + "\n"
        return cls(ROLES.index(role), header, fields["content"], loss and role == "assistant")


def parse_messages(messages: object) -> list[Message]:
    """Check one conversation."""
    if not isinstance(messages, list | tuple) or not messages:
        raise ValueError(f"a conversation must be a list of messages, got {reprlib.repr(messages)}")
    return [Message.parse(message) for message in messages]


class Codec:
    """A tokenizer as one version of ChatGLM uses it."""

    def __init__(self, config: Config, tokenizer: TokenizerOrPath) -> None:
        checks.made_by("config", config, Config, "chatglm.preset")
        self.config = config
        self.tokenizer: Tokenizer = load_tokenizer(tokenizer)
        remedy = "use the version's tokenizer, or give the preset this one as tokenizer="
        recipe_of(config).check_vocabulary(self.tokenizer.vocabulary, self.tokenizer.name, remedy)

    def ids(self, texts: Iterable[str]) -> list[list[int]]:
        """Return each text's ids, with no template and no marker."""
        if LINE_BREAK in self.tokenizer.vocabulary.named:  # ChatGLM-6B reads the CR of a CRLF as a space
            texts = [text.replace("\n", LINE_BREAK) for text in texts]
        encoded, offset = self.tokenizer.encode(texts), self.config.id_offset
        return [[id_ + offset for id_ in ids] for ids in encoded] if offset else encoded

    def text(self, ids: Iterable[int]) -> str:
        """Return the text of ids, without markers and padding."""
        config = self.config
        markers = {config.pad_id, config.gmask_id, config.sop_id, config.eos_id}
        return self.tokenizer.decode(id_ - config.id_offset for id_ in ids if id_ not in markers)

    def cue_length(self) -> int:
        """Count the ids of the cue `答：` that closes each prompt, by seeing how far two prompts end alike."""
        if self.config.version != 2 or not self.config.keep_cue:
            return 0
        one, other = self.ids([prompt_text(self.config, query) for query in "12"])
        return next((n for n, (a, b) in enumerate(zip(one[::-1], other[::-1], strict=False)) if a != b), 0)

    def turns(self, conversations: Sequence[Sequence[Message]]) -> list[list[tuple[list[int], bool]]]:
        """Return each message's ids and whether to learn it, as `Conversations` takes them."""
        roles = self.config.role_ids
        if not roles:
            raise ValueError(f"version {self.config.version} has no role_ids for messages; use the preset v3 or v4")
        parts = iter(
            self.ids([text for each in conversations for turn in each for text in (turn.header, turn.content)])
        )
        return [
            [([roles[turn.role], *next(parts), *next(parts)], turn.learn) for turn in each] for each in conversations
        ]


def _texts(name: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise TypeError(f"{name} must be a list of strings, got {reprlib.repr(texts)}")
    texts = list(texts)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"{name}[{number}] must be a string, got {reprlib.repr(text)}")
    return texts


def encode(
    config: Config,
    tokenizer: TokenizerOrPath,
    prompts: Iterable[str],
    answers: Iterable[str] | None = None,
    histories: Sequence[Sequence[Sequence[str]]] | None = None,
) -> Pairs:
    """Turn texts into `Pairs`, each prompt in the version's template after its history.

    >>> from glmjax import chatglm
    >>> pairs = encode(chatglm.preset("v3"), None, ["Why?"], ["So."])
    >>> pairs.prompt_lengths.tolist(), pairs.answer_lengths.tolist()
    ([4], [3])
    """
    codec, queries = Codec(config, tokenizer), _texts("prompts", prompts)
    histories = [()] * len(queries) if histories is None else histories
    if len(histories) != len(queries):
        raise ValueError(f"each prompt needs one history, got {len(queries)} prompts and {len(histories)} histories")
    if answers is None and config.phase == "train":
        raise ValueError("training needs answers; for prompts alone, set phase='eval'")
    prompt_ids = codec.ids([prompt_text(config, *each) for each in zip(queries, histories, strict=True)])
    answer_ids = None if answers is None else codec.ids(_texts("answers", answers))
    return Pairs.from_lists(prompt_ids, answer_ids, cue_length=codec.cue_length())


def encode_conversations(
    config: Config, tokenizer: TokenizerOrPath, conversations: Iterable[Sequence[Mapping[str, object]]]
) -> Conversations:
    """Turn lists of `{"role": ..., "content": ...}` into `Conversations`, for versions 3 and 4.

    >>> from glmjax import chatglm
    >>> messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    >>> rows = encode_conversations(chatglm.preset("v3"), None, [messages])
    >>> rows.replies[0, : rows.lengths[0]].astype(int).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 1]
    """
    return Conversations.from_lists(Codec(config, tokenizer).turns([parse_messages(each) for each in conversations]))


def decode(config: Config, tokenizer: TokenizerOrPath, ids: ArrayLike) -> str:
    """Return the text of one row of ids, without markers and padding.

    >>> from glmjax import chatglm, collate
    >>> config = chatglm.preset("v3")
    >>> decode(config, None, collate(config, encode(config, None, ["Why?"], ["So."])).tokens[0])
    'Why?So.'
    """
    row = as_array(ids)
    if row.ndim != 1:
        raise ValueError(f"ids must be one row, got shape {row.shape}")
    return Codec(config, tokenizer).text(row.tolist())
