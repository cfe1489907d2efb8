"""What the CPM-2 recipe gives the loader, the commands and the exports."""

from collections.abc import Mapping
from typing import Unpack

import numpy as np

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, Lengths, LoaderSettings
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.core.parts import Parts
from glmjax.core.recipe import Recipe
from glmjax.core.rows import BaseRows
from glmjax.core.vocabulary import Vocabulary
from glmjax.cpm2 import builder, ranking, source
from glmjax.cpm2.config import Config
from glmjax.cpm2.presets import check_published, preset
from glmjax.cpm2.tasks import TASKS
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer


class Cpm2Recipe(Recipe[Config]):
    name = "cpm2"
    config_type = Config
    row_types = (Parts, Pairs, Packed)
    reads = ("examples",)
    prefix = "cpm2-"
    presets = TASKS
    preset = staticmethod(preset)

    def build(self, row: Parts | Pairs | Packed, stream: Stream) -> Seq2SeqBatch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def markers(self) -> dict[int, str]:
        sentinels = {id_: f"sentinel {number}" for number, id_ in enumerate(self.config.sentinel_ids)}
        prompts = {-number: f"prompt {number}" for number in range(1, (self.config.prompt_len or 0) + 1)}
        return super().markers() | sentinels | prompts

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not (isinstance(examples, Ragged) and isinstance(examples.examples, Parts | Pairs)):
            return {}
        config, rows, limit = self.config, examples.examples, self.config.limits["text_lengths"]
        if limit == config.most_text < MAX_LENGTH:
            option, markers = "text_limit", 0
        else:
            by_width = config.max_enc_len or not (config.enc_limit or config.layout.enc_limit)
            option, markers = "max_enc_len" if by_width else "enc_limit", config.most_prompts
        texts = (rows.text_lengths if isinstance(rows, Parts) else rows.prompt_lengths) + sum(config.separators)
        parts = {"texts": Lengths(texts, limit if limit + markers < MAX_LENGTH else None, option, markers)}
        if config.scores:
            longest = config.max_dec_len and config.limits["answer_lengths"]
            parts["answers"] = Lengths(rows.answer_lengths, longest, "max_dec_len", 1 + config.post)
        return parts

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=self.config.phase != "train")

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        check_published(self.config, vocabulary, owner, remedy)
        super().check_vocabulary(vocabulary, owner, remedy)

    def made_for(self) -> dict[str, object]:
        config = self.config
        made = {"recipe": "cpm2", "sentinel_ids": config.sentinel_ids, "soft_prompts": config.prompt_len is not None}
        # Examples with answers also serve for inference, but not the other way round.
        return super().made_for() | made | {"kind": config.layout.kind} | ({"answers": True} if config.scores else {})

    def limits(self) -> Mapping[str, int]:
        return self.config.limits

    def packed_lengths(self, examples: BaseRows) -> tuple[np.ndarray, ...]:
        self.config.check_packing()
        if not isinstance(examples, Parts | Pairs):
            raise TypeError(f"CPM-2 reads Parts or Pairs, got {type(examples).__name__}")
        return self.config.example_lengths(examples)

    def export_settings(self) -> ExportSettings:
        pairs = self.config.layout.kind == "pairs"
        return ExportSettings(trainers=("cpm2",), pad_id=self.config.pad_id, rows_per_example=2 if pairs else 1)

    def model_rows(self, batch: AnyBatch) -> AnyBatch:
        return ranking.split_pairs(batch) if "negative_tokens" in batch.extras else batch
