"""Fine-tuning from a model's own chat template: conversations, tools, reasoning and preference pairs."""

import glmjax.chat.protocol  # noqa: F401  (it registers the recipe)
from glmjax.chat.config import Config
from glmjax.chat.presets import PRESETS, preset
from glmjax.chat.rows import Chats
from glmjax.chat.scores import group_mean, group_sums, log_probs, real_groups
from glmjax.chat.source import load

__all__ = ["PRESETS", "Chats", "Config", "group_mean", "group_sums", "load", "log_probs", "preset", "real_groups"]
