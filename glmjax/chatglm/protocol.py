"""What the ChatGLM recipe gives the loader, the commands and the exports."""

from collections.abc import Mapping
from typing import Unpack

import numpy as np

from glmjax.chatglm import builder, source
from glmjax.chatglm.config import MARKERS, ROLES, Config
from glmjax.chatglm.conversations import Conversations
from glmjax.chatglm.mindrecord import finished_examples
from glmjax.chatglm.presets import PRESETS, check_version, preset
from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import DecodingSettings, ExportSettings, Lengths, LoaderSettings
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.core.recipe import Recipe
from glmjax.core.rows import BaseRows
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.examples import Examples
from glmjax.host.files import Paths, ReadOptions, Source
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer

_END_A_REPLY = ("user", "observation")


class ChatGlmRecipe(Recipe[Config]):
    name = "chatglm"
    config_type = Config
    row_types = (Pairs, Conversations, Packed)
    reads = ("examples", "mindrecord")
    prefix = "chatglm-"
    presets = PRESETS
    preset = staticmethod(preset)

    def build(self, row: Pairs | Conversations | Packed, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return source.load(path, self.config, tokenizer, **reading)

    def load_mindrecord(self, path: Paths, data_start_index: int, **reading: Unpack[ReadOptions]) -> Examples:
        return finished_examples(path, self.config, data_start_index, **reading)

    def markers(self) -> dict[int, str]:
        return super().markers() | dict(zip(self.config.role_ids, ROLES, strict=False))

    def tokenizer_id(self, id_: int) -> int:
        return id_ - self.config.id_offset

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not (isinstance(examples, Ragged) and isinstance(examples.examples, Pairs | Conversations)):
            return {}
        config, rows = self.config, examples.examples
        removed = 0 if rows.removed is None else rows.removed
        if isinstance(rows, Conversations):
            markers, whole = MARKERS + 1, rows.lengths + removed
            return {"conversations": Lengths(whole, config.conversation_width - markers, "seq_length", markers)}
        prompt, answer = config.limits["prompt_lengths"], config.limits["answer_lengths"]
        prompts = Lengths(rows.prompt_lengths + removed, prompt, "max_source_length", config.max_source_length - prompt)
        answers = Lengths(rows.answer_lengths, answer, "max_target_length", config.max_target_length - answer)
        return {"prompts": prompts, "answers": Lengths(rows.answer_lengths) if rows.whole_answers else answers}

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=self.config.phase != "train")

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        check_version(self.config, vocabulary, owner, remedy)
        super().check_vocabulary(vocabulary, owner, remedy)

    def made_for(self) -> dict[str, object]:
        config = self.config
        names = ["version", "id_offset", "gmask_id", "role_ids"] + ["keep_cue"] * (config.version in (2, 4))
        names += ["overlong", "max_source_length", "max_target_length", "seq_length"] * (config.overlong == "drop")
        names += ["phase"] * (config.phase == "train")  # examples to train on also serve for evaluation
        return super().made_for() | {"recipe": "chatglm"} | {name: getattr(config, name) for name in names}

    def unread_options(self, examples: Examples) -> tuple[str, ...]:
        self._check_turns(examples)
        if not isinstance(examples.take(np.array([0])), Pairs):
            return ()
        self.config.check_pairs()
        return ("seq_length",)

    def _check_turns(self, examples: Examples) -> None:
        """Refuse limits under which `load` would have kept other turns. The recipe itself cuts only the end."""
        if not isinstance(cut_for := (examples.made_for or {}).get("turns_cut_for"), dict):
            return
        assert isinstance(examples, Ragged)
        name, part = next(iter(self.lengths(examples).items()))
        field = "lengths" if name == "conversations" else "prompt_lengths"
        kept, more = getattr(examples.examples, field), self.config.limits[field] - cut_for[field]
        wrong = (kept > part.limit) if more < 0 else (kept < part.values) & (part.values <= part.limit)
        if wrong.any():
            raise ValueError(
                f"the turns of {examples.origin(int(wrong.argmax()))} were chosen for another {part.option}; "
                "load the examples again with this config"
            )

    def limits(self) -> Mapping[str, int]:
        return self.config.limits

    def packed_lengths(self, examples: BaseRows) -> tuple[np.ndarray, ...]:
        self.config.check_packing()
        if isinstance(examples, Pairs):
            return (self.config.kept(examples.prompt_lengths, examples.answer_lengths).total,)
        if not isinstance(examples, Conversations):
            raise TypeError(f"ChatGLM reads Pairs or Conversations, got {type(examples).__name__}")
        return (self.config.conversation_lengths(examples.lengths),)

    def export_settings(self) -> ExportSettings:
        return ExportSettings(
            trainers=("mindformers", "chatglm-hf"),
            pad_id=self.config.pad_id,
            example_width=self.config.conversation_width,
            scores_padding=not self.config.ignore_pad_token_for_loss,
        )

    def decoding_settings(self) -> DecodingSettings:
        config = self.config
        later_turns = [id_ for id_, role in zip(config.role_ids, ROLES, strict=False) if role in _END_A_REPLY]
        return DecodingSettings(
            end_ids=(config.eos_id, *later_turns),
            pad_id=config.pad_id,
            max_steps=config.max_target_length,
            counts_on=config.version > 1,
            frame_ids=(config.gmask_id, config.sop_id),
        )
