"""What the causal recipe gives the loader, the commands and the exports."""

from typing import Unpack

import numpy as np

from glmjax.causal import builder
from glmjax.causal.config import PRESETS, Config, preset
from glmjax.causal.mindrecord import StoredRows
from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings
from glmjax.core.packed import Packed
from glmjax.core.recipe import Recipe
from glmjax.core.rows import BaseRows, Rows
from glmjax.host.examples import Examples
from glmjax.host.files import Paths, ReadOptions
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader
from glmjax.host.stored import open_table


class CausalRecipe(Recipe[Config]):
    name = "causal"
    config_type = Config
    row_types = (Rows, Packed)
    reads = ("corpus", "mindrecord")
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: Rows | Packed[Rows], stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load_mindrecord(self, path: Paths, data_start_index: int, **reading: Unpack[ReadOptions]) -> Examples:
        return StoredRows(open_table(path, data_start_index, reading, nested=False), reading.get("columns"))

    def reader(self, documents: Documents) -> Reader:
        return documents.joined(self.config.seq_length + 1, self.config.eod_id, overlap=1)

    def packed_reader(self, documents: Documents, length: int) -> Reader:
        return documents.packed(length, self.config.eod_id)

    def packed_lengths(self, examples: BaseRows) -> tuple[np.ndarray, ...]:
        if not isinstance(examples, Rows):
            raise TypeError(f"the causal recipe reads Rows, got {type(examples).__name__}")
        return (examples.lengths,)

    def export_settings(self) -> ExportSettings:
        config = self.config
        return ExportSettings(
            trainers=("pangu", "megatron"),
            pad_id=config.pad_id,
            resets=config.reset_position_ids or config.reset_attention_mask,
            attention_reset_id=config.eod_id if config.reset_attention_mask else None,
        )
