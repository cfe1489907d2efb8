"""Megatron's `.bin`/`.idx` pair: flat tokens, and an index of sequences and documents."""

import functools
import hashlib
import struct
from pathlib import Path
from typing import IO

import numpy as np

from glmjax.host.corpus.arrays import blocks, damaged, mapped, scratch

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type, sequences, document boundaries
_MAGIC = b"MMIDIDX\0\0"
_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_SAMPLES, _SAMPLE_TOKENS = 256, 2**14


def write_index(file: IO[bytes], starts: np.ndarray, dtype: np.dtype) -> None:
    """Write the index of documents that are one sequence each."""
    count = len(starts) - 1
    code = next(code for code, name in _TYPES.items() if name == dtype)
    file.write(_HEADER.pack(_MAGIC, 1, code, count, count + 1))
    file.writelines(np.diff(starts[a : b + 1]).astype("<i4").data for a, b in blocks(count))
    file.writelines((starts[a:b] * dtype.itemsize).astype("<i8").data for a, b in blocks(count))
    file.writelines(np.arange(a, b, dtype="<i8").data for a, b in blocks(count + 1))


class MegatronPair:
    """`PREFIX.bin` and `PREFIX.idx`, mapped into memory. Opening reads only the index's header and last entries."""

    def __init__(self, prefix: Path) -> None:
        path = Path(f"{prefix}.idx")
        index = mapped(path, np.uint8, path.stat().st_size)
        if len(index) < _HEADER.size or index[: len(_MAGIC)].tobytes() != _MAGIC:
            raise ValueError(f"{path} is not a memory-mapped Megatron index: it lacks the MMIDIDX header")
        _, version, code, count, edges = _HEADER.unpack_from(index.data)
        if version != 1 or code not in _TYPES:
            raise ValueError(f"{path} has version {version} and type {code}; only version 1 with integer tokens opens")
        if len(index) != (size := _HEADER.size + 12 * count + 8 * edges):
            raise damaged(path, f"it has {len(index):,} bytes and should have {size:,}")
        parts = np.split(index[_HEADER.size :], [4 * count, 12 * count])
        lengths, offsets, boundaries = parts[0].view("<i4"), parts[1].view("<i8"), parts[2].view("<i8")
        if not edges or boundaries[0] != 0 or boundaries[-1] != count:
            raise damaged(path, f"its documents do not cover its {count:,} sequences")
        if count and (offsets[0] or lengths[-1] < 0):
            raise damaged(path, "its offsets do not follow from its lengths")
        dtype = np.dtype(_TYPES[code])
        total = int(offsets[-1]) // dtype.itemsize + int(lengths[-1]) if count else 0
        self.path, self.tokens = path, mapped(Path(f"{prefix}.bin"), dtype, total)
        self.lengths, self.offsets, self.boundaries = lengths, offsets, boundaries

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Each document's first token, then the total. A document may be several sequences."""
        size, count = self.tokens.itemsize, len(self.lengths)
        for a, b in blocks(count - 1):
            lengths = self.lengths[a:b].astype(np.int64)
            if lengths.min() < 0 or (np.diff(self.offsets[a : b + 1]) != lengths * size).any():
                raise damaged(self.path, "its offsets do not follow from its lengths")
        starts = scratch(len(self.boundaries))
        for a, b in blocks(len(starts)):
            edges = self.boundaries[a : b + 1]
            if (edges[1:] < edges[:-1]).any() or edges[-1] > count:
                raise damaged(self.path, "its documents are out of order")
            inner = self.boundaries[a:b][self.boundaries[a:b] < count]
            starts[a:b] = len(self.tokens)
            starts[a : a + len(inner)] = self.offsets[inner] // size
        starts.flags.writeable = False
        return starts

    @functools.cached_property
    def digest(self) -> str:
        """Hash every document's length, and the tokens: all up to 2**22 of them, and beyond that evenly spread runs."""
        digest = hashlib.sha256(self.starts.data)
        for start in range(0, len(self.tokens), max(_SAMPLE_TOKENS, len(self.tokens) // _SAMPLES)):
            digest.update(self.tokens[start : start + _SAMPLE_TOKENS].astype("<i4").data)
        return digest.hexdigest()
