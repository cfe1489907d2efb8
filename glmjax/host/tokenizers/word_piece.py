"""WordPiece's `vocab.txt`, as BERT's models have it."""

import json
import re
from collections.abc import Mapping

from glmjax.host.tokenizers.tokenizer_json import TokenizerJson

_UNKNOWN = re.compile(rb"^(\xef\xbb\xbf)?\[UNK\]\r?$", re.MULTILINE)
_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_PLAIN_TOKEN = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}


def is_vocabulary(data: bytes) -> bool:
    """Say whether a file has WordPiece's unknown token on a line of its own."""
    return bool(_UNKNOWN.search(data))


def word_piece(data: bytes, name: str, settings: Mapping[str, object]) -> TokenizerJson:
    """Return BERT's tokenizer for a file of one piece a line.

    Unless `settings` has `do_lower_case`, text is put in lower case if the vocabulary has no capital letter.
    """
    try:
        lines = data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{name}, line {line}: not UTF-8") from None
    ids = {piece: id_ for id_, piece in enumerate(lines)}
    added = {ids[piece]: {"content": piece, "special": True} for piece in _SPECIAL if piece in ids}
    if isinstance(listed := settings.get("added_tokens_decoder"), dict):
        added |= {int(id_): token for id_, token in listed.items()}
    spec = {
        "added_tokens": [{"id": id_, **_PLAIN_TOKEN, **token} for id_, token in sorted(added.items())],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get(
                "do_lower_case", not any(len(piece) == 1 and "A" <= piece <= "Z" for piece in ids)
            ),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }
    return TokenizerJson(json.dumps(spec).encode(), name)
