"""The example model's training step: the share that collation takes, and what full rows and packing gain."""

import dataclasses
import functools
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

import glmjax
from benchmarks import glm_original
from benchmarks.harness import Case, Work, reference_file
from examples import tiny_glm, train
from glmjax import chatglm, glm
from glmjax.core.recipe import recipe_of
from glmjax.host.sample import sample_text

SHARES = {"small": (train.BATCH_SIZE, train.SEQ_LENGTH), "usual": (4, 512)}
"""The demo's shape, and the published length."""
PACKINGS = {"small": [(64, 64, 256), (64, 64, 512)], "usual": [(128, 256, 512)]}
"""The limits of the prompt and of the answer, and the length of a packed row."""
PACKED_SLOTS = 1024
MODEL_WIDTH, COUNTED_STEPS, TIMED_WIDTHS = 256, 256, 3
"""For full rows: the model, the batches whose real tokens are counted, and the original's widths that are timed."""


def _stepper(config: Any, vocab_size: int, positions: int, inputs: Callable[[int], Any], **model: int) -> Work:
    params = tiny_glm.init(jax.random.key(0), vocab_size, positions, **model)
    state = train.OPTIMIZER.init(params)
    return lambda call: float(train.step(params, state, config, *inputs(call))[2])


def _corpus(path: Path) -> glmjax.Corpus:
    """Read text with the built-in tokenizer, as the example does."""
    tokenizer = glmjax.load_tokenizer()
    with path.open(encoding="utf-8") as lines:
        ids = tokenizer.encode([json.loads(line)["text"] for line in lines])
    return glmjax.Corpus.from_lists(ids, tokenizer=tokenizer)


def _share(rows: int, length: int) -> Case:
    """Collation alone, dispatch included, beside the whole step. 100× is a share of 1%."""
    tokenizer = glmjax.load_tokenizer()
    config = glm.preset(train.PRESET, tokenizer=tokenizer, seq_length=length)
    loader = glmjax.Loader(_corpus(sample_text()), config, rows)
    steps = jax.device_put([loader[step] for step in range(8)])
    step = _stepper(config, config.vocab_size, config.max_position_embeddings, lambda call: steps[call % 8])
    return Case(
        "collation in the example's step",
        "jitted",
        f"{rows}×{length}",
        ours=lambda call: glmjax.collate(config, *steps[call % 8]),
        peers={"the whole step": step},
        target=100,
    )


def _real_tokens_and_step(corpus: glmjax.Corpus, config: glm.Config, rows: int) -> tuple[float, Work]:
    """Return the mean tokens of a batch that are not padding, and the step. Its time depends on the shape alone."""
    loader = glmjax.Loader(corpus, config, rows)
    real = np.mean([glmjax.collate(config, *loader[step]).lengths.sum() for step in range(COUNTED_STEPS)])
    sizes = config.vocab_size, config.max_position_embeddings
    return float(real), _stepper(config, *sizes, loader.__getitem__, dim=MODEL_WIDTH)


@jax.jit
def _step_on_batch(params: tiny_glm.Params, state: optax.OptState, batch: glmjax.Batch) -> Any:
    """The example's step, for a batch that is already built."""
    loss, gradients = jax.value_and_grad(tiny_glm.loss)(params, batch)
    updates, state = train.OPTIMIZER.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss


def _originals_batches(corpus: glmjax.Corpus, config: glm.Config, rows: int) -> list[glmjax.Batch]:
    """Give the loader's rows to the original's collator, which pads each batch to its longest row."""
    warnings.filterwarnings("ignore", "Creating a tensor from a list")
    loader, collate, batches = glmjax.Loader(corpus, config, rows), glm_original.collator(config, repaired=True), []
    template = jax.device_get(glmjax.collate(config, *loader[0]))
    for step in range(COUNTED_STEPS):
        text = loader[step][0]
        samples = [
            {"text": ids[:length].astype(np.int64), "loss_mask": (ids[:length] != config.ids.ENC).astype(np.int64)}
            for ids, length in zip(text.tokens, text.lengths, strict=True)
        ]
        theirs = {name: np.asarray(column, np.int32) for name, column in collate(samples).items() if name != "mode"}
        width = theirs["text"].shape[1]
        stop = np.maximum(np.arange(1, width + 1, dtype=np.int32), theirs["attention_mask"][:, None])
        padding = (theirs["position_id"][:, 1, ::-1] > 0).argmax(1)  # a row ends in Part B, where blocks count from 1
        columns = {"tokens": theirs["text"], "targets": theirs["target"], "positions": theirs["position_id"]}
        columns |= {"weights": theirs["loss_mask"].astype(np.float32), "lengths": width - padding}
        batches.append(dataclasses.replace(template, **columns, mask=glmjax.Mask(0 * stop, stop, width), extras={}))
    return batches


