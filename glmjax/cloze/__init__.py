"""Cloze rows for GLM: tasks in PET-style patterns, with the right answer or, in `choices`, all the candidates."""

import glmjax.cloze.protocol  # noqa: F401  (it registers the recipe)
from glmjax.cloze import choices
from glmjax.cloze.config import Config, preset
from glmjax.cloze.source import load, load_tasks
from glmjax.cloze.tasks import BLANK, TASKS, Pattern, Task, cut
from glmjax.host.templates.template import OneOf, Pick

__all__ = [
    "BLANK",
    "TASKS",
    "Config",
    "OneOf",
    "Pattern",
    "Pick",
    "Task",
    "choices",
    "cut",
    "load",
    "load_tasks",
    "preset",
]
