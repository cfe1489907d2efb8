"""Prompts with blanks, and the decoding that fills them.

config       The options, with `presets` for the published layouts.
source       Turns text or a file into prompts.
builder      Lays out the row of one prompt.
decoding     The state that says what to feed a model next. It serves every recipe that makes prompts.
filling      Reads each blank's fill, and the filled text, out of that state.
loop         Runs a model until every row is done.
protocol     Tells the loader, the commands and the exports about this recipe.
"""

import glmjax.generate.protocol  # noqa: F401  (it registers the recipe)
from glmjax.generate.config import Config
from glmjax.generate.decoding import Decoding, ModelInputs
from glmjax.generate.filling import filled, fills
from glmjax.generate.loop import decode
from glmjax.generate.presets import PRESETS, preset
from glmjax.generate.source import GMASK, MASK, SMASK, encode, load

__all__ = [
    "GMASK",
    "MASK",
    "PRESETS",
    "SMASK",
    "Config",
    "Decoding",
    "ModelInputs",
    "decode",
    "encode",
    "filled",
    "fills",
    "load",
    "preset",
]
