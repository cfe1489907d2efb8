"""Left-to-right pre-training with a reset at each end of document, as in PanGu and Megatron."""

import glmjax.causal.protocol  # noqa: F401  (it registers the recipe)
from glmjax.causal.config import PRESETS, Config, preset

__all__ = ["PRESETS", "Config", "preset"]
