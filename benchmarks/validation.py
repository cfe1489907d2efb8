"""GLM's validation rows, beside the rows that it samples for training from the same corpus."""

import functools
from collections.abc import Iterator
from pathlib import Path

import glmjax
from benchmarks import glm_original
from benchmarks.harness import Case, Work
from benchmarks.loader import SHAPES, generated
from glmjax import glm
from glmjax.core.config import BaseConfig

STEPS = 32


def _steps(folder: Path, config: BaseConfig, rows: int, part: str) -> Work:
    """Return work that reads the next `STEPS` steps of half the corpus. Its first call opens the loader."""
    epochs = None if part == "train" else 2**20  # so that a small part lasts
    opened = functools.cache(
        lambda: glmjax.Loader(glmjax.Corpus.open(folder), config, rows, part=part, split="1,1", epochs=epochs)
    )

    def work(call: int) -> object:
        loader = opened()
        for step in range(call * STEPS, (call + 1) * STEPS):
            result = loader[step]
        return result

    return work


def cases(size: str) -> Iterator[Case]:
    """Yield the cases of one size."""
    rows, tokens, mean_lengths = SHAPES[size]
    usual = glm.preset("large_chinese", sentence_ends=glm_original.SENTENCE_ENDS)
    configs = {"glm": usual, "glm full": usual.replace(full_rows=True), "glm 130B": glm.preset("130B")}
    for mean in mean_lengths:
        with generated(tokens, mean) as folder:
            for name, config in configs.items():
                valid, train = (_steps(folder, config, rows, part) for part in ("valid", "train"))
                yield Case(
                    f"{name} validation rows",
                    "loader",
                    f"{rows}×{config.seq_length}, {tokens:.0e} tokens in documents of {mean}",
                    valid,
                    {"training rows": train},
                    batches=STEPS,
                    peer_batches={"training rows": STEPS},
                    target=1,
                )
