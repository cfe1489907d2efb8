"""A `collate_fn` for torch's DataLoader that takes the place of GLM's `construct_blocks`."""

import argparse
import functools
import sys
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.rows import Rows
from glmjax.glm.config import Config
from glmjax.glm.namespace import config_from
from glmjax.host.loader import order, ranks
from glmjax.interop.backend import collate_on, leave_gpus_to_torch
from glmjax.interop.convention import Columns
from glmjax.interop.export import map_columns, to_torch

Sample = Mapping[str, Sequence[int]]
"""An item of the original's data set, with "text" and "loss_mask"."""

_KEYS_AHEAD = 256
_COLLATORS: "weakref.WeakValueDictionary[uuid.UUID, Collator]" = weakref.WeakValueDictionary()
"""This process's collators, by the names under which their copies in workers send rows back."""


def collate_fn(
    args: argparse.Namespace | Config,
    tokenizer: object = None,
    *,
    seed: int | None = None,
    rank: int | None = None,
    start_step: int = 0,
    jax_device: jax.Device | None = None,
    **options: object,
) -> "Collator":
    """Return a function from the original's list of samples to the dict that its trainer reads.

    Each list is one group: its rows share the objective, the shortening and the generation length.

    JAX must not take the GPUs' memory, and only a process-wide setting can stop it. So if JAX has a GPU plugin, is not
    running yet and was given no JAX_PLATFORMS, the first batch restricts this process's JAX to the CPU for good.

    Args:
        args: The original's argparse namespace, or a `glm.Config`.
        tokenizer: The original's tokenizer, for the special ids and the ends of sentences. Without it
            `args.tokenizer_type` names the ids, and sentence blanks need `sentence_ends=`.
        seed: By default `args.seed`.
        rank: The data-parallel rank. By default torch.distributed's, or else the launcher's RANK.
        start_step: How many batches this rank has already had: the iteration times the accumulation steps.
        jax_device: Where to collate. By default the CPU.
        options: Fields of `glm.Config` to override.

    >>> config = Config(seq_length=8, bert_prob=0.0, gpt_infill_prob=1.0)  # one blank, at the end of the row
    >>> sample = {"text": [101, 11, 12, 13, 14, 15, 16, 0], "loss_mask": [0, 1, 1, 1, 1, 1, 1, 1]}
    >>> list(collate_fn(config, rank=0)([sample, sample]))
    ['text', 'target', 'loss_mask', 'position_id', 'attention_mask', 'mode']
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

    def __init__(self, config: Config, seed: int, rank: int, step: int, jax_device: jax.Device | None) -> None:
        self.config, self.jax_device = config, jax_device
        self.seed = checks.integer("seed", seed, high=2**64 - 1)
        self.rank = checks.integer("rank", rank)
        self.step = checks.integer("start_step", step, high=2**62)
        self._name = uuid.uuid4()
        _COLLATORS[self._name] = self

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        if self._name in _COLLATORS:  # a copy beside its original counts steps of its own
            self._name = uuid.uuid4()
        _COLLATORS[self._name] = self

    def __call__(self, samples: Sequence[Sample]) -> "Columns | PendingBatch":
        rows = self._rows(samples)
        return PendingBatch(self._name, rows) if in_worker() else self.build(rows)

    def _rows(self, samples: Sequence[Sample]) -> Rows:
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
        leave_gpus_to_torch()
        block, place = divmod(self.step, _KEYS_AHEAD)
        batch = collate_on(self.jax_device, _one_group(self.config, len(rows)), rows, _keys(self.seed, block)[place])
        self.step += 1
        return to_torch(batch, "glm")


class PendingBatch:
    """Rows from a worker. They act as the batch's dict, which is built when it is first read.

    Workers finish in any order, but batches are read in the DataLoader's, so each gets the step that it
    would have without workers. It is no Mapping, or the pinning thread would read it on arrival.
    """

    def __init__(self, name: uuid.UUID, rows: Rows) -> None:
        self._name, self._rows, self._pin = name, rows, False
        self._collator: Collator | None = None

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        self._collator = _COLLATORS.get(self._name)  # held, in case the batch outlives its DataLoader

    def pin_memory(self) -> "PendingBatch":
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
        return map_columns(lambda tensor: tensor.pin_memory(), columns) if self._pin else columns

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(dict, name):
            raise AttributeError(name)
        return getattr(self._columns, name)

    def __getitem__(self, name: str) -> Any:
        return self._columns[name]

    def __setitem__(self, name: str, value: object) -> None:
        self._columns[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
