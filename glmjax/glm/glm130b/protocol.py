"""What GLM-130B's recipe gives the loader, the commands and the exports."""

import dataclasses

import numpy as np

from glmjax.core.batch import AnyBatch, Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, Lengths, LoaderSettings, SpanLengths
from glmjax.core.recipe import Recipe
from glmjax.core.rows import Rows
from glmjax.core.vocabulary import Vocabulary
from glmjax.device.arithmetic import fork
from glmjax.device.status import text_length
from glmjax.glm.glm130b.config import Config
from glmjax.glm.glm130b.layout import lay_out_row
from glmjax.glm.glm130b.presets import PRESETS, check_vocabulary, preset
from glmjax.glm.glm130b.sampler import sample_row
from glmjax.glm.glm130b.source import GroupedPairs, TextPieces
from glmjax.glm.glm130b.tasks import TaskRows, lay_out_tasks
from glmjax.glm.rows import ExactRows
from glmjax.host.examples import Examples
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader


class Glm130bRecipe(Recipe[Config]):
    name = "glm130b"
    config_type = Config
    row_types = (Rows, TaskRows)
    random = True
    prefix = "glm-"
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: Rows | TaskRows, stream: Stream) -> Batch:
        config = self.config
        if isinstance(row, TaskRows):
            return lay_out_tasks(config, row.pairs)
        if isinstance(row, ExactRows) and not config.full_rows:  # the original's cut would drop text
            uncut = config.replace(full_rows=True, length_per_sample=None)
            return dataclasses.replace(Glm130bRecipe(uncut).build(row, stream), config=config)
        if config.full_rows:
            length = text_length(row, config.seq_length, "seq_length")
        else:
            length = text_length(row, config.text_length, "length_per_sample")
        return lay_out_row(config, row, length, sample_row(config, fork(stream, "row", row.index), length))

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not isinstance(examples, GroupedPairs):
            return {}
        pairs = examples.pairs.examples
        return {"pairs": Lengths(pairs.prompt_lengths + pairs.answer_lengths, self.config.slot - 2)}

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(split=self.config.split, task_share=self.config.multi_task_ratio)

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        check_vocabulary(self.config, vocabulary, owner, remedy)
        super().check_vocabulary(vocabulary, owner, remedy)

    def made_for(self) -> dict[str, object]:
        return super().made_for() | {"recipe": "glm130b", "samples": self.config.samples}

    def reader(self, documents: Documents) -> Reader:
        return TextPieces(documents.corpus, documents.part, self.config)

    def spans(self, batch: AnyBatch) -> SpanLengths:
        tokens, targets = np.asarray(batch.tokens), np.asarray(batch.targets)
        sample_start, key_stop = np.asarray(batch.mask.start), np.asarray(batch.mask.stop)
        part_b = np.arange(tokens.shape[1]) >= np.take_along_axis(key_stop, sample_start, 1)
        opens, blanked = part_b & (tokens == self.config.sop_id), part_b & (targets != self.config.eop_id)
        return SpanLengths.between(opens, blanked, np.asarray(batch.extras["input_lengths"]))

    def export_settings(self) -> ExportSettings:
        return ExportSettings(trainers=("glm-130b",))
