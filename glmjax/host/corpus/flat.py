"""Flat token files: a `.npy` array, or a `.bin` file of bare integers."""

import tokenize
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from glmjax.core import checks
from glmjax.host.corpus.arrays import blocks, damaged, gathered, mapped

SUFFIXES = (".npy", ".bin")
_HEADER_TYPES = {20240520: "<u2", 20240801: "<u4"}
"""llm.c's shards begin with 256 int32s: one of these numbers, a version and the count of tokens."""
_HEADER_BYTES = 1024
_SAMPLED = 4096
_PADDING = 4
"""How often an id must repeat at the end of a row to look like padding."""


def integer_type(dtype: DTypeLike) -> np.dtype:
    """Read the option `dtype`."""
    try:
        if (found := np.dtype(dtype)).kind in "iu":
            return found
    except (TypeError, ValueError, SyntaxError):
        pass
    raise ValueError(f"dtype must be a type of integer, such as uint16 or int32, got {dtype!r:.80}")


def _npy(path: Path, data: np.ndarray) -> np.ndarray:
    """View the array of a `.npy` file. Only its header is parsed, so nothing is ever unpickled."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, by_column, dtype = read(file)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
            raise damaged(path, "its header cannot be read") from error
        data = data[file.tell() :]
    if dtype.kind not in "iu" or len(shape) not in (1, 2) or min(shape) < 0:
        raise ValueError(f"{path} holds {dtype} of shape {shape}, but ids are integers in one or two dimensions")
    if by_column and min(shape) > 1 and len(shape) == 2:
        raise ValueError(f"{path} is stored by column; save np.ascontiguousarray of it")
    if len(data) != (size := int(np.prod(shape, dtype=object)) * dtype.itemsize):
        raise damaged(path, f"it has {len(data):,} bytes of ids and should have {size:,}")
    return data.view(dtype).reshape(shape if size else 0)


def _bare(path: Path, data: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    if data[:4].tobytes() == b"PK\x03\x04":
        raise ValueError(f"{path} is a zip archive, as torch.save and np.savez write; save the ids with np.save")
    header = data[:12].view("<i4").tolist() if len(data) >= _HEADER_BYTES else [0]
    if header[0] in _HEADER_TYPES:
        data, stated = data[_HEADER_BYTES:], np.dtype(_HEADER_TYPES[header[0]])
        if len(data) != header[2] * stated.itemsize:
            raise damaged(path, f"it has {len(data):,} bytes of ids and should have {header[2] * stated.itemsize:,}")
        return data.view(stated)
    if dtype is None:
        raise ValueError(
            f"{path} does not say what type its ids have; give dtype (--dtype), such as uint16, "
            f"or put {path.stem}.idx beside it if it is half of a Megatron pair"
        )
    if len(data) % dtype.itemsize:
        raise ValueError(f"{path} has {len(data):,} bytes, which is no whole number of {dtype}; is it cut?")
    tokens = data.view(dtype)
    # Read as too narrow a type, every second value is the upper half of an id.
    if len(tokens) >= 64 and 0 <= tokens[1:_SAMPLED:2].max() < 4 < tokens[:_SAMPLED:2].max():
        raise ValueError(f"as {dtype}, every second id of {path} is about 0; give a wider dtype")
    return tokens


def _refuse_padding(path: Path, rows: np.ndarray) -> None:
    ends = rows[:: max(len(rows) // 256, 1), -_PADDING:]
    ids, counts = np.unique(ends[(ends == ends[:, :1]).all(1), 0], return_counts=True)
    if rows.shape[1] > _PADDING and 4 * counts.max(initial=0) > len(ends):
        raise ValueError(
            f"the rows of {path} are padded with the id {ids[counts.argmax()]}, which would be trained on; "
            "give prepare records of input_ids without it, or with an attention_mask"
        )


def _starts(path: Path, tokens: np.ndarray, eod_id: int | None) -> Iterator[np.ndarray]:
    """Yield the places after each `eod_id`, and check the ids while their block is in the processor's cache."""
    unsigned = tokens.view(tokens.dtype.str.replace("i", "u"))
    limit = min(np.iinfo(tokens.dtype).max, checks.INT32_MAX)
    for start, stop in blocks(len(tokens)):
        if limit < np.iinfo(unsigned.dtype).max and int(unsigned[start:stop].max()) > limit:
            at = start + int((unsigned[start:stop] > limit).argmax())
            raise ValueError(f"{path}, token {at}: {tokens[at]} is no id; is {tokens.dtype} the right dtype?")
        if eod_id is not None:
            yield np.flatnonzero(tokens[start:stop] == eod_id) + (start + 1)


def read_flat(path: Path, eod_id: int | None, dtype: np.dtype | None) -> tuple[np.ndarray, np.ndarray]:
    """Map a file's ids, and find where its documents start: after each `eod_id` or, without one, at each row."""
    data = mapped(path, np.uint8)
    array = _npy(path, data) if data[:6].tobytes() == npy.MAGIC_PREFIX else _bare(path, data, dtype)
    if not array.size:
        raise ValueError(f"{path} holds no ids")
    if array.ndim == 2:
        _refuse_padding(path, array)
    elif eod_id is None:
        raise ValueError(f"{path} is one run of ids; give eod_id (--eod-id), the id that ends each document")
    tokens = array.reshape(-1)

    def parts() -> Iterator[np.ndarray]:
        yield np.zeros(1, np.int64)
        yield from _starts(path, tokens, eod_id)
        if eod_id is None:
            yield from (np.arange(start + 1, stop + 1) * array.shape[1] for start, stop in blocks(len(array)))
        elif int(tokens[-1]) != eod_id:
            yield np.array([len(tokens)])

    starts = gathered(parts())
    if eod_id is not None and int(tokens[starts[1] - 1]) != eod_id:
        raise ValueError(f"eod_id is {eod_id}, but that id is not in {path}, read as {tokens.dtype}")
    return tokens, starts
