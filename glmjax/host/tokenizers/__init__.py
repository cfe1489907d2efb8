"""Tokenizers behind one interface: SentencePiece, `tokenizer.json`, WordPiece, GLM-4's, CPM-2's and a built-in one."""

from glmjax.host.tokenizers.base import Tokenizer
from glmjax.host.tokenizers.loading import AnyTokenizer, load_tokenizer, vocabulary_of

__all__ = ["AnyTokenizer", "Tokenizer", "load_tokenizer", "vocabulary_of"]
