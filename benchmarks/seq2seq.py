"""Sequence-to-sequence and infilling rows beside GLM's own data sets and collator. Neither side tokenizes."""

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
from glmjax.interop import to_torch

SHAPES = {"small": [(32, 128)], "usual": [(256, 512)], "large": [(1024, 768)]}
TARGET = 50


def _texts(count: int, limit: int, seed: int) -> str:
    """Return lines of words that average about 70% of `limit` in the built-in tokenizer. One in ten is too long."""
    words = glmjax.sample_text().read_text().split()
    tokenized = zip(words, glmjax.load_tokenizer().encode([f" {word}" for word in words]), strict=True)
    short = {word: len(ids) for word, ids in tokenized if word.isascii() and word.isalpha() and len(ids) <= 2}
    rng, mean = np.random.default_rng(seed), np.mean(list(short.values()))
    sizes = rng.gamma(9, limit * 0.7 / 9 / mean, count).astype(int) + 2
    return "".join(" ".join(rng.choice(list(short), size)) + "\n" for size in sizes)


def _cases(name: str, config: seq2seq.Config | seq2seq.InfillConfig, count: int) -> Iterator[Case]:
    tokenizer, total = glmjax.load_tokenizer(), count * STEPS
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=CutWarning):
        Path(folder, "train.txt" if name == "blank" else "train.source").write_text(
            _texts(total, config.src_seq_length, 0)
        )
        if name != "blank":
            Path(folder, "train.target").write_text(_texts(total, config.tgt_seq_length, 1))
        examples = seq2seq.load(folder, config, tokenizer)
        dataset = original_dataset(config, name, folder, lambda text: tokenizer.encode([text])[0])
        hidden = config.replace(mask_pad_token=True)
        loader, packed = (
            glmjax.Loader(examples, config, count),
            glmjax.Loader(examples, hidden, count, pack=config.width),
        )

    def original(step: int) -> object:
        return collated(dataset, range(step % STEPS * count, (step % STEPS + 1) * count))

    for step in range(STEPS):
        original(step)  # tokenizes every text
    recipe, shape, peer = f"seq2seq {name}", f"{count}×{config.width}", {"original": original}
    batches = [(examples.take(np.arange(count) + count * step), np.uint32([0, step])) for step in range(STEPS)]
    on_device, step_ = jax.device_put(batches), jax.jit(glmjax.collate)

    def jitted(config: seq2seq.Config | seq2seq.InfillConfig) -> Work:
        return lambda n: step_(config, *on_device[n % STEPS])

    def eager(n: int) -> glmjax.Batch | glmjax.Seq2SeqBatch:
        return glmjax.collate(config, *batches[n % STEPS])

    def memory() -> int:
        return compiled_bytes(glmjax.collate, config, *on_device[0])

    target = TARGET if (count, config.width) in SHAPES["usual"] else None
    yield Case(recipe, "jitted", shape, jitted(config), peer, target=target, memory=memory)
    yield Case(recipe, "jitted, padding hidden", shape, jitted(hidden), peer, target=target)
    yield Case(recipe, "eager", shape, eager, peer, memory=memory)
    yield Case(recipe, "loader", shape, lambda n: glmjax.collate(config, *loader[n]), peer)
    yield Case(recipe, "exported", shape, lambda n: to_torch(eager(n), "glm-seq2seq", trim=False), peer)
    padded, full = (int(glmjax.collate(hidden, *each[0]).lengths.mean()) for each in (loader, packed))
    worth = float((packed[0][0].examples.index >= 0).sum()) / count
    interface = f"packed loader ({full} real tokens a row, padded {padded})"
    yield Case(
        recipe,
        interface,
        shape,
        lambda n: glmjax.collate(hidden, *packed[n]),
        peer,
        peer_batches={"original": 1 / worth},
    )


def cases(size: str) -> Iterator[Case]:
    """Yield summaries and infilling through each interface. The original's rows are as wide as ours."""
    tokenizer = glmjax.load_tokenizer()
    for count, width in SHAPES[size]:
        lengths = {"src_seq_length": width * 3 // 4, "tgt_seq_length": width // 4}
        yield from _cases("cnn_dm", seq2seq.preset("cnn_dm", tokenizer=tokenizer, **lengths), count)
        infill = seq2seq.preset("blank", tokenizer=tokenizer, src_seq_length=-(-width * 2 // 3), blank_maskratio=0.5)
        yield from _cases("blank", infill.replace(blank_maskratio=(width + 0.5) / infill.src_seq_length - 1), count)
