"""Sequence-to-sequence and infilling rows beside GLM's own data sets and collator. Neither side tokenizes."""

import functools
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import glmjax
from benchmarks.fine_tuning import STEPS
from benchmarks.harness import Case, Work, compiled_bytes
from benchmarks.seq2seq_original import collated, original_dataset
from glmjax import seq2seq
from glmjax.host.cuts import CutWarning
from glmjax.host.tokenizers import Tokenizer
from glmjax.interop import to_torch

SHAPES = {"small": [(32, 128)], "usual": [(256, 512)], "large": [(1024, 768)]}
TARGET = 50
ROWS_JOINED = 4
"""A packed row is as wide as this many padded ones."""


class _Letters(Tokenizer):
    """Gives each letter a token."""

    name = digest = "letters"

    @functools.cached_property
    def pieces(self) -> list[str]:
        return list(map(chr, range(128)))

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [list(text.replace(" ", "").encode()) for text in texts]

    def _decode(self, ids: list[int]) -> str:
        return bytes(ids).decode()


def _write_texts(file: Path, count: int, limit: int) -> None:
    """Write lines that average 70% of `limit`, with 1.2 tokens a word, as English has. One in ten is too long."""
    rng, words = np.random.default_rng(limit), ["a", "b", "c", "d", "ef"]
    sizes = rng.gamma(9, limit * 0.7 / 9 / 1.2, count).astype(int) + 1
    file.write_text("".join(" ".join(rng.choice(words, size)) + "\n" for size in sizes), encoding="utf-8")


def _cases(name: str, count: int, **options: object) -> Iterator[Case]:
    tokenizer = _Letters()
    config = seq2seq.preset(name, tokenizer=tokenizer, **options)
    hidden, width = config.replace(mask_pad_token=True), config.width
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=CutWarning):
        _write_texts(
            Path(folder, "train.txt" if name == "blank" else "train.source"), count * STEPS, config.src_seq_length
        )
        if name != "blank":
            _write_texts(Path(folder, "train.target"), count * STEPS, config.tgt_seq_length)
        examples = seq2seq.load(folder, config, tokenizer)
        dataset = original_dataset(config, name, folder, lambda text: tokenizer.encode([text])[0])
        loader = glmjax.Loader(examples, config, count)
        packed = glmjax.Loader(examples, hidden, count // ROWS_JOINED, pack=width * ROWS_JOINED)

    def original(step: int) -> object:
        return collated(dataset, range(step % STEPS * count, (step % STEPS + 1) * count))

    for step in range(STEPS):
        original(step)  # tokenizes every text
    recipe, shape, peer = f"seq2seq {name}", f"{count}×{width}", {"original": original}
    batches = [(examples.take(np.arange(count) + count * step), np.uint32([0, step])) for step in range(STEPS)]
    on_device, compiled = jax.device_put(batches), jax.jit(glmjax.collate)

    def jitted(config: seq2seq.Config | seq2seq.InfillConfig) -> Work:
        return lambda n: compiled(config, *on_device[n % STEPS])

    def eager(n: int) -> glmjax.Batch | glmjax.Seq2SeqBatch:
        return glmjax.collate(config, *batches[n % STEPS])

    def memory() -> int:
        return compiled_bytes(glmjax.collate, config, *on_device[0])

    target = TARGET if (count, width) in SHAPES["usual"] else None
    yield Case(recipe, "jitted", shape, jitted(config), peer, target=target, memory=memory)
    yield Case(recipe, "jitted, padding hidden", shape, jitted(hidden), peer, target=target)
    yield Case(recipe, "eager", shape, eager, peer, memory=memory)
    yield Case(recipe, "loader", shape, lambda n: glmjax.collate(config, *loader[n]), peer)
    yield Case(recipe, "exported", shape, lambda n: to_torch(eager(n), "glm-seq2seq", trim=False), peer)
    alone, joined = (glmjax.collate(hidden, *each[0]) for each in (loader, packed))
    real = [int(each.lengths.sum()) / each.tokens.size for each in (joined, alone)]
    yield Case(
        recipe,
        f"packed loader ({real[0]:.0%} real tokens, padded {real[1]:.0%})",
        shape,
        lambda n: glmjax.collate(hidden, *packed[n]),
        peer,
        peer_batches={"original": count / int((joined.extras["examples"] >= 0).sum())},
    )


def cases(size: str) -> Iterator[Case]:
    """Yield summaries and infilling through each interface. The original's rows are as wide as ours."""
    for count, width in SHAPES[size]:
        yield from _cases("cnn_dm", count, src_seq_length=width * 3 // 4, tgt_seq_length=width // 4)
        text = -(-width * 2 // 3)
        yield from _cases("blank", count, src_seq_length=text, blank_maskratio=(width + 0.5) / text - 1)
