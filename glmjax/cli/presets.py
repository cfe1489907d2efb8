"""The names that `--preset` takes, and the config that each gives under `--set`."""

from __future__ import annotations

import pkgutil
import sys
import typing
from collections.abc import Iterable
from pathlib import Path

import glmjax
from glmjax.cli.options import parse_pairs, parse_value

if typing.TYPE_CHECKING:
    from glmjax.core.vocabulary import HasVocabulary
    from glmjax.host.tokenizers import Tokenizer
    from glmjax.recipe import BaseConfig, Recipe


def import_users(option: str, name: str) -> object:
    """Import MODULE or MODULE:NAME of the user's own, which may lie in the working folder."""
    sys.path.append(str(Path.cwd()))  # last, so that no file here shadows a library
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError) as error:
        raise ValueError(f"{option} {name} cannot be loaded: {error}") from error


def find_preset(preset: str) -> tuple[type[Recipe[BaseConfig]], str]:
    """Return the recipe of NAME or MODULE:NAME, and the name without its prefix. A wrong name is an error."""
    from glmjax.core import checks
    from glmjax.core.recipe import RECIPES

    for name in glmjax.RECIPE_MODULES:
        getattr(glmjax, name)
    module, _, preset = preset.rpartition(":")
    if module:
        import_users("--preset", module)
    own = [recipe for recipe in RECIPES.values() if f"{recipe.__module__}.".startswith(f"{module or 'glmjax'}.")]
    known = {recipe.prefix + name: (recipe, name) for recipe in own for name in recipe.presets}
    if not known:
        raise ValueError(f"--preset {module}:{preset}: the module {module} defines no Recipe that has presets")
    return known[checks.choice("preset", preset, known)]


def config_of(
    preset: str,
    settings: Iterable[str] | None = None,
    *,
    corpus: HasVocabulary | None = None,
    tokenizer: Tokenizer | None = None,
) -> BaseConfig:
    """Return a preset's config under the arguments of `--set`, with what it takes from a corpus or tokenizer."""
    recipe, name = find_preset(preset)
    wanted = typing.get_type_hints(recipe.config_type)
    options: dict[str, typing.Any] = {"tokenizer": tokenizer} | ({} if corpus is None else {"corpus": corpus})
    for typed, text in parse_pairs("--set", settings).items():
        if (option := typed.replace("-", "_")) in ("name", "corpus", "tokenizer"):
            raise ValueError(f"--set {typed} is no option of a preset; use SOURCE, --preset or --tokenizer")
        options[option] = parse_value(text, wanted.get(option))
    return recipe.preset(name, **options)
