"""Megatron's `.bin`/`.idx` pair: flat tokens, and an index of sequences and documents."""

import functools
import struct
from pathlib import Path
from typing import IO

import numpy as np

from glmjax.host.corpus.arrays import BLOCK, blocks, damaged, gathered, mapped

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type, sequences, document boundaries
_MAGIC = b"MMIDIDX\0\0"
_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}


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
        index = mapped(path, np.uint8)
        if len(index) < _HEADER.size or index[: len(_MAGIC)].tobytes() != _MAGIC:
            raise ValueError(f"{path} is not a memory-mapped Megatron index: it lacks the MMIDIDX header")
        _, version, code, count, edges = _HEADER.unpack_from(index.data)
        if version != 1 or code not in _TYPES:
            raise ValueError(f"{path} has version {version} and type {code}; only version 1 with integer tokens opens")
        size = _HEADER.size + 12 * count + 8 * edges
        if len(index) not in (size, size + count):  # a multimodal index ends with a byte for each sequence's mode
            raise damaged(path, f"it has {len(index):,} bytes and should have {size:,}")
        parts = np.split(index[_HEADER.size :], [4 * count, 12 * count, size - _HEADER.size])
        lengths, offsets, boundaries = parts[0].view("<i4"), parts[1].view("<i8"), parts[2].view("<i8")
        # GPT-NeoX's trainer takes each sequence for a document, and its older merge records only the first boundary.
        merged = edges == 1
        if not edges or boundaries[0] != 0 or not (merged or boundaries[-1] == count):
            raise damaged(path, f"its documents do not cover its {count:,} sequences")
        if count and (offsets[0] or lengths[-1] < 0):
            raise damaged(path, "its offsets do not follow from its lengths")
        dtype = np.dtype(_TYPES[code])
        total = int(offsets[-1]) // dtype.itemsize + int(lengths[-1]) if count else 0
        self.path, self.tokens = path, mapped(Path(f"{prefix}.bin"), dtype, total)
        self.lengths, self.offsets, self._modes = lengths, offsets, parts[3].view(np.int8)
        self.documents: int = count if merged else edges - 1
        self._boundaries: np.ndarray | None = None if merged else boundaries

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Each document's first token, then the total. A document may be several sequences."""
        size, count = self.tokens.itemsize, len(self.lengths)
        for a, b in blocks(count - 1):
            lengths = self.lengths[a:b].astype(np.int64)
            if lengths.min() < 0 or (np.diff(self.offsets[a : b + 1]) != lengths * size).any():
                raise damaged(self.path, "its offsets do not follow from its lengths")
        return gathered(self._starts(a, b) for a, b in blocks(self.documents + 1))

    def _starts(self, start: int, stop: int) -> np.ndarray:
        count = len(self.lengths)
        edges = np.arange(start, stop) if self._boundaries is None else self._boundaries[start : stop + 1]
        if (edges[1:] < edges[:-1]).any() or edges[-1] > count:
            raise damaged(self.path, "its documents are out of order")
        edges, starts = edges[: stop - start], np.full(stop - start, len(self.tokens))
        inner = edges[edges < count]
        starts[: len(inner)] = self.offsets[inner] // self.tokens.itemsize
        return starts

    def refuse_media(self) -> None:
        """Refuse a multimodal pair whose first sequences of another mode hold no ids, but an image's bytes."""
        for number in np.flatnonzero(self._modes[:BLOCK])[:16].tolist():
            start = int(self.offsets[number]) // self.tokens.itemsize
            if self.tokens[start : start + int(self.lengths[number])].min(initial=0) < 0:
                raise ValueError(
                    f"{self.path}, sequence {number}: it has mode {self._modes[number]} and holds no ids, "
                    "but raw data such as an image; make a pair of the text alone"
                )
