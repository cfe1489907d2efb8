"""What the masked-LM recipe gives the loader, the commands and the exports."""

from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings
from glmjax.core.recipe import Recipe
from glmjax.core.rows import Rows
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader
from glmjax.mlm import builder
from glmjax.mlm.config import Config
from glmjax.mlm.presets import PRESETS, preset
from glmjax.mlm.source import FramedRows


class MaskedLMRecipe(Recipe[Config]):
    name = "mlm"
    config_type = Config
    random = True
    presets = PRESETS
    prefix = "mlm-"
    preset = staticmethod(preset)

    def build(self, row: Rows, stream: Stream) -> Batch:
        return builder.build(self.config, row, stream)

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        config = self.config
        appended = sum(id_ >= vocabulary.size for id_ in config.special_ids)
        if config.vocab_size != vocabulary.size + appended:
            if config.vocabulary and vocabulary.is_named(config.vocabulary):
                remedy = "leave vocab_size to the preset: random tokens are drawn below it, and a model may have more"
            raise ValueError(
                f"vocab_size={config.vocab_size} does not suit {owner}, which has {vocabulary.size} ids "
                f"before the {appended} special ids that the config appends; {remedy}"
            )
        if config.vocabulary and config.vocabulary != vocabulary.family and not vocabulary.is_named(config.vocabulary):
            raise ValueError(f"this config was made for another vocabulary than {owner}; {remedy}")

    def reader(self, documents: Documents) -> Reader:
        return FramedRows(self.config, documents)

    def export_settings(self) -> ExportSettings:
        return ExportSettings(pad_id=self.config.pad_id)
