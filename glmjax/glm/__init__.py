"""GLM pre-training: span, sentence and generation blanks with 2D positions.

A row is built in two steps, and the docstring of each works one small row through its tables:

    sampler      Draws the blanks. `text` finds crops, documents and sentences, `objectives` draws each kind of span,
                 `placement` puts span lengths into documents, and `dblock` chooses the tokens to hide.
                 `full` draws the blanks of full rows.
    layout       Builds the batch from them. `parts` fills in the text, the markers and the targets.

The other modules are:

    blanks       `Blanks`, which the first step hands to the second.
    steps        `sample` and `lay_out`, which run one step on a whole batch.
    config       The options, with `ids` for the special ids, `sizes` for the static shapes, and `presets`.
    ratios       The ratios as the sampler reads them, traced or not. `limits` says which traced values fit.
    own          `with_objectives`, which adds objectives of the user's own.
    source       Cuts rows from a corpus for the loader.
    namespace    Reads a config from the original's command-line arguments.
    protocol     Tells the loader, the commands and the exports about this recipe.
    common_row   The layout that the recipes for a trained GLM share: cloze, generate, scoring and seq2seq.
    glm130b      GLM-130B, which has a config and a layout of its own.
"""

import glmjax.glm.protocol  # noqa: F401  (it registers the recipe)
from glmjax.glm import glm130b
from glmjax.glm.blanks import Blanks
from glmjax.glm.config import Config
from glmjax.glm.ids import SpecialIds
from glmjax.glm.own import with_objectives
from glmjax.glm.presets import PRESETS, preset
from glmjax.glm.steps import lay_out, sample

__all__ = ["PRESETS", "Blanks", "Config", "SpecialIds", "glm130b", "lay_out", "preset", "sample", "with_objectives"]
