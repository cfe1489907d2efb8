"""The work of `prepare` that runs in parallel: filtering and tokenizing a chunk of documents."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmjax.host.corpus import long_texts
from glmjax.host.corpus.filters import Filter
from glmjax.host.tokenizers import Tokenizer


class RawDocument(NamedTuple):
    """A document as it was read: a prompt and a text, or ids with or without a loss mask."""

    line: int
    text: str | np.ndarray
    prompt: str = ""
    loss_mask: np.ndarray | None = None


class Chunk(NamedTuple):
    """Tokenized documents, end to end, and how many others were left out."""

    tokens: np.ndarray
    loss_mask: np.ndarray | None
    lengths: np.ndarray
    lines: np.ndarray
    filtered: int
    empty: int


@dataclasses.dataclass(frozen=True)
class ChunkEncoder:
    """Turns documents into a chunk. Each document's result depends on it alone, however they are cut into chunks."""

    tokenizer: Tokenizer | None
    keep: Filter | None
    dtype: str

    def __call__(self, documents: list[RawDocument]) -> Chunk:
        kept = [document for document in documents if self._keeps(document)] if self.keep else documents
        lines, texts, prompts, masks = zip(*kept, strict=True) if kept else ((), (), (), ())
        if self.tokenizer and set(map(type, texts)) == {str} and all(texts) and not any(prompts):
            (tokens, lengths), loss_mask = self._tokenize(list(texts)), None
        else:
            tokens, lengths, loss_mask = self._encode_with_masks(prompts, texts, masks)
        full = lengths > 0
        counts = len(documents) - len(kept), len(kept) - int(full.sum())
        tokens = tokens.astype(self.dtype, copy=False)
        return Chunk(tokens, loss_mask, lengths[full], np.array(lines, "<i8")[full], *counts)

    def _tokenize(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Do as the tokenizer's `encode_joined` does, in little memory however long a text is."""
        assert self.tokenizer
        if max(map(len, texts)) <= long_texts.WINDOW:
            return self.tokenizer.encode_joined(texts)
        parts: list[np.ndarray] = []
        lengths = []
        for long, group in itertools.groupby(texts, lambda text: len(text) > long_texts.WINDOW):
            if long:
                encoded = [long_texts.encode_long(self.tokenizer, text, self.dtype) for text in group]
                parts += itertools.chain(*encoded)
                lengths.append(np.array([sum(map(len, each)) for each in encoded], np.int64))
            else:
                tokens, sizes = self.tokenizer.encode_joined(list(group))
                parts.append(tokens.astype(self.dtype))
                lengths.append(sizes)
        return np.concatenate(parts), np.concatenate(lengths)

    def _encode_with_masks(
        self, prompts: Sequence[str], texts: Sequence[str | np.ndarray], masks: Sequence[np.ndarray | None]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        # Prompt and text are tokenized apart, as GLM does, so no token straddles the two.
        tokens, sizes = self._encode([part for pair in zip(prompts, texts, strict=True) for part in pair])
        lengths = sizes[::2] + sizes[1::2]
        if not sizes[::2].any() and all(mask is None for mask in masks):
            return tokens, lengths, None
        loss_mask = np.repeat(np.tile(np.array([0, 1], np.uint8), len(texts)), sizes)
        for mask, stop in zip(masks, lengths.cumsum(), strict=True):
            if mask is not None:
                loss_mask[stop - len(mask) : stop] = mask
        return tokens, lengths, loss_mask

    def _keeps(self, document: RawDocument) -> bool:
        assert self.keep and self.tokenizer
        text = document.text if isinstance(document.text, str) else self.tokenizer.decode(document.text)
        return self.keep(document.prompt + text)

    def _encode(self, parts: list[str | np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the parts' ids end to end, and each part's count."""
        sizes = np.fromiter(map(len, parts), np.int64, len(parts))
        is_text = np.array([isinstance(part, str) for part in parts], bool) & (sizes > 0)
        tokens = np.empty(0, np.int32)
        if is_text.any():
            tokens, sizes[is_text] = self._tokenize([p for p in parts if isinstance(p, str) and p])
        if ready := [part for part in parts if not isinstance(part, str)]:
            from_text, encoded = np.repeat(is_text, sizes), tokens
            tokens = np.empty(len(from_text), np.int32)
            tokens[from_text], tokens[~from_text] = encoded, np.concatenate(ready)
        return tokens, sizes
