"""What the recipe for choices gives the loader, the commands and the exports."""

from typing import Unpack

from glmjax.cloze.choices import builder, source
from glmjax.cloze.choices.config import PRESETS, Config, preset
from glmjax.cloze.choices.rows import Questions
from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, Lengths, LoaderSettings
from glmjax.core.flat import gather
from glmjax.glm.use import UseRecipe
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.ragged import Ragged
from glmjax.host.templates.template import BLANK, FIXED
from glmjax.host.tokenizers import Tokenizer

_DECIDE_LOADING = ("seq_length", "width", "multi_token", "unidirectional")


class ChoicesRecipe(UseRecipe[Config]):
    name = "choices"
    config_type = Config
    row_types = (Questions,)
    prefix = "choices-"
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: Questions, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        config, flat = self.config, _flat(examples)
        cuttable = (flat.parts * ((flat.roles != FIXED) & (flat.roles != BLANK))).sum(1)
        context = config.frame(flat.parts, flat.roles) + cuttable + flat.removed
        _, longest, total = source.choice_sizes(config, flat)
        return {
            "questions": Lengths(context + longest, config.seq_length, "seq_length"),
            "rows": Lengths(context + total, config.width, "width" if config.width else None),
        }

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=self.config.data_split != "train", model_options=("length_penalty",))

    def made_for(self) -> dict[str, object]:
        return super().made_for() | {name: getattr(self.config, name) for name in _DECIDE_LOADING}

    def unread_options(self, examples: Examples) -> tuple[str, ...]:
        for number, cause in source.unfit_examples(self.config, _flat(examples)):
            raise ValueError(f"{examples.origin(number)}: {cause}")
        return ()

    def export_settings(self) -> ExportSettings:
        return ExportSettings(("glm-choices",), pad_id=self.config.ids.eos, example_width=self.config.seq_length)


def _flat(examples: Examples) -> Questions:
    """Return the rows of examples in memory, with the choices' lengths and flags end to end."""
    if not (isinstance(examples, Ragged) and isinstance(flat := examples.examples, Questions)):
        raise TypeError(f"this config reads Questions, from cloze.choices.load or from_lists, got {examples!r:.80}")
    tables, starts = ("choice_lengths", "right"), examples.starts["choice_counts"]
    return flat.replace(**{name: gather(getattr(flat, name), starts, flat.choice_counts) for name in tables})
