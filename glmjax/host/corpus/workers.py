"""Where chunks are tokenized: in threads, in processes or on a Dask cluster."""

import collections
import contextlib
import multiprocessing
import operator
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from glmjax.core import checks
from glmjax.host.corpus.chunks import Chunk
from glmjax.host.corpus.text_column import ChunkInput, RunEncoder

Tag = TypeVar("Tag")
_CONNECT_SECONDS = 30


class WorkerPool(NamedTuple):
    """Workers of any kind: `submit` starts the work on one chunk, and `size` chunks can run at once."""

    submit: Callable[[ChunkInput], "Future[Chunk]"]
    size: int

    def in_order(self, work: Iterable[tuple[Tag, ChunkInput]]) -> Iterator[tuple[Tag, Future[Chunk]]]:
        """Yield each tag with its future result, reading only so far ahead that every worker stays busy."""
        running: collections.deque[tuple[Tag, Future[Chunk]]] = collections.deque()
        for tag, documents in work:
            running.append((tag, self.submit(documents)))
            if len(running) > 3 * self.size:
                yield running.popleft()
        yield from running


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def threads(encoder: RunEncoder, size: int) -> Iterator[WorkerPool]:
    """Threads start at once and take any filter. The tokenizers' libraries run outside Python's lock."""
    executor = ThreadPoolExecutor(size)
    try:
        yield WorkerPool(lambda documents: executor.submit(encoder, documents), size)
    finally:
        executor.shutdown(cancel_futures=True)


_encoder: RunEncoder


def _start_process(encoder: bytes) -> None:
    global _encoder
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # there is already a process for each core
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent winds the pool down
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _encoder = pickle.loads(encoder)


def _exit_with_parent() -> None:
    """A pool's workers would otherwise wait for ever once their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _encode_in_process(documents: ChunkInput) -> Chunk:
    return _encoder(documents)


@contextlib.contextmanager
def processes(encoder: RunEncoder, size: int) -> Iterator[WorkerPool]:
    """Processes also run filters and tokenizers written in Python side by side."""
    try:
        pickled = pickle.dumps(encoder)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(f"with processes=True, keep must be a function at the top of a module: {error}") from error
    start_method = multiprocessing.get_start_method(allow_none=True)
    # Never fork: the caller may have started JAX.
    executor = ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _start_process, (pickled,))
    try:
        yield WorkerPool(lambda documents: executor.submit(_encode_in_process, documents), size)
    finally:
        executor.shutdown(cancel_futures=True)
        # Spawning fixes the default start method, after which the user's own set_start_method would fail.
        multiprocessing.set_start_method(start_method, force=True)


def _encode_on_cluster(encoder: RunEncoder, get_documents: Callable[[], ChunkInput]) -> Chunk:
    return encoder(get_documents())


@contextlib.contextmanager
def cluster(encoder: RunEncoder, address: str) -> Iterator[WorkerPool]:
    """Workers get text and return ids, so they need glmjax but no shared disk."""
    distributed = checks.extra("distributed", "dask")
    with distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        try:
            client.wait_for_workers(1, timeout=10 * _CONNECT_SECONDS)
        except TimeoutError as error:
            raise TimeoutError(f"the Dask scheduler at {address} has no worker; start one with: dask worker") from error
        # A task, not scattered data, so that it is made again if its worker dies.
        # Dask would search plain arguments item by item for tasks; it leaves a closure alone.
        shared = client.submit(operator.call, lambda: encoder, pure=False)
        yield WorkerPool(
            lambda documents: client.submit(_encode_on_cluster, shared, lambda: documents, pure=False),
            sum(client.nthreads().values()),
        )
