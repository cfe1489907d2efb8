"""Finds the words of text without spaces. They depend on the context, so this runs on the host."""

import functools
import pkgutil
import re
from collections.abc import Callable, Iterable

import numpy as np

from glmjax.core import checks
from glmjax.core.rows import Rows
from glmjax.mlm.config import Config
from glmjax.mlm.pieces import continues_word, edge_codes
from glmjax.mlm.rows import WordRows

_BROKEN_BYTE = re.compile("[\udc80-\udcff]")


def _find(name: str) -> Callable[[str], Iterable[str]]:
    if name == "jieba":
        return checks.extra("rjieba", "jieba").cut
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(f"segmenter={name!r} cannot be loaded: {error}") from error


def _decode(data: bytes) -> str:
    """A row may begin or end within a character. Each byte of such a part becomes a space."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _BROKEN_BYTE.sub(" ", data.decode(errors="surrogateescape"))


def _previous(values: np.ndarray) -> np.ndarray:
    return np.pad(values[:, :-1], ((0, 0), (1, 0)))


class Segmenter:
    """Joins the tokens that lie in one of the segmenter's words. Elsewhere the pieces' edges decide."""

    def __init__(self, config: Config) -> None:
        if config.segmenter is None or config.piece_edges is None or config.piece_bytes is None:
            raise ValueError("this config has no segmenter; give mlm.preset whole_word=True and segmenter='jieba'")
        self.name, self.cut, self.codes = config.segmenter, _find(config.segmenter), edge_codes(config.piece_edges)
        self.pieces = np.array([*map(bytes.fromhex, config.piece_bytes.split(" ")), b""], object)
        self.sizes = np.array([len(piece) for piece in self.pieces], np.int32)

    def __call__(self, rows: Rows) -> WordRows:
        tokens = np.asarray(rows.tokens)
        real = np.arange(tokens.shape[1]) < np.asarray(rows.lengths)[:, None]
        tokens = np.where(real, np.minimum(tokens, len(self.codes) - 1), len(self.codes) - 1)
        return WordRows.of(rows, ~(continues_word(self.codes.take(tokens), _previous) | self._inside_a_word(tokens)))

    def _inside_a_word(self, tokens: np.ndarray) -> np.ndarray:
        pieces, sizes = self.pieces.take(tokens), self.sizes.take(tokens)
        read = sizes > 0
        gaps = _previous(read) & ~read  # one space stands for a run of pieces that the segmenter need not read
        pieces[gaps], sizes[gaps] = b" ", 1
        # Each row is cut alone, so that its words do not depend on the batch.
        texts = [_decode(b"".join(row)) for row in pieces.tolist()]
        word_bounds = np.concatenate([[0], *(self._word_lengths(text) for text in texts if text)]).cumsum()
        data = np.frombuffer(f"{''.join(texts)} ".encode(), np.uint8)
        opens_word = np.zeros(len(data), bool)
        opens_word[np.flatnonzero(data & 0xC0 != 0x80)[word_bounds]] = True  # from characters to bytes
        return read & _previous(read) & ~opens_word.take(sizes.cumsum().reshape(sizes.shape) - sizes)

    def _word_lengths(self, text: str) -> np.ndarray:
        lengths = np.fromiter(map(len, self.cut(text)), np.int64)
        if lengths.sum() != len(text):
            raise ValueError(
                f"segmenter={self.name!r} must return all the text in parts, with its spaces, but it gave "
                f"{lengths.sum()} of the {len(text)} characters of {text!r:.60}"
            )
        return lengths


segmenter_of = functools.lru_cache(maxsize=8)(Segmenter)


def segment(config: Config, rows: Rows) -> WordRows:
    """Find the words of your own rows with the config's `segmenter`, on the host. The loader does this by itself.

    >>> import glmjax
    >>> tokenizer = glmjax.load_tokenizer()
    >>> config = glmjax.mlm.preset("bert", tokenizer=tokenizer, whole_word=True, segmenter="jieba")
    >>> segment(config, Rows.from_lists(tokenizer.encode(["我们喜欢猫"]))).word_starts.astype(int).tolist()
    [[1, 0, 1, 0, 1]]
    """
    if not (isinstance(config, Config) and isinstance(rows, Rows)):
        raise TypeError(f"segment takes an mlm.Config and glmjax.Rows, got {config!r:.80} and {rows!r:.80}")
    return segmenter_of(config)(rows)
