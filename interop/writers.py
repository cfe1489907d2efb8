"""The two formats of an export's files: `.npz` and MindRecord."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from glmjax.interop.answers import TABLES
from glmjax.interop.convention import Columns

FORMAT, MINDRECORD = "glmjax-export", "batches.mindrecord"
_RECORD_DTYPES = {"bool": "int32", "float16": "float32"}
"""MindRecord has no narrower types than these."""

WriteStep = Callable[[int, Columns], str]
"""Stores a step's columns, and returns the name of the file that holds them."""


def arrays_of(columns: Columns) -> dict[str, np.ndarray]:
    """Return the columns that are arrays, and not plain values."""
    return {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}


@contextlib.contextmanager
def _npz(folder: Path) -> Iterator[WriteStep]:
    """Write a file for each step. A plain value becomes an array without axes, whose `item()` gives it back."""

    def write(step: int, columns: Columns) -> str:
        name = f"step-{step:08d}.npz"
        np.savez(folder / name, **columns)
        return name

    yield write


@contextlib.contextmanager
def _mindrecord(folder: Path) -> Iterator[WriteStep]:
    """Write one file with a record for each row."""
    writer = importlib.import_module("mindspore.mindrecord").FileWriter(str(folder / MINDRECORD))
    schema: dict[str, object] = {}

    def write(step: int, columns: Columns) -> str:
        arrays = _record_arrays(columns)
        fields = {
            name: {"type": array.dtype.name} | ({"shape": list(array.shape[1:])} if array.ndim > 1 else {})
            for name, array in arrays.items()
        }
        if not schema:
            schema.update(fields)
            writer.set_page_size(_page_size(arrays))
            writer.add_schema(schema, FORMAT)
        if changed := [name for name in fields | schema if fields.get(name) != schema.get(name)]:
            raise ValueError(
                f"step {step} differs from the first in {', '.join(changed)}, "
                "but all rows of a MindRecord have the same columns and shapes; write npz files"
            )
        rows = zip(*(array if array.ndim > 1 else array.tolist() for array in arrays.values()), strict=True)
        writer.write_raw_data([dict(zip(arrays, row, strict=True)) for row in rows])
        return MINDRECORD

    yield write
    writer.commit()


def _record_arrays(columns: Columns) -> dict[str, np.ndarray]:
    """Return the arrays in MindRecord's dtypes. Strings, such as GLM's `mode` and `uid`, are no model's inputs."""
    arrays = arrays_of(columns)
    rows = len(next(iter(arrays.values())))
    inputs = {name: column for name, column in columns.items() if not isinstance(column, str)}
    others = [name for name, column in inputs.items() if np.shape(column)[:1] != (rows,)]
    if others := others or [name for name in TABLES if name in arrays and arrays[name].ndim == 1]:
        raise ValueError(
            f"MindRecord holds rows, but there is not one entry a row in {', '.join(others)}; "
            "write npz files, or export packed rows to 'mindformers-packed'"
        )
    return {
        name: array.astype(_RECORD_DTYPES.get(array.dtype.name, array.dtype), copy=False)
        for name, array in arrays.items()
    }


def _page_size(arrays: dict[str, np.ndarray]) -> int:
    """A record must fit one page, of 32 MB by default and 256 MB at most."""
    size = int(1.1 * sum(array[0].nbytes for array in arrays.values()))  # integers get two bits of header each
    if size > 2**28:
        raise ValueError(f"a row takes {size:,} bytes, more than a MindRecord page of 256 MB; write npz files")
    return max(2**25, 1 << size.bit_length())


WRITERS = {"npz": _npz, "mindrecord": _mindrecord}
