"""Configs that know which vocabulary their special ids belong to, and how large it is."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import ClassVar, Self

from glmjax.core import checks
from glmjax.core.config import BaseConfig
from glmjax.core.vocabulary import Vocabulary

_PUBLISHED = "published "


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FittedConfig(BaseConfig):
    """A config that remembers the tokenizer it was made for, so that data from another is refused.

    Attributes:
        vocabulary: Set by `preset`: the tokenizer's `Vocabulary.name`, or the published model whose ids it took.
            With None, the ids are the user's own. It changes no batch, so it does not count for equality.
    """

    DESCRIPTIONS: ClassVar[tuple[str, ...]] = ("vocabulary",)

    vocabulary: str | None = dataclasses.field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.vocabulary, str | None):
            raise TypeError(f"vocabulary is a name that the preset sets; give it corpus=, got {self.vocabulary!r:.80}")

    @property
    def published(self) -> str | None:
        """The published model whose ids the preset took, if it was given no other tokenizer."""
        name = self.vocabulary or ""
        return name.removeprefix(_PUBLISHED) if name.startswith(_PUBLISHED) else None

    @property
    def tokenizer_name(self) -> str | None:
        return None if self.published else self.vocabulary


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SizedConfig(FittedConfig):
    """A config whose options include the size of the vocabulary.

    Attributes:
        vocab_size: How many ids the model's embedding needs, or None if that is unknown. Other ids are refused.
            `preset` takes it from the tokenizer or the published model. Raise it for ids that you have added.
    """

    DESCRIPTIONS: ClassVar[tuple[str, ...]] = ("vocabulary", "vocab_size")

    vocab_size: int | None = None

    def __post_init__(self) -> None:
        """Subclasses call this once their own ids are checked."""
        super().__post_init__()
        self._check(checks.integer, *self._given("vocab_size"), low=1)
        if self.vocab_size is not None and (largest := max(self.added_ids)) >= self.vocab_size:
            raise ValueError(f"the special id {largest} lies outside vocab_size={self.vocab_size}; raise vocab_size")

    @property
    def id_bound(self) -> int | None:
        return self.vocab_size

    @property
    def added_ids(self) -> tuple[int, ...]:
        """The ids that the recipe may add to text. By default, those of options such as `eod_id` and `role_ids`."""
        values = (getattr(self, field.name) for field in dataclasses.fields(self) if _is_id(field.name))
        return tuple(
            id_ for each in values if each is not None for id_ in (each if isinstance(each, tuple) else [each])
        )

    def fitted(self, vocabulary: Vocabulary, offset: int = 0) -> Self:
        """Return this config as made for `vocabulary`, whose ids are moved up by `offset`."""
        size = self._size(vocabulary.size + offset)
        may_have_own = vocabulary.names_lost and not vocabulary.built_in
        if may_have_own and vocabulary.size in self.added_ids and self.vocab_size is None:
            # Refusing, or taking other ids, would end the saved runs on such a corpus.
            warnings.warn(
                f"the corpus does not record its tokenizer's special tokens, so the id {vocabulary.size} is appended, "
                "which a pretrained model lacks. For the tokenizer's own ids, prepare the corpus again with "
                f"--overwrite, or give the preset only tokenizer=; to keep a run's ids, give it vocab_size={size}",
                stacklevel=3,
            )
        return dataclasses.replace(self, vocabulary=self.vocabulary or vocabulary.name, vocab_size=size)

    def as_published(self, name: str, size: int, options: Mapping[str, object]) -> Self:
        """Return this config as made for a published model. If `options` have other ids, its size is unknown."""
        vocab_size = self.vocab_size if _other_ids(options) else self._size(size)
        return dataclasses.replace(self, vocabulary=self.vocabulary or _PUBLISHED + name, vocab_size=vocab_size)

    def replace(self, **options: object) -> Self:
        """Return a checked copy. Unless it is given, `vocab_size` follows the special ids as in `preset`."""
        if "vocab_size" in options or self.vocab_size is None:
            return super().replace(**options)
        config = super().replace(**options, vocab_size=None)
        if self.published and _other_ids(options):
            return config
        return dataclasses.replace(config, vocab_size=config._size(self.vocab_size))

    def _size(self, least: int) -> int:
        return self.vocab_size or max(least, max(self.added_ids) + 1)


def _is_id(option: str) -> bool:
    return option.endswith(("_id", "_ids"))


def _other_ids(options: Mapping[str, object]) -> bool:
    return any(_is_id(name) and value is not None for name, value in options.items())
