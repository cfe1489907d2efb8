"""ChatGLM's templates, and the way from text to ids and back."""

import reprlib
from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike

from glmjax.chatglm.config import Config
from glmjax.chatglm.messages import ASSISTANT, USER, Utterance, checked
from glmjax.core import checks
from glmjax.core.recipe import recipe_of
from glmjax.core.rows import as_array
from glmjax.core.vocabulary import LINE_BREAK
from glmjax.host.dialogues import parse_dialogue
from glmjax.host.loading import TokenizerOrPath
from glmjax.host.tokenizers import Tokenizer, load_tokenizer

History = Sequence[Sequence[str]]
"""The (query, answer) turns before a query."""
Turns = list[tuple[list[int], bool]]
"""Each message's ids, from its role's on, and whether to learn it."""


def _is_turn(turn: object) -> bool:
    return isinstance(turn, list | tuple) and [*map(type, turn)] == [str, str]


def prompt_text(config: Config, query: str, history: History = ()) -> str:
    r"""Put a query, and the (query, answer) turns before it, into the version's template.

    Version 1 writes a turn as `[Round i]\n问：q\n答：a\n`, with i from 0, and a query without history bare. Version 2
    writes `[Round i]\n\n问：q\n\n答：a\n\n`, with i from 1. The current turn ends at `答：`.

    Versions 3 and 4 give the bare query, and take a history only as a conversation. GLM-4's template has special ids,
    which `encode` and `load` add: the user's role, `\nq` and the assistant's role. The answer begins with `\n`.

    >>> from glmjax import chatglm
    >>> prompt_text(chatglm.preset("v1"), "Why?", [("Hi", "Hello")])
    '[Round 0]\n问：Hi\n答：Hello\n[Round 1]\n问：Why?\n答：'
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


def parse_messages(messages: object) -> list[Utterance]:
    """Check one conversation."""
    return checked(parse_dialogue(messages))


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
        """Count the ids of the cue that closes each prompt: GLM-4's role, or `答：`, in which two prompts end alike."""
        if self.config.version != 2 or not self.config.keep_cue:
            return int(self.config.version == 4 and self.config.keep_cue)
        one, other = self.ids([prompt_text(self.config, query) for query in "12"])
        return next((n for n, (a, b) in enumerate(zip(one[::-1], other[::-1], strict=False)) if a != b), 0)

    def header_length(self) -> int:
        """Count the ids that open a message without metadata: its role's, and those of a line break."""
        return 1 + len(self.ids(["\n"])[0])

    def turns(self, conversations: Sequence[Sequence[Utterance]]) -> list[Turns]:
        """Return each message's ids and whether to learn it, as `Conversations` takes them."""
        roles = self._role_ids()
        parts = iter(
            self.ids([text for each in conversations for turn in each for text in (turn.header, turn.content)])
        )
        return [
            [([roles[turn.role], *next(parts), *next(parts)], turn.learn) for turn in each] for each in conversations
        ]

    def exchanges(self, questions: Sequence[list[int]], answers: Sequence[list[int]]) -> list[Turns]:
        """Return the `turns` of single questions and their answers, which are encoded already."""
        roles, (header,) = self._role_ids(), self.ids(["\n"])
        return [
            [([roles[USER], *header, *question], False), ([roles[ASSISTANT], *header, *answer], True)]
            for question, answer in zip(questions, answers, strict=True)
        ]

    def _role_ids(self) -> tuple[int, ...]:
        if not self.config.role_ids:
            remedy = "use the preset v3 or v4" if self.config.version < 3 else "give the preset role_ids"
            raise ValueError(f"version {self.config.version} has no role_ids for messages; {remedy}")
        return self.config.role_ids


def decode(config: Config, tokenizer: TokenizerOrPath, ids: ArrayLike) -> str:
    """Return the text of one row of ids, without markers and padding.

    >>> from glmjax import chatglm, collate
    >>> config = chatglm.preset("v3")
    >>> decode(config, None, collate(config, chatglm.encode(config, None, ["Why?"], ["So."])).tokens[0])
    'Why?So.'
    """
    row = as_array(ids)
    if row.ndim != 1:
        raise ValueError(f"ids must be one row, got shape {row.shape}")
    return Codec(config, tokenizer).text(row.tolist())
