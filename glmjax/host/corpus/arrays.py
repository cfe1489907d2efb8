"""Flat arrays in files."""

import mmap
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

BLOCK = 2**18


def mapped(path: Path, dtype: DTypeLike, count: int) -> np.ndarray:
    """Map a file of exactly `count` items, read-only."""
    expected = count * np.dtype(dtype).itemsize
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; copy the whole corpus again, or prepare it in a new folder")
    if (size := path.stat().st_size) != expected:
        raise damaged(path, f"it has {size:,} bytes and should have {expected:,}")
    with path.open("rb") as file:
        # Not np.memmap, whose subclass makes each look-up three times slower.
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"", dtype)


def scratch(count: int) -> np.ndarray:
    """Return an empty int64 array. A large one lies in a temporary file, so that it adds no private memory."""
    if count <= BLOCK:
        return np.empty(count, np.int64)
    with tempfile.TemporaryFile() as file:
        # Real zeros: on a full disk a write raises an error, where a hole in a map would end the process.
        file.writelines(bytes(8 * (stop - start)) for start, stop in blocks(count))
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.int64)


def damaged(path: Path, cause: str) -> ValueError:
    """Return the error for a file of a corpus that cannot be right."""
    return ValueError(f"{path} is cut or damaged: {cause}. Copy the corpus again, or prepare it in a new folder")


def blocks(count: int) -> Iterator[tuple[int, int]]:
    """Cut `range(count)` into starts and stops, so that work on a large array takes little memory."""
    return ((start, min(start + BLOCK, count)) for start in range(0, count, BLOCK))
