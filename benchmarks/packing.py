"""Packing beside Grain's first-fit packer, on AdvertiseGen if it is at hand and else on made-up lengths."""

from collections.abc import Iterator

import numpy as np

import glmjax
from benchmarks.chatglm import original
from benchmarks.fine_tuning import COMPACT, STEPS, device_cases, random_pairs
from benchmarks.harness import Case, Work, reference_file, unequal
from glmjax import chatglm
from glmjax.core.packed import Packed
from glmjax.core.recipe import recipe_of
from glmjax.host.packing import PackedExamples
from glmjax.host.planner import PackingPlan
from glmjax.host.ragged import Ragged

COUNTS = {"small": 400, "usual": 4000, "large": 40000}
LENGTH, ROWS = 512, 64


def advertisements(count: int) -> tuple[str, list[list[int]], list[list[int]]]:
    """Return the data's name and `count` pairs of ids, repeating the file's as needed."""
    path, tokenizer = reference_file("chatglm/adgen_dev_400.jsonl"), reference_file("chatglm/ice_text.model")
    if path is None or tokenizer is None:
        return "made-up", *random_pairs(count, 64, 64)
    examples = chatglm.load(path, chatglm.preset("v1", max_source_length=512, max_target_length=512), tokenizer)
    pairs = examples.take(np.random.default_rng(0).permutation(count) % len(examples))
    prompts = [ids[:length].tolist() for ids, length in zip(pairs.prompts, pairs.prompt_lengths, strict=True)]
    answers = [ids[:length].tolist() for ids, length in zip(pairs.answers, pairs.answer_lengths, strict=True)]
    return "AdvertiseGen", prompts, answers


def first_fit(lengths: np.ndarray) -> Work:
    """Return Grain's work for an epoch of examples that are already laid out: tokens, segments and positions."""
    import grain

    examples = [{"tokens": np.ones(length, np.int32)} for length in lengths]
    source = grain.MapDataset.source(examples).to_iter_dataset(grain.ReadOptions(0, 0))
    packer = grain.experimental.FirstFitPackIterDataset(source, length_struct={"tokens": LENGTH}, num_packing_bins=ROWS)
    return lambda _: sum(1 for _ in packer)


def cases(size: str) -> Iterator[Case]:
    """Yield an epoch's finished rows, then its parts: the plan, `pack`, and the collation of packed rows."""
    name, prompts, answers = advertisements(COUNTS[size])
    config = chatglm.preset("v1")
    examples = Ragged(glmjax.Pairs.joined(prompts, answers), config.limits)
    packed, lengths = PackedExamples(config, examples, LENGTH), recipe_of(config).packed_lengths(examples.examples)
    grain = first_fit(lengths[0])
    fills = f"{packed.fill[0]:.1%} full against {lengths[0].sum() / grain(0) / LENGTH:.1%}"
    shape, others = f"{len(examples)} {name} pairs at {LENGTH}, {fills}", {"Grain first-fit": grain}

    def pack(_: int) -> Packed:
        return glmjax.pack(config, examples, LENGTH)

    yield Case("packing", "finished rows", shape, lambda n: glmjax.collate(config, pack(n)), others, target=10)
    yield Case("packing", "pack", shape, pack, unequal(others, "it also writes segments and positions"))
    lengths_alone = unequal(others, "it packs tokens, ours lengths alone")
    yield Case("packing", "plan", shape, lambda _: PackingPlan.of(lengths, (LENGTH,)), lengths_alone)
    if size == "usual":
        steps = np.random.default_rng(0).permutation(len(packed))[: STEPS * ROWS].reshape(STEPS, ROWS)
        members = [each[each >= 0] for each in map(packed.members, steps)]
        lists = [([prompts[i] for i in each], [answers[i] for i in each]) for each in members]
        shape, others = f"{ROWS}×{LENGTH}", unequal({"mindformers, unpacked": original(config, lists)}, COMPACT)
        yield from device_cases("packed chatglm v1", shape, config, [packed.take(rows) for rows in steps], others)
        loader = glmjax.Loader(examples, config, batch_size=ROWS, pack=LENGTH)
        yield Case("packed chatglm v1", "loader", shape, lambda n: glmjax.collate(config, *loader[n]), others)
