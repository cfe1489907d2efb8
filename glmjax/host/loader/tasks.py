"""Opens a loader's pipeline, and beside it that of GLM's multi-task steps."""

from collections.abc import Callable

from glmjax.core import checks
from glmjax.core.recipe import recipe_of
from glmjax.host.loader.arguments import BatchShape, Configs, choose_part, choose_shapes
from glmjax.host.loader.ids import check_same_mask
from glmjax.host.loader.interleave import dealt, quotas
from glmjax.host.loader.mixture import DataSource, Mixture, check_one_tokenizer
from glmjax.host.loader.opening import Sources
from glmjax.host.loader.order import ORDERS
from glmjax.host.loader.pipeline import Pipeline
from glmjax.host.loader.stages import Stages

Tasks = tuple[DataSource | Mixture, Configs] | tuple[DataSource | Mixture, Configs, str]


def open_pipelines(
    main: Sources, shapes: Stages[BatchShape], tasks: Tasks | None, seed: int
) -> tuple[list[Pipeline], tuple[int, ...]]:
    """Return the pipelines, and the quota of the steps that each gets."""
    recipe = recipe_of(shapes.at(0).config)
    ratio = recipe.loader_settings().task_share
    if tasks is not None and not (isinstance(tasks, tuple | list) and len(tasks) in (2, 3)):
        raise TypeError(f"tasks must be a pair of the tasks' source and their config, got {tasks!r:.80}")
    if tasks is not None and not ratio:
        raise ValueError("tasks= needs a GLM config with a multi_task_ratio above 0")
    if not ratio or main.part in ("valid", "test"):
        return [Pipeline(main, shapes, _own_steps((1,), 0))], (1,)
    if tasks is None:
        raise ValueError(f"multi_task_ratio={ratio} needs tasks=(source, config); give them, or set it to 0")
    if main.epochs is not None:
        raise ValueError("a run with tasks has no epoch, since they repeat at their own pace; give steps=")
    step_quotas = quotas([1 - ratio, ratio])
    pipeline = Pipeline(main, shapes, _own_steps(step_quotas, 0))
    check_one_tokenizer({"source": main.source, "tasks": tasks[0]})
    theirs = choose_shapes(tasks[1], None, {start: shape.batch_size for start, shape in shapes.items()})
    for shape in theirs.values:
        check_same_mask(recipe, recipe_of(shape.config))
    settings = recipe_of(theirs.at(0).config).loader_settings()
    data, fractions = choose_part(tasks[0], "train", settings.split, {"valid": None, "test": None})
    shards = 1 if settings.evaluation else settings.shards
    order = checks.choice("the tasks' order", tasks[2], ORDERS) if len(tasks) == 3 else main.order
    sources = Sources(data, fractions, seed, "task", order, shards, settings.evaluation)
    return [pipeline, Pipeline(sources, theirs, _own_steps(step_quotas, 1))], step_quotas


def _own_steps(step_quotas: tuple[int, ...], number: int) -> Callable[[int], int]:
    return lambda step: dealt(step, step_quotas)[number]
