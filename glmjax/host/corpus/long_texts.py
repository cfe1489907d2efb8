"""Tokenizes a long text a window at a time, since a tokenizer takes tens of bytes for each character it is given.

Windows overlap, and are joined only where both give the same ids up to the same character. Merges and words are
local, so from there on the later window has the ids of the whole text.
"""

from collections.abc import Iterator

import numpy as np

from glmjax.host.tokenizers import Tokenizer

WINDOW = 2**18
MAX_UNBROKEN = 2**23
"""The most characters that a tokenizer is given at once."""
_OVERLAP = 2**10
_TRIES = 32


class UnbrokenText(ValueError):
    """A text is too long to tokenize at once, and has no place where it can be cut."""


def _ids(tokenizer: Tokenizer, text: str) -> np.ndarray:
    return tokenizer.encode_joined([text])[0]


def _needs_whole_text(tokenizer: Tokenizer) -> bool:
    """SentencePiece's unigram models add up rounded scores from the text's start, which then decide close calls."""
    if (processor := getattr(tokenizer, "processor", None)) is None:
        return False
    try:
        processor.nbest_encode("a", nbest_size=2)
    except RuntimeError:  # only a unigram model ranks its choices
        return False
    return True


def check_length(tokenizer: Tokenizer, length: int) -> None:
    """Refuse a text of this length if it is too long to tokenize at once, and cannot be tokenized in parts."""
    if length > MAX_UNBROKEN and _needs_whole_text(tokenizer):
        raise ValueError(
            f"with a SentencePiece unigram model a text may hold {MAX_UNBROKEN:,} characters at most; split this one"
        )


def _seam(tokenizer: Tokenizer, text: str, near: int) -> tuple[int, np.ndarray] | None:
    """Find a place from `near` on that lies between two tokens, and return it with the ids of the overlap before it."""
    for cut in range(near, min(near + _TRIES, len(text))):
        before = _ids(tokenizer, text[cut - _OVERLAP : cut])
        if len(before) > 3 and _begins(_ids(tokenizer, text[cut - _OVERLAP : cut + _OVERLAP]), before):
            return cut, before
    return None


def _begins(ids: np.ndarray, start: np.ndarray) -> bool:
    return np.array_equal(ids[: len(start)], start)


def _windows(tokenizer: Tokenizer, text: str) -> Iterator[np.ndarray | None]:
    """Yield the text's ids in parts. End with None if windows do not agree."""
    start, known, size = 0, np.empty(0, np.int32), WINDOW
    while size <= MAX_UNBROKEN:
        last = start + size + _OVERLAP >= len(text)
        if seam := (len(text), known[:0]) if last else _seam(tokenizer, text, start + size):
            cut, before = seam
            ids = _ids(tokenizer, text[start:cut])
            if not _begins(ids, known):
                break
            # The overlap's first ids may differ, since it begins as a text does, and perhaps inside a word.
            if _begins(ids[::-1], before[len(before) // 2 :][::-1]):
                yield ids[len(known) :]
                if last:
                    return
                start, known, size = cut - _OVERLAP, before, WINDOW
                continue
        size *= 2
    yield None


def encode_long(tokenizer: Tokenizer, text: str, dtype: str) -> list[np.ndarray]:
    """Return the ids of the whole text, in parts."""
    parts = []
    for ids in [None] if _needs_whole_text(tokenizer) else _windows(tokenizer, text):
        if ids is None:
            if len(text) > MAX_UNBROKEN:
                raise UnbrokenText(
                    "the text has a long run without a break between words, so it must be tokenized at once "
                    f"and may hold {MAX_UNBROKEN:,} characters at most; split it"
                )
            return [_ids(tokenizer, text).astype(dtype)]
        parts.append(ids.astype(dtype))
    return parts
