"""What the scoring recipes give the loader, the commands and the exports."""

import abc
from collections.abc import Mapping
from typing import Any, TypeVar, Unpack

import numpy as np

from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.facts import ExportSettings, Lengths, LoaderSettings
from glmjax.core.pairs import Pairs
from glmjax.core.recipe import Recipe
from glmjax.core.rows import Rows
from glmjax.core.vocabulary import Vocabulary
from glmjax.glm.use import UseRecipe
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer
from glmjax.scoring import builder, loading
from glmjax.scoring.config import UNKNOWN_BOS, LastWordConfig, ScoringConfig, WikiTextConfig, WindowConfig
from glmjax.scoring.presets import PRESETS, preset
from glmjax.scoring.texts import TextWindows
from glmjax.scoring.windows import WindowReader

_Scoring = TypeVar("_Scoring", bound=ScoringConfig, covariant=True)


def _presets_of(kind: type[ScoringConfig]) -> dict[str, dict[str, int]]:
    return {name: options for name, (own, options) in PRESETS.items() if own is kind}


class ScoringRecipe(UseRecipe[_Scoring], abc.ABC):
    """What the three recipes share. They differ in how they read a source."""

    row_types = (Rows, Pairs)
    prefix = "scoring-"
    preset = staticmethod(preset)

    def build(self, row: Rows | Pairs, stream: Stream) -> Batch:
        return builder.build(self.config, row)

    def load(self, path: Source, tokenizer: Tokenizer | None, **reading: Unpack[ReadOptions]) -> Examples:
        return loading.load(path, self.config, tokenizer, **reading)

    def special_ids(self) -> dict[str, Any]:
        return {"bos_id": self.config.bos_id} if self.config.causal else self.config.ids.as_dict()

    def markers(self) -> dict[int, str]:
        return Recipe.markers(self) if self.config.causal else super().markers()

    def loader_settings(self) -> LoaderSettings:
        return LoaderSettings(evaluation=True)

    def check_vocabulary(self, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
        if self.config.published and self.config.needs_context and not vocabulary.built_in:
            raise ValueError(UNKNOWN_BOS)
        (Recipe if self.config.causal else UseRecipe).check_vocabulary(self, vocabulary, owner, remedy)

    def made_for(self) -> dict[str, object]:
        config = self.config
        return super().made_for() | {"seq_length": config.seq_length, "causal": config.causal, "bos_id": config.bos_id}

    def export_settings(self) -> ExportSettings:
        return ExportSettings(trainers=("glm-scoring",) if self.config.causal else ("glm-scoring", "glm"))


class WindowRecipe(ScoringRecipe[WindowConfig]):
    name = "scoring-windows"
    config_type = WindowConfig
    reads = ("corpus",)  # type: ignore[assignment]
    presets = _presets_of(WindowConfig)

    def reader(self, documents: Documents) -> Reader:
        return WindowReader(documents.corpus, documents.part, self.config)

    def packed_reader(self, documents: Documents, length: int) -> Reader:
        raise ValueError(f"pack={length} does not apply to scoring, where each window has its own row; omit it")

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        return {"documents": Lengths(np.diff(examples.corpus.starts))} if isinstance(examples, TextWindows) else {}

    def made_for(self) -> dict[str, object]:
        return super().made_for() | {"overlapping_eval": self.config.overlapping_eval}


class WikiTextRecipe(WindowRecipe):
    name = "scoring-wikitext"
    config_type = WikiTextConfig
    reads = ("examples",)  # type: ignore[assignment]
    presets = _presets_of(WikiTextConfig)

    def reader(self, documents: Documents) -> Reader:
        raise TypeError("WikiText is scored from its file, through scoring.load; for a corpus, use the text preset")


class LastWordRecipe(ScoringRecipe[LastWordConfig]):
    name = "scoring-last-word"
    config_type = LastWordConfig
    presets = _presets_of(LastWordConfig)

    def reader(self, documents: Documents) -> Reader:
        raise TypeError("a corpus does not know its words; give the loader the result of scoring.load")

    def limits(self) -> Mapping[str, int]:
        return {"prompt_lengths": self.config.text_length}

    def lengths(self, examples: Examples) -> dict[str, Lengths]:
        if not (isinstance(examples, Ragged) and isinstance(pairs := examples.examples, Pairs)):
            return {}
        most = self.config.text_length
        texts = pairs.prompt_lengths + pairs.answer_lengths
        return {"texts": Lengths(texts, most, "seq_length", self.config.seq_length - most)}
