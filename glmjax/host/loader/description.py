"""States all that a pipeline's rows depend on, as plain values for saved states and run records."""

import functools
from collections.abc import Iterator, Sequence

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.core.vocabulary import LINE_BREAK
from glmjax.host.corpus import Corpus
from glmjax.host.examples import Examples
from glmjax.host.loader import ids
from glmjax.host.loader.arguments import BatchShape
from glmjax.host.loader.opening import Sources
from glmjax.host.loader.pipeline import Pipeline, Stage
from glmjax.host.loader.state import EACH_TOKEN_ONCE, UNSHARDED, Loose


def describe(pipeline: Pipeline) -> dict[str, object]:
    """Describe the first stage, and under "stages" each later one by its step."""
    sources, (first, *later) = pipeline.sources, pipeline.stages
    config, mixture, mixed = first.shape.config, sources.mixture, sources.names != (None,)
    data = {name: _source(sources, each, config) for name, each in zip(mixture.names, mixture.sources, strict=True)}
    run = {
        "data": data if mixed else data["0"],
        "mixture": _shares(pipeline, first) if mixed else None,
        "recipe": recipe_of(config).name,
        "config": _config(sources, first.shape),
        "order": _order(sources, config),
        "split": sources.fractions,
        "batch_size": first.shape.batch_size,
        "seed": sources.seed,
        "part": sources.part,
        "pack": first.shape.pack,
    }
    return run | {"stages": {str(stage.start): _later(pipeline, stage) for stage in later}}


def _later(pipeline: Pipeline, stage: Stage) -> dict[str, object]:
    """Of the config, state what differs from the first. A lone first source is the same with or without a mixture."""
    config, first = stage.shape.config, pipeline.stages[0].shape
    before, unstated = first.config.as_dict(), _loose(pipeline.sources, first)
    free = {*_loose(pipeline.sources, stage.shape), *recipe_of(config).loader_settings().model_options}
    changed = {name: value for name, value in config.as_dict().items() if value != before[name] or name in unstated}
    return {
        "mixture": _shares(pipeline, stage) if stage.batches.sources[-1].number else None,
        "batch_size": stage.shape.batch_size,
        "pack": stage.shape.pack,
        "config": {name: value for name, value in changed.items() if name not in free},
    }


def _shares(pipeline: Pipeline, stage: Stage) -> list[list[object]]:
    numbers = [source.number for source in stage.batches.sources]
    sizes = [pipeline.sources.stated_size(number, stage.shape) for number in numbers]
    stated = pipeline.quotas(stage.start, numbers, sizes)
    return [[source.name, quota] for source, quota in zip(stage.batches.sources, stated, strict=True)]


def _order(sources: Sources, config: BaseConfig) -> str | Loose:
    if sources.order == "sampled":  # no order affected the sampled rows of the first releases
        return Loose("shuffle", lambda: ("sequential", "lanes", "lanes by epoch") if sources.sampled else ())
    name, recipe = "lanes by epoch" if sources.order == "lanes" and sources.epochs else sources.order, recipe_of(config)
    if sources.evaluation:
        return name + UNSHARDED if recipe.loader_settings().shards > 1 and not recipe.random else name
    return name + EACH_TOKEN_ONCE if sources.made_exact else name


def _loose(sources: Sources, shape: BatchShape) -> set[str]:
    """Name the options that change no batch."""
    config = shape.config
    examples = [source for source in sources.mixture.sources if isinstance(source, Examples)]
    unread = [set(recipe_of(config).unread_options(source)) for source in examples] or [set()]
    return {*config.DESCRIPTIONS, *config.idle_options(), *set.intersection(*unread), *sources.unread_by_packing(shape)}


def _config(sources: Sources, shape: BatchShape) -> dict[str, object]:
    options = shape.config.as_dict()
    if ends := options.get("sentence_ends"):
        options["sentence_ends"] = _terminators(sources, ends)
    return options | {name: Loose(options[name]) for name in _loose(sources, shape)}


def _source(sources: Sources, source: Corpus | Examples, config: BaseConfig) -> dict[str, object]:
    eod_id, vocabulary = (source.eod_id, source.vocabulary) if isinstance(source, Corpus) else (None, None)
    ends = vocabulary.sentence_ends if vocabulary and recipe_of(config).loader_settings().corpus_sentence_ends else None
    revised = "" if isinstance(source, Corpus) else source.revised
    digest = Loose(source.digest, list, revised) if revised else source.digest
    return {"digest": digest, "eod_id": eod_id, "sentence_ends": ends and _terminators(sources, ends)}


def _terminators(sources: Sources, ends: Sequence[int]) -> Loose:
    """The first release took `<n>` for no terminator. That changes no batch of a text that lacks it."""
    corpora = [source for source in sources.mixture.sources if isinstance(source, Corpus)]
    return Loose(ends, functools.partial(_earlier_terminators, ends, corpora))


def _earlier_terminators(ends: Sequence[int], corpora: Sequence[Corpus]) -> Iterator[list[int]]:
    for vocabulary in (corpus.vocabulary for corpus in corpora if corpus.vocabulary):
        earlier = [id_ for id_ in vocabulary.sentence_ends if id_ != vocabulary.find(LINE_BREAK)]
        changed = set(ends) ^ set(earlier)
        if len(changed) == 1 and not any(ids.holds_any(corpus, changed) for corpus in corpora):
            yield earlier
