"""Multiple choice with a GLM: all of an example's candidates in one row, after one copy of their context."""

import glmjax.cloze.choices.protocol  # noqa: F401  (it registers the recipe)
from glmjax.cloze.choices.config import Config, preset
from glmjax.cloze.choices.metrics import count_right, loss, predict, scores
from glmjax.cloze.choices.rows import Questions
from glmjax.cloze.choices.source import load

__all__ = ["Config", "Questions", "count_right", "load", "loss", "predict", "preset", "scores"]
