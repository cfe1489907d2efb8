"""Names a batch's ids for a reader, in a notebook or a terminal."""

import itertools
from collections.abc import Iterable

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.host.tokenizers import Tokenizer


class TokenNames:
    """Turns ids into what a reader should see. The results are not escaped."""

    def __init__(self, config: BaseConfig, tokenizer: Tokenizer | None) -> None:
        if tokenizer is not None and not hasattr(tokenizer, "piece"):
            raise TypeError(f"tokenizer must come from glmjax.load_tokenizer, got {tokenizer!r:.80}")
        self.tokenizer, self.recipe = tokenizer, recipe_of(config)
        self.markers = self.recipe.markers()

    def is_marker(self, id_: int) -> bool:
        """Say whether an id is one that the recipe adds to text."""
        return id_ in self.markers

    def token(self, id_: int) -> str:
        """Name one id."""
        if self.is_marker(id_):
            return f"[{self.markers[id_]}]"
        if self.tokenizer is None:
            return str(id_)
        id_ = self.recipe.tokenizer_id(id_)
        piece, text = self.tokenizer.piece(id_), self.tokenizer.decode([id_])
        # Byte-level vocabularies spell Chinese in Latin letters, so the piece alone would be unreadable.
        return (piece if text.strip() in piece or "\ufffd" in text else text).replace(" ", "▁")

    def text(self, ids: Iterable[int]) -> str:
        """Spell a row. Runs of text are decoded whole, since one character may take several ids."""
        if self.tokenizer is None:
            return " ".join(map(self.token, ids))
        return "".join(
            "".join(map(self.token, run)) if marks else self.tokenizer.decode(map(self.recipe.tokenizer_id, run))
            for marks, run in itertools.groupby(ids, self.is_marker)
        )
