"""What the denoising recipe gives the loader, the commands and the exports."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from glmjax.core.batch import AnyBatch
from glmjax.core.config import BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, SpanLengths
from glmjax.core.recipe import RECIPES, Recipe
from glmjax.core.rows import BaseRows, Rows
from glmjax.core.vocabulary import Vocabulary
from glmjax.denoise import builder, source
from glmjax.denoise.config import Config
from glmjax.denoise.presets import PRESETS, is_t5, preset
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader

Build = TypeVar("Build", bound=Callable[..., AnyBatch])


class DenoiseRecipe(Recipe[Config]):
    name = "denoise"
    config_type = Config
    random = True
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: Rows, stream: Stream) -> AnyBatch:
        return builder.build(self.config, row, stream)

    def markers(self) -> dict[int, str]:
        sentinels = {id_: f"sentinel {number}" for number, id_ in enumerate(self.config.sentinel_ids)}
        modes = {ids[0]: f"mode {name}" for name, ids in self.config.modes if len(ids) == 1}
        return super().markers() | sentinels | modes

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        config = self.config
        if vocabulary.size > Config.fim_middle_id and config.sentinel_ids == Config.sentinel_ids:
            raise ValueError(f"sentinel_ids are T5's, but in {owner} those ids are text; {remedy}")
        if (
            config.published
            and config.sentinel_ids == Config.sentinel_ids
            and not (is_t5(vocabulary) or vocabulary.built_in)
        ):
            raise ValueError(f"the special ids are T5's, not those of {owner}; {remedy}")
        super().check_vocabulary(vocabulary, owner, remedy)

    def stated_size(self, reader: Reader) -> int:
        return reader.size_if_full if isinstance(reader, source.SpacedRows) else reader.size

    def reader(self, documents: Documents) -> Reader:
        return source.reader(self.config, documents)

    def spans(self, batch: AnyBatch) -> SpanLengths | None:
        if "span_lengths" not in batch.extras:  # an objective of the user's that does not call `blank`
            return super().spans(batch)
        lengths = np.asarray(batch.extras["span_lengths"])
        return SpanLengths(lengths.nonzero()[0], lengths[lengths > 0], np.asarray(batch.extras["input_lengths"]))

    def export_settings(self) -> ExportSettings:
        return ExportSettings(pad_id=self.config.pad_id)


def recipe(config: type[BaseConfig], *rows: type[BaseRows], random: bool = False) -> Callable[[Build], Build]:
    """Give a subclass of a recipe's config a `Recipe.build` of its own, written as `build(config, row, stream)`.

    All else is inherited from that recipe. The new one is named after the module that defines `config`.

    A random objective forks the stream for its row, as `stream.fork("row", row.index)`, and turns that one's `bits`
    into integers with `below`. The config's `seq_length`, `target_length` and `text_length` must fit its worst case.

    Args:
        config: The type of config that selects the new recipe.
        rows: The types of rows that it accepts.
        random: Whether it needs a key.

    >>> import glmjax
    >>> class SecondToken(Config): ...
    >>> @recipe(SecondToken, Rows)
    ... def blank_second_token(config, row, stream):
    ...     return glmjax.denoise.blank(config, row, starts=[1], lengths=[1])
    >>> glmjax.collate(SecondToken(), Rows.from_lists([[11, 12, 13]])).targets[0, :3].tolist()
    [32099, 12, 1]
    """
    parent = next((RECIPES[kind] for kind in config.__mro__[1:] if kind in RECIPES), Recipe)
    name = config.__module__.rpartition(".")[2]

    def register(build: Build) -> Build:
        members = {"name": name, "config_type": config, "row_types": rows, "random": random, "presets": {}}
        type(name, (parent,), members | {"build": lambda self, row, stream: build(self.config, row, stream)})
        return build

    return register
