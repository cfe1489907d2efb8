"""Flat arrays in files."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from glmjax.host.atomic import naming_errors

BLOCK = 2**18


def mapped(path: Path, dtype: DTypeLike, count: int | None = None) -> np.ndarray:
    """Map a file, read-only. It must have exactly `count` items, if that is given."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; copy the whole corpus again, or prepare it in a new folder")
    size = path.stat().st_size
    if count is not None and size != (expected := count * np.dtype(dtype).itemsize):
        raise damaged(path, f"it has {size:,} bytes and should have {expected:,}")
    with naming_errors(path), path.open("rb") as file:
        # Not np.memmap, whose subclass makes each look-up three times slower.
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"", dtype)


def gathered(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Join arrays as read-only int64. A large result lies in a temporary file, so that it adds no private memory."""
    with naming_errors(tempfile.gettempdir()), tempfile.SpooledTemporaryFile(8 * BLOCK) as file:
        for part in parts:
            file.write(part.astype(np.int64, copy=False).data)
        size = file.tell()
        file.seek(0)
        data = file.read() if size <= 8 * BLOCK else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(data, np.int64)


def damaged(path: Path, cause: str) -> ValueError:
    """Return the error for a file of a corpus that cannot be right."""
    return ValueError(f"{path} is cut or damaged: {cause}. Copy the corpus again, or prepare it in a new folder")


def blocks(count: int) -> Iterator[tuple[int, int]]:
    """Cut `range(count)` into starts and stops, so that work on a large array takes little memory."""
    return ((start, min(start + BLOCK, count)) for start in range(0, count, BLOCK))
