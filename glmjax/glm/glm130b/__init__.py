"""GLM-130B's pre-training rows: MASK rows of several samples, gMASK rows and multi-task rows.

config       The options and the static sizes, with `presets` for the published values.
sampler      Draws a text row's objective, its samples and their spans.
layout       Builds the batch of a text row from them.
tasks        The multi-task rows and their layout.
batches      What the batches of both kinds of row share.
source       Cuts rows from a corpus, and groups prompts and answers into rows.
protocol     Tells the loader, the commands and the exports about this recipe.
"""

import glmjax.glm.glm130b.protocol  # noqa: F401  (it registers the recipe)
from glmjax.glm.glm130b.config import Config
from glmjax.glm.glm130b.source import load_tasks
from glmjax.glm.glm130b.tasks import TaskRows

__all__ = ["Config", "TaskRows", "load_tasks"]
