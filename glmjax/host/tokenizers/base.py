"""What every tokenizer offers."""

import abc
import dataclasses
import functools
import hashlib
import itertools
import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from glmjax.core.flat import boundaries
from glmjax.core.vocabulary import Vocabulary

_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
MARK = f"<{secrets.randbits(64):020}"
"""Stands before each special token that `encode_marked` is to find. No data can know it, and no id depends on it."""


class Tokenizer(abc.ABC):
    """Turns text into ids and back. It adds no special ids, and text that spells one stays text.

    A subclass sets `name` and `digest`, and defines `pieces`, `_encode` and `_decode`. It must pickle,
    and be safe to call from several threads.

    Attributes:
        name: The file's path, for messages.
        digest: A hash that names the tokenizer: for a file, its SHA-256.
        rules: What is done to text before the file's own model reads it, or "". With `digest` it decides the ids.
        settings: The content of the model's `tokenizer_config.json`, if it has one, and its chat templates.
    """

    name: str
    digest: str
    rules: str = ""
    settings: Mapping[str, object] = {}

    @functools.cached_property
    @abc.abstractmethod
    def pieces(self) -> Sequence[str]:
        """Each id's string."""

    @abc.abstractmethod
    def _encode(self, texts: list[str]) -> list[list[int]]:
        """Encode each text."""

    @abc.abstractmethod
    def _decode(self, ids: list[int]) -> str:
        """Decode ids that all lie in the vocabulary."""

    @functools.cached_property
    def spellings(self) -> Sequence[str]:
        """Each id's string as the tokenizer's file spells it, where `pieces` decodes that."""
        return self.pieces

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        """The number of ids, those that end a sentence, and the special tokens."""
        pieces_hash = hashlib.sha256(json.dumps(list(self.spellings)).encode()).hexdigest()
        named = self._special_tokens() | self._roles()
        return dataclasses.replace(self._plain_vocabulary(), named=named, pieces_hash=pieces_hash)

    def made(self, entry: Mapping[str, object]) -> bool:
        """Say whether a manifest's `tokenizer` entry describes this tokenizer, from this file or another."""
        return entry["sha256"] == self.digest or entry.get("pieces_hash") == self.vocabulary.pieces_hash

    def _plain_vocabulary(self) -> Vocabulary:
        return Vocabulary.from_pieces(self.pieces)

    def _special_tokens(self) -> dict[str, int]:
        """Return the ids of the special tokens, by their spelling."""
        return {}

    def _roles(self) -> dict[str, int]:
        """Return the ids of the tokens to which `settings` gives a role, such as "eos_token"."""
        spelled = {role: self.token_variables.get(role) for role in _ROLES}
        return {role: self.spellings.index(text) for role, text in spelled.items() if text and text in self.spellings}

    @property
    def token_variables(self) -> dict[str, str]:
        """The tokens that `settings` names, such as "eos_token", as a chat template gets them."""
        extra = self.settings.get("extra_special_tokens")
        named = {name: token for name, token in self.settings.items() if name.endswith("_token")}
        named |= extra if isinstance(extra, dict) else {}
        spelled = {name: token.get("content") if isinstance(token, dict) else token for name, token in named.items()}
        return {name: text for name, text in spelled.items() if isinstance(text, str)}

    @property
    def specials(self) -> Mapping[str, int]:
        """The ids of the tokens that only a chat template can write, by their spelling."""
        return self._special_tokens()

    @functools.cached_property
    def opening_ids(self) -> list[int]:
        """The ids that transformers puts before a plain text, such as Llama's `bos_token`."""
        start = self.vocabulary.find("bos_token") if self.settings.get("add_bos_token") else None
        return [] if start is None else [start]

    @property
    def chat_templates(self) -> dict[str, str]:
        """The model's Jinja templates by name. A single one is "default"."""
        match self.settings.get("chat_template") or {}:
            case str(source):
                return {"default": source}
            case dict(named) if all(isinstance(each, str) for each in named.values()):
                return named
            case list(listed) if all(
                isinstance(each, dict) and isinstance(each.get("template"), str) for each in listed
            ):
                return {str(each.get("name")): each["template"] for each in listed}
        raise ValueError(f"the chat_template of {self.name} must be text, or a list of names and templates")

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Return the ids of each text."""
        if isinstance(texts, str | bytes):
            raise TypeError("texts must be a list of strings; for one text, call encode([text])[0]")
        texts = list(texts)
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"texts[{number}] must be a string, got {text!r:.80}")
        return self._encode(texts) if texts else []

    def encode_joined(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of all the texts end to end, and how many each text has."""
        encoded = self.encode(texts)
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return np.fromiter(itertools.chain.from_iterable(encoded), np.int32, lengths.sum()), lengths

    def encode_marked(self, texts: list[str]) -> list[np.ndarray]:
        """Return the int32 ids of each text, in which one of `specials` after `MARK` is that token."""
        specials = self.specials
        marked = re.compile(f"{MARK}({any_of(specials).pattern})")
        split = [marked.split(text) for text in texts]
        between = iter(self.encode([part for parts in split for part in parts[::2]]))
        pieces = ([[specials[part]] if at % 2 else next(between) for at, part in enumerate(parts)] for parts in split)
        return [np.fromiter(itertools.chain.from_iterable(each), np.int32) for each in pieces]

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text. An id outside the vocabulary, such as one that GLM appends, reads `<50003>`."""
        runs = itertools.groupby(map(int, ids), range(len(self.pieces)).__contains__)
        return "".join(self._decode(list(run)) if known else "".join(map(self.piece, run)) for known, run in runs)

    def piece(self, id_: int) -> str:
        """Return one id's string, for display."""
        return self.pieces[id_] if 0 <= id_ < len(self.pieces) else f"<{id_}>"

    def __repr__(self) -> str:
        return f"<tokenizer {self.name}, {len(self.pieces)} ids>"


class ArrayTokenizer(Tokenizer):
    """A tokenizer that works on arrays: a subclass defines `encode_joined`, from which the lists are cut."""

    @abc.abstractmethod
    def encode_joined(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]: ...

    def _encode(self, texts: list[str]) -> list[list[int]]:
        ids, lengths = self.encode_joined(texts)
        return [ids[start:stop].tolist() for start, stop in itertools.pairwise(boundaries(lengths).tolist())]


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that finds these tokens, and the longest where several start together."""
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def byte_piece(byte: int) -> str:
    """Name a byte: ASCII as itself, so that a newline counts as a terminator, and a part of a character in hex."""
    return chr(byte) if byte < 0x80 else f"<0x{byte:02X}>"
