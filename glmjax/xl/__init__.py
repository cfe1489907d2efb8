"""Transformer-XL rows: consecutive stretches of a corpus, with a mask over memory and row."""

import glmjax.xl.protocol  # noqa: F401  (it registers the recipe)
from glmjax.xl.config import PRESETS, Config, preset
from glmjax.xl.rows import XLRows

__all__ = ["PRESETS", "Config", "XLRows", "preset"]
