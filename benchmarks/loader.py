"""Rows from a corpus on disk, beside GLM's own datasets. The large size writes 2 GB to the temporary folder."""

import contextlib
import functools
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import jax
import numpy as np

import glmjax
from benchmarks import glm_original, peers
from benchmarks.harness import Case, Work
from glmjax import causal, glm, xl
from glmjax.host.corpus import checksums
from glmjax.host.corpus.manifest import NAME, Manifest
from glmjax.host.corpus.prepared import PreparedFiles

SHAPES = {"small": (32, 10**6, (500,)), "usual": (256, 10**8, (500, 40)), "large": (256, 10**9, (500,))}
"""Rows a batch, tokens in the corpus, and the mean lengths of its documents."""
STEPS = 128
"""Steps in one timed call. The loader plans several steps at once, so a single step would flatter it."""


@contextlib.contextmanager
def generated(tokens: int, mean_length: int) -> Iterator[Path]:
    """Write a corpus of documents of log-normal length, in sentences of about 20 tokens."""
    rng = np.random.default_rng(0)
    starts = np.append(0, rng.lognormal(np.log(mean_length) - 0.5, 1, tokens // mean_length).astype(np.int64).cumsum())
    block = rng.integers(1000, 30000, 2**22, np.uint16)
    ends = rng.random(len(block)) < 1 / 20
    block[ends] = rng.choice(glm_original.SENTENCE_ENDS, ends.sum())
    sizes = {"documents": len(starts) - 1, "tokens": int(starts[-1])}
    sources = [{"name": "generated", "unit": "document", "documents": sizes["documents"]}]
    hashes = dict.fromkeys(("bin", "starts", "lines"), "")
    unknown: dict[str, Any] = {"sha256": hashes, "job": "", "dropped": {}, "special_ids": None, "tokenizer": None}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "text.bin").open("wb") as file:
            file.writelines(block[: starts[-1] - start].data for start in range(0, starts[-1], len(block)))
        starts.tofile(folder / "text.starts")
        starts[1:].tofile(folder / "text.lines")
        manifest = Manifest(prefix="text", dtype="uint16", sources=sources, **sizes, **unknown)
        (folder / NAME).write_text(manifest.to_json())
        PreparedFiles(folder, manifest).write_sums()
        yield folder


class Documents:
    """A corpus as the original's datasets read one: lists of ids from a memory-mapped file."""

    is_lazy = True

    def __init__(self, corpus: Any) -> None:
        self.tokens, self.starts = corpus.tokens, corpus.starts.tolist()

    def __len__(self) -> int:
        return len(self.starts) - 1

    def get_text_len(self, number: int) -> int:
        return self.starts[number + 1] - self.starts[number]

    def __getitem__(self, number: int) -> dict[str, list[int]]:
        tokens = self.tokens[self.starts[number] : self.starts[number + 1]].tolist()
        return {"tokens": tokens, "loss_masks": [1] * len(tokens)}


@functools.cache
def _datasets() -> ModuleType:
    package = "modelscope.models.nlp.mglm"
    unused = SimpleNamespace(tokenize=None, LazyLoader=None, exists_lazy=None, print_rank_0=lambda *_: None)
    stand_ins = dict.fromkeys(("nltk", "pandas", f"{package}.utils", f"{package}.data_utils.lazy_loader"), unused)
    return peers.load("modelscope", "modelscope/models/nlp/mglm/data_utils/datasets.py", stand_ins)


def _steps(folder: Path, config: Any, rows: int, then: Any = None) -> Work:
    """Return work that reads the next `STEPS` steps. Its first call opens the corpus and the loader."""
    opened = functools.cache(lambda: glmjax.Loader(glmjax.Corpus.open(folder), config, rows))

    def work(call: int) -> Any:
        loader = opened()
        for step in range(call * STEPS, (call + 1) * STEPS):
            result = jax.block_until_ready(then(config, *loader[step])) if then else loader[step]
        return result

    return work


def written_rows(rows: int, length: int) -> Work:
    """Return work that only writes the rows of `STEPS` steps."""

    def work(_: int) -> None:
        for _ in range(STEPS):
            np.full((rows, length), 1, np.int32), np.full((rows, length), True)

    return work


def _corpus_cases(folder: Path, rows: int, shape: str, all_recipes: bool) -> Iterator[Case]:
    config = glm.preset("large_chinese", sentence_ends=glm_original.SENTENCE_ENDS)
    length, tokenizer, documents = (
        config.seq_length,
        glm_original.Tokenizer(config),
        Documents(glmjax.Corpus.open(folder)),
    )
    blocks, indices = _datasets().BlockDataset(documents, tokenizer, length), itertools.count()
    common = {"floor": written_rows(rows, length), "batches": STEPS}

    def drawn(_: int) -> list[Any]:
        return [blocks[next(indices)] for _ in range(rows)]

    def collated(collate: Any) -> Work:
        return lambda call: collate(drawn(call))

    usual = rows == 256
    yield Case(
        "glm rows", "loader", shape, _steps(folder, config, rows), {"original": drawn}, target=40 * usual, **common
    )
    spans = config.replace(bert_prob=1, gap_sentence_prob=0, short_seq_prob=0, block_mask_prob=0)
    for name, each in (("glm large_chinese", config), ("glm spans", spans)):
        peer = {"original": collated(glm_original.collator(each))}
        ours = _steps(folder, each, rows, glmjax.collate)
        yield Case(name, "loader + collate", shape, ours, peer, target=100 * usual, **common)
    if not all_recipes:
        return
    loader = glmjax.Loader(glmjax.Corpus.open(folder), config, rows)
    yield Case("glm rows", "loader, steps at random", shape, lambda call: loader[call**2 * 2**20], {"original": drawn})
    tokenizer.commands["pad"] = tokenizer.commands["eos"]
    cut = _datasets().XLDataset(documents, tokenizer, length, 0)
    peer = {"original XL rows": lambda _: [cut.getidx(next(indices) * 7919 % len(cut))[:3] for _ in range(rows)]}
    yield Case("xl rows", "loader", shape, _steps(folder, xl.Config(eos_id=0), rows), peer, **common)
    yield Case(
        "causal rows", "loader", shape, _steps(folder, causal.Config(eod_id=9, seq_length=length), rows), {}, **common
    )


def _first_reads(folder: Path, config: Any, rows: int, steps: int, *, check: bool, evict: bool, collate: bool) -> Work:
    """Return work that opens the corpus anew, so that no block has been checked, and reads some steps.

    With `evict` its files first leave the page cache, as those of a corpus far larger than memory have.
    """

    def work(call: int) -> None:
        for path in folder.iterdir() if evict else ():
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        corpus = glmjax.Corpus.open(folder)
        for array in () if check else (corpus.tokens, corpus.starts):
            checksums._guards[id(array)].sound = True
        loader = glmjax.Loader(corpus, config, rows, seed=call)
        for step in range(steps):
            jax.block_until_ready(glmjax.collate(config, *loader[step])) if collate else loader[step]

    return work


def _check_cases(folder: Path, rows: int, shape: str) -> Iterator[Case]:
    """Yield the cost of looking for damage: the same loader with and without its checks."""
    configs = {
        "glm": glm.preset("large_chinese", sentence_ends=glm_original.SENTENCE_ENDS),
        "causal": causal.Config(eod_id=9, seq_length=512),
    }
    ways = {"loader": (STEPS, False, False), "loader + collate": (STEPS, False, True)}
    if hasattr(os, "posix_fadvise"):
        ways["loader, from the disk"] = 2, True, False
    for (name, config), (way, (steps, evict, collate)) in itertools.product(configs.items(), ways.items()):
        reads = functools.partial(_first_reads, folder, config, rows, steps, evict=evict, collate=collate)
        peers, counts = {"unchecked": reads(check=False)}, {"unchecked": steps}
        yield Case(f"{name} rows, checked", way, shape, reads(check=True), peers, batches=steps, peer_batches=counts)


def cases(size: str) -> Iterator[Case]:
    """Yield the cases of one size. The first call of each includes opening the corpus."""
    rows, tokens, mean_lengths = SHAPES[size]
    for mean in mean_lengths:
        with generated(tokens, mean) as folder:
            shape = f"{rows}×512, {tokens:.0e} tokens in documents of {mean}"
            yield from _corpus_cases(folder, rows, shape, mean == mean_lengths[0])
            if mean == mean_lengths[0]:
                yield from _check_cases(folder, rows, shape)
