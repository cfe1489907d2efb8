"""Hugging Face `tokenizer.json` files."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glmjax.core import checks
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.tokenizers.base import MARK, Tokenizer, byte_piece
from glmjax.host.tokenizers.byte_pairs import BytePairs

WORTH_TIKTOKEN = 10
"""How many characters `encode_marked` must have seen, for each id of the vocabulary, before it prepares tiktoken."""


def _hide_specials(spec: dict[str, Any], rename: Callable[[str, int], str]) -> dict[str, Any]:
    """Rename the special tokens, keeping their ids, so that no text spells them. Drop what adds or cuts ids.

    The library's `encode_special_tokens` is not enough: T5's model, for one, finds `</s>` in its own vocabulary.
    """
    added = [token for token in spec.get("added_tokens") or [] if token["special"]]
    hidden = {token["content"]: rename(token["content"], token["id"]) for token in added}
    for token in added:
        token["content"] = hidden[token["content"]]
    model = spec["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {hidden.get(piece, piece): id_ for piece, id_ in model["vocab"].items()}
    else:
        model["vocab"] = [[hidden.get(piece, piece), score] for piece, score in model["vocab"]]
    if model.get("unk_token") in hidden:
        model["unk_token"] = hidden[model["unk_token"]]
    if "merges" in model:
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = [(a, b) for a, b in pairs if not (a in hidden or b in hidden or a + b in hidden)]
        model["dropout"] = None
    return spec | {"truncation": None, "padding": None, "post_processor": None}


class TokenizerJson(Tokenizer):
    """The tokenizer whose file holds `data`, without its truncation, padding, post-processor or dropout."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name, self.digest, self._data = name, hashlib.sha256(data).hexdigest(), data
        library = checks.extra("tokenizers")
        if not library.__version__.startswith("0."):
            raise ImportError(f"tokenizers {library.__version__} has another API; run pip install 'tokenizers<1'")
        try:
            spec = json.loads(data)
            if "model" not in spec:
                raise ValueError('it has no "model"')
            self._specials = {token["id"]: token["content"] for token in spec.get("added_tokens") or []}
            self._named = {
                token["content"]: token["id"] for token in spec.get("added_tokens") or [] if token["special"]
            }
            plain = _hide_specials(spec, lambda _, id_: f"{self.digest[:24]}{id_}x")
            self._model = library.Tokenizer.from_str(json.dumps(plain))
        except Exception as error:  # the library raises a bare Exception
            raise ValueError(f"{name} is not a whole tokenizer.json file: {error}") from error
        self._model.encode_special_tokens = True
        self._marked_characters = 0

    def __reduce__(self) -> tuple:
        return TokenizerJson, (self._data, self.name), {"settings": self.settings}

    @functools.cached_property
    def spellings(self) -> list[str]:
        """Each id's string as the file spells it."""
        by_id = {id_: piece for piece, id_ in self._model.get_vocab().items()} | self._specials
        return [by_id.get(id_, f"<{id_}>") for id_ in range(max(by_id) + 1)]

    @functools.cached_property
    def pieces(self) -> Sequence[str]:
        """Byte-level vocabularies spell `。` as `ãĢĤ`, so their pieces are decoded."""
        if "ByteLevel" in repr(self._model.decoder):
            texts = self._model.decode_batch([[id_] for id_ in range(len(self.spellings))])
            return [self._specials.get(id_, text) for id_, text in enumerate(texts)]
        bytes_ = {f"<0x{byte:02X}>": byte_piece(byte) for byte in range(128)}
        return [bytes_.get(piece, piece) for piece in self.spellings]

    @functools.cached_property
    def opening_ids(self) -> list[int]:
        """Ask the file's post-processor, over a model of one word."""
        model = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}
        spec = {"model": model, "post_processor": json.loads(self._data).get("post_processor")}
        found = checks.extra("tokenizers").Tokenizer.from_str(json.dumps(spec)).encode("a")
        return found.ids[: found.special_tokens_mask.index(0)]

    def _special_tokens(self) -> dict[str, int]:
        return self._named

    def _plain_vocabulary(self) -> Vocabulary:
        # GLM's checkpoints took terminators from the undecoded strings, where GPT-2's newline is none.
        published = Vocabulary.from_pieces(self.spellings)
        return published if published.family else Vocabulary.from_pieces(self.pieces)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._model.encode_batch_fast(texts, add_special_tokens=False)]

    def _marked_spec(self) -> dict[str, Any]:
        return _hide_specials(json.loads(self._data), lambda token, _: MARK + token)

    @functools.cached_property
    def _marked_model(self) -> Any:
        """A copy that finds marked tokens. Encoding the text between them instead would change the spaces there."""
        return checks.extra("tokenizers").Tokenizer.from_str(json.dumps(self._marked_spec()))

    @functools.cached_property
    def _byte_pairs(self) -> BytePairs | None:
        return BytePairs.like(self._marked_spec(), self._marked_model)

    def encode_marked(self, texts: list[str]) -> list[np.ndarray]:
        self._marked_characters += sum(map(len, texts))
        fast = self._byte_pairs if self._marked_characters >= WORTH_TIKTOKEN * len(self.spellings) else None
        found = [fast.encode(text) if fast else None for text in texts]
        others = [text for text, ids in zip(texts, found, strict=True) if ids is None]
        encoded = iter(self._marked_model.encode_batch_fast(others, add_special_tokens=False))
        return [np.array(next(encoded).ids, np.int32) if ids is None else ids for ids in found]

    def _decode(self, ids: list[int]) -> str:
        text = self._model.decode(ids, skip_special_tokens=False)
        for id_ in self._specials.keys() & ids:
            text = text.replace(f"{self.digest[:24]}{id_}x", self._specials[id_])
        return text
