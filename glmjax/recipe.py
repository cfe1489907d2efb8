"""What it takes to write a recipe of your own. docs/recipes.md writes one."""

from glmjax.core.config import BaseConfig
from glmjax.core.draws import Stream, below, chance
from glmjax.core.facts import ExportSettings, Lengths, LoaderSettings, SpanLengths
from glmjax.core.recipe import Recipe
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.loader.documents import Documents

__all__ = [
    "BaseConfig",
    "Documents",
    "ExportSettings",
    "Lengths",
    "LoaderSettings",
    "Recipe",
    "SpanLengths",
    "Stream",
    "Vocabulary",
    "below",
    "chance",
]
