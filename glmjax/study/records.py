"""Run records: what a run's batches depend on, and their hashes.

A record is JSON Lines in ASCII, with lines of up to 64 MiB. This is version 1, which later releases also read. The
first line has:

    format, version  "glmjax run record" and 1
    steps            Start, stop and stride of the steps that follow
    run              All that the batches depend on, as in `loader.state`. A long value is hashed
    config           Every option in full
    versions         Those of glmjax, Python and the libraries, and the back end

Each further line is one step:

    step    Its number
    hash    The first 16 hexadecimal digits of a SHA-256. For each field in order of name, it hashes a line such as
            "tokens int32[8, 128]" and then the array's little-endian bytes in C order
    layout  The dtype and shape of each field. Only these fields are compared, so a release may add others
    rows    For each field, the CRC-32 of each row, as little-endian uint32 in Base64. They locate a difference
"""

import base64
import contextlib
import json
import os
import platform
import re
from collections.abc import Callable, Generator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, cast

import jax
import numpy as np

import glmjax
from glmjax.host.atomic import replacing
from glmjax.host.files import as_paths
from glmjax.host.formats import FileFormat
from glmjax.host.loader import Loader
from glmjax.host.loader.state import changes
from glmjax.host.runs import check_steps, global_loader
from glmjax.study.batches import Schedule, ratios_at, replay
from glmjax.study.hashes import fields, hash_fields, layout, row_checksums

FORMAT = FileFormat("glmjax run record", 1, "a run record; write one with glmjax fingerprint --out")
MAX_LINE = 2**26
"""The most bytes in a line of a record: enough for half a million rows a step."""

Report = Callable[[int, str], None]
_DAMAGE = (ValueError, TypeError, LookupError, RecursionError)


class Difference(NamedTuple):
    """The first place where a run's batches are not those of a record.

    Attributes:
        row: The first row that differs, or None if the step is missing or the arrays differ in layout.
        fields: The fields that differ in that row, in the batch's order.
        changes: The data, options, seeds and versions that differ from the record's.

    >>> print(Difference(7, 2, ("tokens",), ("seed was 0 and is 1",)))
    step 7, row 2 differs in the field tokens: seed was 0 and is 1
    """

    step: int
    row: int | None
    fields: tuple[str, ...]
    changes: tuple[str, ...]

    def __str__(self) -> str:
        if not self.fields:
            place = f"step {self.step} is not as recorded"
        elif self.row is None:
            place = f"step {self.step} differs in the presence, shape or dtype of {', '.join(self.fields)}"
        else:
            also = f" (and in {', '.join(self.fields[1:])})" if self.fields[1:] else ""
            place = f"step {self.step}, row {self.row} differs in the field {self.fields[0]}{also}"
        return f"{place}: {'; '.join(self.changes) or 'the data hash, options, seeds and versions are as recorded'}"


def _describe(loader: Loader, ratios: Schedule, first_step: int) -> dict[str, Any]:
    versions = {"glmjax": glmjax.__version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("jax", "jaxlib", "numpy", "sentencepiece")}
    given = ratios_at(ratios, loader, first_step) if first_step < len(loader) else {}
    run = {f"the first step's {name}": str(value) for name, value in given.items()}
    return {
        "run": cast("dict[str, object]", loader.state(0)["run"]) | run,
        "versions": versions | {"backend": jax.default_backend()},
    }


def _step_line(step: int, arrays: dict[str, np.ndarray]) -> dict[str, object]:
    return {
        "step": step,
        "hash": hash_fields(arrays),
        "layout": {name: layout(array) for name, array in arrays.items()},
        "rows": {name: base64.b64encode(row_checksums(array).data).decode() for name, array in arrays.items()},
    }


def record(
    loader: Loader, steps: range, path: str | os.PathLike, *, ratios: Schedule = None, report: Report | None = None
) -> None:
    """Write the record of some steps of a run. An earlier record at `path` is replaced once this one is whole.

    Args:
        loader: The loader of any rank. The record is of the global batches, and `steps` counts optimizer steps.
        ratios: As in `across_seeds`.
        report: Called with each step and its fingerprint.

    >>> corpus = glmjax.Corpus.from_lists([range(10, 90)])
    >>> loader = Loader(corpus, glmjax.causal.preset("pangu", seq_length=8), batch_size=2)
    >>> record(loader, range(2), "run.jsonl", report=lambda step, fingerprint: print("recorded step", step))
    recorded step 0
    recorded step 1
    """
    loader, path = global_loader(loader), as_paths(path)[0]
    check_steps(loader, steps)
    if path.exists():
        try:
            next(_lines(path))
        except ValueError:
            raise FileExistsError(f"{path} exists and is no run record; choose another name") from None
    header = FORMAT.header() | {"steps": [steps.start, steps.stop, steps.step]}
    header |= _describe(loader, ratios, steps.start) | {"config": loader.config.as_dict()}
    with replacing(path) as file:
        file.write(f"{json.dumps(header)}\n".encode())
        for step, batch in replay(loader, steps, ratios):
            line = _step_line(step, fields(batch))
            file.write(f"{json.dumps(line)}\n".encode())
            if report:
                report(step, str(line["hash"]))