def _originals_real_tokens_and_steps(corpus: glmjax.Corpus, config: glm.Config, rows: int) -> tuple[str, float, Work]:
    """Return a name, the real tokens of one call, and a call that steps on the original's batches of a few widths.

    Each width would compile anew. So the batches are sorted by width into equal groups, and each group's time is
    that of its batch nearest to the group's mean width. The original's own collation is not timed.
    """
    batches = _originals_batches(corpus, config, rows)
    widths, real = np.array([batch.tokens.shape[1] for batch in batches]), np.mean([b.lengths.sum() for b in batches])
    groups = np.array_split(np.sort(widths), TIMED_WIDTHS)
    timed = jax.device_put([batches[np.abs(widths - group.mean()).argmin()] for group in groups])
    params = tiny_glm.init(jax.random.key(0), config.vocab_size, config.max_position_embeddings, MODEL_WIDTH)
    state = train.OPTIMIZER.init(params)
    name = (
        f"the original's batches ({widths.mean():.0f} wide on average, {real / rows / widths.mean():.0%} full, "
        f"timed at {', '.join(str(batch.tokens.shape[1]) for batch in timed)})"
    )
    return name, float(real * len(timed)), lambda _: [float(_step_on_batch(params, state, each)[2]) for each in timed]


def _full_rows(rows: int, length: int) -> Case:
    """The ratios are those of real tokens a second. No side's compile time counts."""
    path = reference_file("corpus/zh.jsonl") or sample_text()
    corpus = _corpus(path)
    default = glm.preset(train.PRESET, corpus=corpus, seq_length=length)
    real, ours = _real_tokens_and_step(corpus, default.replace(full_rows=True), rows)
    fewer, padded = _real_tokens_and_step(corpus, default, rows)
    width = glmjax.collate(default, *glmjax.Loader(corpus, default, rows)[0]).tokens.shape[1]
    others = [
        (f"default rows ({width} wide, {fewer / rows / width:.0%} full)", fewer, padded),
        _originals_real_tokens_and_steps(corpus, default, rows),
    ]
    return Case(
        f"real tokens a second in the example's step, {MODEL_WIDTH} wide, {train.PRESET} on {path.name}",
        "full rows",
        f"{real:,.0f} real tokens in {rows}×{length}",
        ours=ours,
        peers={name: work for name, _, work in others},
        peer_batches={name: tokens / real for name, tokens, _ in others},
        target=1.25,
    )


@functools.cache
def _advertisements() -> tuple[str, list[list[int]], list[list[int]]]:
    """Return AdvertiseGen's prompts and answers, or else random ones of about their lengths."""
    data, model = reference_file("chatglm/adgen_dev_400.jsonl"), reference_file("chatglm/ice_text.model")
    if data is None or model is None:
        random = np.random.default_rng(0)
        prompts, answers = (
            [random.integers(3000, size=n).tolist() for n in random.integers(*span, 400)]
            for span in ((20, 50), (40, 90))
        )
        return "generated pairs", prompts, answers
    examples = chatglm.load(data, chatglm.preset("v1", max_source_length=512, max_target_length=512), model)
    pairs = examples.take(np.arange(len(examples)))
    sides = ((pairs.prompts, pairs.prompt_lengths), (pairs.answers, pairs.answer_lengths))
    # Only the ids in use are kept: with all 130,528 the tiny model would be nothing but its output layer.
    used = np.union1d(pairs.prompts, pairs.answers)
    prompts, answers = (
        [np.searchsorted(used, row[:n]).tolist() for row, n in zip(*side, strict=True)] for side in sides
    )
    return "AdvertiseGen", prompts, answers


def _packing(source: int, target: int, length: int) -> Case:
    """The same examples packed and padded, so the ratio of times is that of real tokens a second."""
    name, prompts, answers = _advertisements()
    first = max(map(max, prompts + answers)) + 1
    ids = {"pad_id": first, "gmask_id": first + 1, "sop_id": first + 2, "eos_id": first + 3}
    config = chatglm.preset("v1", max_source_length=source, max_target_length=target, **ids)
    pairs = glmjax.Pairs.from_lists(prompts, answers)
    packed = glmjax.pack(config, pairs, length)
    # The rows must stand for the whole set: of many draws, take that nearest to its examples and tokens a row.
    members = packed.examples.index
    lengths = np.where(members < 0, 0, recipe_of(config).packed_lengths(pairs)[0][members])
    per_row = np.stack([(members >= 0).sum(1), lengths.sum(1)], axis=1)
    draws = np.argsort(np.random.default_rng(0).random((1000, len(packed))))[:, : PACKED_SLOTS // length]
    chosen = draws[np.abs(per_row[draws].mean(1) / per_row.mean(0) - 1).sum(1).argmin()]
    packed, real = packed[chosen], lengths[chosen].sum()
    padded = pairs[packed.examples.index[packed.examples.index >= 0]]
    return Case(
        f"example's step on {name}, limits {source}+{target}",
        "packed",
        f"{real} real tokens in {len(packed)}×{length}",
        ours=_stepper(config, first + 4, length, lambda _: (packed, None)),
        peers={
            f"padded to {len(padded)}×{config.width}": _stepper(config, first + 4, length, lambda _: (padded, None))
        },
    )


def cases(size: str) -> Iterator[Case]:
    if size in SHARES:
        yield _share(*SHARES[size])
        yield from (_packing(*packing) for packing in PACKINGS[size])
    if size == "large":
        yield _full_rows(train.BATCH_SIZE, 512)
