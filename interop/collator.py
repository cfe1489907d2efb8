"""A `collate_fn` for torch's DataLoader that takes the place of GLM's `construct_blocks`."""

import argparse
import functools
import sys
import uuid
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.rows import Rows
from glmjax.glm.config import Config
from glmjax.glm.namespace import config_from
from glmjax.host.loader import order, ranks
from glmjax.host.loader.steps import refuse_either, start_of
from glmjax.interop.backend import collate_on, leave_gpus_to_torch
from glmjax.interop.convention import Columns
from glmjax.interop.export import to_torch

if TYPE_CHECKING:
    from glmjax.interop.pending import PendingBatch

Sample = Mapping[str, Sequence[int]]
"""An item of the original's data set, with "text" and "loss_mask"."""

_KEYS_AHEAD = 256
COLLATORS: "weakref.WeakValueDictionary[uuid.UUID, Collator]" = weakref.WeakValueDictionary()
"""This process's collators, by the names under which their copies in workers send rows back."""


def collate_fn(
    args: argparse.Namespace | Config,
    tokenizer: object = None,
    *,
    seed: int | None = None,
    rank: int | None = None,
    start_step: int = 0,
    start_index: int | None = None,
    jax_device: jax.Device | None = None,
    **options: object,
) -> "Collator":
    """Return a function from the original's list of samples to the dict that its trainer reads.

    Each list is one group: its rows share the objective, the shortening and the generation length.
    Each batch that a DataLoader yields takes one index, read or not, whatever its `num_workers`.

    JAX must not take the GPUs' memory, and only a process-wide setting can stop it. So if JAX has a GPU plugin, is not
    running yet and was given no JAX_PLATFORMS, the first batch restricts this process's JAX to the CPU for good.

    Args:
        args: The original's argparse namespace, or a `glm.Config`.
        tokenizer: The original's tokenizer, for the special ids and the ends of sentences. Without it
            `args.tokenizer_type` names the ids, and sentence blanks need `sentence_ends=`.
        seed: By default `args.seed`.
        rank: The data-parallel rank. By default torch.distributed's, or else the launcher's RANK.
        start_step: The iteration to go on from, in a run without gradient accumulation.
        start_index: In any run, how many batches this rank has already had: the iteration times the accumulation.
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
    accumulation = getattr(args, "gradient_accumulation_steps", 1)
    first = start_of(accumulation, start_step, start_index, 2**62)
    return Collator(config, getattr(args, "seed", 0) if seed is None else seed, rank, first, accumulation, jax_device)


def in_worker() -> bool:
    """Say whether this process is a DataLoader's worker."""
    return "torch" in sys.modules and sys.modules["torch"].utils.data.get_worker_info() is not None


@functools.lru_cache(maxsize=16)
def _one_group(config: Config, size: int) -> Config:
    return config.replace(group_size=size)


@functools.lru_cache(maxsize=16)
def _keys(seed: int, block: int) -> np.ndarray:
    """Return the keys that a `Loader` gives a block of steps, one for each batch here. Many cost as little as one."""
    return order.step_keys(seed, block * _KEYS_AHEAD + np.arange(_KEYS_AHEAD))


class Collator:
    """What `collate_fn` returns. In a worker it only gathers rows; the main process builds the batch.

    Attributes:
        index: The index of the next batch. Save it with a checkpoint, and pass it back as `start_index`.
    """

    def __init__(
        self, config: Config, seed: int, rank: int, index: int, accumulation: int, jax_device: jax.Device | None
    ) -> None:
        self.config, self.jax_device = config, jax_device
        self.seed = checks.integer("seed", seed, high=2**64 - 1)
        self.rank = checks.integer("rank", rank)
        self.index, self._accumulation = index, accumulation
        self._name = uuid.uuid4()
        COLLATORS[self._name] = self

    @property
    def step(self) -> int:
        """The same as `index`, in a run without gradient accumulation."""
        self._check_one_batch_a_step()
        return self.index

    @step.setter
    def step(self, step: int) -> None:
        self._check_one_batch_a_step()
        self.index = checks.integer("step", step, high=2**62)

    def _check_one_batch_a_step(self) -> None:
        refuse_either(self._accumulation, "step", f"index = step * {self._accumulation}", "index = step")

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        if self._name in COLLATORS:  # a copy beside its original counts batches of its own
            self._name = uuid.uuid4()
        COLLATORS[self._name] = self

    def __call__(self, samples: Sequence[Sample]) -> "Columns | PendingBatch":
        rows = self._rows(samples)
        if not in_worker():
            return self.build(rows, self.take_index())
        from glmjax.interop.pending import PendingBatch  # it imports torch

        return PendingBatch(self._name, rows)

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

    def take_index(self) -> int:
        """Return the index of the next batch, and move on."""
        self.index += 1
        return self.index - 1

    def build(self, rows: Rows, index: int) -> Columns:
        """Build the batch of an index from one group of rows."""
        leave_gpus_to_torch()
        block, place = divmod(index, _KEYS_AHEAD)
        batch = collate_on(self.jax_device, _one_group(self.config, len(rows)), rows, _keys(self.seed, block)[place])
        return to_torch(batch, "glm")
