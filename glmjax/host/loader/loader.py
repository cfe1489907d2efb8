"""`Loader`: a random-access sequence of the rows and keys that `collate` takes."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from jax.sharding import Sharding

from glmjax.core import checks
from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.core.rows import BaseRows
from glmjax.host.loader import planning, ranks
from glmjax.host.loader.arguments import BatchShape, Configs, Pack, choose_order, choose_part, choose_shapes
from glmjax.host.loader.excerpts import Origin
from glmjax.host.loader.mixture import DataSource, Mixture
from glmjax.host.loader.opening import Sources
from glmjax.host.loader.order import DRAWN, SampledOrder
from glmjax.host.loader.pipeline import MAX_ROWS
from glmjax.host.loader.resuming import Identity
from glmjax.host.loader.sharding import to_global
from glmjax.host.loader.stages import Stages
from glmjax.host.loader.state import Loose
from glmjax.host.loader.steps import ByStep, refuse_either
from glmjax.host.loader.tasks import Tasks, open_pipelines

_OF_TRAINING = {"blank_seed": None, "order": None, "epochs": None, "steps": None, "pass_number": 0}
"""The arguments of a training run that `replace` does not hand on to its evaluation."""


class Loader:
    """`loader[step]` gives `(rows, key)` for `collate`, in NumPy, at the same cost for any step.

    The global batch is a function of the data, the config, the seed and the step. Ranks, workers and
    micro-batches only divide it, and `rows.index` is each row's number in it. See docs/loading.md.

    A step is an optimizer step. With `accumulation`, `loader[index]` counts micro-batches and `by_step` counts steps.

    `config`, `batch_size` and `pack` may have stages, as in `batch_size={0: 64, 1000: 256}`: see docs/stages.md. The
    attributes `config`, `batch_size` and `local_size` are then those of step 0, which an evaluation keeps throughout.

    An evaluation in the stored order depends on neither `seed` nor `batch_size`. Its blanks and its packing follow
    `blank_seed`, by default 0. With blanks, `rows.index` numbers the rows through the whole pass.

    Args:
        source: A `Corpus`, the examples from a recipe's `load`, or a `Mixture` of either.
        batch_size: The rows of one optimizer step, over all ranks.
        seed: Up to 64 bits. It decides the order of the data and, unless `blank_seed` is given, the blanks.
        rank, world_size: This process's place among the data-parallel ones. `rank="env"` reads both from
            the variables of torchrun, Ascend, MPI or Slurm.
        accumulation: Cuts each step into so many micro-batches.
        order: "shuffle" anew each epoch, "sequential", "random" with replacement, or Transformer-XL's "lanes".
            "sampled" draws GLM's rows from random places, which is its default in training without `epochs`.
        epochs, steps: Where the run ends. By default training has no end, while evaluation and
            "sequential" make one pass. Filler rows complete the last batch.
        pass_number: Which pass over a run that ends, from 0. Each has the `epochs`, or else the `steps`, that
            follow those of the pass before, and new blanks. Evaluation is the same on every pass.
        part: "train", "valid" or "test" of the split, or "all".
        split: Such as "949,50,1". By default the config's, if it has one.
        valid_data, test_data: A source that takes the place of that part of the split.
        pack: Packs examples or a causal run's documents into rows of this length; for CPM-2, also (encoder, decoder).
        tasks: For GLM's `multi_task_ratio`, the tasks' source and their config, and then their order, if it is not
            the run's. See `config_at`.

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
        config: Configs,
        batch_size: int | Mapping[int, int],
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
        pack: Pack | Mapping[int, Pack] = None,
        tasks: Tasks | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        given |= {name: dict(value) for name, value in given.items() if isinstance(value, Mapping)}
        shapes = choose_shapes(config, pack, batch_size)
        self.source, self.config, self.batch_size = source, shapes.at(0).config, shapes.at(0).batch_size
        self.seed = checks.integer("seed", seed, high=2**64 - 1)
        self.rank, self.world_size = ranks.resolve(rank, world_size)
        self.accumulation = checks.integer("accumulation", accumulation, 1)
        self.arguments: Mapping[str, Any] = given | {"rank": self.rank, "world_size": self.world_size}
        recipe = recipe_of(self.config)
        settings, own = recipe.loader_settings(), {"valid": valid_data, "test": test_data}
        data, fractions = choose_part(source, part, settings.split if split is None else split, own)
        self.evaluation = part in own or settings.evaluation
        shapes = Stages({0: shapes.at(0)}) if self.evaluation else shapes
        order, epochs = choose_order(data, settings, self.evaluation, order, epochs, steps)
        self.local_size, *_ = (
            ranks.local_size(shape.batch_size, self.world_size, self.accumulation, shape.config.rows_per_group)
            for shape in shapes.values
        )
        fixed_blanks = self.evaluation and recipe.random
        fixed_packing = self.evaluation and order not in DRAWN and shapes.at(0).pack is not None
        usual = 0 if fixed_blanks or fixed_packing else self.seed
        self.blank_seed = usual if blank_seed is None else checks.integer("blank_seed", blank_seed, high=2**64 - 1)
        self.pass_number = checks.integer("pass_number", pass_number) * (not self.evaluation)
        data_seed = self.seed if order in DRAWN else self.blank_seed if fixed_packing else usual
        shards = 1 if self.evaluation else settings.shards  # with shards, a row's place depends on the batch size
        first_epoch = self.pass_number * (epochs or 0)
        sources = Sources(
            data, fractions, data_seed, "source", order, shards, self.evaluation, epochs, first_epoch, part
        )
        pipelines, step_quotas = open_pipelines(sources, shapes, tasks, self.seed)
        self._main, self._most_steps = pipelines[0], MAX_ROWS // max(shape.batch_size for shape in shapes.values)
        wanted = self._most_steps if steps is None else checks.integer("steps", steps, 0, 2**63)
        self.steps = min(self._main.steps or self._most_steps, wanted)
        self._check_pass()
        place = self.rank, self.world_size, self.accumulation, self.steps, self.pass_number
        self._planner = planning.Planner(pipelines, step_quotas, *place, self.blank_seed, fixed_blanks)

    def _check_pass(self) -> None:
        if not self.pass_number:
            return
        if self.endless:
            raise ValueError(f"pass_number={self.pass_number} needs a run that ends; give epochs= or steps=")
        if self._main.steps and len(self._main.stages) > 1:
            raise ValueError("a run with stages and epochs has only one pass; give all its epochs in epochs=")
        passes = self._most_steps // max(self._main.steps or self.steps, 1)
        checks.integer("pass_number", self.pass_number, high=passes - 1)

    def __len__(self) -> int:
        return self.steps * self.accumulation

    def __getitem__(self, index: int) -> tuple[BaseRows, np.ndarray]:
        """Return this rank's rows of a micro-batch, and its step's key as uint32[2]."""
        stage, parts, numbers, key = self._planner[index]
        return planning.read(stage, parts, np.arange(numbers.start, numbers.stop, dtype=np.int32)), key.copy()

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
        return self.steps == self._most_steps

    @property
    def sampled(self) -> bool:
        """Whether the rows come from random places of the text, as GLM's do in training without `epochs`."""
        return isinstance(self._main.stages[0].batches.sources[0].order, SampledOrder)

    @property
    def epoch_rows(self) -> int | None:
        """How many rows an epoch has, or None for training with `tasks`, stages or a weighted `Mixture`."""
        weighted = self._main.sources.mixture.weighted and not self.evaluation
        if weighted or len(self._planner.pipelines) > 1 or len(self._main.stages) > 1:
            return None
        return sum(source.order.size for source in self._main.stages[0].batches.sources)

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
        """Return the config to collate a step, or `loader[index]`, with: its stage's, or the tasks' on their steps."""
        if len(self._planner.pipelines) == 1 and len(self._main.stages) == 1:
            return self.config
        return self._planner.stage(self._index("config_at", step, index)).shape.config

    def batch_size_at(self, step: int) -> int:
        """Return how many rows an optimizer step has, over all ranks."""
        return self._planner.main_stage(checks.integer("step", step, high=2**63) * self.accumulation).shape.batch_size

    def origins(self, step: int | None = None, *, index: int | None = None) -> list[list[Origin]]:
        """Say for each of this rank's rows which documents or examples it holds. Filler holds none."""
        planned = self._planner[self._index("origins", step, index)]
        return planned.stage.batches.origins(planned.parts)

    def _index(self, method: str, step: int | None, index: int | None) -> int:
        """Return the micro-batch that a method's `step` or `index` names."""
        if step is None and index is not None:
            return index
        if step is None or index is not None:
            raise TypeError(f"{method} takes a step, or else index=")
        refuse_either(self.accumulation, f"{method}({step})", f"by_step.{method}({step})", f"{method}(index={step})")
        return step

    def by_stage(self, indices: range) -> Iterator[tuple[BatchShape, range]]:
        """Cut some indices where a stage begins. Yield each stage's config, pack and batch size, and its indices."""
        return ((self._planner.main_stage(own.start).shape, own) for own in self._planner.by_stage(indices))

    def filler_at(self, index: int) -> BaseRows:
        """Return one filler row that is as wide as those of `loader[index]`."""
        return self._planner.stage(index).batches.filler

    def read_joined(self, wanted: range, count: int) -> Iterator[BaseRows]:
        """Yield the rows of `count` indices of one stage at once, for exports that need no key."""
        return self._planner.read_joined(wanted, count)

    def state(self, step: int | None = None, *, index: int | None = None) -> dict[str, object]:
        """Return a small JSON value to save with a checkpoint, from which that step, or `loader[index]`, comes next."""
        done = checks.integer("index" if step is None else "step", self._index("state", step, index), high=len(self))
        whole, micro = divmod(done, self.accumulation)
        return self._identity.save(whole, micro * self.batch_size_at(whole) // self.accumulation)

    def resume(self, saved: Mapping[str, object]) -> int:
        """Return the step to go on from. If the batches before it would differ, refuse, and say what to write."""
        refuse_either(self.accumulation, "the result of resume", "by_step.resume(state)", "resume_index(state)")
        return self.resume_index(saved)

    def resume_index(self, saved: Mapping[str, object]) -> int:
        """As `resume`, but return the index of the micro-batch to go on from."""
        whole, row = self._identity.load(saved)
        micro, rest = divmod(row, self.batch_size_at(whole) // self.accumulation)
        if rest or micro >= self.accumulation:
            raise ValueError(
                f"the state was saved {row} rows into a step, where accumulation={self.accumulation} starts no "
                "micro-batch; resume with the accumulation that saved it"
            )
        return whole * self.accumulation + micro

    def to_global(self, rows: BaseRows, sharding: Sharding) -> BaseRows:
        """Make this process's rows its part of global JAX arrays, sharded by row. Starts a JAX back end.

        For the stacked rows of `by_step`, `sharding` is still that of one micro-batch.
        """
        return to_global(rows, sharding, rows.index.shape[-1] * self.world_size)

    @functools.cached_property
    def _identity(self) -> Identity:
        others: dict[str, object] = {
            "blank_seed": None if self.blank_seed == self._main.sources.seed else self.blank_seed
        }
        if self._planner.fixed_blanks:
            others["blanks"] = "by row of the pass"
        elif self.evaluation:  # it has no blanks
            others["blank_seed"] = Loose(others["blank_seed"])
        if self.pass_number:
            others["pass"] = {"number": self.pass_number, "epochs": self._main.sources.epochs, "steps": self.steps}
        return Identity(self._planner.pipelines, others, self._planner.first_step)

    @functools.cached_property
    def _digest(self) -> str:
        return self._identity.digest(self.accumulation)
