"""PanGu's rows of L + 1 ids, read from disk as they are needed."""

import hashlib
from collections.abc import Mapping

import numpy as np

from glmjax.core import checks
from glmjax.core.rows import Rows
from glmjax.host.examples import Examples
from glmjax.host.files import MindRecord

CHECKED_ON_OPENING = 2**26
"""Bytes. Larger sets open at once too, and each row is checked when it is read."""
_BLOCK_IDS = 2**20


class StoredRows(Examples):
    """The rows of one column of MindRecord files. The rows' width comes from the data."""

    def __init__(self, table: MindRecord, columns: Mapping[str, str] | None = None) -> None:
        if "labels" in table.columns and not columns:
            raise ValueError(
                f"{table.files[0].path} has labels, which the causal recipe would ignore; use a chatglm preset "
                "or, to learn every token, say so with --column input_ids=input_ids, or columns= in Python"
            )
        self.table, self.column = table, table.id_columns(["input_ids"], columns)["input_ids"]
        self.width = table[0][self.column].size
        if table.nbytes <= CHECKED_ON_OPENING:
            self.verify()

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.column} {self.table.digest}".encode()).hexdigest()

    def __len__(self) -> int:
        return len(self.table)

    def _ids(self, numbers: np.ndarray) -> np.ndarray:
        ids = self.table.read(numbers, {self.column: self.width})[self.column].reshape(len(numbers), -1)
        if not 0 <= ids.min(initial=0) <= ids.max(initial=0) <= checks.INT32_MAX:
            row, place = np.argwhere((ids < 0) | (ids > checks.INT32_MAX))[0]
            raise self.table.place(numbers[row]).error(f"ids must lie between 0 and 2**31 - 1, got {ids[row, place]}")
        return ids

    def take(self, numbers: np.ndarray) -> Rows:
        numbers = np.asarray(numbers)
        real, tokens = numbers >= 0, np.zeros((len(numbers), self.width), np.int32)
        if real.any():
            tokens[real] = self._ids(numbers[real])
        return Rows(tokens, (real * self.width).astype(np.int32), np.arange(len(numbers), dtype=np.int32))

    def verify(self) -> None:
        """Decode every row, and raise an error that names the first bad one."""
        for numbers in self.table.blocks(_BLOCK_IDS // max(self.width, 1)):
            self._ids(numbers)

    def origin(self, number: int) -> str:
        return self.table.place(number).origin
