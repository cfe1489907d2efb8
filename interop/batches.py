"""A torch iterable over a `Loader`. Importing this module imports torch."""

import collections
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from glmjax.core import checks
from glmjax.interop.backend import check_loader, collate_step
from glmjax.interop.collator import in_worker
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.export import to_torch
from glmjax.interop.trainers import find_trainer

if TYPE_CHECKING:
    from torch.utils.data import IterableDataset
else:
    IterableDataset = checks.extra("torch.utils.data").IterableDataset


class TorchBatches(IterableDataset):
    """Yields a trainer's dict for each step of a loader. The batches are this rank's: do not batch or shard them again.

    A pass starts at step 0, or at a loaded state until a pass from there has finished.

    Args:
        prefetch: How many batches a thread builds ahead; 0 for none.
        pin_memory, device: As in `to_torch`.
        jax_device: Where to collate. By default the CPU, and JAX takes no GPU memory.
        options: Fields of `Trainer` to override.
    """

    def __init__(
        self,
        loader: Any,
        trainer: str | Trainer,
        *,
        prefetch: int = 2,
        pin_memory: bool = False,
        device: Any = None,
        jax_device: Any = None,
        **options: Any,
    ) -> None:
        find_trainer(trainer, options)
        self.loader, self.trainer, self.jax_device = check_loader(loader), trainer, jax_device
        self.prefetch = checks.integer("prefetch", prefetch, high=1024)
        self._options = options | {"pin_memory": checks.flag("pin_memory", pin_memory), "device": device}
        self._start = self._next = 0

    def __len__(self) -> int:
        if self.loader.endless:
            raise TypeError("this loader has no end; give it steps= or epochs= to get a length")
        return len(self.loader) - self._start

    def __iter__(self) -> Iterator[Columns]:
        if in_worker():
            raise RuntimeError("TorchBatches prefetches by itself, and each worker would repeat it; use num_workers=0")
        self._next = self._start
        steps = range(self._start, len(self.loader))
        for step, batch in zip(steps, self._ahead(steps) if self.prefetch else map(self._build, steps), strict=True):
            self._next = step + 1
            yield batch
        self._start = 0

    def state_dict(self) -> dict[str, Any]:
        """Return a small JSON value that points past the last batch yielded, whatever was prefetched."""
        return self.loader.state(self._next)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Make the next pass go on from `state`, which any rank of any rank count may have saved."""
        self._start = self._next = self.loader.resume(state)

    def _build(self, step: int) -> Columns:
        return to_torch(collate_step(self.loader, step, self.jax_device), self.trainer, **self._options)

    def _ahead(self, steps: range) -> Iterator[Columns]:
        pool = ThreadPoolExecutor(1, thread_name_prefix="glmjax")
        cuda = checks.extra("torch").cuda
        if cuda.is_initialized():  # the current GPU is set thread by thread, and a new thread's is the first
            pool.submit(cuda.set_device, cuda.current_device())
        try:
            futures = (pool.submit(self._build, step) for step in steps)
            queue = collections.deque(itertools.islice(futures, self.prefetch))
            while queue:
                queue.extend(itertools.islice(futures, 1))
                yield queue.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
