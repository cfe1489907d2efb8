"""The drop-in `collate_fn` beside GLM's collator, and each recipe through the torch and Ascend exports."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import glmjax
from benchmarks import causal as causal_peers
from benchmarks import chatglm as chatglm_peers
from benchmarks import glm_original
from benchmarks.fine_tuning import STEPS, random_pairs
from benchmarks.harness import Case, Work
from glmjax import causal, chatglm, cpm2, denoise, glm
from glmjax.interop import collate_fn, to_numpy, to_torch

ROWS = {"small": 32, "usual": 256, "large": 2560}
CAUSAL_SHAPES = {"small": (2, 1024), "usual": (16, 1024), "large": (8, 4096)}
DROP_IN_TARGETS = {"small": 25, "usual": 40}


def exports(
    recipe: str, shape: str, trainer: str, config: Any, rows: list[Any], peers: dict[str, Work]
) -> Iterator[Case]:
    """Time each export from NumPy rows beside the peers, and from a finished batch beside filling its arrays."""
    key = np.zeros(2, np.uint32)
    batches: list[Any] = []

    def built(call: int) -> Any:
        return glmjax.collate(config, rows[call % len(rows)], key + np.uint32(call))

    def finished(call: int) -> Any:
        if not batches:
            batches.extend(jax.block_until_ready(built(step)) for step in range(len(rows)))
        return batches[call % len(rows)]

    routes = {
        "torch": lambda batch: to_torch(batch, trainer),
        "ascend": lambda batch: tuple(to_numpy(batch, trainer).values()),
    }
    for name, route in routes.items():
        if peers:
            yield Case(recipe, f"{name} {trainer}", shape, lambda n, route=route: route(built(n)), peers)
        yield Case(recipe, f"{name} {trainer}, export alone", shape, lambda n, route=route: route(finished(n)), {})


def _glm(size: str) -> Iterator[Case]:
    count = ROWS[size]
    for name, recipe in (("base", "glm spans"), ("large_chinese", "glm large_chinese")):
        config = glm.preset(name, sentence_ends=glm_original.SENTENCE_ENDS)
        samples = [glm_original.samples(config, count, seed) for seed in range(4)]
        sides = {
            "ours": collate_fn(config, rank=0),
            "original": glm_original.collator(config),
            "repaired": glm_original.collator(config, repaired=True),
        }
        peers = {side: lambda n, build=build, samples=samples: build(samples[n % 4]) for side, build in sides.items()}
        target = DROP_IN_TARGETS.get(size) if name == "base" else None
        yield Case(recipe, "collate_fn", f"{count}×512", peers.pop("ours"), peers, target=target)
        rows = [glmjax.Rows.from_lists([sample["text"] for sample in each], 512) for each in samples]
        yield from exports(recipe, f"{count}×512", "glm", config, rows, {"original": peers["original"]})


def _chatglm(size: str) -> Iterator[Case]:
    for count, width in [(ROWS[size], 128), *[(16, 1024)] * (size == "usual")]:
        lists = [random_pairs(count, width // 2, width // 2, seed) for seed in range(STEPS)]
        rows = [glmjax.Pairs.from_lists(*pair, 2 * width) for pair in lists]
        for version, other in (("v1", "chatglm-hf"), ("v2", "hf")):
            lengths = {"max_source_length": width // 2, "max_target_length": width // 2 - (version != "v1")}
            config, recipe, shape = chatglm.preset(version, **lengths), f"chatglm {version}", f"{count}×{width}"
            peers = {"mindformers": chatglm_peers.original(config, lists)}
            yield from exports(recipe, shape, "mindformers", config, rows, peers)
            yield from exports(recipe, shape, other, config, rows, {})


def _causal(size: str) -> Iterator[Case]:
    count, width = CAUSAL_SHAPES[size]
    ids = [causal_peers.random_ids(count, width, 200, seed) for seed in range(STEPS)]
    config, rows, shape = causal.preset("pangu"), list(map(glmjax.Rows.from_array, ids)), f"{count}×{width}"
    yield from exports("pangu", shape, "pangu", config, rows, {"mindformers": causal_peers.pangu(ids)})
    yield from exports("megatron", shape, "megatron", config, rows, {"megatron-core": causal_peers.megatron(ids)})
    yield from exports("pangu", shape, "hf", config, rows, {})


def _cpm2(size: str) -> Iterator[Case]:
    count = min(ROWS[size], 1024)
    rows = [glmjax.Pairs.from_lists(*random_pairs(count, 128, 32, seed), 512) for seed in range(STEPS)]
    plain = cpm2.preset("lcsts", max_enc_len=160, max_dec_len=40, vocab_size=60000)
    prompted = plain.replace(prompt_len=10, mask_prompt2token=True)
    yield from exports("cpm2 lcsts", f"{count}×160", "cpm2", plain, rows, {})
    yield from exports("cpm2 lcsts, prompt flags", f"{count}×160", "cpm2", prompted, rows, {})
    yield from exports("cpm2 lcsts", f"{count}×160", "hf", plain, rows, {})


def _denoise(size: str) -> Iterator[Case]:
    count, rng = min(ROWS[size], 1024), np.random.default_rng(0)
    config = denoise.preset("t5")
    rows = [glmjax.Rows.from_array(rng.integers(10, 32000, (count, config.row_length))) for _ in range(STEPS)]
    yield from exports("t5", f"{count}×512", "hf", config, rows, {})


def cases(size: str) -> Iterator[Case]:
    """Yield the drop-in, and every recipe through both exports."""
    for family in (_glm, _chatglm, _causal, _cpm2, _denoise):
        yield from family(size)
