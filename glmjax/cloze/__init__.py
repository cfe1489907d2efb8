"""Cloze rows for GLM's multi-task training: twelve tasks in PET-style patterns, and your own."""

import glmjax.cloze.protocol  # noqa: F401  (it registers the recipe)
from glmjax.cloze.config import Config, preset
from glmjax.cloze.source import load, load_tasks
from glmjax.cloze.tasks import BLANK, TASKS, Pattern, Task, cut
from glmjax.host.templates.template import Pick

__all__ = ["BLANK", "TASKS", "Config", "Pattern", "Pick", "Task", "cut", "load", "load_tasks", "preset"]
