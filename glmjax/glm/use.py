"""What the recipes for a trained GLM share: its special ids, how a preset finds them, and their `Recipe` methods."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Self, TypeVar

from glmjax.core import checks
from glmjax.core.facts import ExportSettings
from glmjax.core.fitted import SizedConfig
from glmjax.core.recipe import Recipe, recipe_of
from glmjax.core.vocabulary import HasVocabulary, Vocabulary
from glmjax.glm.config import Config
from glmjax.glm.ids import PUBLISHED, SpecialIds, check_special_ids, marker_names, published_ids, special_ids_for
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of


def check_positions(like: Config | None, **lengths: int) -> None:
    """Refuse a length whose positions would lie past the table of the model that was pre-trained with `like`."""
    for name, length in lengths.items():
        if like is not None and length >= like.num_positions:
            raise ValueError(
                f"the model has {like.num_positions} positions, so {name}={length} must be at most "
                f"{like.num_positions - 1}; if you extend its table, raise max_position_embeddings in like"
            )


class MarkedConfig(SizedConfig):
    """A config with GLM's special ids. A subclass declares these two options, as `UseConfig` does."""

    special_ids: str | SpecialIds
    block_position_encoding: bool

    def __post_init__(self) -> None:
        if not isinstance(self.special_ids, SpecialIds):
            self._check(checks.choice, "special_ids", choices=PUBLISHED)
        self._check(checks.flag, "block_position_encoding")
        super().__post_init__()

    @functools.cached_property
    def ids(self) -> SpecialIds:
        """The special ids in use."""
        return self.special_ids if isinstance(self.special_ids, SpecialIds) else PUBLISHED[self.special_ids]

    @property
    def added_ids(self) -> tuple[int, ...]:
        return self.ids.eos, self.ids.ENC, self.ids.MASK, self.ids.sop, self.ids.eop

    @classmethod
    def options_like(cls, like: Config) -> dict[str, object]:
        """Return the options that a preset's `like=` sets. A recipe adds its own, such as a length."""
        return {"special_ids": like.special_ids, "block_position_encoding": like.block_position_encoding}

    @classmethod
    def for_model(
        cls,
        settings: Mapping[str, object],
        options: Mapping[str, object],
        like: Config | None,
        tokenizer: AnyTokenizer | HasVocabulary | None,
    ) -> Self:
        """Return a preset's config: its `settings`, over them what `like` or `tokenizer` says, then a user's `options`.

        Beside `like`, the tokenizer must be one that its ids suit. With neither, the ids are a published model's.

        >>> UseConfig.for_model({}, {}, Config(task_mask=True), None)
        UseConfig(vocab_size=30592, special_ids='bert', task_mask=True)
        """
        settings, vocabulary = dict(settings), vocabulary_of(None, tokenizer)
        published = str(settings.get("special_ids", cls.defaults()["special_ids"]))
        if like is not None:
            if not isinstance(like, Config) or like.masked_lm or like.encoder_decoder:
                raise ValueError(f"like must be a GLM config without masked_lm and encoder_decoder, got {like!r:.80}")
            size = None if "special_ids" in options else like.id_bound
            settings |= cls.options_like(like) | {"vocabulary": like.vocabulary, "vocab_size": size}
        elif vocabulary is not None:
            settings["special_ids"] = special_ids_for(vocabulary, published)
        config = cls.from_options(**settings | dict(options)).check_effect(options, settings)
        if like is not None:
            if vocabulary is not None:
                remedy = "give the GLM preset this tokenizer too"
                recipe_of(config).check_vocabulary(vocabulary, repr(tokenizer), remedy)
            return config
        if vocabulary is not None:
            return config.fitted(vocabulary)
        return config.as_published(published, Config(special_ids=published).vocab_size, options)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class UseConfig(MarkedConfig):
    """The options that must be those of the model's pre-training. A preset's `like=` takes them from its config.

    Attributes:
        special_ids: A published tokenizer's name, or your own ids.
        block_position_encoding: Whether an answer's second position counts up from 1. Otherwise it stays 1.
        task_mask: Whether the model knows gMASK and sMASK.

    >>> UseConfig(task_mask=True).blank_id("gMASK"), UseConfig().blank_id("gMASK")
    (50263, 50260)
    """

    special_ids: str | SpecialIds = "gpt2"
    block_position_encoding: bool = True
    task_mask: bool = False

    def __post_init__(self) -> None:
        self._check(checks.flag, "task_mask")
        super().__post_init__()
        if self.task_mask and None in (self.ids.gMASK, self.ids.sMASK):
            raise ValueError("task_mask needs a gMASK and an sMASK id; add gMASK= and sMASK= to special_ids")

    @functools.cached_property
    def ids(self) -> SpecialIds:
        """The special ids in use."""
        ids = self.special_ids
        return ids if isinstance(ids, SpecialIds) else published_ids(ids, task_mask=self.task_mask)

    @property
    def added_ids(self) -> tuple[int, ...]:
        return super().added_ids + ((self.blank_id("gMASK"), self.blank_id("sMASK")) if self.task_mask else ())

    def blank_id(self, name: str) -> int:
        """Return the id of "MASK", "sMASK" or "gMASK". Without `task_mask`, MASK stands for all three."""
        own = getattr(self.ids, name) if self.task_mask else None
        return self.ids.MASK if own is None else int(own)

    @classmethod
    def options_like(cls, like: Config) -> dict[str, object]:
        if like.sentinel_token:
            raise ValueError("like has sentinel_token, but these rows mark their blanks by position; it must not")
        return super().options_like(like) | {"task_mask": like.task_mask}


_Marked = TypeVar("_Marked", bound=MarkedConfig, covariant=True)


class UseRecipe(Recipe[_Marked], abc.ABC):
    """The methods that follow from a `MarkedConfig`. A subclass adds `name`, `config_type` and `build`."""

    reads = ("examples",)

    def markers(self) -> dict[int, str]:
        return marker_names(self.config.ids)

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        check_special_ids(self.config.special_ids, vocabulary, owner, remedy, chosen=bool(self.config.tokenizer_name))
        super().check_vocabulary(vocabulary, owner, remedy)

    def made_for(self) -> dict[str, object]:
        return super().made_for() | {"recipe": self.name, "special_ids": self.config.added_ids}

    def export_settings(self) -> ExportSettings:
        return ExportSettings(trainers=("glm",))
