"""What the causal recipe gives the loader, the commands and the exports."""

from typing import Unpack

import numpy as np

from glmjax.causal import builder
from glmjax.causal.config import PRESETS, Config, check_published, preset
from glmjax.causal.mindrecord import StoredRows
from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings
from glmjax.core.packed import Packed
from glmjax.core.recipe import Recipe
from glmjax.core.rows import BaseRows, Rows
from glmjax.core.vocabulary import Vocabulary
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

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        check_published(self.config, vocabulary, owner, remedy)
        super().check_vocabulary(vocabulary, owner, remedy)

    def unread_options(self, examples: Examples) -> tuple[str, ...]:
        if not isinstance(examples, StoredRows):
            return ()
        if self.config.seq_length not in (Config.seq_length, examples.width - 1):
            raise ValueError(
                f"seq_length={self.config.seq_length} has no effect on stored rows, which keep their "
                f"{examples.width} ids; omit it, or prepare them as a corpus to cut them anew"
            )
        return ("seq_length",)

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
            positions_run_on=config.reset_attention_mask and not config.reset_position_ids,
        )
