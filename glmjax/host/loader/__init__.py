"""The loader: the rows of any step, as a function of the data, the config, the seed and the step.

What users hold     loader, mixture, steps (`by_step`), ranks, sharding
Opening a run       arguments and stages read the plan; split, opening and ids open and check each source;
                    pipeline lays the stages end to end, by cursors; tasks adds GLM's second pipeline
Reading a step      planning finds its rows, interleave their sources and order their numbers;
                    batches reads them, and merging joins those of several sources
Cutting rows        readers has the protocol, documents what a recipe gets; excerpts, joined, packed
Resuming            resuming compares a description of the run with a saved state, whose sources past lines up;
                    advice spells out the stages that would agree
"""

from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.loader import Loader
from glmjax.host.loader.mixture import Mixture

__all__ = ["Loader", "Mixture", "Origin"]
