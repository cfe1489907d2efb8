"""The loader: the rows of any step, as a function of the data, the config, the seed and the step."""

from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.loader import Loader
from glmjax.host.loader.mixture import Mixture

__all__ = ["Loader", "Mixture", "Origin"]
