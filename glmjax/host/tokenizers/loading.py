"""Picks the tokenizer for a file."""

import os
from pathlib import Path

from glmjax.host.tokenizers import cpm2
from glmjax.host.tokenizers.base import Tokenizer
from glmjax.host.tokenizers.builtin import Builtin
from glmjax.host.tokenizers.sentence_piece import SentencePiece
from glmjax.host.tokenizers.tokenizer_json import TokenizerJson

MAX_BYTES = 2**28
"""The largest tokenizer file. Published ones stay under 40 MB."""


def _file_in(folder: Path) -> Path:
    found = [*folder.glob("tokenizer.json")] or [*folder.glob("*.model")] or [*folder.glob("vocab.txt")]
    if len(found) != 1:
        raise ValueError(
            f"{folder} holds no tokenizer.json, no vocab.txt and not exactly one .model file; name the file"
        )
    return found[0]


def load_tokenizer(path: str | os.PathLike | Tokenizer | None = None) -> Tokenizer:
    """Load a SentencePiece model, a `tokenizer.json` file or a CPM-2 vocabulary, or the one in a model's folder.

    With no path, return the built-in tokenizer. A tokenizer is returned as it is.

    >>> tokenizer = load_tokenizer()
    >>> tokenizer.encode(["Hi.", "!"])
    [[72, 105, 46], [33]]
    >>> tokenizer.decode([72, 105, 46])
    'Hi.'
    """
    if path is None:
        return Builtin()
    if isinstance(path, Tokenizer):
        return path
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"tokenizer must be a path or come from load_tokenizer, got {path!r:.80}")
    file = Path(path).expanduser()
    if not file.exists():
        raise FileNotFoundError(f"there is no tokenizer at {file}; give a SentencePiece model or a tokenizer.json file")
    if file.is_dir():
        file = _file_in(file)
    if (size := file.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{file} has {size:,} bytes, but a tokenizer may have at most {MAX_BYTES:,}")
    data = file.read_bytes()
    if cpm2.is_vocabulary(data):
        return cpm2.Cpm2(data, str(file))
    kind = TokenizerJson if file.suffix.lower() == ".json" or data.startswith(b"{") else SentencePiece
    return kind(data, str(file))
