"""Small inputs for the tests of corpora."""

import json
import struct

import numpy as np

import glmjax

TEXTS = [json.loads(line)["text"] for line in glmjax.sample_text().read_text(encoding="utf-8").splitlines()]


def jsonl(path, records):
    """Write records, of which a string stands for {"text": string}."""
    lines = (json.dumps({"text": record} if isinstance(record, str) else record) + "\n" for record in records)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def overwrite(path, place, data):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(data)


def documents(corpus):
    return [corpus[number].tolist() for number in range(len(corpus))]


def texts(corpus):
    return list(map(glmjax.load_tokenizer().decode, documents(corpus)))


def megatron_pair(prefix, docs, dtype="<u2"):
    """Write documents, each a list of sequences, as the format's description says."""
    sequences = [sequence for document in docs for sequence in document]
    lengths = np.array([len(sequence) for sequence in sequences], "<i4")
    offsets = ((lengths.cumsum() - lengths) * np.dtype(dtype).itemsize).astype("<i8")
    edges = np.cumsum([0, *map(len, docs)]).astype("<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, {"<u2": 8, "<i4": 4, "<i8": 5}[dtype], len(lengths), len(edges))
    prefix.with_name(f"{prefix.name}.idx").write_bytes(header + lengths.tobytes() + offsets.tobytes() + edges.tobytes())
    np.array([id_ for sequence in sequences for id_ in sequence], dtype).tofile(f"{prefix}.bin")
    return prefix
