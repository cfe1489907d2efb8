"""Scoring a language model, GLM or causal: perplexity over overlapping windows, and last-word accuracy."""

import glmjax.scoring.protocol  # noqa: F401  (it registers the recipes)
from glmjax.scoring.config import LastWordConfig, WindowConfig
from glmjax.scoring.loading import load
from glmjax.scoring.metrics import AccuracyTotals, accuracy_totals, word_perplexity
from glmjax.scoring.presets import PRESETS, preset

__all__ = [
    "PRESETS",
    "AccuracyTotals",
    "LastWordConfig",
    "WindowConfig",
    "accuracy_totals",
    "load",
    "preset",
    "word_perplexity",
]
