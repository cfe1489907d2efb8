"""Writes the binary formats, for tests and benchmarks."""

import json
import pickle
import struct

import numpy as np

HEADER, PAGE = 2**14, 2**15


def _cell(values, kind):
    values = np.asarray(values, kind).ravel()
    if values.dtype.kind == "f":
        return values.tobytes()
    wide = values.astype("<i8")
    codes = sum((wide < -(2**bits)) | (wide >= 2**bits) for bits in (7, 15, 31))
    quads = np.pad(codes, (0, -len(codes) % 4)).reshape(-1, 4) @ [64, 16, 4, 1]
    packed = wide.view(np.uint8).reshape(-1, 8)[np.arange(8) < (1 << codes)[:, None]]
    return struct.pack(">I", len(values)) + quads.astype(np.uint8).tobytes() + packed.tobytes()


def write_mindrecord(path, rows, kind="int32", shards=(), page=PAGE):
    """Write dicts of flat arrays."""
    names, pages = sorted(rows[0]), [[]]
    used = 0
    for row in rows:
        cells = [_cell(row[name], kind) for name in names]
        body = cells[0] if len(cells) == 1 else b"".join(struct.pack(">Q", len(cell)) + cell for cell in cells)
        if (used := used + 8 + len(body)) > page:
            pages.append([])
            used = 8 + len(body)
        pages[-1].append(struct.pack("<Q", len(body)) + body)
    ends = np.cumsum([0, *map(len, pages)]).tolist()
    entries = [
        {"page_id": n, "page_type": "BLOB_DATA", "page_size": sum(map(len, each))}
        | {"start_row_id": ends[n], "end_row_id": ends[n + 1]}
        for n, each in enumerate(pages)
    ]
    schema = {"blob_fields": names, "schema": {name: {"type": kind, "shape": [-1]} for name in names}}
    header = {"header_size": HEADER, "page_size": page, "page": entries, "schema": [schema], "version": "3.0"}
    text = json.dumps(header | {"shard_addresses": list(shards) or [path.name]}).encode()
    blobs = [b"".join(each) for each in pages]
    start = (struct.pack("<Q", len(text)) + text).ljust(HEADER, b"\0")
    path.write_bytes(b"".join([start, *(blob.ljust(page, b"\0") for blob in blobs[:-1]), blobs[-1]]))
    return path


def write_lazy(folder, **fields):
    """Write each field's documents, which are strings or lists of ids."""
    folder.mkdir(parents=True)
    for name, documents in fields.items():
        parts = [each.encode() if isinstance(each, str) else np.array(each, "<i4") for each in documents]
        (folder / name).write_bytes(b"".join(map(bytes, parts)))
        (folder / f"{name}.len.pkl").write_bytes(pickle.dumps(list(map(len, parts))))
    return folder


def write_tfrecord(path, *examples):
    """Write dicts of bytes or integers."""
    import tfrecord

    writer = tfrecord.TFRecordWriter(str(path))
    for example in examples:
        writer.write({name: (value, "byte" if isinstance(value, bytes) else "int") for name, value in example.items()})
    writer.close()
    return path
