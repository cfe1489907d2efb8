"""T5's span corruption, prefix LM, UL2's mixture and fill-in-the-middle, and the parts for an objective of your own."""

from glmjax.core.draws import below, chance
from glmjax.denoise.builder import blank
from glmjax.denoise.config import Config
from glmjax.denoise.denoisers import Denoiser
from glmjax.denoise.presets import PRESETS, preset
from glmjax.denoise.protocol import recipe

__all__ = ["PRESETS", "Config", "Denoiser", "below", "blank", "chance", "preset", "recipe"]
