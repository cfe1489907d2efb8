"""Writes a loader's batches as files, for trainers in an environment without JAX.

`manifest.json` holds:

    format, version, files  "glmjax-export", 1, and "npz" or "mindrecord"
    trainer                 its name and options
    columns, dtypes         the arrays that every step has, in order
    other_columns           those that only some steps have, and plain values such as `use_cache`, which `item()` reads
    batches                 for each step: `step`, `file`, `rows`, and how many rows are `filler`
    rank, world_size, run   whose rows these are, and the loader's state
"""

import importlib.util
import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import glmjax
from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.host.atomic import drafting
from glmjax.host.cuts import CutWarning
from glmjax.host.files.remote import as_path
from glmjax.host.files.transfer import output_folder
from glmjax.host.loader import Loader
from glmjax.host.runs import check_loader
from glmjax.interop.ascend import check_plain_dtypes
from glmjax.interop.backend import collate_on
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.export import to_numpy
from glmjax.interop.trainers import find_trainer
from glmjax.interop.trainers.cpm2 import leaves_out_filler
from glmjax.interop.trainers.mindformers import MindFormersPacked
from glmjax.interop.writers import FORMAT, WRITERS, arrays_of

MANIFEST, VERSION = "manifest.json", 1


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

    The docstring of `glmjax.interop.files` lists the manifest's fields.

    Args:
        out: A path, or a URL as a string. There the manifest comes last, and says that the folder is whole.
        steps: By default all of the loader's, which must then have an end.
        format: "npz" for a file a step, or "mindrecord" for a record a row, which needs MindSpore.
        options: Fields of `Trainer` to override.

    >>> corpus = glmjax.Corpus.from_lists([range(10, 90)])
    >>> loader = Loader(corpus, glmjax.causal.preset("pangu", seq_length=8), batch_size=2)
    >>> write_batches(loader, "pangu", "batches", steps=range(1))["batches"]
    [{'step': 0, 'file': 'step-00000000.npz', 'rows': 2, 'filler': 0}]
    """
    found = check_request(trainer, out, format, options)
    if check_loader(loader).accumulation > 1:
        raise ValueError(
            f"an export counts optimizer steps, but this loader has accumulation={loader.accumulation}; "
            "give it loader.replace(accumulation=1), and let the trainer split each step's rows"
        )
    if loader.endless and steps is None:
        raise ValueError("this loader has no end; pass steps=, or give it epochs=")
    batches, cut, corpus_rows = [], 0, 0
    dtypes: dict[str, str] = {}
    files_with: Counter[str] = Counter()
    with output_folder(out) as local, drafting(local.resolve()) as folder:
        folder.mkdir()
        with WRITERS[format](folder) as write:
            for step in range(len(loader)) if steps is None else steps:
                rows, key = loader[step]
                batch = collate_on(None, loader.config_at(step), rows, key)
                columns = to_numpy(batch, found)
                batches.append({"step": int(step), "file": write(step, columns)} | _entry(found, batch, columns))
                dtypes |= {name: array.dtype.name for name, array in arrays_of(columns).items()}
                files_with.update(list(columns if format == "npz" else arrays_of(columns)))
                if isinstance(rows, Rows):
                    cut += _count(batch, Status.CUT)
                    corpus_rows += len(batch) - _count(batch, Status.FILLER)
            if not batches:
                raise ValueError("there is no step to write")
        dtypes = {name: dtype for name, dtype in dtypes.items() if files_with[name] == len(batches)}
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "written_by": f"glmjax {glmjax.__version__}",
            "files": format,
            "trainer": {name: value for name, value in found.as_dict().items() if name != "columns"},
            "columns": list(dtypes),
            "dtypes": list(dtypes.values()),
            "other_columns": [name for name in files_with if name not in dtypes],
            "rank": loader.rank,
            "world_size": loader.world_size,
            "run": loader.state(0),
            "batches": batches,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    _report_cuts(cut, corpus_rows)
    return manifest


def check_request(
    trainer: str | Trainer, out: str | os.PathLike[str], format: str, options: Mapping[str, object]
) -> Trainer:
    """Check the arguments that need no data, so that a command can fail before it reads any. Return the trainer."""
    check_plain_dtypes(trainer, options)
    found, target = find_trainer(trainer, options), as_path(out)
    if checks.choice("format", format, WRITERS) == "mindrecord":
        found = _for_records(found, options)
        if not importlib.util.find_spec("mindspore"):
            raise ModuleNotFoundError("writing MindRecord needs MindSpore: pip install 'mindspore>=2.10', or write npz")
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise FileExistsError(f"{target} already exists and is not an empty folder; remove it or choose another")
    if isinstance(target, Path) and target.resolve() == Path.cwd():
        raise ValueError(f"{out} is the working folder, which cannot be replaced in one move; name a folder inside it")
    return found


def _for_records(trainer: Trainer, options: Mapping[str, object]) -> Trainer:
    """Records are batched anew, so they need one shape, and none may depend on its place in a batch."""
    if isinstance(trainer, MindFormersPacked):
        if trainer.micro_batch_size not in (None, 1):
            raise ValueError("MindFormers counts through a micro-batch as it batches records; omit micro_batch_size")
        trainer = trainer.replace(micro_batch_size=1)
    return trainer.replace(trim=options.get("trim", False))


def _entry(trainer: Trainer, batch: AnyBatch, columns: Columns) -> dict[str, int]:
    """Count the rows that were written, and those of them that are filler."""
    rows = len(next(iter(arrays_of(columns).values())))
    filler = _count(batch, Status.FILLER)
    if leaves_out_filler(trainer, batch.config):
        filler = 0
    elif rows < len(batch):  # joined into one row, which is filler only if all were
        filler //= len(batch)
    return {"rows": rows, "filler": filler}


def _count(batch: AnyBatch, flag: Status) -> int:
    return int(np.count_nonzero(np.asarray(batch.status) & flag))


def _report_cuts(cut: int, rows: int) -> None:
    """Only building a row of a corpus shows that it is cut. The loader reports examples that will be."""
    if cut:
        message = (
            f"{cut:,} of {rows:,} rows ({cut / rows:.1%}) lose text that did not fit; "
            "raise max_documents if documents are isolated, or set full_rows=True for GLM-130B"
        )
        warnings.warn(message, CutWarning, stacklevel=3)
