"""The `glmjax` command as users meet it: a fresh process, with its imports, reading, tokenizing and compiling.

The floor is a process that only starts: Python alone for `--help`, and with JAX's back end for the rest. Only
"show again" has a compile cache, in a temporary folder.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import glmjax
from benchmarks import causal, chatglm, fine_tuning, glm_original
from benchmarks.harness import Case, Work
from glmjax.cli import presets

SHAPES = {"small": (8, 1, 200), "usual": (256, 100, 2000), "large": (256, 1000, 20000)}
"""Rows a batch, steps, and records in the file."""
START_JAX = "import jax; jax.devices()"
_ORIGINAL = "original (unequal: it only collates)"


def _python(*arguments: object, cache: str | Path | None = None) -> str:
    settings = {name: value for name, value in os.environ.items() if not (name.startswith("JAX_") and "CACHE" in name)}
    settings |= {"XDG_CACHE_HOME": str(cache)} if cache else {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=settings)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def _peak_bytes(*arguments: object, cache: Path | None = None) -> int:
    """Measure through a small parent, since a process inherits its parent's peak."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(_python("-c", parent, sys.executable, *arguments, cache=cache).split()[-1]) * (
        1 if sys.platform == "darwin" else 1024
    )


def _write_sources(folder: Path, count: int) -> None:
    """Write random stretches of the sample text, under the fields of every recipe, and a corpus of them."""
    text = "".join(json.loads(line)["text"] for line in glmjax.sample_text().read_text(encoding="utf-8").splitlines())
    rng = np.random.default_rng(0)

    def stretch(mean: int) -> str:
        start = rng.integers(len(text) // 2)
        return "> " + text[start : start + int(rng.gamma(4, mean / 4))]

    for name, fields in (("pairs", ("prompt", "answer")), ("tasks", ("sentence1", "sentence2", "sentence"))):
        with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
            for _ in range(count):
                label = {"label": int(rng.integers(2))} if name == "tasks" else {}
                print(json.dumps({field: stretch(60) for field in fields} | label), file=file)
    (folder / "text.jsonl").write_text("".join(json.dumps({"text": stretch(1000)}) + "\n" for _ in range(count)))
    glmjax.prepare(folder / "text.jsonl", folder / "corpus")


def _originals(preset: str, config: Any, rows: int) -> dict[str, Work]:
    """Return the original's collation of one batch. It is spared the start, the reading and the hashing."""
    if preset.startswith("glm-"):
        config = config.replace(sentence_ends=glm_original.SENTENCE_ENDS, special_ids="chinese_fixed")
        collate, samples = glm_original.collator(config), glm_original.samples(config, rows)
        return {_ORIGINAL: lambda _: collate(samples)}
    if preset.startswith("chatglm-"):
        pairs = [fine_tuning.random_pairs(rows, 64, 64)] * fine_tuning.STEPS
        return {_ORIGINAL: chatglm.original(config, pairs)}
    if preset == "pangu":
        ids = [causal.random_ids(rows, config.seq_length, 300, 0)] * fine_tuning.STEPS
        return {_ORIGINAL: causal.pangu(ids)}
    return {}


def _case(recipe: str, shape: str, words: list[Any], peers: dict[str, Work], floor: str, batches: int = 1) -> Case:
    return Case(
        recipe,
        f"command: {words[0]}",
        shape,
        lambda _: _python("-m", "glmjax", *words),
        peers,
        floor=lambda _: _python("-c", floor),
        batches=batches,
        memory=lambda: _peak_bytes("-m", "glmjax", *words),
    )


def _show_again(folder: Path, preset: str, rows: int) -> Case:
    """Show a new step with the cache that the first call left, beside the same with an empty cache."""

    def show(step: int, cache: str | Path) -> str:
        words = [folder / "corpus", "--preset", preset, "--batch-size", rows, "--step", step]
        return _python("-m", "glmjax", "show", *words, cache=cache)

    return Case(
        preset,
        "command: show again",
        f"{rows} rows",
        lambda step: show(step, folder),
        {"the first show": lambda step: show(step, tempfile.mkdtemp(dir=folder))},
        floor=lambda _: _python("-c", START_JAX),
        target=3,
        memory=lambda: _peak_bytes("-m", "glmjax", "show", folder / "corpus", "--preset", preset, cache=folder),
    )


def cases(size: str) -> Iterator[Case]:
    """Time `--help` and `show` at the small size, and `fingerprint` and `check` at the others."""
    rows, steps, count = SHAPES[size]
    if size == "small":
        yield _case("", "", ["--help"], {}, "pass")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_sources(folder, count)
        corpus = glmjax.Corpus.open(folder / "corpus")
        if size == "small":
            yield _show_again(folder, "glm-large_chinese", rows)
        for preset in ("glm-base", "glm-large_chinese", "t5", "pangu", "chatglm-v1", "cpm2-lcqmc", "cloze-sst2"):
            file = "pairs.jsonl" if preset.startswith("chatglm") else "tasks.jsonl"
            source = folder / ("corpus" if "corpus" in presets.find_preset(preset)[0].reads else file)
            words = [source, "--preset", preset, "--batch-size", rows]
            if size == "small":
                yield _case(preset, f"{rows} rows", ["show", *words], {}, START_JAX)
                continue
            peers = _originals(preset, presets.config_of(preset, corpus=corpus if source.is_dir() else None), rows)
            hashing = ["fingerprint", *words, "--steps", f"0:{steps}"]
            yield _case(preset, f"{steps} steps of {rows} rows", hashing, peers, START_JAX, steps)
            yield _case(preset, f"{count} records", ["check", *words], {}, START_JAX)
