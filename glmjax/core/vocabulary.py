"""What a config needs to know of a tokenizer. Tokenizers and corpora both carry it."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from glmjax.core import checks

_TERMINATOR = re.compile("[.?!;:\n。？！；…]")
_PUBLISHED: dict[str, tuple[int, dict[int, str]]] = {
    "bert": (30522, {0: "[PAD]", 101: "[CLS]", 103: "[MASK]"}),
    "gpt2": (50257, {50256: "<|endoftext|>"}),
    "roberta": (50265, {0: "<s>", 2: "</s>", 50264: "<mask>"}),
    # All its special ids lie past the pieces, so they suit any vocabulary of this size.
    "chinese": (50000, {}),
}
_ENDS_OF_TEXT: dict[str | None, int] = {"gpt2": 50256, "roberta": 2}


@runtime_checkable
class HasVocabulary(Protocol):
    """A corpus or a tokenizer."""

    @property
    def vocabulary(self) -> "Vocabulary | None": ...


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """How many ids a tokenizer has, and which of them end a sentence.

    Attributes:
        size: One more than the largest id that the tokenizer gives.
        sentence_ends: The ids whose text contains one of `. ? ! ; :`, a newline or `。？！；…`.
        family: The published GLM tokenizer whose special ids fit this one, if any.

    >>> Vocabulary.from_pieces(["Yes", ".", "Why", "?"])
    Vocabulary(size=4, sentence_ends=(1, 3), family=None)
    """

    size: int
    sentence_ends: tuple[int, ...]
    family: str | None = None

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

    @staticmethod
    def of(corpus: HasVocabulary | None, tokenizer: HasVocabulary | None) -> "Vocabulary | None":
        """Return the vocabulary that a preset's `corpus=` and `tokenizer=` stand for, if either knows it."""
        found = set()
        for name, source in (("corpus", corpus), ("tokenizer", tokenizer)):
            checks.made_by(name, source, HasVocabulary | None, "Corpus.open or load_tokenizer")
            if source is not None and source.vocabulary is not None:
                found.add(source.vocabulary)
        if len(found) > 1:
            raise ValueError(f"{corpus!r} was not made with {tokenizer!r}; give the preset only one of them")
        return next(iter(found), None)

    @property
    def end_of_text(self) -> int:
        """The id that closes a document: a published tokenizer's own, or else the first past the vocabulary."""
        return _ENDS_OF_TEXT.get(self.family, self.size)
