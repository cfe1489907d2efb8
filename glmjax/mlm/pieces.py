"""What a vocabulary's pieces say about where words begin.

A word is a run of letters and digits, with the space before it. Each punctuation mark is a word of its own.
So is each piece in a script that is written without spaces, such as Chinese, until a segmenter joins them.
The bytes of one character always stay together.

Each piece has a number for its left edge and one for its right edge. A token belongs to the same word as the
token before it if the two edges that meet add up to 3 or more:

    piece    "▁un"  "able"  ","  "▁"  "中"  "文"
    left       0      2      1    0     1     1
    right      1      1      0    2     0     0
    word       a      a      b    c     c     d
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from jax import Array

from glmjax.host.tokenizers import Tokenizer

Codes = TypeVar("Codes", np.ndarray, Array)
_NEVER, _AFTER_SPACE, _AFTER_LETTER, _ALWAYS = range(4)
"""The left edges: when a piece continues the word before it."""
_OTHER, _LETTER, _SPACE, _INHERITED = range(4)
"""The right edges: what a piece ends in. The later bytes of a character inherit the edge of its first byte."""

_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
    "\u2e80-\u312f\u3190-\u9fff\uf900-\ufaff\ufe30-\ufe4f\U00020000-\U0003ffff"  # Chinese, Japanese
    "\uff00-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uffef]"  # their other widths, but not Latin letters and digits
)
_LATER_BYTES = bytes(range(0x80, 0xC0))
_BYTE_PIECE = re.compile("<0x[0-9A-F]{2}>")


def _byte_level_alphabet() -> dict[int, int]:
    """Map the characters of byte-level BPE to bytes. A printable byte spells itself, and the rest count from 256."""
    unprintable = [byte for byte in range(256) if byte == 0x20 or not chr(byte).isprintable()]
    return dict(enumerate(unprintable, 256))


def _plain_bytes(piece: str) -> bytes:
    return bytes.fromhex(piece[3:5]) if _BYTE_PIECE.fullmatch(piece) else piece.replace("▁", " ").encode()


def _whole_characters(piece: bytes) -> str:
    """Decode a piece. A character that it only begins is stood in for by one with the same first bytes."""
    piece = piece.lstrip(_LATER_BYTES)
    for ending in (b"", b"\xa0", b"\xa0\xa0", b"\xa0\xa0\xa0", b"\x80\x80"):
        try:
            return (piece + ending).decode()
        except UnicodeDecodeError:
            continue
    return "\ufffd"


def _kind(character: str) -> int:
    if character.isspace():
        return _SPACE
    return _LETTER if unicodedata.category(character)[0] in "LMN" and not _UNSPACED.match(character) else _OTHER


def _edges(piece: bytes) -> tuple[int, int]:
    """Return the left and right edge of a piece in a vocabulary that keeps the text's spaces."""
    if not piece:
        return _NEVER, _OTHER
    if not (text := _whole_characters(piece)):
        return _ALWAYS, _INHERITED
    left = {_SPACE: _NEVER, _OTHER: _AFTER_SPACE, _LETTER: _AFTER_LETTER}[_kind(text[0])]
    right = _OTHER if text[-1] in "\r\n" else _kind(text[-1])
    return _ALWAYS if piece[0] in _LATER_BYTES else left, right


def _word_piece_edges(piece: str) -> tuple[int, int]:
    """WordPiece drops the spaces, and marks each piece that continues a word with ##."""
    continues = piece.startswith("##") and len(piece) > 2 and not _UNSPACED.match(piece[2])
    return _ALWAYS if continues else _NEVER, _OTHER


def _read(tokenizer: Tokenizer) -> tuple[Sequence[bytes], list[tuple[int, int]]]:
    """Return each piece's text as UTF-8, and its edges. How the tokenizer spells a space tells its kind."""
    # `pieces` decodes a byte-level vocabulary, which loses the bytes of characters that span pieces.
    pieces = tokenizer.spellings
    spelled = "".join(pieces[id_] for id_ in tokenizer.encode(["a a"])[0])
    if "Ġ" in spelled:
        alphabet = _byte_level_alphabet()
        texts = [piece.translate(alphabet).encode("latin-1", "replace") for piece in pieces]
    elif re.search("[▁▂ ]", spelled):
        texts = list(map(_plain_bytes, pieces))
    elif any(piece.startswith("##") for piece in pieces):
        return [piece.removeprefix("##").encode() for piece in pieces], list(map(_word_piece_edges, pieces))
    else:
        raise ValueError(
            f"whole_word needs WordPiece, byte-level BPE or SentencePiece, but the pieces of {tokenizer.name} do not "
            "show where words begin; add it with config.replace(whole_word=True), and give rows from mlm.with_words"
        )
    return texts, list(map(_edges, texts))


def piece_tables(tokenizer: Tokenizer, with_bytes: bool) -> dict[str, str]:
    """Return a config's `piece_edges`, a hexadecimal digit for each id, and if wanted its `piece_bytes`.

    Those list, in hexadecimal, the pieces that a segmenter may join. The entries of the others are empty.
    """
    texts, edges = _read(tokenizer)
    tables = {"piece_edges": "".join(f"{4 * left + right:x}" for left, right in edges)}
    if with_bytes:
        wanted = (not text.isascii() and _may_be_unspaced(text) for text in texts)
        tables["piece_bytes"] = " ".join(text.hex() * keep for text, keep in zip(texts, wanted, strict=True))
    return tables


def _may_be_unspaced(piece: bytes) -> bool:
    text = piece.decode(errors="replace")
    return "\ufffd" in text or bool(_UNSPACED.search(text))


def edge_codes(piece_edges: str) -> np.ndarray:
    """Return `4 * left + right` for each id, and a last entry of 0 for all larger ids."""
    return np.frombuffer(bytes.fromhex(f"0{'0'.join(piece_edges)}00"), np.uint8)


def continues_word(codes: Codes, previous: Callable[[Codes], Codes]) -> Codes:
    """Say which tokens belong to the word before them, given their `edge_codes`, on the host or the device.

    Args:
        previous: Returns each entry's predecessor in its row, and 0 for the first.
    """
    right = previous(codes & 3)
    for _ in range(3):  # a character has up to three later bytes
        right = right + (right == _INHERITED).astype(np.uint8) * (previous(right) - right)
    return (codes >> 2) + right >= 3
