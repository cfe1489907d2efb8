"""Writes a loader's batches as files, for trainers in an environment without JAX."""

import contextlib
import importlib.util
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import glmjax
from glmjax.core import checks
from glmjax.core.status import Status
from glmjax.host.atomic import drafting
from glmjax.host.loader import Loader
from glmjax.host.runs import check_loader
from glmjax.interop.ascend import check_plain_dtypes
from glmjax.interop.backend import collate_step
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.export import to_numpy
from glmjax.interop.trainers import find_trainer
from glmjax.interop.trainers.cpm2 import leaves_out_filler

FORMAT, VERSION = "glmjax-export", 1
MANIFEST, MINDRECORD = "manifest.json", "batches.mindrecord"
_RECORD_DTYPES = {"bool": "int32", "float16": "float32"}
"""MindRecord has no narrower types than these."""

WriteStep = Callable[[int, Columns], str]
"""Stores a step's columns, and returns the name of the file that holds them."""


def write_batches(
    loader: Loader,
    trainer: str | Trainer,
    out: str | os.PathLike[str],
    *,
    steps: Iterable[int] | None = None,
    format: str = "npz",
    **options: object,
) -> dict[str, Any]:
    """Write batches and a manifest into a new folder, which appears whole or not at all. Return the manifest.

    Args:
        steps: By default all of the loader's, which must then have an end.
        format: "npz" for a file a step, or "mindrecord" for a record a row, which needs MindSpore.
        options: Fields of `Trainer` to override.

    >>> corpus = glmjax.Corpus.from_lists([range(10, 90)])
    >>> loader = Loader(corpus, glmjax.causal.preset("pangu", seq_length=8), batch_size=2)
    >>> write_batches(loader, "hf", "batches", steps=range(1), mask="none")["batches"]
    [{'step': 0, 'file': 'step-00000000.npz', 'rows': 2, 'filler': 0}]
    """
    check_request(trainer, Path(out), format, options)
    if format == "mindrecord":
        options = {"trim": False} | options  # MindDataset can only batch rows of one shape
    if check_loader(loader).endless and steps is None:
        raise ValueError("this loader has no end; pass steps=, or give it epochs=")
    found, batches, dtypes = find_trainer(trainer, options), [], {}
    with drafting(Path(out).resolve()) as folder:
        folder.mkdir()
        with _WRITERS[format](folder) as write:
            for step in range(len(loader)) if steps is None else steps:
                batch = collate_step(loader, step)
                columns = to_numpy(batch, found)
                arrays = {name: column for name, column in columns.items() if not isinstance(column, str)}
                dtypes = {name: array.dtype.name for name, array in arrays.items()}
                filler = int(np.count_nonzero(np.asarray(batch.status) & Status.FILLER))
                filler *= not leaves_out_filler(found, batch.config)
                rows = len(next(iter(arrays.values())))
                batches.append({"step": int(step), "file": write(step, columns), "rows": rows, "filler": filler})
            if not batches:
                raise ValueError("there is no step to write")
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "written_by": f"glmjax {glmjax.__version__}",
            "files": format,
            "trainer": {name: value for name, value in found.as_dict().items() if name != "columns"},
            "columns": list(dtypes),
            "dtypes": list(dtypes.values()),
            "rank": loader.rank,
            "world_size": loader.world_size,
            "run": loader.state(0),
            "batches": batches,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    return manifest


def check_request(trainer: str | Trainer, out: Path, format: str, options: Mapping[str, object]) -> None:
    """Check the arguments that need no data, so that a command can fail before it reads any."""
    check_plain_dtypes(trainer, options)
    if checks.choice("format", format, _WRITERS) == "mindrecord" and not importlib.util.find_spec("mindspore"):
        raise ModuleNotFoundError("writing MindRecord needs MindSpore: pip install 'mindspore>=2.10', or write npz")
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise FileExistsError(f"{out} already exists and is not an empty folder; remove it or choose another")
    if out.resolve() == Path.cwd():
        raise ValueError(f"{out} is the working folder, which cannot be replaced in one move; name a folder inside it")


@contextlib.contextmanager
def _npz(folder: Path) -> Iterator[WriteStep]:
    def write(step: int, columns: Columns) -> str:
        name = f"step-{step:08d}.npz"
        np.savez(folder / name, **columns)
        return name

    yield write


@contextlib.contextmanager
def _mindrecord(folder: Path) -> Iterator[WriteStep]:
    mindrecord = importlib.import_module("mindspore.mindrecord")
    writer = mindrecord.FileWriter(str(folder / MINDRECORD))
    schema: dict[str, object] = {}

    def write(step: int, columns: Columns) -> str:
        arrays = {
            name: column.astype(_RECORD_DTYPES.get(column.dtype.name, column.dtype), copy=False)
            for name, column in columns.items()
            if not isinstance(column, str)
        }
        fields = {
            name: {"type": array.dtype.name} | ({"shape": list(array.shape[1:])} if array.ndim > 1 else {})
            for name, array in arrays.items()
        }
        if not schema:
            schema.update(fields)
            writer.set_page_size(_page_size(arrays))
            writer.add_schema(schema, FORMAT)
        if fields != schema or len({len(array) for array in arrays.values()}) > 1:
            raise ValueError(f"step {step} has columns of other shapes than one MindRecord can hold; write npz files")
        rows = zip(*(array if array.ndim > 1 else array.tolist() for array in arrays.values()), strict=True)
        writer.write_raw_data([dict(zip(arrays, row, strict=True)) for row in rows])
        return MINDRECORD

    yield write
    writer.commit()


def _page_size(arrays: dict[str, np.ndarray]) -> int:
    """A record must fit one page, of 32 MB by default and 256 MB at most."""
    size = int(1.1 * sum(array[0].nbytes for array in arrays.values()))  # integers get two bits of header each
    if size > 2**28:
        raise ValueError(f"a row takes {size:,} bytes, more than a MindRecord page of 256 MB; write npz files")
    return max(2**25, 1 << size.bit_length())


_WRITERS = {"npz": _npz, "mindrecord": _mindrecord}
