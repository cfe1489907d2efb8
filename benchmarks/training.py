"""The example model's training step: the share that collation takes, and what packing gains."""

import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import glmjax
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


def _stepper(config: Any, vocab_size: int, positions: int, inputs: Callable[[int], Any]) -> Work:
    params = tiny_glm.init(jax.random.key(0), vocab_size, positions)
    state = train.OPTIMIZER.init(params)
    return lambda call: float(train.step(params, state, config, *inputs(call))[2])


def _share(rows: int, length: int) -> Case:
    """Collation alone, dispatch included, beside the whole step. 100× is a share of 1%."""
    tokenizer = glmjax.load_tokenizer()
    texts = [json.loads(line)["text"] for line in sample_text().read_text(encoding="utf-8").splitlines()]
    config = glm.preset(train.PRESET, tokenizer=tokenizer, seq_length=length)
    loader = glmjax.Loader(glmjax.Corpus.from_lists(tokenizer.encode(texts)), config, rows)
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
