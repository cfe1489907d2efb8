"""Reading each source beside its library's own loop, which checks nothing, and MindRecord's random access."""

import bz2
import collections
import csv
import functools
import gzip
import itertools
import json
import lzma
import struct
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

import glmjax
from benchmarks.harness import Case, Work
from glmjax import causal
from glmjax.core import checks
from glmjax.host.files import Source, read_records
from tests.files.writers import write_mindrecord, write_tfrecord

DOCUMENTS = {"small": (20_000, 40), "usual": (2_000, 1_000), "large": (20, 200_000)}
"""How many records, and the characters of each."""
BATCHES = {"small": (8, 129), "usual": (16, 1025), "large": (256, 1025)}
STORED_ROWS = 2_000
SOURCE_TARGET = 0.8
Compared = tuple[str, Source, str, Callable[[], Iterable[object]]]
"""A source's name and the source, then its library's name and that library's way to the same records."""


def _drain(read: Callable[[], Iterable[Any]]) -> Work:
    return lambda _: collections.deque(read(), maxlen=0) or None


def _through(path: Path, parse: Callable[[Any], Iterable[Any]]) -> Work:
    def read() -> Iterator[Any]:
        with path.open(encoding="utf-8", newline="") as file:
            yield from parse(file)

    return _drain(read)


def _rows(count: int, length: int) -> list[dict[str, str]]:
    letters = np.random.default_rng(0).choice(list("etaoin shrd, 的一是不了。"), (count, length))
    return [{"id": str(number), "text": "".join(row)} for number, row in enumerate(letters)]


def _text_cases(folder: Path, rows: list[dict[str, str]], shape: str) -> Iterator[Case]:
    import pyarrow.parquet

    lines, array, table, plain, columns = (folder / f"a.{name}" for name in ("jsonl", "json", "csv", "txt", "parquet"))
    lines.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    array.write_text(json.dumps(rows, ensure_ascii=False, indent=1), "utf-8")
    table.write_text("id,text\n" + "".join(f'{row["id"]},"{row["text"]}"\n' for row in rows), "utf-8")
    plain.write_text("".join(row["text"] + "\n" for row in rows), "utf-8")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), columns)
    peers = {
        lines: {"json.loads": _through(lines, lambda file: map(json.loads, file))},
        array: {"json.load": _through(array, json.load)},
        table: {"csv.DictReader": _through(table, csv.DictReader)},
        plain: {"open": _through(plain, iter)},
        columns: {"pyarrow": _drain(lambda: pyarrow.parquet.read_table(columns, columns=["text"]).to_pylist())},
    }
    for path, peer in peers.items():
        ours = _drain(lambda path=path: read_records(path, ["text"]))
        yield Case(path.suffix[1:], "read_records", shape, ours, peer)


def _json_lines(open_file: Callable[..., IO[str]], path: object) -> Iterator[object]:
    with open_file(path, "rt", encoding="utf-8") as file:
        yield from map(json.loads, file)


def _stream_sources(folder: Path, rows: list[dict[str, str]]) -> Iterator[Compared]:
    import fsspec

    zstd = checks.extra("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd", "zstd")
    content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    for suffix, library in {"gz": gzip, "zst": zstd, "xz": lzma, "bz2": bz2}.items():
        (path := folder / f"b.jsonl.{suffix}").write_bytes(library.compress(content))
        yield f"jsonl.{suffix}", path, f"{library.__name__}.open", functools.partial(_json_lines, library.open, path)
    fsspec.filesystem("memory").pipe(url := "memory://glmjax-benchmark/a.jsonl", content)
    yield "URL", url, "fsspec.open", functools.partial(_json_lines, fsspec.open, url)
    fsspec.filesystem("memory").rm(url)


def _table_sources(folder: Path, rows: list[dict[str, str]]) -> Iterator[Compared]:
    import datasets
    import pyarrow
    import tfrecord

    datasets.disable_progress_bars()
    datasets.Dataset.from_list(rows).save_to_disk(saved := folder / "saved")
    (file,) = saved.glob("*.arrow")

    def from_arrow() -> Iterator[object]:
        with pyarrow.OSFile(str(file)) as stream:
            for batch in pyarrow.ipc.open_stream(stream):
                yield from batch.select(["text"]).to_pylist()

    yield "arrow", file, "pyarrow", from_arrow
    yield "saved Dataset", saved, "load_from_disk", lambda: datasets.load_from_disk(saved).select_columns("text")
    whole = datasets.load_from_disk(saved)
    kinds = {
        "": whole,
        "shuffled ": whole.shuffle(seed=0, keep_in_memory=True),
        "streaming ": whole.to_iterable_dataset(),
    }
    for kind, dataset in kinds.items():
        yield f"{kind}Dataset", dataset, "a loop over it", functools.partial(dataset.select_columns, "text")

    (tfds := folder / "tfds").mkdir()
    (tfds / "dataset_info.json").write_text("{}")
    shard = write_tfrecord(tfds / "a-train.tfrecord-00000-of-00001", *({"text": row["text"].encode()} for row in rows))
    examples = functools.partial(tfrecord.tfrecord_loader, str(shard), None, {"text": "byte"})
    yield "TFDS", tfds, "tfrecord (unequal: no checksums)", lambda: (each["text"].decode() for each in examples())


def _source_cases(folder: Path, rows: list[dict[str, str]], shape: str) -> Iterator[Case]:
    for name, source, library, read in itertools.chain(_stream_sources(folder, rows), _table_sources(folder, rows)):
        ours = _drain(functools.partial(read_records, source, ["text"]))
        yield Case(name, "read_records", shape, ours, {library: _drain(read)}, target=SOURCE_TARGET)


def _decode_by_value(cell: memoryview) -> list[int]:
    (count,) = struct.unpack_from(">I", cell)
    values, at = [], 4 + -(-count // 4)
    for index in range(count):
        width = 1 << (cell[4 + index // 4] >> (6 - 2 * (index % 4)) & 3)
        values.append(int.from_bytes(cell[at : at + width], "little", signed=True))
        at += width
    return values


def _mindrecord_case(folder: Path, batch: int, width: int) -> Case:
    random = np.random.default_rng(0)
    rows = [{"input_ids": row} for row in random.integers(0, 40_000, (STORED_ROWS, width))]
    examples: Any = glmjax.load_mindrecord(
        write_mindrecord(folder / "a.mindrecord", rows, page=2**25), causal.preset("pangu")
    )
    file, numbers = examples.table.files[0], random.integers(0, STORED_ROWS, (64, batch))

    def by_value(step: int) -> np.ndarray:
        bounds, wanted = file.bounds(0), numbers[step % 64]
        return np.array(list(map(_decode_by_value, file.read(bounds[wanted] + 8, bounds[wanted + 1]))), np.int32)

    def ours(step: int) -> np.ndarray:
        return examples.take(numbers[step % 64]).tokens

    assert np.array_equal(ours(0), by_value(0))
    return Case("mindrecord", "take", f"{batch}×{width}", ours, {"a Python loop": by_value})


def cases(size: str) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        rows, shape = _rows(*DOCUMENTS[size]), "{}×{} characters".format(*DOCUMENTS[size])
        yield from _text_cases(Path(folder), rows, shape)
        yield from _source_cases(Path(folder), rows, shape)
        yield _mindrecord_case(Path(folder), *BATCHES[size])
