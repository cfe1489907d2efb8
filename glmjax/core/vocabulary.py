"""What a config needs to know of a tokenizer. Tokenizers and corpora both carry it."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, Protocol, TypedDict, runtime_checkable

from glmjax.core import checks

LINE_BREAK = "<n>"
"""The piece that stands for a line break in GLM's and ChatGLM-6B's vocabularies."""
_TERMINATOR = re.compile("[.?!;:\n。？！；…]")
_PUBLISHED: dict[str, tuple[int, dict[int, str]]] = {
    "bert": (30522, {0: "[PAD]", 101: "[CLS]", 103: "[MASK]"}),
    "gpt2": (50257, {50256: "<|endoftext|>"}),
    "roberta": (50265, {0: "<s>", 2: "</s>", 50264: "<mask>"}),
    # All its special ids lie past the pieces, so they suit any vocabulary of this size.
    "chinese": (50000, {}),
}
_ENDS_OF_TEXT: dict[str | None, int] = {"gpt2": 50256, "roberta": 2}
# A chat model's eos_token closes a turn, so a token that is named for the end of a text goes before it.
END_NAMES = ("<|endoftext|>", "<|end_of_text|>", "<eod>", "eos_token", "</s>", "<eos>", "[EOS]", "[SEP]")
_BUILT_IN = "eb602e92f46e"


@runtime_checkable
class HasVocabulary(Protocol):
    """A corpus or a tokenizer."""

    @property
    def vocabulary(self) -> "Vocabulary | None": ...


class VocabularyEntry(TypedDict):
    """A `Vocabulary` as a corpus's manifest stores it. The first release stored the first three fields."""

    size: int
    family: str | None
    sentence_ends: Sequence[int]
    named: NotRequired[Mapping[str, int]]
    pieces_hash: NotRequired[str]


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """How many ids a tokenizer has, which of them end a sentence, and which are its special tokens.

    Attributes:
        size: One more than the largest id that the tokenizer gives.
        sentence_ends: The ids whose text contains one of `. ? ! ; :`, a newline or `。？！；…`.
        family: The published GLM tokenizer whose special ids fit this one, if any.
        named: The special tokens' ids, by spelling, such as "</s>", and by role, such as "eos_token".
        pieces_hash: A hash of each id's string, which is the same in any file format. Empty if unknown.
        names_lost: Whether it was stored without `named`, as the first release did.

    >>> Vocabulary.from_pieces(["Yes", ".", "Why", "?"])
    Vocabulary(size=4, sentence_ends=(1, 3), family=None)
    """

    size: int
    sentence_ends: tuple[int, ...]
    family: str | None = None
    named: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    pieces_hash: str = dataclasses.field(default="", compare=False, repr=False)
    names_lost: bool = dataclasses.field(default=False, compare=False, repr=False)

    @classmethod
    def from_pieces(cls, pieces: Sequence[str]) -> "Vocabulary":
        """Read a vocabulary from each id's string."""
        families = (
            name
            for name, (size, landmarks) in _PUBLISHED.items()
            if len(pieces) == size and all(pieces[id_] == text for id_, text in landmarks.items())
        )
        ends = tuple(id_ for id_, piece in enumerate(pieces) if _TERMINATOR.search(piece))
        return cls(len(pieces), ends, next(families, None))

    @classmethod
    def from_entry(cls, entry: VocabularyEntry | Mapping[str, Any]) -> "Vocabulary":
        """Read what `to_entry` gave in any release. Other keys are ignored."""
        ends, named = tuple(entry["sentence_ends"]), dict(entry.get("named", {}))
        return cls(entry["size"], ends, entry["family"], named, entry.get("pieces_hash", ""), "named" not in entry)

    def to_entry(self) -> VocabularyEntry:
        """Return the fields as plain values, for JSON."""
        entry = VocabularyEntry(size=self.size, family=self.family, sentence_ends=list(self.sentence_ends))
        if self.pieces_hash or self.named:
            entry["named"], entry["pieces_hash"] = dict(self.named), self.pieces_hash
        return entry

    @staticmethod
    def of(corpus: HasVocabulary | None, tokenizer: HasVocabulary | None) -> "Vocabulary | None":
        """Return the vocabulary that a preset's `corpus=` and `tokenizer=` stand for, if either knows it.

        Given both, the terminators are the corpus's. One from the first release names no tokens, and gains none
        from a tokenizer, so that its runs keep their special ids.
        """
        checks.made_by("corpus", corpus, HasVocabulary | None, "Corpus.open or prepare")
        checks.made_by("tokenizer", tokenizer, HasVocabulary | None, "load_tokenizer")
        stored, given = (None if source is None else source.vocabulary for source in (corpus, tokenizer))
        if stored is None or given is None:
            return stored or given
        if not stored.is_named(given.name):
            raise ValueError(f"{corpus!r} was not made with {tokenizer!r}; give the preset only one of them")
        return dataclasses.replace(stored, named={**stored.named, **given.named}) if stored.pieces_hash else stored

    @functools.cached_property
    def name(self) -> str:
        """What a config records of its vocabulary: a hash of what every corpus stores, then that of the pieces."""
        ends = [id_ for id_ in self.sentence_ends if id_ != self.named.get(LINE_BREAK)]
        return hashlib.sha256(repr((self.size, ends)).encode()).hexdigest()[:12] + self.pieces_hash[:12]

    def is_named(self, name: str) -> bool:
        """Say whether `name` is this vocabulary's, as far as both know it."""
        return same_name(self.name, name)

    @property
    def built_in(self) -> bool:
        """Whether this is the built-in tokenizer's, which may be tried with a published model's special ids."""
        return self.name.startswith(_BUILT_IN)

    def find(self, *names: str) -> int | None:
        """Return the id of the first of these special tokens that the tokenizer has, or None."""
        return next((self.named[name] for name in names if name in self.named), None)

    def own_ids(self, wanted: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """Look up markers by their possible spellings, and leave out those that it lacks. No two get the same id.

        >>> vocabulary = Vocabulary(9, (), named={"</s>": 2, "<mask>": 8})
        >>> vocabulary.own_ids({"mask": ["[MASK]", "<mask>"], "sop": ["<sop>"]})
        {'mask': 8}
        """
        found: dict[str, int] = {}
        for marker, names in wanted.items():
            free = [self.named[name] for name in names if name in self.named and self.named[name] not in found.values()]
            found |= {marker: free[0]} if free else {}
        return found

    @property
    def padding(self) -> int | None:
        """The tokenizer's id for padding, unless it has none or pads with a token that also ends a text or a turn."""
        own = self.find("<pad>", "[PAD]", "<|pad|>", "<|padding|>", "pad_token")
        return None if own in (self.end_of_text, self.find("eos_token"), self.find("unk_token")) else own

    @property
    def end_of_text(self) -> int:
        """The id that closes a document: the tokenizer's own, or else the first past the vocabulary."""
        own = self.find(*END_NAMES)
        return _ENDS_OF_TEXT.get(self.family, self.size) if own is None else own


def same_name(one: str, other: str) -> bool:
    """Say whether two values of `Vocabulary.name` agree. That of a corpus from the first release is shorter."""
    return one.startswith(other) or other.startswith(one)
