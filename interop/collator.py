"""A `collate_fn` for torch's DataLoader that takes the place of GLM's `construct_blocks`."""

import functools
import sys
import uuid
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from glmjax.core import checks
from glmjax.core.rows import Rows
from glmjax.glm.config import Config
from glmjax.glm.namespace import config_from
from glmjax.host.loader import order, ranks
from glmjax.interop.backend import collate_on
from glmjax.interop.convention import Columns
from glmjax.interop.export import map_tensors, to_torch

_KEYS_AHEAD = 256
_COLLATORS: "weakref.WeakValueDictionary[uuid.UUID, Collator]" = weakref.WeakValueDictionary()
"""This process's collators, by the names under which their copies in workers send rows back."""


def collate_fn(
    args: Any,
    tokenizer: Any = None,
    *,
    seed: int | None = None,
    rank: int | None = None,
    start_step: int = 0,
    jax_device: Any = None,
    **options: Any,
) -> "Collator":
    """Return a function from the original's list of samples to the dict that its trainer reads.

    Each list is one group: its rows share the objective, the shortening and the generation length.

    Args:
        args: The original's argparse namespace, or a `glm.Config`.
        tokenizer: The original's tokenizer, for the special ids and the ends of sentences. Without it
            `args.tokenizer_type` names the ids, and sentence blanks need `sentence_ends=`.
        seed: By default `args.seed`.
        rank: The data-parallel rank. By default torch.distributed's, or else the launcher's RANK.
        start_step: How many batches this rank has already had: the iteration times the accumulation steps.
        jax_device: Where to collate. By default the CPU, and JAX takes no GPU memory.
        options: Fields of `glm.Config` to override.
    """
    if isinstance(args, Config) and tokenizer is not None:
        raise TypeError("a glm.Config already has its ids; give the tokenizer to glm.preset")
    config = args.replace(**options) if isinstance(args, Config) else config_from(args, tokenizer, options)
    if rank is None:
        distributed = checks.extra("torch.distributed")
        running = distributed.is_available() and distributed.is_initialized()
        rank = distributed.get_rank() if running else ranks.from_environment()[0]
    return Collator(config, getattr(args, "seed", 0) if seed is None else seed, rank, start_step, jax_device)


def in_worker() -> bool:
    """Say whether this process is a DataLoader's worker."""
    return "torch" in sys.modules and sys.modules["torch"].utils.data.get_worker_info() is not None


@functools.lru_cache(maxsize=16)
def _one_group(config: Config, size: int) -> Config:
    return config.replace(group_size=size)


@functools.lru_cache(maxsize=16)
def _keys(seed: int, block: int) -> np.ndarray:
    """Return the keys that a `Loader` gives a block of steps. Many cost as little as one."""
    return order.step_keys(seed, block * _KEYS_AHEAD + np.arange(_KEYS_AHEAD))


class Collator:
    """What `collate_fn` returns. In a worker it only gathers rows; the main process builds the batch.

    Attributes:
        step: The step of the next batch. Save it with a checkpoint, and pass it back as `start_step`.
    """

    def __init__(self, config: Config, seed: int, rank: int, step: int, jax_device: Any) -> None:
        self.config, self.jax_device = config, jax_device
        self.seed = checks.integer("seed", seed, high=2**64 - 1)
        self.rank = checks.integer("rank", rank)
        self.step = checks.integer("start_step", step, high=2**62)
        self._name = uuid.uuid4()
        _COLLATORS[self._name] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self._name in _COLLATORS:  # a copy beside its original counts steps of its own
            self._name = uuid.uuid4()
        _COLLATORS[self._name] = self

    def __call__(self, samples: Sequence[Any]) -> Any:
        rows = self._rows(samples)
        return Pending(self._name, rows) if in_worker() else self.build(rows)

    def _rows(self, samples: Sequence[Any]) -> Rows:
        if not len(samples):
            raise ValueError("samples is empty; a batch needs at least one")
        try:
            texts, masks = [sample["text"] for sample in samples], [sample["loss_mask"] for sample in samples]
        except (LookupError, TypeError):
            raise TypeError(
                f"samples must be a list of dicts with 'text' and 'loss_mask', got {samples!r:.80}"
            ) from None
        read = self.config.shares["gpt"] or self.config.masked_lm  # the other layouts ignore the input's loss mask
        return Rows.from_lists(
            texts, self.config.seq_length, loss_masks=masks if read else None, first_row=self.rank * len(texts)
        )

    def build(self, rows: Rows) -> Columns:
        """Build the next step's batch from one group of rows."""
        block, place = divmod(self.step, _KEYS_AHEAD)
        batch = collate_on(self.jax_device, _one_group(self.config, len(rows)), rows, _keys(self.seed, block)[place])
        self.step += 1
        return to_torch(batch, "glm")


class Pending:
    """Rows from a worker. They act as the batch's dict, which is built when it is first read.

    Workers finish in any order, but batches are read in the DataLoader's, so each gets the step that it
    would have without workers. It is no Mapping, or the pinning thread would read it on arrival.
    """

    def __init__(self, name: uuid.UUID, rows: Rows) -> None:
        self._name, self._rows, self._pin = name, rows, False
        self._collator: Collator | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._collator = _COLLATORS.get(self._name)  # held, in case the batch outlives its DataLoader

    def pin_memory(self) -> "Pending":
        """Called by a DataLoader with `pin_memory=True`."""
        self._pin = True
        return self

    @functools.cached_property
    def _columns(self) -> Columns:
        if self._collator is None or in_worker():
            raise RuntimeError(
                "a worker only fetches rows: create the collate_fn and read its batches in the main process"
            )
        columns = self._collator.build(self._rows)
        return map_tensors(lambda tensor: tensor.pin_memory(), columns) if self._pin else columns

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(dict, name):
            raise AttributeError(name)
        return getattr(self._columns, name)

    def __getitem__(self, name: str) -> Any:
        return self._columns[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._columns[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
