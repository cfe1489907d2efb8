"""What the generate recipe gives the loader, the commands, the exports and decoding."""

from typing import Unpack

import numpy as np

from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import DecodingSettings, ExportSettings, Lengths, LoaderSettings
from glmjax.core.flat import gather
from glmjax.core.pairs import Pairs
from glmjax.generate import builder, source
from glmjax.generate.config import Config
from glmjax.generate.presets import PRESETS, preset
from glmjax.glm.use import UseRecipe
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer


def _prompts(examples: Ragged[Pairs]) -> tuple[np.ndarray, np.ndarray]:
    """Return the prompts' ids end to end, and their lengths."""
    starts, lengths = examples.starts["prompt_lengths"], examples.stored["prompt_lengths"]
    return gather(examples.examples.prompts, starts, lengths), lengths


class GenerateRecipe(UseRecipe[Config]):
    name = "generate"
    config_type = Config
    row_types = (Pairs,)
    prefix = "generate-"
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: Pairs, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def markers(self) -> dict[int, str]:
        return {id_: name for id_, name in super().markers().items() if id_ in self.config.added_ids}

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not (isinstance(examples, Ragged) and isinstance(pairs := examples.examples, Pairs)):
            return {}
        config = self.config
        whole = source.frames_of(config, *_prompts(examples))[0].length + 1
        parts = {"prompts": Lengths(whole, config.seq_length, "seq_length")}
        if config.phase == "train":
            parts["answers"] = Lengths(pairs.answer_lengths, config.out_seq_length - 1, "out_seq_length", 1)
        return parts

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=self.config.phase != "train")

    def made_for(self) -> dict[str, object]:
        phase = {"phase": "train"} if self.config.phase == "train" else {}  # pairs to train on also serve as prompts
        return super().made_for() | {"spelled_blanks": self.config.spelled_blanks} | phase

    def unread_options(self, examples: Examples) -> tuple[str, ...]:
        if isinstance(examples, Ragged) and isinstance(examples.examples, Pairs):
            for number, cause in source.unfit_prompts(self.config, *_prompts(examples)):
                raise ValueError(f"{examples.origin(number)}: {cause}")
        return ()

    def export_settings(self) -> ExportSettings:
        trainers = ("glm-generate", "glm-hub") if self.config.positions == "2d" else ("glm-130b-generate",)
        return ExportSettings(trainers=trainers, pad_id=self.config.ids.pad)

    def decoding_settings(self) -> DecodingSettings:
        config, ids = self.config, self.config.ids
        return DecodingSettings(
            end_ids=(ids.eop,) if config.layout == "hub" else (ids.eop, ids.eos),
            pad_id=ids.pad,
            max_steps=config.out_seq_length,
            sop_id=ids.sop,
            counts_on_after=config.counts_on_after,
            block_position_encoding=config.block_position_encoding,
            frame_ids=(ids.ENC, ids.eos),
        )
