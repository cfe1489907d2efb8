"""Masked language modelling as in BERT and RoBERTa, by token or by whole word."""

import glmjax.mlm.protocol  # noqa: F401  (it registers the recipe)
from glmjax.mlm.config import Config
from glmjax.mlm.presets import PRESETS, preset
from glmjax.mlm.rows import WordRows, with_words
from glmjax.mlm.segmenter import segment

__all__ = ["PRESETS", "Config", "WordRows", "preset", "segment", "with_words"]
