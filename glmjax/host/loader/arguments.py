"""Checks a loader's arguments, and takes the defaults from the recipe and the part."""

from collections.abc import Mapping
from typing import NamedTuple

from glmjax.core import checks
from glmjax.core.config import BaseConfig
from glmjax.core.facts import LoaderSettings
from glmjax.core.recipe import recipe_of
from glmjax.host.loader import split
from glmjax.host.loader.mixture import DataSource, Mixture, check_one_tokenizer
from glmjax.host.loader.order import ORDERS
from glmjax.host.loader.stages import Stages, all_starts

MAX_BATCH = 2**24
Pack = int | tuple[int, ...] | None
Configs = BaseConfig | Mapping[int, BaseConfig]


class BatchShape(NamedTuple):
    """What a stage makes of its sources' data."""

    config: BaseConfig
    pack: Pack
    batch_size: int


def choose_shapes(
    config: Configs, pack: Pack | Mapping[int, Pack], batch_size: int | Mapping[int, int]
) -> Stages[BatchShape]:
    """Join the arguments that may each have stages."""
    configs = Stages.of("config", config, lambda each: recipe_of(each).config)
    packs = Stages.of("pack", pack, lambda each: tuple(each) if isinstance(each, list) else each)
    sizes = Stages.of("batch_size", batch_size, lambda each: checks.integer("batch_size", each, 1, MAX_BATCH))
    for start, later in configs.items():
        if reason := why_no_stage(configs.at(0), later):
            raise ValueError(f"the config of step {start} cannot follow that of step 0: {reason}")
    if len(packs) > 1 and None in packs.values:
        raise ValueError(f"a run packs in all of its stages or in none; give each a length, got pack={pack!r:.80}")
    staged = configs, packs, sizes
    return Stages(
        {start: BatchShape(configs.at(start), packs.at(start), sizes.at(start)) for start in all_starts(*staged)}
    )


def why_no_stage(first: BaseConfig, later: BaseConfig) -> str:
    """Say why one run cannot have both configs, or return ""."""
    if type(later) is not type(first):
        return "all stages must be of one recipe"
    ours, theirs = (recipe_of(each).loader_settings() for each in (first, later))
    fixed = {"evaluation": "phase", "split": "split", "shards": "loader_scatter", "task_share": "multi_task_ratio"}
    changed = [option for name, option in fixed.items() if getattr(ours, name) != getattr(theirs, name)]
    return f"{changed[0]} must be the same in all stages" if changed else ""


def choose_part(
    source: DataSource | Mixture, part: str, shares: str | None, own: Mapping[str, DataSource | Mixture | None]
) -> tuple[DataSource | Mixture, tuple[float, ...] | None]:
    """Return the source that holds a part, and the fractions to split it by, or None to read it whole.

    `own` has the sources that the user gave for "valid" and "test", or None.
    """
    checks.choice("part", part, (*split.PARTS, "all"))
    check_one_tokenizer({"source": source} | {f"{name}_data": data for name, data in own.items()})
    if (data := own.get(part)) is not None:
        return data, None
    if shares is not None and part != "all":
        return source, split.fractions(shares, valid_data=own["valid"] is not None, test_data=own["test"] is not None)
    if part in own:
        raise ValueError(f"part={part!r} needs a split such as split='949,50,1', or {part}_data=")
    return source, None


def choose_order(
    source: DataSource | Mixture,
    settings: LoaderSettings,
    evaluation: bool,
    order: str | None,
    epochs: int | None,
    steps: int | None,
) -> tuple[str, int | None]:
    """Check the order and the epochs that a user gave, and take the defaults from the recipe and the part."""
    usual = settings.order or ("sequential" if evaluation else "shuffle")
    order = usual if order is None else checks.choice("order", order, ORDERS)
    epochs = None if epochs is None else checks.integer("epochs", epochs, 1)
    if not evaluation and isinstance(source, Mixture) and source.weighted:
        if epochs is not None:
            raise ValueError("a weighted Mixture has no epoch, as its sources repeat at their own pace; give steps=")
    elif epochs is None and (evaluation or (order == "sequential" and steps is None)):
        epochs = 1
    return order, epochs
