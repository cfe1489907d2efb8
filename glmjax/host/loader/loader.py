"""`Loader`: a random-access sequence of the rows and keys that `collate` takes."""

import dataclasses
import functools
import hashlib
import json
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Sharding

from glmjax.core import checks
from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.core.rows import BaseRows
from glmjax.host.loader import ranks, state
from glmjax.host.loader.batches import BatchReader, SourcePlan
from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.ids import check_same_mask
from glmjax.host.loader.mixture import DataSource, Mixture, check_one_tokenizer, interleave, quotas
from glmjax.host.loader.order import step_keys
from glmjax.host.loader.pipeline import Pipeline, choose_order, choose_part
from glmjax.host.loader.sharding import to_global
from glmjax.host.loader.steps import ByStep, refuse_either

MAX_ROWS = 2**62
"""How many rows a run without end has."""
MAX_BATCH = 2**24
_ROWS_AHEAD, _STEPS_AHEAD = 8192, 128
_OF_TRAINING = {"blank_seed": None, "order": None, "epochs": None, "steps": None, "pass_number": 0}
"""The arguments of a training run that `replace` does not hand on to its evaluation."""


class _StepPlan(NamedTuple):
    pipeline: Pipeline
    batch: list[SourcePlan]
    first_row: int
    key: np.ndarray


def _source_index(pipeline: Pipeline, batch: list[SourcePlan]) -> np.ndarray | None:
    """Return each row's index into the names of the pipeline's mixture, if it has one."""
    if not isinstance(pipeline.source, Mixture):
        return None
    index = np.empty(sum(len(part.rows) for part in batch), np.int32)
    for source, rows, _ in batch:
        index[rows] = pipeline.source.names.index(source.name)
    return index


