"""What GLM's blank infilling gives the loader, the commands and the exports."""

from typing import ClassVar

import numpy as np

from glmjax.core import withheld
from glmjax.core.batch import AnyBatch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, LoaderSettings, SpanLengths
from glmjax.core.recipe import Recipe
from glmjax.core.rows import Rows
from glmjax.core.vocabulary import Vocabulary
from glmjax.glm import own
from glmjax.glm.config import Config
from glmjax.glm.ids import check_special_ids, marker_names
from glmjax.glm.layout import lay_out_row
from glmjax.glm.limits import SHARES
from glmjax.glm.presets import PRESETS, preset
from glmjax.glm.sampler import sample_row
from glmjax.glm.source import GlmRows
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader


class GlmRecipe(Recipe[Config]):
    name = "glm"
    config_type: ClassVar[type[Config]] = Config
    random = True
    prefix = "glm-"
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: Rows, stream: Stream) -> AnyBatch:
        return lay_out_row(self.config, row, sample_row(self.config, row, stream))

    def special_ids(self) -> dict[str, object]:
        return self.config.ids.as_dict()

    def markers(self) -> dict[int, str]:
        return marker_names(self.config.ids)

    def loader_settings(self) -> LoaderSettings:
        config = self.config
        return LoaderSettings(
            split=config.split,
            shards=config.loader_scatter or 1,
            task_share=config.multi_task_ratio,
            corpus_sentence_ends=not config.sentence_ends,
            model_options=() if config.sentinel_token else ("max_position_embeddings",),
        )

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        check_special_ids(self.config.special_ids, vocabulary, owner, remedy, chosen=bool(self.config.tokenizer_name))
        super().check_vocabulary(vocabulary, owner, remedy)

    def reader(self, documents: Documents) -> Reader:
        return GlmRows(documents.corpus, documents.part, self.config, documents.stream, documents.shards)

    def packed_reader(self, documents: Documents, length: int) -> Reader:
        raise ValueError(
            f"pack={length} does not apply to GLM's rows, which are full already; "
            "set isolate_documents=True to keep documents apart"
        )

    def spans(self, batch: AnyBatch) -> SpanLengths:
        ids, text_lengths = self.config.ids, np.asarray(batch.extras["input_lengths"])
        tokens, targets = np.asarray(batch.tokens), np.asarray(batch.targets)
        if self.config.masked_lm:
            return SpanLengths.of_runs(tokens != targets, text_lengths)
        if self.config.encoder_decoder:
            part_b = np.arange(tokens.shape[1]) < np.asarray(batch.lengths)[:, None]
        else:
            part_b = np.asarray(batch.positions)[:, 1] > 0
        sops = ids.sentinel_sop or (ids.sop,)
        opens, blanked = part_b & np.isin(tokens, sops), part_b & ~np.isin(targets, (ids.eop, *sops))
        return SpanLengths.between(opens, blanked, text_lengths)

    def export_settings(self) -> ExportSettings:
        were_traced = not withheld.names(self.config).isdisjoint((*SHARES, "own_shares"))  # so maybe a mixture's
        return ExportSettings(trainers=("glm",), scaled_weights=were_traced or self.config.mixed)


class OwnGlmRecipe(GlmRecipe):
    name = "glm-own"
    config_type = own.OwnConfig
    presets: ClassVar = {}

    def build(self, row: Rows, stream: Stream) -> AnyBatch:
        assert isinstance(self.config, own.OwnConfig)
        return lay_out_row(self.config, row, own.sample_row(self.config, row, stream))
