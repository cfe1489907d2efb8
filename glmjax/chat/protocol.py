"""What the chat recipe gives the loader, the commands and the exports."""

from collections.abc import Callable, Mapping
from typing import ClassVar, Unpack

import numpy as np

from glmjax.chat import builder, source
from glmjax.chat.config import Config
from glmjax.chat.presets import ON_THE_COMMAND_LINE, PRESETS, preset
from glmjax.chat.rows import Chats
from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, Lengths, LoaderSettings
from glmjax.core.packed import Packed
from glmjax.core.recipe import Recipe
from glmjax.core.rows import BaseRows
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer

_DECIDE_LOADING = ("seq_length", "grouped", "replies", "overlong", "phase")
_TEMPLATE_OPTIONS = ("enable_thinking", "date", "template_kwargs")


class ChatRecipe(Recipe[Config]):
    name = "chat"
    config_type = Config
    row_types = (Chats, Packed)
    reads = ("examples",)
    presets: ClassVar = {typed: PRESETS[name] for typed, name in ON_THE_COMMAND_LINE.items()}
    preset = staticmethod(preset)

    def build(self, row: Chats | Packed[Chats], stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        assert isinstance(examples, Ragged)
        config, chats = self.config, examples.examples
        name = "prompts" if config.phase == "eval" else "groups" if config.grouped else "conversations"
        return {name: Lengths(self._row_lengths(chats) + chats.removed, config.seq_length, "seq_length")}

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=self.config.phase != "train")

    def made_for(self) -> dict[str, object]:
        options = {name: getattr(self.config, name) for name in _DECIDE_LOADING + _TEMPLATE_OPTIONS}
        return super().made_for() | {"recipe": self.name} | options

    def unread_options(self, examples: Examples) -> tuple[str, ...]:
        if isinstance(examples, Ragged):
            self._check_fit(examples.examples, examples.origin)
        return ()

    def limits(self) -> Mapping[str, int]:
        whole = self.config.grouped or self.config.phase == "eval"
        return {} if whole else {"lengths": self.config.seq_length}

    def packed_lengths(self, examples: BaseRows) -> tuple[np.ndarray, ...]:
        self.config.check_packing()
        self._check_fit(examples, "example {}".format)
        return (self._row_lengths(examples).clip(0, self.limits().get("lengths")),)

    def export_settings(self) -> ExportSettings:
        return ExportSettings(pad_id=self.config.pad_id, example_width=self.config.seq_length)

    def _check_fit(self, chats: BaseRows, origin: Callable[[int], str]) -> None:
        """Refuse an overlong example that only `load` could cut or drop, such as a group of the user's own ids."""
        config, lengths = self.config, self._row_lengths(chats)
        if (config.grouped or config.overlong == "drop") and lengths.max(initial=0) > config.seq_length:
            raise ValueError(
                f"{origin(int(lengths.argmax()))} takes {lengths.max():,} tokens, more than "
                f"seq_length={config.seq_length}; raise that, or let chat.load fit the examples to this config"
            )

    def _row_lengths(self, chats: BaseRows) -> np.ndarray:
        """Return how much of a row each of these examples takes."""
        builder.check_kind(self.config, chats)
        assert isinstance(chats, Chats)
        if (prompts := chats.prompt_lengths) is None:
            return chats.lengths
        return np.asarray(self.config.row_length(prompts, chats.lengths - prompts, chats.answer_counts))
