"""What the cloze recipe gives the loader, the commands and the exports."""

from typing import Unpack

from glmjax.cloze import builder, source
from glmjax.cloze.config import Config, preset
from glmjax.cloze.tasks import TASKS
from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import Lengths, LoaderSettings
from glmjax.core.parts import Parts
from glmjax.glm.use import UseRecipe
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.tokenizers import Tokenizer


class ClozeRecipe(UseRecipe[Config]):
    name = "cloze"
    config_type = Config
    row_types = (Parts,)
    prefix = "cloze-"
    presets = TASKS
    preset = staticmethod(preset)

    def build(self, row: Parts, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not isinstance(examples, source.ClozeExamples):
            return {}
        return {"rows": Lengths(examples.row_lengths()[0], self.config.seq_length, "seq_length")}

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=self.config.phase != "train")
