"""Tokenizer objects of the transformers library, which is never imported here."""

import base64
import json
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from glmjax.host.tokenizers.base import Tokenizer
from glmjax.host.tokenizers.sentence_piece import SentencePiece
from glmjax.host.tokenizers.tiktoken_model import TiktokenModel
from glmjax.host.tokenizers.tokenizer_json import TokenizerJson


@runtime_checkable
class PretrainedTokenizer(Protocol):
    """What `transformers.AutoTokenizer.from_pretrained` returns."""

    name_or_path: str

    @property
    def special_tokens_map(self) -> Mapping[str, object]: ...

    def get_vocab(self) -> dict[str, int]: ...


def from_transformers(given: Any) -> Tokenizer:
    """Copy a `PretrainedTokenizer` with its added tokens, named tokens and chat template. It is left unchanged."""
    name = given.name_or_path or type(given).__name__
    settings = {**given.special_tokens_map, "chat_template": getattr(given, "chat_template", None)}
    tokenizer: Tokenizer
    if hasattr(given, "backend_tokenizer"):
        # Each call of the object stores its truncation and padding, which must not change the digest.
        spec = json.loads(given.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
        tokenizer = TokenizerJson(json.dumps(spec).encode(), name)
    elif hasattr(given, "sp_model"):
        tokenizer = model = SentencePiece(given.sp_model.serialized_model_proto(), name)
        if any(model.processor.piece_to_id(piece) != id_ for piece, id_ in given.get_vocab().items()):
            raise ValueError(f"{name} adds or moves ids of its SentencePiece model; load it with use_fast=True")
    elif hasattr(given, "mergeable_ranks"):  # GLM-4's own class
        data = b"".join(b"%s %d\n" % (base64.b64encode(piece), rank) for piece, rank in given.mergeable_ranks.items())
        added = {
            id_: {"content": str(each), "special": each.special} for id_, each in given.added_tokens_decoder.items()
        }
        return TiktokenModel(data, name, settings | {"added_tokens_decoder": added})
    else:
        raise ValueError(
            f"{type(given).__name__} tokenizes with Python code of its own; load it with use_fast=True, "
            "or give the path of its SentencePiece model, tokenizer.json or vocab.txt"
        )
    tokenizer.settings = settings
    return tokenizer
