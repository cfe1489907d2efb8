"""The denoisers beside LLM Foundry's NumPy collator for T5 and UL2, and beside NumPy baselines written here."""

import functools
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import jax
import numpy as np

import glmjax
from benchmarks import peers
from benchmarks.harness import Case, Work, compiled_bytes
from glmjax import denoise

SHAPES = {"small": (8, 128), "usual": (256, 512), "large": (32, 4096)}
STEPS = 8
DOCUMENT = 400
"""The mean length of a document."""


@functools.cache
def foundry() -> ModuleType:
    """Load LLM Foundry's denoising module without its trainer."""
    absent = ("composer.core.data_spec", "omegaconf", "transformers", "llmfoundry.models")
    modules = {name: MagicMock() for name in (*absent, "llmfoundry.data.packing", "llmfoundry.data.text_data")}
    return peers.load("llm-foundry", "llmfoundry/data/denoising.py", modules)


def foundry_rows(config: denoise.Config, ids: np.ndarray) -> list[dict[str, Any]]:
    """Do the work of LLM Foundry's collator on each row, before it stacks them."""
    tokenizer = SimpleNamespace(eos_token_id=config.eos_id, pad_token_id=config.pad_id, padding_side="right")
    noise, sentinels, whole = foundry().noise_token_sequence, np.array(config.sentinel_ids), [ids.shape[1]]
    # It keeps the closing eos among a decoder-only row's tokens.
    form = config.row_length, config.seq_length + (not config.encoder_decoder), tokenizer, sentinels
    rows = []
    for row, number in zip(ids, np.random.randint(len(config.denoisers), size=len(ids)), strict=True):
        each = config.denoisers[number]
        law = each.noise_density, each.mean_noise_span_length if each.kind == "spans" else None, config.mode_ids(each)
        example = {"input_ids": row, "attention_mask": whole}
        rows.append(noise(example, *law, *form, not config.encoder_decoder, config.encoder_decoder))
    return rows


def vectorised_t5(config: denoise.Config, ids: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return inputs and labels with no loop over the rows, which must all be full."""
    count, length = ids.shape
    noise, spans = map(int, config.denoisers[0].noise(length))
    sizes = np.empty((count, spans, 2), np.int64)
    for side, total in enumerate((length - noise, noise)):
        cuts = rng.random((count, total - 1), np.float32).argpartition(spans - 1)[:, : spans - 1]
        sizes[..., side] = np.diff(np.sort(cuts) + 1, prepend=0, append=total)
    blanked = np.tile([False, True], count * spans).repeat(sizes.ravel()).reshape(ids.shape)
    starts, results = (sizes.reshape(count, -1).cumsum(1).reshape(sizes.shape) - sizes), []
    for side, keep in ((1, ~blanked), (0, blanked)):
        marked, slots = ids.copy(), (np.arange(count)[:, None], starts[..., side])
        marked[slots], keep[slots] = config.sentinel_ids[:spans], True
        results.append(np.pad(marked[keep].reshape(count, -1), ((0, 0), (0, 1)), constant_values=config.eos_id))
        blanked[slots] = side == 1
    return results


def looped_fim(config: denoise.Config, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rearrange each document of each row, as Megatron's forks do, but without tokenizing it again."""
    pre, suf, mid, eos = [config.fim_prefix_id], [config.fim_suffix_id], [config.fim_middle_id], [config.eos_id]
    batch = np.zeros((len(ids), config.seq_length + 2), np.int64)
    for row, out in zip(ids, batch, strict=True):
        parts, start = [], 0
        for stop in [*np.flatnonzero(row == config.eos_id).tolist(), len(row)]:
            text, start = row[start:stop], stop + 1
            if rng.random() < 0.5:
                a, b = sorted(rng.integers(len(text) + 1, size=2).tolist())
                spm = rng.random() < 0.5
                parts += [pre, suf, text[b:], mid, text[:b]] if spm else [pre, text[:a], suf, text[b:], mid, text[a:b]]
            else:
                parts.append(text)
            parts.append(eos)
        joined = np.concatenate(parts)[: len(out)]
        out[: len(joined)] = joined
    return batch


def _interfaces(name: str, shape: str, config: denoise.Config, count: int, target: float | None) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    documents = rng.geometric(1 / DOCUMENT, 2 * STEPS * count * config.row_length // DOCUMENT + 50)
    corpus = glmjax.Corpus.from_lists([rng.integers(2, 32000, size) for size in documents])
    loader = glmjax.Loader(corpus, config, batch_size=count)
    steps = [loader[step] for step in range(STEPS)]
    ids, on_device = [rows.tokens for rows, _ in steps], jax.device_put(steps)

    others: dict[str, Work] = {"LLM Foundry's loop over rows": lambda n: foundry_rows(config, ids[n % STEPS])}
    if name == "fim":
        others = {"NumPy's loop over documents": lambda n: looped_fim(config, ids[n % STEPS], rng)}
    elif name == "t5":
        others["vectorised NumPy"] = lambda n: vectorised_t5(config, ids[n % STEPS], rng)
    stacked = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *on_device)
    step = jax.jit(functools.partial(glmjax.collate, config))
    scan = jax.jit(lambda inputs: jax.lax.scan(lambda _, each: (None, step(*each)), None, inputs)[1])
    case = functools.partial(Case, target=target, memory=lambda: compiled_bytes(step, *on_device[0]))
    yield case(name, "jitted", shape, lambda n: step(*on_device[n % STEPS]), others)
    yield case(name, "eager", shape, lambda n: glmjax.collate(config, *steps[n % STEPS]), others)
    yield case(name, "scan", shape, lambda _: scan(stacked), others, batches=STEPS)
    yield case(name, "loader", shape, lambda n: glmjax.collate(config, *loader[n]), others)


def cases(size: str) -> Iterator[Case]:
    """Yield each preset through each interface. The peers are handed their rows, so only ours pays for loading."""
    count, width = SHAPES[size]
    for name in denoise.PRESETS:
        config = denoise.preset(name, seq_length=width, sentinel_ids=range(33000, 34000))
        yield from _interfaces(name, f"{count}×{width}", config, count, 20 if (name, size) == ("t5", "usual") else None)
