"""What it takes to write a recipe of your own. docs/recipes.md writes one."""

from glmjax.core.config import BaseConfig
from glmjax.core.draws import Stream, below, chance
from glmjax.core.facts import DecodingSettings, ExportSettings, Lengths, LoaderSettings, SpanLengths
from glmjax.core.recipe import Recipe
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.examples import Examples
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.readers import Reader
from glmjax.host.ragged import Ragged

__all__ = [
    "BaseConfig",
    "DecodingSettings",
    "Documents",
    "Examples",
    "ExportSettings",
    "Lengths",
    "LoaderSettings",
    "Ragged",
    "Reader",
    "Recipe",
    "SpanLengths",
    "Stream",
    "Vocabulary",
    "below",
    "chance",
]
