"""`Recipe`: all that a recipe gives `collate`, the loader, the commands, `survey` and the exports.

Shared code calls `recipe_of(config)` and then only the methods below. It never asks which recipe it has.
"""

from __future__ import annotations

import abc
import dataclasses
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar, Unpack

import numpy as np

from glmjax.core import checks, withheld
from glmjax.core.batch import AnyBatch
from glmjax.core.config import BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.facts import DecodingSettings, ExportSettings, Lengths, LoaderSettings, SpanLengths
from glmjax.core.pytrees import register_config
from glmjax.core.rows import BaseRows, Rows
from glmjax.core.vocabulary import HasVocabulary, Vocabulary

if TYPE_CHECKING:  # the host hands these to a recipe; nothing here calls them
    from glmjax.host.examples import Examples
    from glmjax.host.files import Paths, ReadOptions, Source
    from glmjax.host.loader.documents import Documents
    from glmjax.host.loader.readers import Reader
    from glmjax.host.tokenizers import Tokenizer

ConfigType = TypeVar("ConfigType", bound=BaseConfig, covariant=True)
_Config = TypeVar("_Config", bound=BaseConfig)
RECIPES: dict[type[BaseConfig], type[Recipe[BaseConfig]]] = {}


class Recipe(abc.ABC, Generic[ConfigType]):
    """One way to build batches, bound to one config. Defining a subclass with a `config_type` registers it.

    Only `name`, `config_type` and `build` are required. docs/recipes.md writes a whole recipe.

    Attributes:
        name: Saved in loader states and run records, so it must never change.
        config_type: The type of config that selects this recipe.
        row_types: The types of rows that `build` accepts.
        random: Whether `build` draws anything, so that `collate` needs a key.
        reads: What the commands take as a source: a "corpus" through `reader`, a file of "examples" through
            `load`, and finished "mindrecord" rows through `load_mindrecord`.
        presets: By name, each preset's options, or whatever else `preset` makes its config from.
        prefix: What stands before a preset's name on the command line, such as "glm-".
    """

    name: ClassVar[str]
    config_type: ClassVar[type[BaseConfig]]
    row_types: ClassVar[tuple[type[BaseRows], ...]] = (Rows,)
    random: ClassVar[bool] = False
    reads: ClassVar[tuple[Literal["corpus", "examples", "mindrecord"], ...]] = ("corpus",)
    presets: ClassVar[Mapping[str, Any]] = {}
    prefix: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        inherits = hasattr(cls, "name") and hasattr(cls, "config_type") and "config_type" not in vars(cls)
        if inherits or abc.ABC in cls.__bases__:
            return  # it only has some methods, for further subclasses to inherit
        if not (hasattr(cls, "name") and issubclass(getattr(cls, "config_type", object), BaseConfig)):
            raise TypeError(f"{cls.__name__} needs a name, and a subclass of BaseConfig as config_type")
        config = cls.config_type
        if inspect.get_annotations(config) and not dataclasses.fields(config):
            raise TypeError(f"{config.__name__} has no options; add @dataclasses.dataclass(frozen=True, kw_only=True)")
        if config not in RECIPES:
            register_config(config)
        RECIPES[config] = cls

    def __init__(self, config: ConfigType) -> None:
        self.config = config

    # For collate

    @abc.abstractmethod
    def build(self, row: Any, stream: Stream) -> AnyBatch:
        """Return the batch of a single row, which is one of `row_types`.

        `collate` compiles this, maps it over the rows and shards it, so arrays come and go without the batch
        axis. Raise to refuse a shape: it is traced before anything is computed. `stream` belongs to the whole
        batch, and a row draws from `stream.fork("row", row.index)`. Unless `random` is set, drawing is an error.
        """

    # For the commands

    @classmethod
    def preset(
        cls, name: str, *, corpus: HasVocabulary | None = None, tokenizer: Tokenizer | None = None, **options: Any
    ) -> BaseConfig:
        """Return the config of one of `presets`, with any option overridden. Override it to fit ids to a vocabulary."""
        config = cls.config_type.from_options(**cls.presets[checks.choice("preset", name, cls.presets)] | options)
        config.check_effect(options, cls.presets[name])
        if vocabulary := Vocabulary.of(corpus, tokenizer):
            recipe_of(config).check_vocabulary(vocabulary, "this vocabulary", "give the preset other ids")
        return config

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        """Read and tokenize a file of examples. One that holds each record's text as a row returns:

        >>> import glmjax
        >>> from glmjax.host.files import read_records
        >>> texts = [record.text("text") for record in read_records(glmjax.sample_text(), ["text"])]
        >>> len(glmjax.recipe.Ragged.from_rows(Rows.from_lists(glmjax.load_tokenizer().encode(texts))))
        20
        """
        raise TypeError(f"the {self.name} recipe reads no file of examples; make a corpus with prepare")

    def load_mindrecord(self, path: Paths, data_start_index: int, **reading: Unpack[ReadOptions]) -> Examples:
        """Open rows that a MindSpore trainer's preprocessing stored."""
        raise TypeError(f"the {self.name} recipe reads no finished MindRecord rows; for documents, use prepare")

    def special_ids(self) -> dict[str, Any]:
        """Return the ids that the recipe adds to text, for a manifest. By default, options such as `eod_id`."""
        return {name: value for name, value in self.config.as_dict().items() if name.endswith("_id")}

    def markers(self) -> dict[int, str]:
        """Name the ids that the recipe adds to text, for `show`. The first name of an id holds."""
        named = reversed(self.special_ids().items())
        return {id_: name.removesuffix("_id") for name, id_ in named if isinstance(id_, int) and name != "pad_id"}

    def tokenizer_id(self, id_: int) -> int:
        """Return the tokenizer's id for an id of text in a batch."""
        return id_

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        """Measure each part of the examples against the config's limits, for `check`."""
        return {}

    # For the loader

    def loader_settings(self) -> LoaderSettings:
        """Return the default order, split and the like."""
        return LoaderSettings()

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        """Raise a ValueError, which names `owner` and ends in `remedy`, if the config's ids do not suit its text.

        By default, that is so if the config was made for another tokenizer, or has too few ids.
        """
        name, bound = self.config.tokenizer_name, self.config.id_bound
        if name is not None and not vocabulary.is_named(name):
            raise ValueError(f"this config was made for another vocabulary than that of {owner}; {remedy}")
        if bound is not None and bound < vocabulary.size:
            raise ValueError(f"vocab_size={bound} is too small for the {vocabulary.size:,} ids of {owner}; {remedy}")

    def made_for(self) -> dict[str, object]:
        """Return the options that decide what `load` gives, which it records as `Examples.made_for`.

        The loader refuses examples that recorded another value, or none, for any of them. Add to these.
        """
        return {} if self.config.tokenizer_name is None else {"vocabulary": self.config.tokenizer_name}

    def unread_options(self, examples: Examples) -> tuple[str, ...]:
        """Name the options that this kind of examples leaves without effect, and refuse any that was set."""
        return ()

    def stated_size(self, reader: Reader) -> int:
        """Return the count of rows by which a saved state names a source's share of a mixture."""
        return reader.size

    def reader(self, documents: Documents) -> Reader:
        """Return what cuts rows from a corpus, such as `documents.joined(length, end_id)`."""
        if "corpus" in self.reads:
            raise TypeError(f"{type(self).__name__} needs a method reader, or else load and reads = ('examples',)")
        raise TypeError(
            f"the {self.name} recipe reads examples, not a corpus; give the loader the result of {self.name}.load"
        )

    def packed_reader(self, documents: Documents, length: int) -> Reader:
        """Return what packs whole documents into rows of `length`, for the loader's `pack`."""
        raise ValueError(f"pack={length} does not apply to {self.name} rows, which are full already; omit it")

    def limits(self) -> Mapping[str, int]:
        """Return the most tokens that `build` reads of an example, by the field that holds their length."""
        return {}

    def packed_lengths(self, examples: BaseRows) -> tuple[np.ndarray, ...]:
        """Return how many tokens each example takes in a packed row: in the decoder, or the encoder and the decoder."""
        raise TypeError(f"the rows of the {self.name} recipe cannot be packed")

    # For survey

    def spans(self, batch: AnyBatch) -> SpanLengths | None:
        """Read the blanks out of a batch of NumPy arrays. By default, they are the scored runs of a masked LM."""
        if not batch.labels_in_place:
            return None
        return SpanLengths.of_runs(np.asarray(batch.weights) > 0, np.asarray(batch.lengths))

    # For the exports

    def export_settings(self) -> ExportSettings:
        """Return the padding's id and the like."""
        return ExportSettings()

    def model_rows(self, batch: AnyBatch) -> AnyBatch:
        """Return the rows that a model runs, where a row of the batch stands for several."""
        return batch

    # For decoding

    def decoding_settings(self) -> DecodingSettings:
        """Return the end ids, the limit of steps and the rule for positions, for rows that are `for_generation`.

        By default positions count on, as in a causal model, and the caller gives the end ids and the limit.
        """
        return DecodingSettings(end_ids=(), pad_id=self.export_settings().pad_id or 0, counts_on=True)


def recipe_of(config: _Config) -> Recipe[_Config]:
    """Return the recipe that a config selects."""
    if (kind := withheld.config_type(type(config))) not in RECIPES:
        raise TypeError(f"config must be a recipe's config, such as glm.preset('base'), got {config!r:.80}")
    return RECIPES[kind](config)  # type: ignore[return-value]
