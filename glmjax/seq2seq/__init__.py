"""GLM's sequence-to-sequence fine-tuning and text infilling."""

import glmjax.seq2seq.protocol  # noqa: F401  (it registers the recipes)
from glmjax.seq2seq.config import Config, InfillConfig
from glmjax.seq2seq.framing import from_parts
from glmjax.seq2seq.presets import PRESETS, preset
from glmjax.seq2seq.rows import Words
from glmjax.seq2seq.source import load
from glmjax.seq2seq.tasks import BLANK, TASKS, Task

__all__ = ["BLANK", "PRESETS", "TASKS", "Config", "InfillConfig", "Task", "Words", "from_parts", "load", "preset"]
