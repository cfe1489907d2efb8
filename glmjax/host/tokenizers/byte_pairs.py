"""Encodes with tiktoken, several times faster, those byte-level `tokenizer.json` models that it reproduces exactly.

Ids never depend on whether tiktoken is installed. A model is admitted only if every step is the same, a text only if
both libraries class its characters alike, and a sample is compared too.
"""

import functools
import importlib.util
import itertools
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from glmjax.core import checks

_ENDINGS = "'s|'t|'re|'ve|'m|'ll|'d"
GLM4_SPLIT = rf"(?i:{_ENDINGS})|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
"""How GLM-4 and later, and Llama 3, split text before merging."""
_SPLITS = (GLM4_SPLIT, GLM4_SPLIT.replace("{1,3}", ""))  # the second is Qwen's
_GPT2_SPLIT = _ENDINGS + r"| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_AFTER_DIGITS = _ENDINGS + r"| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+"  # each digit, then GPT-2's
_LONGEST = 2**18  # tiktoken gives up on very long runs of one kind of character
_SAMPLE = "It's 12345 o'CLOCK,\r\n\n  we'LL see:\t你好，世界！ Ünï ٣ ½ 😀  \n x  7 "

_SHOWN = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SPELLING = {byte: byte for byte in _SHOWN} | dict(zip(sorted({*range(256)} - {*_SHOWN}), itertools.count(256)))
_UNSPELLING = dict.fromkeys(range(256), 0xFFFD) | {character: byte for byte, character in _SPELLING.items()}


def spelled(piece: bytes) -> str:
    """Write bytes as a byte-level `tokenizer.json` does, with one visible character for each.

    >>> spelled(b" a\\n")
    'ĠaĊ'
    """
    return piece.decode("latin-1").translate(_SPELLING)


@functools.cache
def _settled() -> np.ndarray:
    """Flag the characters that every version of Unicode since 3.2 agrees to be a letter, a number, a space or none."""

    def agreed(character: str) -> bool:
        now, then = unicodedata.category(character), unicodedata.ucd_3_2_0.category(character)
        return now not in ("Cn", "Cs") and (now[0] == then[0] or not {now[0], then[0]} & {*"LNZ"})

    flags = np.array([*map(agreed, map(chr, range(0x20000))), False])
    flags[[0x17F, 0x180E]] = False  # a letter that folds to s, and a character that was a space for a time
    return flags


def _split_pattern(step: Mapping[str, Any] | None) -> str | None:
    """Return one regular expression that splits as a pre-tokenizer does, or None."""
    match step and step.get("pretokenizers", [step]):
        case [*before, {"type": "ByteLevel", "add_prefix_space": False} as last]:
            match before, last.get("use_regex", True):
                case [], True:
                    return _GPT2_SPLIT
                case [{"type": "Digits", "individual_digits": True}], True:
                    return _AFTER_DIGITS
                case [{"type": "Split", "behavior": "Isolated", "invert": False, "pattern": {"Regex": split}}], False:
                    return split if split in _SPLITS else None
    return None


def _found_alike(added: list[Mapping[str, Any]]) -> bool:
    """Say whether added tokens are found by their text alone, and no order of search could matter."""
    texts = [token["content"] for token in added]
    joined = "\0".join(texts)
    return (
        not any(token["lstrip"] or token["rstrip"] or token["single_word"] for token in added)
        and len({token["normalized"] for token in added if not token["special"]}) < 2
        and len(texts) < 2**12
        and all(joined.count(text) == 1 and unicodedata.is_normalized("NFC", text) for text in texts)
    )


def _merged_alike(model: Mapping[str, Any], added: set[str]) -> dict[bytes, int] | None:
    """Return the ranks with which tiktoken merges as `model` does, or None.

    tiktoken joins any neighbours that spell a token, the lowest id first, and takes a word that is a token whole.
    That is the same if the merges go by id, and each token's own bytes merge into it: whenever two neighbours spell
    a token, they are the last two parts of that merging. A token that is never reached is left out, or, for a
    model that takes words whole too, must not stop at two parts.
    """
    if model.get("type", "BPE") != "BPE" or model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        return None
    vocabulary, merges, whole_words = model["vocab"], model["merges"], model.get("ignore_merges")
    if (np.diff([vocabulary[left + right] for left, right in merges]) < 0).any():
        return None
    merging = checks.extra("tokenizers").models.BPE(vocabulary, [*map(tuple, merges)])
    ranks = {}
    for piece, id_ in vocabulary.items():
        text = piece.translate(_UNSPELLING)
        if piece in added or not text or max(text) > "\xff":
            continue
        parts = [part.id for part in merging.tokenize(piece)]
        if whole_words and len(parts) == 2:
            return None
        if whole_words or parts == [id_]:
            ranks[text.encode("latin-1")] = id_
    return ranks if len({*ranks.values()}) == len(ranks) else None


class BytePairs:
    """tiktoken's copy of a model. Build it with `like`."""

    def __init__(self, split: str, ranks: dict[bytes, int], added: dict[str, int], composes: bool) -> None:
        self._added, self._composes, self._readable = {*added}, composes, _settled().copy()
        if missing := {byte for byte in range(256) if bytes([byte]) not in ranks}:
            points = np.flatnonzero(self._readable)
            self._readable[points] = [missing.isdisjoint(chr(point).encode()) for point in points.tolist()]
        self._model = checks.extra("tiktoken").Encoding("", pat_str=split, mergeable_ranks=ranks, special_tokens=added)

    @classmethod
    def like(cls, spec: Mapping[str, Any], model: Any) -> "BytePairs | None":
        """Copy the `tokenizers` library's `model`, which was made from `spec`. Return None unless that is exact."""
        added, split = spec.get("added_tokens") or [], _split_pattern(spec.get("pre_tokenizer"))
        composes = spec.get("normalizer") == {"type": "NFC"}
        plain = spec.get("normalizer") in (None, {"type": "Sequence", "normalizers": []})
        if not (importlib.util.find_spec("tiktoken") and split and (plain or composes) and _found_alike(added)):
            return None
        ids = {token["content"]: model.token_to_id(token["content"]) for token in added}
        if not (ranks := _merged_alike(spec["model"], {token["content"] for token in added if token["special"]})):
            return None
        copy = cls(split, ranks, ids, composes)
        words = [piece.decode(errors="ignore") for piece in itertools.islice(ranks, 0, None, len(ranks) // 2000 + 1)]
        texts = [
            _SAMPLE,
            *(_SAMPLE[at % 40 :].join([word, *ids][:: len(ids) // 3 + 1]) for at, word in enumerate(words[:50])),
        ]
        texts += ["".join(words[at : at + 5]) for at in range(0, len(words), 5)]
        for text, wanted in zip(texts, model.encode_batch_fast(texts, add_special_tokens=False), strict=True):
            if (found := copy.encode(text)) is not None and found.tolist() != wanted.ids:
                return None
        return copy

    def encode(self, text: str) -> np.ndarray | None:
        """Return the ids, or None for a text on which the libraries might differ."""
        if not 0 < len(text) <= _LONGEST or (self._composes and not unicodedata.is_normalized("NFC", text)):
            return None
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        if not self._readable.take(points, mode="clip").all():
            return None
        return self._model.encode_to_numpy(text, allowed_special=self._added, disallowed_special=()).view(np.int32)
