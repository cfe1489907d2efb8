"""What the two recipes give the loader, the commands, the exports and decoding."""

import abc
from collections.abc import Mapping
from typing import TypeVar, Unpack

import numpy as np

from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import DecodingSettings, ExportSettings, Lengths, LoaderSettings
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.core.rows import BaseRows
from glmjax.glm.use import UseRecipe
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer
from glmjax.seq2seq import builder, infill, source
from glmjax.seq2seq.config import Config, InfillConfig, SharedConfig
from glmjax.seq2seq.presets import INFILL_PRESETS, TASK_PRESETS, preset
from glmjax.seq2seq.rows import FramedPairs, Words
from glmjax.seq2seq.tasks import TASKS

_Shared = TypeVar("_Shared", bound=SharedConfig, covariant=True)


class SharedRecipe(UseRecipe[_Shared], abc.ABC):
    """What the tasks share with infilling."""

    prefix = "seq2seq-"
    preset = staticmethod(preset)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=not self.config.training)

    def made_for(self) -> dict[str, object]:
        return super().made_for() | {"training": self.config.training}

    def export_settings(self) -> ExportSettings:
        return ExportSettings(("glm-seq2seq", "glm"), self.config.ids.eos, self.config.width)

    def decoding_settings(self) -> DecodingSettings:
        config, ids = self.config, self.config.ids
        return DecodingSettings(
            end_ids=(ids.eop,),
            pad_id=ids.eos,
            max_steps=config.tgt_seq_length,
            sop_id=ids.sop,
            block_position_encoding=config.block_position_encoding,
            frame_ids=(ids.ENC, ids.eos),
        )


class Seq2SeqRecipe(SharedRecipe[Config]):
    name = "seq2seq"
    config_type = Config
    row_types = (Pairs, FramedPairs, Packed)
    presets = TASK_PRESETS

    def build(self, row: Pairs | FramedPairs | Packed, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def made_for(self) -> dict[str, object]:
        """Loaded examples hold their pattern already, so those of several tasks can be mixed under one config."""
        return super().made_for() | {"src_seq_length": self.config.src_seq_length}

    def limits(self) -> Mapping[str, int]:
        config = self.config
        source = {"prompt_lengths": config.src_seq_length} if TASKS[config.task].keep != "end" else {}
        return source | ({"answer_lengths": config.tgt_seq_length} if config.training else {})

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not (isinstance(examples, Ragged) and isinstance(pairs := examples.examples, Pairs | FramedPairs)):
            return {}
        config, room = self.config, builder.Surround.of(self.config, pairs).room
        sources = pairs.prompt_lengths + (0 if pairs.removed is None else pairs.removed)
        targets = Lengths(pairs.answer_lengths, config.tgt_seq_length - 1, "tgt_seq_length", 1)
        return {
            "sources": Lengths(sources, room, "src_seq_length", config.src_seq_length - room),
            "targets": targets if config.training else Lengths(pairs.answer_lengths),
        }

    def packed_lengths(self, examples: BaseRows) -> tuple[np.ndarray, ...]:
        self.config.check_packing()
        config, room = self.config, builder.Surround.of(self.config, examples).room
        assert isinstance(examples, Pairs | FramedPairs)
        part_a = np.minimum(examples.prompt_lengths, room) + config.src_seq_length - room
        return (part_a + np.minimum(examples.answer_lengths + 1, config.tgt_seq_length),)


class InfillRecipe(SharedRecipe[InfillConfig]):
    name = "infill"
    config_type = InfillConfig
    row_types = (Words, Pairs, FramedPairs, Packed)
    random = True
    presets = INFILL_PRESETS

    def build(self, row: Words | Pairs | FramedPairs | Packed, stream: Stream) -> Batch:
        return infill.build(self.config, row, stream)

    def limits(self) -> Mapping[str, int]:
        config = self.config
        return {"lengths": config.width} if config.training else {"prompt_lengths": config.src_seq_length}

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not isinstance(examples, Ragged):
            return {}
        infill.check_rows(self.config, rows := examples.examples)
        lengths = rows.lengths if isinstance(rows, Words) else rows.prompt_lengths
        return {"texts": Lengths(lengths, self.config.src_seq_length, "src_seq_length")}

    def packed_lengths(self, examples: BaseRows) -> tuple[np.ndarray, ...]:
        """Leave room for the blanks that a text gets on average, and a standard deviation more. Few rows overflow."""
        config = self.config
        config.check_packing()
        infill.check_rows(config, examples)
        assert isinstance(examples, Words)
        words = np.maximum(examples.word_counts, 1)
        if examples.chosen is None:
            share = (chosen := config.chosen_count(words)) / words
            blanks = share * (words - chosen + 1)
            blanks *= np.minimum(config.part_b_length / (share * examples.lengths + blanks), 1)
            blanks = np.minimum(np.ceil(blanks + np.sqrt(blanks) / 2), np.minimum(chosen, words - chosen + 1))
        else:
            blanks = (words + 1) // 2
        return (np.minimum(examples.lengths + 2 * blanks, config.width).astype(np.int32),)  # a blank adds MASK and sop

    def decoding_settings(self) -> DecodingSettings:
        return super().decoding_settings()._replace(shared_steps=True)
