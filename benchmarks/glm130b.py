"""GLM-130B's text rows beside a plain loop that builds one row at a time.

The loop is written for this benchmark. It gets the loader's rows, draws with Python's `random`, and joins NumPy
slices into the six columns that the trainer reads. Like glmjax it fills every slot and writes no square mask, but it
shortens no sample and always draws a whole quota of spans.
"""

import functools
import itertools
import random
from collections.abc import Iterator

import jax
import numpy as np

import glmjax
from benchmarks.harness import Case, compiled_bytes
from glmjax import glm
from glmjax.glm import glm130b
from glmjax.interop import to_numpy

SHAPES = {"small": (32, 256), "usual": (64, 2048), "large": (1024, 2048)}
STEPS = 8
DOCUMENT = 1000
"""The mean length of a document."""
Sample = tuple[np.ndarray, np.ndarray, np.ndarray, int]
"""A sample's tokens, targets, positions and separator."""


def mask_sample(config: glm130b.Config, text: np.ndarray, rng: random.Random) -> Sample:
    """Fill one slot from the start of `text`."""
    weights, lengths = list(itertools.accumulate(config.span_length_weights)), []
    while sum(lengths) < max(int(config.mask_ratio * (config.slot - 2 * len(lengths))), 1):
        lengths += rng.choices(range(1, len(weights) + 1), cum_weights=weights)
    rng.shuffle(lengths)
    size = config.slot - 2 * len(lengths)
    shifts = sorted(rng.randint(0, max(size - sum(lengths) - len(lengths) + 1, 0)) for _ in lengths)
    part_a, blocks, stop, blanked = [], [], 0, 0
    for number, (shift, length) in enumerate(zip(shifts, lengths, strict=True)):
        start = shift + blanked + number
        part_a += [text[stop:start], [config.mask_id]]
        blocks.append((text[start : start + length], start - blanked + number))
        stop, blanked = start + length, blanked + length
    shown = np.concatenate([*part_a, text[stop:size]])
    rng.shuffle(blocks)
    tokens, targets, positions = [shown], [shown], [np.arange(len(shown))]
    for span, blank in blocks:
        tokens += [[config.sop_id], span]
        targets += [span, [config.eop_id]]
        positions.append(np.full(len(span) + 1, blank))
    return np.concatenate(tokens), np.concatenate(targets), np.concatenate(positions), len(shown)


def gmask_sample(config: glm130b.Config, text: np.ndarray, rng: random.Random) -> Sample:
    """Fill a whole row."""
    prefix = len(text) - rng.randint(int(config.min_gmask_ratio * len(text)), len(text))
    tokens = np.concatenate([text[:prefix], [config.gmask_id, config.sop_id], text[prefix:-1]])
    targets = np.concatenate([text[:prefix], [config.gmask_id], text[prefix:]])
    return tokens, targets, np.arange(len(tokens)), prefix + 1


def row_by_row(config: glm130b.Config, texts: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Build each row on its own, and stack them."""
    rng, rows = random.Random(seed), []
    for text in texts:
        if generates := rng.random() < config.gpt_prob:
            samples = [gmask_sample(config, text, rng)]
        else:
            samples = [mask_sample(config, text[slot * config.slot :], rng) for slot in range(config.samples)]
        tokens, targets, positions, separators = zip(*samples, strict=True)
        mask = np.zeros((2, config.samples), np.int64)
        mask[:, : len(samples)] = separators, list(map(len, tokens))
        scored = [np.arange(len(each)) >= separator for each, separator in zip(tokens, separators, strict=True)]
        columns = (np.concatenate(column, dtype=np.int64) for column in (tokens, targets, scored, positions))
        rows.append((*columns, mask, [int(generates)]))
    names = ("text", "target", "loss_mask", "position_id", "attention_mask", "task_type")
    return dict(zip(names, map(np.stack, zip(*rows, strict=True)), strict=True))


def cases(size: str) -> Iterator[Case]:
    """Yield the published mixture through each interface."""
    (count, width), rng = SHAPES[size], np.random.default_rng(0)
    sizes = rng.geometric(1 / DOCUMENT, 2 * STEPS * count * width // DOCUMENT + 50)
    corpus = glmjax.Corpus.from_lists([rng.integers(20000, 150000, size) for size in sizes])
    config = glm.preset("130B", seq_length=width)
    loader = glmjax.Loader(corpus, config, batch_size=count)
    steps = [loader[step] for step in range(STEPS)]
    on_device, step = jax.device_put(steps), jax.jit(functools.partial(glmjax.collate, config))
    case = functools.partial(
        Case,
        "GLM-130B",
        shape=f"{count}×{width}",
        peers={"row by row": lambda n: row_by_row(config, steps[n % STEPS][0].tokens, n)},
        target=100,
        memory=lambda: compiled_bytes(step, *on_device[0]),
    )
    yield case("jitted", ours=lambda n: step(*on_device[n % STEPS]))
    yield case("eager", ours=lambda n: glmjax.collate(config, *steps[n % STEPS]))
    yield case("loader", ours=lambda n: glmjax.collate(config, *loader[n]))
    yield case("export", ours=lambda n: to_numpy(glmjax.collate(config, *steps[n % STEPS]), "glm-130b"))
