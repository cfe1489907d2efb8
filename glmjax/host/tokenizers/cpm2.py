"""CPM-2's Chinese and bilingual tokenizers: jieba's words, then the longest matches in a vocabulary file."""

import functools
import hashlib
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from glmjax.core import checks
from glmjax.host.tokenizers.base import ArrayTokenizer

LONGEST_WORD = 200
_MEMO_SIZE = 2**18
_IMPORTING = threading.Lock()  # two threads inside catch_warnings would leave its filter in place for good
_ID = np.dtype("<i4")
_VISIBLE, _PLAIN = str.maketrans(" \n", "▂▃"), str.maketrans("▂▃", " \n")
_WIDE = re.compile("(?![，！（）？；：])[\u3000\uff00-\uff5e]")
_CHINESE = re.compile("[\u4e00-\u9fff]|\\A▂\\Z").search

# rjieba is many times faster than jieba, but cuts differently in a run of word characters that
# holds a joiner, and takes rare Han characters for word characters. Those places go to jieba.
_WORD, _JOINER = "\u4e00-\u9fd5a-zA-Z0-9", r"+#&._%\-"
_NEEDS_JIEBA = re.compile(
    f"((?<![{_WORD}{_JOINER}])[{_WORD}]*+[{_JOINER}][{_WORD}{_JOINER}]*+|\r\n"
    "|[^\u4e00-\u9fd5 -~\n\u2010-\u2027\u3001-\u301f\uff01-\uff5e])"
)


def is_vocabulary(data: bytes) -> bool:
    """Say whether a file begins as CPM-2's vocabularies do."""
    return data[:64].decode("utf-8-sig", "ignore").split()[:2] == ["<unk>", "<s>"]


@functools.cache
def _jieba() -> Callable[[str], Iterable[str]]:
    """Return a word segmenter of our own, with jieba's stock dictionary.

    jieba's global one would also use the words that a user has added, log its start, and keep a cache in /tmp.
    """
    with _IMPORTING, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba's source warns of its escapes and of pkg_resources
        cutter = checks.extra("jieba").Tokenizer()
    cutter.FREQ, cutter.total = cutter.gen_pfdict(cutter.get_dict_file())
    cutter.initialized = True
    return cutter.cut


class _Memo(dict[str, bytes]):
    """Remembers the ids of short texts. A look-up that hits runs no Python code."""

    def __init__(self, encode: Callable[[str], bytes]) -> None:
        self.encode = encode

    def __missing__(self, text: str) -> bytes:
        ids = self.encode(text)
        if len(self) >= _MEMO_SIZE:
            self.clear()
        if len(text) <= LONGEST_WORD:
            self[text] = ids
        return ids


class Cpm2(ArrayTokenizer):
    """The vocabulary whose file holds `data`, one token a line. One with `##` pieces is bilingual."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data, self.name = data, name
        self.digest = hashlib.sha256("\n".join(self.pieces).encode()).hexdigest()  # the same for any line ends
        self._ids = {piece: id_ for id_, piece in enumerate(self.pieces)}
        if missing := [piece for piece in ("<unk>", "<pad>", "▂", "<s_0>", "<s_1>") if piece not in self._ids]:
            raise ValueError(f"{name} lacks {missing[0]}, so it is cut short or no CPM-2 vocabulary")
        self.bilingual = any(piece.startswith("##") for piece in self.pieces)
        self._longest = max(map(len, self.pieces))
        self.forget()

    def forget(self) -> None:
        """Drop the remembered words."""
        self._words = _Memo(self._match)
        self._runs = _Memo(lambda run: b"".join(map(self._words.__getitem__, _jieba()(run))))

    def __reduce__(self) -> tuple:
        return Cpm2, (self._data, self.name)

    @functools.cached_property
    def pieces(self) -> Sequence[str]:
        try:
            lines = self._data.rstrip().splitlines()
            pieces = [line.decode("utf-8-sig").strip() for line in lines]
        except UnicodeDecodeError as error:
            raise ValueError(f"{self.name}, line {lines.index(error.object) + 1}: not UTF-8") from None
        if "" in pieces:
            raise ValueError(f"{self.name}, line {pieces.index('') + 1}: a blank line would shift the ids; remove it")
        return pieces

    def _special_tokens(self) -> dict[str, int]:
        return {piece: id_ for piece, id_ in self._ids.items() if re.fullmatch(r"</?\w+>", piece)}

    @functools.cached_property
    def _foreign(self) -> np.ndarray:
        return np.array([not _CHINESE(piece) for piece in self.pieces])

    def _match(self, word: str) -> bytes:
        word, unknown = word.translate(_VISIBLE), self._ids["<unk>"]
        ids, start = ([unknown], len(word)) if len(word) > LONGEST_WORD else ([], 0)
        while start < len(word):
            for stop in range(min(len(word), start + self._longest), start, -1):
                piece = word[start:stop]
                id_ = self._ids.get("##" + piece if start and self.bilingual and not _CHINESE(piece) else piece)
                if id_ is not None:
                    break
            ids.append(unknown if id_ is None else id_)
            start = stop
        return b"".join([id_.to_bytes(_ID.itemsize, "little") for id_ in ids])

    def _bytes(self, text: str, cut: Callable[[str], list[str]]) -> bytes:
        if not self.bilingual:
            text = _WIDE.sub(lambda wide: " " if wide[0] == "\u3000" else chr(ord(wide[0]) - 0xFEE0), text)
        ids: list[bytes] = []
        for number, part in enumerate(_NEEDS_JIEBA.split(text)):
            ids += [self._runs[part]] if number % 2 else map(self._words.__getitem__, cut(part))
        return b"".join(ids)

    def encode_joined(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        cut = checks.extra("rjieba", "jieba").cut
        encoded = [self._bytes(text, cut) for text in texts]
        ids = np.frombuffer(b"".join(encoded), _ID).astype(np.int32)
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded)) // _ID.itemsize
        if not self.bilingual:
            return ids, lengths
        # A space between two foreign tokens of one text is left out; decoding puts it back.
        texts_of, foreign = np.arange(len(texts)).repeat(lengths), self._foreign[ids]
        between = (ids[1:-1] == self._ids["▂"]) & foreign[:-2] & foreign[2:] & (texts_of[:-2] == texts_of[2:])
        spaces = np.flatnonzero(between) + 1
        return np.delete(ids, spaces), lengths - np.bincount(texts_of[spaces], minlength=len(texts))

    def _decode(self, ids: list[int]) -> str:
        words: list[str] = []
        for piece in map(self.pieces.__getitem__, ids):
            words.append(words.pop() + piece[2:] if words and piece.startswith("##") else piece)
        foreign = [self.bilingual and not _CHINESE(word) for word in words]
        spaced = (" " * (number > 0 and foreign[number - 1] and foreign[number]) + w for number, w in enumerate(words))
        return "".join(spaced).translate(_PLAIN)