class Loader:
    """`loader[step]` gives `(rows, key)` for `collate`, in NumPy, at the same cost for any step.

    The global batch is a function of the data, the config, the seed and the step. Ranks, workers and
    micro-batches only divide it, and `rows.index` is each row's number in it. See docs/loading.md.

    A step is an optimizer step. With `accumulation`, `loader[index]` counts micro-batches and `by_step` counts steps.

    An evaluation in the stored order depends on neither `seed` nor `batch_size`. Its blanks follow `blank_seed`, by
    default 0, and `rows.index` then numbers the rows through the whole pass.

    Args:
        source: A `Corpus`, the examples from a recipe's `load`, or a `Mixture` of either.
        batch_size: The rows of one optimizer step, over all ranks.
        seed: Up to 64 bits. It decides the order of the data and, unless `blank_seed` is given, the blanks.
        rank, world_size: This process's place among the data-parallel ones. `rank="env"` reads both from
            RANK and WORLD_SIZE, or from RANK_ID and RANK_SIZE.
        accumulation: Cuts each step into so many micro-batches.
        order: "shuffle" anew each epoch, "sequential", "random" with replacement, or Transformer-XL's "lanes".
        epochs, steps: Where the run ends. By default training has no end, while evaluation and
            "sequential" make one pass. Filler rows complete the last batch.
        pass_number: Which pass over a run that ends, from 0. Each has the `epochs`, or else the `steps`, that
            follow those of the pass before, and new blanks. Evaluation is the same on every pass.
        part: "train", "valid" or "test" of the split, or "all".
        split: Such as "949,50,1". By default the config's, if it has one.
        valid_data, test_data: A source that takes the place of that part of the split.
        pack: Packs examples or a causal run's documents into rows of this length; for CPM-2, also (encoder, decoder).
        tasks: For GLM's `multi_task_ratio`, a pair of the tasks' source and their config. See `config_at`.

    >>> from glmjax import Corpus, causal
    >>> corpus = Corpus.from_lists([[11, 12, 13], [21, 22]])
    >>> loader = Loader(corpus, causal.Config(eod_id=9, seq_length=3), batch_size=2, order="sequential")
    >>> rows, key = loader[0]
    >>> rows.tokens.tolist()
    [[11, 12, 13, 9], [9, 21, 22, 9]]
    """

    def __init__(
        self,
        source: DataSource | Mixture,
        config: BaseConfig,
        batch_size: int,
        *,
        seed: int = 0,
        blank_seed: int | None = None,
        rank: int | str = 0,
        world_size: int = 1,
        accumulation: int = 1,
        order: str | None = None,
        epochs: int | None = None,
        steps: int | None = None,
        pass_number: int = 0,
        part: str = "train",
        split: str | None = None,
        valid_data: DataSource | Mixture | None = None,
        test_data: DataSource | Mixture | None = None,
        pack: int | tuple[int, int] | None = None,
        tasks: tuple[DataSource | Mixture, BaseConfig] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        self.source, self.config = source, config
        self.batch_size = checks.integer("batch_size", batch_size, 1, MAX_BATCH)
        self.seed = checks.integer("seed", seed, high=2**64 - 1)
        self.rank, self.world_size = ranks.resolve(rank, world_size)
        self.accumulation = checks.integer("accumulation", accumulation, 1)
        self.arguments: Mapping[str, Any] = given | {"rank": self.rank, "world_size": self.world_size}
        recipe = recipe_of(config)
        settings, own = recipe.loader_settings(), {"valid": valid_data, "test": test_data}
        data, fractions = choose_part(source, part, settings.split if split is None else split, own)
        self.evaluation = part in own or settings.evaluation
        order, epochs = choose_order(data, settings, self.evaluation, order, epochs, steps)
        self.local_size = ranks.local_size(self.batch_size, self.world_size, self.accumulation, config.rows_per_group)
        self._fixed_blanks = self.evaluation and recipe.random
        usual = 0 if self._fixed_blanks else self.seed
        self.blank_seed = usual if blank_seed is None else checks.integer("blank_seed", blank_seed, high=2**64 - 1)
        data_seed = self.seed if order in ("shuffle", "random") else usual
        main = Pipeline(data, fractions, recipe, self.batch_size, data_seed, "source", order, epochs, part, pack)
        self._pipelines = [main]
        self._task_share = self._add_tasks(tasks, settings.task_share)
        most = MAX_ROWS // self.batch_size
        wanted = most if steps is None else checks.integer("steps", steps, 0, 2**63)
        self.steps = min(main.batches.steps or most, wanted)
        self.pass_number = self._go_to_pass(pass_number)
        self._ahead: dict[int, _StepPlan] = {}
        self._recent = (-1, 0)

    def _add_tasks(self, tasks: tuple[DataSource | Mixture, BaseConfig] | None, ratio: float) -> float:
        """Add the pipeline of the multi-task steps, and return the share of the steps that it gets."""
        main = self._pipelines[0]
        if tasks is not None and not (isinstance(tasks, tuple | list) and len(tasks) == 2):
            raise TypeError(f"tasks must be a pair of the tasks' source and their config, got {tasks!r:.80}")
        if tasks is not None and not ratio:
            raise ValueError("tasks= needs a GLM config with a multi_task_ratio above 0")
        if not ratio or main.part in ("valid", "test"):
            return 0.0
        if tasks is None:
            raise ValueError(f"multi_task_ratio={ratio} needs tasks=(source, config); give them, or set it to 0")
        if main.epochs is not None:
            raise ValueError("a run with tasks has no epoch, since they repeat at their own pace; give steps=")
        check_one_tokenizer({"source": self._pipelines[0].source, "tasks": tasks[0]})
        recipe = recipe_of(tasks[1])
        check_same_mask(main.recipe, recipe)
        data, fractions = choose_part(tasks[0], "train", recipe.loader_settings().split, {"valid": None, "test": None})
        self._pipelines.append(Pipeline(data, fractions, recipe, self.batch_size, self.seed, "task", main.order))
        return ratio

    def _go_to_pass(self, number: int) -> int:
        """Move the orders on by the epochs of the earlier passes, and return the pass that is read."""
        main = self._pipelines[0]
        if not checks.integer("pass_number", number) or self.evaluation:
            return 0
        if self.endless:
            raise ValueError(f"pass_number={number} needs a run that ends; give epochs= or steps=")
        rows = (main.batches.steps or self.steps) * self.batch_size
        number = checks.integer("pass_number", number, high=min(MAX_ROWS // max(rows, 1) - 1, checks.INT32_MAX))
        later = functools.partial(dataclasses.replace, first_epoch=number * (main.epochs or 0))
        main.batches = BatchReader([each._replace(order=later(each.order)) for each in main.batches.sources])
        return number

    def __len__(self) -> int:
        return self.steps * self.accumulation

    def __getitem__(self, index: int) -> tuple[BaseRows, np.ndarray]:
        """Return this rank's rows of a micro-batch, and its step's key as uint32[2]."""
        planned = self._planned(index)
        rows = planned.pipeline.batches.read(planned.batch)
        numbers = np.arange(planned.first_row, planned.first_row + self.local_size, dtype=np.int32)
        source_index = _source_index(planned.pipeline, planned.batch)
        return rows.replace(index=numbers, source_index=source_index), planned.key.copy()

    def __iter__(self) -> Iterator[tuple[BaseRows, np.ndarray]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        """Name the run as `resume` knows it, on any rank. Grain's DataLoader compares this when it restores a state."""
        return f"<loader: batch_size={self.batch_size}, seed={self.seed}, run {self._digest}>"

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial(type(self), **self.arguments), ()

    @property
    def by_step(self) -> ByStep:
        """The same run counted in optimizer steps, each with its micro-batches stacked."""
        return ByStep(self)

    @property
    def endless(self) -> bool:
        """Whether the run has no end. Its length is then only the limit of the arithmetic."""
        return self.steps == MAX_ROWS // self.batch_size

    @property
    def epoch_rows(self) -> int | None:
        """How many rows an epoch has, or None for training with `tasks` or a weighted `Mixture`, which has none."""
        main = self._pipelines[0]
        if self._task_share or (main.mixture.weighted and not self.evaluation):
            return None
        return sum(source.order.size for source in main.batches.sources)

    def replace(self, **options: object) -> "Loader":
        """Return a loader with some arguments changed, as in `loader.replace(part="valid")`.

        An evaluation does not inherit a training run's `order`, `epochs`, `steps`, `pass_number` or `blank_seed`.
        """
        for name in options:
            checks.choice("argument", name, self.arguments)
        arguments: dict[str, Any] = dict(self.arguments)
        if options.get("part") in ("valid", "test") and not self.evaluation:
            arguments |= _OF_TRAINING | ({"order": "lanes"} if arguments["order"] == "lanes" else {})
        arguments |= options
        if options.get("rank") == "env":
            arguments["world_size"] = options.get("world_size", 1)
        return type(self)(**arguments)

    def config_at(self, step: int | None = None, *, index: int | None = None) -> BaseConfig:
        """Return the config to collate a step, or `loader[index]`, with: the tasks' on their steps, else `config`."""
        if not self._task_share:
            return self.config
        return self._planned(self._index("config_at", step, index)).pipeline.recipe.config

    def origins(self, step: int | None = None, *, index: int | None = None) -> list[list[Origin]]:
        """Say for each of this rank's rows which documents or examples it holds. Filler holds none."""
        planned = self._planned(self._index("origins", step, index))
        return planned.pipeline.batches.origins(planned.batch)

    def _index(self, method: str, step: int | None, index: int | None) -> int:
        """Return the micro-batch that a method's `step` or `index` names."""
        if step is None and index is not None:
            return index
        if step is None or index is not None:
            raise TypeError(f"{method} takes a step, or else index=")
        refuse_either(self.accumulation, f"{method}({step})", f"by_step.{method}({step})", f"{method}(index={step})")
        return step

    def read_joined(self, wanted: range, count: int) -> Iterator[BaseRows]:
        """Yield the rows of `count` steps at once, for exports that need no key. The last step repeats to fill up."""
        assert not self._task_share
        batches, size = self._pipelines[0].batches, -(-self._steps_ahead // count) * count
        for start in range(0, len(wanted), size):
            block = np.array(wanted[start : start + size])
            steps, first_rows = self._locate(np.pad(block, (0, -len(block) % count), "edge"))
            index = first_rows[:, None] + np.arange(self.local_size)
            joined = index.astype(np.int32).reshape(-1, count * self.local_size)
            for batch, own in zip(batches.plan(steps, index, count), joined, strict=True):
                yield batches.read(batch).replace(index=own, source_index=_source_index(self._pipelines[0], batch))

    def state(self, step: int | None = None, *, index: int | None = None) -> dict[str, object]:
        """Return a small JSON value to save with a checkpoint, from which that step, or `loader[index]`, comes next."""
        done = checks.integer("index" if step is None else "step", self._index("state", step, index), high=len(self))
        whole, micro = divmod(done, self.accumulation)
        return state.save(self._run, whole, micro * self.local_size * self.world_size)

    def resume(self, saved: Mapping[str, object]) -> int:
        """Return the step to go on from. Refuse, saying what changed, if the batches would be different."""
        refuse_either(self.accumulation, "the result of resume", "by_step.resume(state)", "resume_index(state)")
        return self.resume_index(saved)

    def resume_index(self, saved: Mapping[str, object]) -> int:
        """As `resume`, but return the index of the micro-batch to go on from."""
        whole, row = state.load(self._run, saved, {"config": self.config.defaults()}, self._model_options())
        micro, rest = divmod(row, self.local_size * self.world_size)
        if rest or micro >= self.accumulation:
            raise ValueError(
                f"the state was saved {row} rows into a step, where accumulation={self.accumulation} starts no "
                "micro-batch; resume with the accumulation that saved it"
            )
        return whole * self.accumulation + micro

    def to_global(self, rows: BaseRows, sharding: Sharding) -> BaseRows:
        """Make this process's rows its part of global JAX arrays, sharded by row. Starts a JAX back end."""
        return to_global(rows, sharding, self.local_size * self.world_size)

    @functools.cached_property
    def _run(self) -> dict[str, object]:
        main, *tasks = map(Pipeline.describe, self._pipelines)
        blank_seed = None if self.blank_seed == main["seed"] else self.blank_seed
        run = main | {"blank_seed": blank_seed, "tasks": tasks[0] if tasks else None}
        if self._fixed_blanks:
            run["blanks"] = "by row of the pass"
        if self.pass_number:
            run["pass"] = {"number": self.pass_number, "epochs": self._pipelines[0].epochs, "steps": self.steps}
        return run

    def _model_options(self) -> list[str]:
        return [f"config.{name}" for name in recipe_of(self.config).loader_settings().model_options]

    @functools.cached_property
    def _digest(self) -> str:
        """Hash the run. Defaults stay out, so that a release with a new option gives the same hash."""
        usual, free = dict(state.flatten({"config": self.config.defaults()})), self._model_options()
        run = state.flatten(self._run | {"accumulation": self.accumulation})
        stated = {name: value for name, value in run if value != usual.get(name) and name not in free}
        return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()[:16]

    def _planned(self, index: int) -> _StepPlan:
        """Return a micro-batch's plan. Once they come at an even stride, plan the next ones in the same calls.

        NumPy's cost for each call would otherwise outweigh the work. A plan is the same however it
        was reached, and each attribute is replaced whole, so threads need no lock.
        """
        index = operator.index(index)
        if not 0 <= index < len(self):
            unit = "step" if self.accumulation == 1 else "index"
            raise IndexError(f"{unit} must be from 0 to {len(self) - 1:,}, got {index}")
        last, last_stride = self._recent
        if stride := index - last:
            self._recent = index, stride
        if (planned := self._ahead.get(index)) is not None:
            return planned
        if stride != last_stride or stride <= 0:
            return self._plan(range(index, index + 1))[index]
        self._ahead = ahead = self._plan(range(index, len(self), stride)[: self._steps_ahead])
        return ahead[index]

    @property
    def _steps_ahead(self) -> int:
        return min(max(_ROWS_AHEAD // self.local_size, 1), _STEPS_AHEAD)

    def _locate(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return for each micro-batch its step in the orders, and this rank's first row in that step."""
        steps, micro = np.divmod(wanted, self.accumulation)
        if self._pipelines[0].epochs is None:  # otherwise the orders start at a later epoch
            steps += self.pass_number * self.steps
        return steps, (micro * self.world_size + self.rank) * self.local_size

    def _plan(self, wanted: range) -> dict[int, _StepPlan]:
        numbers = np.array(wanted)
        steps, first_rows = self._locate(numbers)
        own_steps = numbers // self.accumulation + self.pass_number * self.steps
        keys = step_keys(self.blank_seed, own_steps * (not self._fixed_blanks))
        # Row numbers are int32, so those of a very long evaluation start again.
        numbered_from = own_steps % (checks.INT32_MAX // self.batch_size) * self.batch_size * self._fixed_blanks
        chosen, steps = interleave(steps, quotas([1 - self._task_share, self._task_share]) if self._task_share else [1])
        planned = {}
        for number, pipeline in enumerate(self._pipelines):
            own = np.flatnonzero(chosen == number)
            batches = pipeline.batches.plan(steps[own], first_rows[own, None] + np.arange(self.local_size))
            for k, batch in zip(own.tolist(), batches, strict=True):
                planned[wanted[k]] = _StepPlan(pipeline, batch, int(numbered_from[k] + first_rows[k]), keys[k])
        return planned