def verify(
    loader: Loader,
    path: str | os.PathLike,
    steps: range | None = None,
    *,
    ratios: Schedule = None,
    report: Report | None = None,
) -> Difference | None:
    """Rebuild the steps of a record, and return the first difference, or None if every batch is the same.

    Args:
        steps: Some of the record's steps. By default, all.
        ratios: As in `across_seeds`.
        report: Called with each step that matches, and its fingerprint.

    >>> corpus = glmjax.Corpus.from_lists([range(10, 90)])
    >>> loader = Loader(corpus, glmjax.causal.preset("pangu", seq_length=8), batch_size=2)
    >>> record(loader, range(2), "run.jsonl")
    >>> verify(loader, "run.jsonl") is None
    True
    >>> verify(loader.replace(seed=1), "run.jsonl").step
    0
    """
    loader, path = global_loader(loader), as_paths(path)[0]
    with contextlib.closing(_lines(path)) as lines:
        header = next(lines)
        recorded = header["steps"]
        steps = recorded if steps is None else steps
        if not (steps and all(step in recorded for step in (*steps[:2], steps[-1]))):
            raise ValueError(f"{path} holds the steps {recorded.start}:{recorded.stop}, not {steps.start}:{steps.stop}")
        for line in lines:
            if (step := line["step"]) not in steps:
                continue
            if step >= len(loader):
                ended = f"the run now ends at step {len(loader)}"
                return Difference(step, None, (), (ended, *_changes(header, loader, ratios)))
            [(_, batch)] = replay(loader, range(step, step + 1), ratios)
            # Only the recorded fields count, so that a record still holds when a later release adds one.
            arrays = {name: array for name, array in fields(batch).items() if name in line["layout"]}
            if hash_fields(arrays) != line["hash"]:
                return Difference(step, *_locate(arrays, line), _changes(header, loader, ratios))
            if report:
                report(step, line["hash"])
    return None


def _locate(arrays: dict[str, np.ndarray], line: dict[str, Any]) -> tuple[int | None, tuple[str, ...]]:
    now = {name: layout(array) for name, array in arrays.items()}
    if changed := tuple(name for name, then in line["layout"].items() if now.get(name) != then):
        return None, changed
    unequal = {name: row_checksums(array) != line["rows"][name] for name, array in arrays.items()}
    for row in np.flatnonzero(np.any(list(unequal.values()), axis=0))[:1]:
        return int(row), tuple(name for name in unequal if unequal[name][row])
    return None, ()


def _changes(header: dict[str, Any], loader: Loader, ratios: Schedule) -> tuple[str, ...]:
    then, now = (each["run"] | each["versions"] for each in (header, _describe(loader, ratios, header["steps"].start)))
    return changes(then, now)


def _lines(path: Path) -> Generator[dict[str, Any], None, None]:
    """Yield a record's checked header, then each of its steps."""
    with path.open("rb") as file:
        lines = ((n, text) for n, text in enumerate(iter(lambda: file.readline(MAX_LINE), b""), 1) if text.strip())
        try:
            header = json.loads(next(lines)[1])
        except (StopIteration, *_DAMAGE):
            header = None
        FORMAT.check(path, header)
        number = 1
        try:
            steps = range(*header["steps"])
            yield {"steps": steps, "run": dict(header["run"]), "versions": dict(header["versions"])}
            for step in steps:
                number, text = next(lines, (number + 1, b""))
                yield _parse_step(json.loads(text), step)
            for number, _ in lines:  # noqa: B007 (the message names the line)
                raise ValueError
        except _DAMAGE:
            raise ValueError(f"{path}, line {number}: the record is cut or damaged; copy it again") from None


def _parse_step(line: dict[str, Any], step: int) -> dict[str, Any]:
    layouts = dict(line["layout"])
    rows = {name: np.frombuffer(base64.b64decode(line["rows"][name]), "<u4") for name in layouts}
    counts = {int(re.split(r"[][,]", text)[1]) for text in layouts.values()} | set(map(len, rows.values()))
    if line["step"] != step or len(counts) != 1:
        raise ValueError
    return {"step": step, "hash": line["hash"], "layout": layouts, "rows": rows}
