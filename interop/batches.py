"""A torch iterable over a `Loader`. Importing this module imports torch."""

import collections
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import jax

from glmjax.core import checks
from glmjax.host.loader import Loader
from glmjax.host.runs import check_loader, on_pass, resume_pass
from glmjax.interop.backend import collate_each, leave_gpus_to_torch
from glmjax.interop.collator import in_worker
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.export import to_torch
from glmjax.interop.trainers import find_trainer

if TYPE_CHECKING:
    from torch.types import Device
    from torch.utils.data import IterableDataset
else:
    IterableDataset = checks.extra("torch.utils.data").IterableDataset


class TorchBatches(IterableDataset):
    """Yields a trainer's dict for each micro-batch of a loader. They are this rank's: do not batch or shard them again.

    Each pass gives the next epochs or steps: see the loader's `pass_number`. A pass that is left before its last batch,
    as by a look at the first one, starts again.

    Up to 8 small packed batches are read and collated at once, so a fault in the data may be raised a little early.

    JAX must not take the GPUs' memory, and only a process-wide setting can stop it. So if JAX has a GPU plugin, is not
    running yet and was given no JAX_PLATFORMS, the first batch restricts this process's JAX to the CPU for good.

    Args:
        prefetch: How many batches a thread builds ahead; 0 for none.
        pin_memory, device: As in `to_torch`.
        jax_device: Where to collate. By default the CPU.
        options: Fields of `Trainer` to override.

    >>> import glmjax
    >>> corpus = glmjax.Corpus.from_lists([[11, 12, 13], [21, 22, 23, 24]])
    >>> loader = glmjax.Loader(corpus, glmjax.causal.Config(eod_id=9, seq_length=4), batch_size=1, order="sequential")
    >>> [batch["tokens"].tolist() for batch in TorchBatches(loader, "megatron")]
    [[[11, 12, 13, 9]], [[21, 22, 23, 24]]]
    """

    def __init__(
        self,
        loader: Loader,
        trainer: str | Trainer,
        *,
        prefetch: int = 2,
        pin_memory: bool = False,
        device: "Device" = None,
        jax_device: jax.Device | None = None,
        **options: object,
    ) -> None:
        self.loader, self.trainer, self.jax_device = check_loader(loader), find_trainer(trainer, options), jax_device
        self.prefetch = checks.integer("prefetch", prefetch, high=1024)
        self.pin_memory, self.device = checks.flag("pin_memory", pin_memory), device
        self._start = self._next = 0
        self._spent = self._finished = False  # whether the pass's last batch is out, and whether its loop has ended too

    def __len__(self) -> int:
        """Return how many batches the next pass has."""
        if self.loader.endless:
            raise TypeError("this loader has no end; give it steps= or epochs= to get a length")
        return len(self.loader) - self._start

    def __iter__(self) -> Iterator[Columns]:
        if in_worker():
            raise RuntimeError("TorchBatches prefetches by itself, and each worker would repeat it; use num_workers=0")
        leave_gpus_to_torch()
        if self._spent:
            self.loader = on_pass(self.loader, self.loader.pass_number + 1)
        self._next, self._spent, self._finished = self._start, False, False
        indices = range(self._start, len(self.loader))
        export = functools.partial(to_torch, trainer=self.trainer, device=self.device, pin_memory=self.pin_memory)
        batches = map(export, collate_each(self.loader, indices, self.jax_device))
        for index, batch in zip(indices, built_ahead(batches, self.prefetch), strict=True):
            self._next = index + 1
            if index == indices[-1]:  # a consumer that counts the batches never asks for one more
                self._start, self._spent = 0, True
            yield batch
        self._start, self._spent, self._finished = 0, True, True

    def state_dict(self) -> dict[str, Any]:
        """Return a small JSON value that points past the last batch yielded, whatever was prefetched."""
        return self.loader.state(index=self._next) | ({"pass_finished": True} if self._finished else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state`, which any rank of any rank count may have saved.

        If it was saved inside the loop over a pass, the rest of that pass comes next. If after it, the next pass does.
        """
        self.loader, self._next = resume_pass(self.loader, state)
        self._spent = self._finished = bool(state.get("pass_finished")) and self._next == len(self.loader)
        self._start = 0 if self._finished else self._next


def built_ahead(batches: Iterator[Columns], count: int) -> Iterator[Columns]:
    """Yield the batches, while a thread builds the next `count`."""
    if not count:
        yield from batches
        return
    pool = ThreadPoolExecutor(1, thread_name_prefix="glmjax")
    cuda = checks.extra("torch").cuda
    if cuda.is_initialized():  # the current GPU is set thread by thread, and a new thread's is the first
        pool.submit(cuda.set_device, cuda.current_device())
    try:
        build = functools.partial(pool.submit, next, batches, None)
        queue = collections.deque(build() for _ in range(count))
        while True:
            queue.append(build())
            if (batch := queue.popleft().result()) is None:
                return
            yield batch
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
