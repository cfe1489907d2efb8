"""Finds damage in the parts of a corpus's arrays that are read, whatever their size.

An array stays a plain NumPy array, for speed. Whoever reads a stretch of one calls `check` first, which finds the
array's `Guard`, if it has one. A guard compares each block once.
"""

import abc
import functools
import hashlib
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from glmjax.core.flat import ranges
from glmjax.host.corpus.arrays import damaged

BLOCK_BYTES = 1024
"""Small, so that checking a row reads little besides the row. A block's checksum takes 4 bytes."""
HASHED_BYTES = 2**30
"""The largest array without checksums that is compared with its hash before any of it is read."""
_AT_ONCE = 512
"""How many blocks are compared in one call: so few that they stay in the processor's cache."""
_WEIGHTS = np.frombuffer(hashlib.shake_128(b"glmjax").digest(BLOCK_BYTES), "<u8") | np.uint64(1)
_guards: "weakref.WeakValueDictionary[int, Guard]" = weakref.WeakValueDictionary()


def count_blocks(size: int) -> int:
    """Return how many blocks cover `size` bytes."""
    return -(-size // BLOCK_BYTES)


def _words(data: np.ndarray) -> np.ndarray:
    """Return bytes as [blocks, words], with zeros to fill the last block."""
    if rest := -len(data) % BLOCK_BYTES:
        data = np.concatenate([data, np.zeros(rest, np.uint8)])
    return data.view("<u8").reshape(-1, len(_WEIGHTS))


def _checksums(words: np.ndarray) -> np.ndarray:
    """Return the upper half of each block's weighted sum, inverted so that zeros never vouch for zeros."""
    return ~np.einsum("bw,w->b", words, _WEIGHTS).astype("<u8", copy=False).view("<u4")[1::2]


def checksums(array: np.ndarray) -> Iterator[bytes]:
    """Yield the checksums of all the blocks of an array, as they are stored."""
    data, step = array.view(np.uint8), _AT_ONCE * BLOCK_BYTES
    for start in range(0, len(data), step):
        yield _checksums(_words(data[start : start + step])).astype("<u4").tobytes()


class Guard(abc.ABC):
    """Stands between a mapped file and its readers, for as long as its owner keeps it.

    Attributes:
        sound: Whether all of the array has been checked.
    """

    def __init__(self, path: Path, array: np.ndarray) -> None:
        self.path, self.array, self.sound = path, array, False
        self._bytes, self._items = array.view(np.uint8), BLOCK_BYTES // array.itemsize
        _guards[id(array)] = self

    @abc.abstractmethod
    def _compare(self, blocks: np.ndarray | slice, words: np.ndarray) -> None:
        """Raise if these blocks are damaged."""

    @abc.abstractmethod
    def check_all(self) -> None:
        """Check the whole array."""

    @functools.cached_property
    def _seen(self) -> np.ndarray:
        """A bit for each block, set once it has been compared."""
        return np.zeros(count_blocks(len(self._bytes)) // 8 + 1, np.uint8)

    @functools.cached_property
    def _full_blocks(self) -> np.ndarray:
        return _words(self._bytes[: len(self._bytes) // BLOCK_BYTES * BLOCK_BYTES])

    def check_range(self, start: int, stop: int) -> None:
        """Check `array[start:stop]`, with the rest of the runs of eight blocks in which it lies."""
        first, end = start // (8 * self._items), -(-stop // (8 * self._items))
        if self.sound or self._seen.data[first:end] == b"\xff" * (end - first):
            return
        for block in range(8 * first, 8 * end, _AT_ONCE):
            words = _words(self._bytes[block * BLOCK_BYTES : min(block + _AT_ONCE, 8 * end) * BLOCK_BYTES])
            self._compare(slice(block, block + len(words)), words)
        self._seen[first:end] = 0xFF

    def check(self, offset: np.ndarray, size: np.ndarray | int) -> None:
        """Check `size` items from each offset."""
        shift = self._items.bit_length() - 1
        first = offset >> shift
        blocks = ranges(first, ((offset + (size + self._items - 1)) >> shift) - first)
        bits = np.left_shift(1, blocks & 7, dtype=np.uint8, casting="unsafe")
        new = np.flatnonzero(self._seen.take(blocks >> 3) & bits == 0)
        if not len(new):
            return
        if len(new) < len(blocks):
            blocks, bits = blocks.take(new), bits.take(new)
        if blocks.max() == len(self._full_blocks):
            self.check_range(len(self.array) - 1, len(self.array))
            full = blocks < len(self._full_blocks)
            blocks, bits = blocks[full], bits[full]
        for start in range(0, len(blocks), _AT_ONCE):
            some = blocks[start : start + _AT_ONCE]
            self._compare(some, self._full_blocks.take(some, 0))
        np.bitwise_or.at(self._seen, blocks >> 3, bits)


class ChecksumGuard(Guard):
    """Compares each block with its stored checksum."""

    def __init__(self, path: Path, array: np.ndarray, stored: np.ndarray) -> None:
        super().__init__(path, array)
        self._stored = stored

    def _compare(self, blocks: np.ndarray | slice, words: np.ndarray) -> None:
        found, stored = _checksums(words), self._stored[blocks]
        if found.tobytes() != stored.astype(found.dtype, copy=False).tobytes():
            wrong = int((found != stored).argmax())
            block = blocks.start + wrong if isinstance(blocks, slice) else int(blocks[wrong])
            raise damaged(self.path, f"the block at byte {block * BLOCK_BYTES:,} does not match its checksum")

    def check_all(self) -> None:
        self.check_range(0, len(self.array))
        self.sound = True


class HashGuard(Guard):
    """Guards an array that has only a hash of the whole file.

    Past `HASHED_BYTES`, hashing waits for a suspect block: one of zeros, or with a value of `limit` or more.
    """

    def __init__(self, path: Path, array: np.ndarray, sha256: str, limit: int) -> None:
        super().__init__(path, array)
        self._sha256, self._limit = sha256, limit

    def _compare(self, blocks: np.ndarray | slice, words: np.ndarray) -> None:
        values = words.view(f"<u{self.array.itemsize}")
        if len(self._bytes) <= HASHED_BYTES or (top := values.max(1)).min() == 0 or int(top.max()) >= self._limit:
            self.check_all()

    def check_all(self) -> None:
        if not self.sound and hashlib.sha256(self.array.data).hexdigest() != self._sha256:
            raise damaged(self.path, "its hash is not the one in the manifest")
        self.sound = True


def check(array: np.ndarray, offset: np.ndarray, size: np.ndarray | int = 1) -> None:
    """Raise if `size` items from any of the offsets are damaged. An array with no guard passes."""
    if (guard := _guards.get(id(array))) and not guard.sound:
        guard.check(offset.ravel(), size)


def checked(array: np.ndarray, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Return `array[start:stop]`, or raise if that is damaged."""
    if (guard := _guards.get(id(array))) and not guard.sound:
        guard.check_range(start, len(array) if stop is None else min(stop, len(array)))
    return array[start:stop]
