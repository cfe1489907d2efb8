"""What the cloze recipe gives the loader, the commands and the exports."""

from typing import Unpack

from glmjax.cloze import builder, source
from glmjax.cloze.config import Config, preset
from glmjax.cloze.tasks import TASKS
from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, Lengths, LoaderSettings
from glmjax.core.parts import Parts
from glmjax.core.recipe import Recipe
from glmjax.core.vocabulary import Vocabulary
from glmjax.glm.ids import check_special_ids, marker_names
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.tokenizers import Tokenizer


class ClozeRecipe(Recipe[Config]):
    name = "cloze"
    config_type = Config
    row_types = (Parts,)
    reads = ("examples",)
    prefix = "cloze-"
    presets = TASKS
    preset = staticmethod(preset)

    def build(self, row: Parts, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def markers(self) -> dict[int, str]:
        return marker_names(self.config.ids)

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not isinstance(examples, source.ClozeExamples):
            return {}
        return {"rows": Lengths(examples.row_lengths()[0], self.config.seq_length, "seq_length")}

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=self.config.phase != "train")

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        check_special_ids(self.config.special_ids, vocabulary, owner, remedy, chosen=bool(self.config.tokenizer_name))
        super().check_vocabulary(vocabulary, owner, remedy)

    def made_for(self) -> dict[str, object]:
        return super().made_for() | {"recipe": "cloze", "special_ids": self.config.added_ids}

    def export_settings(self) -> ExportSettings:
        return ExportSettings(trainers=("glm",))
