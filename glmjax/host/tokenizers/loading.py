"""Picks the tokenizer for a file, a model's folder or an object of the transformers library."""

import json
import os
from pathlib import Path

from glmjax.core.vocabulary import HasVocabulary, Vocabulary
from glmjax.host.tokenizers import cpm2, tiktoken_model, word_piece
from glmjax.host.tokenizers.base import Tokenizer
from glmjax.host.tokenizers.builtin import Builtin
from glmjax.host.tokenizers.pretrained import PretrainedTokenizer, from_transformers
from glmjax.host.tokenizers.sentence_piece import SentencePiece
from glmjax.host.tokenizers.tokenizer_json import TokenizerJson

MAX_BYTES = 2**28
"""The largest tokenizer file. Published ones stay under 40 MB."""
_SETTINGS = ("chat_template.json", "special_tokens_map.json", "tokenizer_config.json")

AnyTokenizer = str | os.PathLike | Tokenizer | PretrainedTokenizer
"""All that `load_tokenizer` takes, and so every `tokenizer=`."""


def _file_in(folder: Path) -> Path:
    found = [*folder.glob("tokenizer.json")] or [*folder.glob("*.model")] or [*folder.glob("vocab.txt")]
    if len(found) != 1:
        raise ValueError(
            f"{folder} holds no tokenizer.json, no vocab.txt and not exactly one .model file; name the file"
        )
    return found[0]


def _read(file: Path) -> bytes:
    if (size := file.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{file} has {size:,} bytes, but a tokenizer may have at most {MAX_BYTES:,}")
    return file.read_bytes()


def _settings(folder: Path) -> dict[str, object]:
    """Read what the transformers library saves beside a tokenizer."""
    settings: dict[str, object] = {}
    for file in (folder / name for name in _SETTINGS if (folder / name).exists()):
        data = _read(file)
        try:
            settings |= {name: value for name, value in json.loads(data).items() if value is not None}
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValueError(f"{file} is no JSON object ({error}); restore it, since it names tokens") from None
    files = {file.stem: file for file in sorted(folder.glob("additional_chat_templates/*.jinja"))}
    if (default := folder / "chat_template.jinja").exists():
        files["default"] = default
    return settings | ({"chat_template": {name: _template(file) for name, file in files.items()}} if files else {})


def _template(file: Path) -> str:
    try:
        return _read(file).decode()
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8; restore it, since it is the model's chat template") from None


def load_tokenizer(path: AnyTokenizer | None = None) -> Tokenizer:
    """Load a `tokenizer.json`, a SentencePiece or GLM-4 `.model` file, a `vocab.txt`, or a model's folder.

    It also takes a tokenizer of the transformers library. The model's chat templates come with it. With no path,
    return the built-in tokenizer. One of glmjax's own is returned as it is.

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
    if isinstance(path, PretrainedTokenizer):
        return from_transformers(path)
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"tokenizer must be a path or come from load_tokenizer or transformers, got {path!r:.80}")
    file = Path(path).expanduser()
    if not file.exists():
        raise FileNotFoundError(f"there is no tokenizer at {file}; give a SentencePiece model or a tokenizer.json file")
    if file.is_dir():
        file = _file_in(file)
    data, settings = _read(file), _settings(file.parent)
    tokenizer: Tokenizer
    if tiktoken_model.is_rank_file(data):
        return tiktoken_model.TiktokenModel(data, str(file), settings)
    if cpm2.is_vocabulary(data):
        return cpm2.Cpm2(data, str(file))
    if file.suffix.lower() == ".json" or data.startswith(b"{"):
        tokenizer = TokenizerJson(data, str(file))
    elif word_piece.is_vocabulary(data):
        tokenizer = word_piece.word_piece(data, str(file), settings)
    else:
        tokenizer = SentencePiece(data, str(file))
    tokenizer.settings = settings
    return tokenizer


def vocabulary_of(corpus: HasVocabulary | None, tokenizer: AnyTokenizer | HasVocabulary | None) -> Vocabulary | None:
    """Return `Vocabulary.of` a preset's arguments, where the tokenizer is anything that `load_tokenizer` takes."""
    return Vocabulary.of(
        corpus, tokenizer if isinstance(tokenizer, HasVocabulary | None) else load_tokenizer(tokenizer)
    )
