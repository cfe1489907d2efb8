"""CPM-2 fine-tuning and prompt tuning: encoder-decoder batches for nine tasks and your own."""

import glmjax.cpm2.protocol  # noqa: F401  (it registers the recipe)
from glmjax.core.parts import Parts
from glmjax.cpm2.config import Config
from glmjax.cpm2.embedding import embed
from glmjax.cpm2.presets import preset
from glmjax.cpm2.ranking import split_pairs
from glmjax.cpm2.source import load
from glmjax.cpm2.tasks import TASKS, Choices, Task
from glmjax.host.templates.template import Each, Pick, Token

__all__ = [
    "TASKS",
    "Choices",
    "Config",
    "Each",
    "Parts",
    "Pick",
    "Task",
    "Token",
    "embed",
    "load",
    "preset",
    "split_pairs",
]
