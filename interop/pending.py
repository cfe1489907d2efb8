"""What `collate_fn` returns in a DataLoader's worker. Importing this module imports torch."""

import functools
import threading
import uuid
from collections.abc import Iterator
from typing import Any

import torch
from torch._utils import ExceptionWrapper

from glmjax.core.rows import Rows
from glmjax.interop.collator import COLLATORS, Collator, in_worker
from glmjax.interop.convention import Columns
from glmjax.interop.export import map_columns


class PendingBatch(ExceptionWrapper):
    """Rows from a worker. They act as the batch's dict, which is built when it is first read.

    Workers run ahead and finish in any order, so only the main process knows which batches are yielded. The one call
    that a DataLoader makes as it yields an item is `reraise`, on an `ExceptionWrapper`. So this is one, and takes its
    index there. Inside another object it gets no such call, and takes its index when it is read.
    """

    def __init__(self, name: uuid.UUID, rows: Rows) -> None:
        self._name, self._rows, self._pin = name, rows, False
        self._collator: Collator | None = None
        self._index: int | None = None

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        self._collator = COLLATORS.get(self._name)  # held, in case the batch outlives its DataLoader
        self._received_by = threading.get_ident()

    def reraise(self) -> None:
        """Take the next index, and raise nothing. With `pin_memory=True`, another thread has received the rows."""
        self._index = self._own_collator().take_index()
        self._pin = self._received_by != threading.get_ident() and torch.accelerator.is_available()

    def pin_memory(self) -> "PendingBatch":
        """Called by a DataLoader with `pin_memory=True`, if the batch is inside another object."""
        self._pin = True
        return self

    def _own_collator(self) -> Collator:
        if self._collator is None or in_worker():
            raise RuntimeError(
                "a worker only fetches rows: create the collate_fn and read its batches in the main process"
            )
        return self._collator

    @functools.cached_property
    def _columns(self) -> Columns:
        collator = self._own_collator()
        columns = collator.build(self._rows, collator.take_index() if self._index is None else self._index)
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
