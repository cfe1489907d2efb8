"""What the Transformer-XL recipe gives the loader, the commands and the exports."""

from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, LoaderSettings
from glmjax.core.recipe import Recipe
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader
from glmjax.xl import builder
from glmjax.xl.config import PRESETS, Config, preset
from glmjax.xl.rows import XLRows
from glmjax.xl.source import XLReader


class XLRecipe(Recipe[Config]):
    name = "xl"
    config_type = Config
    row_types = (XLRows,)
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: XLRows, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(order="lanes", split=self.config.split, shards=self.config.loader_scatter or 1)

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        if (
            self.config.published
            and self.config.eos_id == 0
            and vocabulary.family != "bert"
            and not vocabulary.built_in
        ):
            raise ValueError(f"eos_id=0 belongs to BERT's vocabulary, not to {owner}; {remedy}")
        super().check_vocabulary(vocabulary, owner, remedy)

    def reader(self, documents: Documents) -> Reader:
        return XLReader(documents.corpus, documents.part, self.config)

    def export_settings(self) -> ExportSettings:
        return ExportSettings(trainers=("glm",), memory=True)
