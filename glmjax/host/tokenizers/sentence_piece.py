"""SentencePiece models, such as those of Chinese GLM and PanGu."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Mapping, Sequence

import numpy as np
import sentencepiece

from glmjax.core.vocabulary import LINE_BREAK, Vocabulary
from glmjax.host.tokenizers.base import Tokenizer, byte_piece

_INDENTS = {"\t": "<|tab|>"} | {" " * count: f"<|blank_{count}|>" for count in range(2, 81)}
_INDENT = re.compile("\t| {2,80}")
_SPELLED = re.compile(r"<n>|<\|\w+\|>")
_UNSPELLED = {LINE_BREAK: "\n"} | {piece: text for text, piece in _INDENTS.items()}
_MARKER = re.compile(r"</?[a-z]\w+>|\[[a-z]?[A-Z]{3,}\]|<\|[a-z_]+\|>")


class SentencePiece(Tokenizer):
    """The model whose file holds `data`. SentencePiece never finds its control pieces in text.

    Most models turn all white space into single spaces. Where the vocabulary has pieces for what would be lost, they
    are used: `<n>` for a line break, and ChatGLM-6B's for a tab and for a run of spaces.
    """

    def __init__(self, data: bytes, name: str) -> None:
        self.name, self.digest = name, hashlib.sha256(data).hexdigest()
        self.processor = sentencepiece.SentencePieceProcessor()
        try:
            self.processor.load_from_serialized_proto(data)
        except (RuntimeError, ValueError) as error:
            raise ValueError(
                f"{name} is neither a SentencePiece model nor a tokenizer.json file, or it is cut short "
                f"({len(data):,} bytes)"
            ) from error
        lost = "\n" not in self.processor.decode(self.processor.encode("a\na"))
        self._breaks = lost and self._finds(LINE_BREAK)
        self._indents = self._breaks and all(map(self._finds, _INDENTS.values()))
        self.rules = "line breaks" * self._breaks + " and indents" * self._indents

    def _finds(self, piece: str) -> bool:
        """Say whether text that spells a piece gives it."""
        id_ = self.processor.piece_to_id(piece)
        return not self.processor.is_unknown(id_) and id_ in self.processor.encode(piece)

    def _spelled(self, texts: list[str]) -> list[str]:
        if self._breaks:
            texts = [text.replace("\r\n", "\n").replace("\n", LINE_BREAK) for text in texts]
        if self._indents:
            return [_INDENT.sub(lambda run: _INDENTS[run[0]], t) if "\t" in t or "  " in t else t for t in texts]
        return texts

    def _special_tokens(self) -> dict[str, int]:
        # Some models, such as PanGu's, hold their markers as user-defined pieces.
        model = self.processor
        named = {
            piece: id_
            for id_, piece in enumerate(self.pieces)
            if model.is_control(id_) or (_MARKER.fullmatch(piece) and not model.get_score(id_))
        }
        roles = {"bos_token": model.bos_id(), "eos_token": model.eos_id(), "pad_token": model.pad_id()}
        named |= {role: id_ for role, id_ in roles.items() if id_ >= 0} | {"unk_token": model.unk_id()}
        return named | ({LINE_BREAK: model.piece_to_id(LINE_BREAK)} if self._breaks else {})

    @property
    def specials(self) -> Mapping[str, int]:
        return {}  # the spaces that SentencePiece adds around them depend on each model's own Python code

    def _plain_vocabulary(self) -> Vocabulary:
        plain = super()._plain_vocabulary()
        breaks = [self.processor.piece_to_id(LINE_BREAK)] * self._breaks
        return dataclasses.replace(plain, sentence_ends=tuple(sorted([*plain.sentence_ends, *breaks])))

    @functools.cached_property
    def pieces(self) -> Sequence[str]:
        pieces = self.processor.id_to_piece(list(range(self.processor.vocab_size())))
        return [
            byte_piece(int(piece[1:-1], 16)) if piece.startswith("<0x") and self.processor.is_byte(id_) else piece
            for id_, piece in enumerate(pieces)
        ]

    def encode_joined(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        # One thread: the caller spreads its chunks over the cores.
        encoded = self.processor.encode_as_numpy(self._spelled(texts), num_threads=1) if texts else []
        return np.concatenate([np.empty(0, np.int32), *encoded]), np.fromiter(map(len, encoded), np.int64)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return self.processor.encode(self._spelled(texts))

    def _decode(self, ids: list[int]) -> str:
        text = self.processor.decode(ids)
        if self._indents:
            return _SPELLED.sub(lambda piece: _UNSPELLED.get(piece[0], piece[0]), text)
        return text.replace(LINE_BREAK, "\n") if self._breaks else text
