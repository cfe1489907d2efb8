"""GLM pre-training: span, sentence and generation blanks with 2D positions."""

import glmjax.glm.protocol  # noqa: F401  (it registers the recipe)
from glmjax.glm.blanks import Blanks
from glmjax.glm.config import Config
from glmjax.glm.ids import SpecialIds
from glmjax.glm.presets import PRESETS, preset
from glmjax.glm.steps import lay_out, sample

__all__ = ["PRESETS", "Blanks", "Config", "SpecialIds", "lay_out", "preset", "sample"]
