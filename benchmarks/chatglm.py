"""ChatGLM rows beside MindFormers' KeyWordGenDataset. Both sides start from ids; neither tokenizes."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

import glmjax
from benchmarks.fine_tuning import BOOL, COMPACT, STEPS, dense, device_cases, export_case, mindformers, random_pairs
from benchmarks.harness import Case, Work, unequal
from glmjax import chatglm
from glmjax.host.ragged import Ragged

SHAPES = {"small": [(32, 128)], "usual": [(256, 128), (16, 1024)], "large": [(2560, 128)]}


def original(config: chatglm.Config, batches: list[tuple[list, list]]) -> Work:
    """Return the original's work for a batch: its row function on each pair, then batching and the cast."""
    dataset = mindformers("keyword_gen_dataset").KeyWordGenDataset
    markers = [config.gmask_id, config.sop_id]

    def encode(text: list[int], add_special_tokens: bool, max_length: int | None = None) -> list[int]:
        kept = text if max_length is None else text[: max_length - 3 + (not add_special_tokens)]
        return markers + kept if add_special_tokens else kept

    dataset.tokenizer = SimpleNamespace(
        encode=encode,
        build_prompt=lambda prompt, _: prompt,
        build_inputs_with_special_tokens=lambda prompt, answer: [*prompt, *markers, *answer, config.eos_id],
        bos_token_id=config.sop_id,
        eos_token_id=config.eos_id,
        pad_token_id=config.pad_id,
    )
    dataset.max_source_length, dataset.max_target_length = config.max_source_length, config.max_target_length
    dataset.max_seq_length, dataset.ignore_pad_token_for_loss = config.width, True
    row = dataset._train_dataset_function if config.version == 1 else dataset._train_dataset_functionv2
    cells = [[[SimpleNamespace(tolist=lambda ids=ids: ids) for ids in side] for side in batch] for batch in batches]

    def work(step: int) -> Any:
        return [np.array(column, np.int32) for column in zip(*map(row, *cells[step % STEPS]), strict=True)]

    return work


def _cases(version: str, count: int, width: int) -> Iterator[Case]:
    config = chatglm.preset(version, max_source_length=width // 2, max_target_length=width // 2 - (version != "v1"))
    lists = [random_pairs(count, width // 2, width // 2, seed) for seed in range(STEPS)]
    examples = Ragged.join([glmjax.Pairs.joined(*pair) for pair in lists], config.limits, None)
    batches = [examples.take(np.arange(count) + count * step) for step in range(STEPS)]
    recipe, shape, peer = f"chatglm {version}", f"{count}×{width}", {"mindformers": original(config, lists)}
    yield export_case(recipe, shape, config, batches, "mindformers", peer)
    others = unequal(peer, COMPACT) if version == "v1" else peer  # the later versions' trainer makes its own mask
    headline = version == "v1" and (count, width) in SHAPES["usual"]
    yield from device_cases(recipe, shape, config, batches, others, 100 if headline else None)
    yield Case(
        recipe, "lists", shape, lambda n: glmjax.collate(config, glmjax.Pairs.from_lists(*lists[n % STEPS])), others
    )
    loader = glmjax.Loader(examples, config, batch_size=count)
    yield Case(recipe, "loader", shape, lambda n: glmjax.collate(config, *loader[n]), others)
    if version == "v1":
        step = jax.jit(lambda rows: dense(config, rows))
        yield Case(recipe, "dense bool", shape, lambda n: step(batches[n % STEPS]), unequal(peer, BOOL))


def cases(size: str) -> Iterator[Case]:
    """Yield versions 1 and 2 through each interface."""
    for count, width in SHAPES[size]:
        for version in ("v1", "v2"):
            yield from _cases(version, count, width)
