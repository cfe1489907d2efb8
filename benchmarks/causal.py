"""The reset at end of document beside MindFormers' PanGu loader, Megatron's and vectorised NumPy."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import MagicMock

import jax
import numpy as np

import glmjax
from benchmarks import peers
from benchmarks.fine_tuning import BOOL, COMPACT, STEPS, dense, device_cases, export_case, mindformers
from benchmarks.harness import Case, Work, unequal
from glmjax import causal

SHAPES = {"small": (2, 1024), "usual": (16, 1024), "large": (8, 4096)}
EOD = 9


def random_ids(count: int, width: int, document: int, seed: int) -> np.ndarray:
    """Return rows of `width` + 1 ids whose documents average `document` tokens."""
    rng = np.random.default_rng(seed)
    shape = (count, width + 1)
    return np.where(rng.random(shape) < 1 / document, EOD, rng.integers(10, 40000, shape)).astype(np.int32)


def pangu(batches: list[np.ndarray]) -> Work:
    """Return MindFormers' work for a batch, before its casts."""
    build = mindformers("causal_language_model_dataset").get_input_data_batch_slice_map
    return lambda step: build(batches[step % STEPS], EOD, len(batches[0]))


def megatron(batches: list[np.ndarray]) -> Work:
    """Return Megatron's work for a batch: its function on each row, before batching."""
    import torch

    torch.set_num_threads(1)  # as in its DataLoader workers; on a busy machine more threads only slow it

    parts = ("blended_megatron_dataset_config", "indexed_dataset", "megatron_dataset", "object_storage_utils", "utils")
    names = [*(f"datasets.{part}" for part in parts), "tokenizers", "utils"]
    bases = {"BlendedMegatronDatasetConfig": object, "MegatronDataset": object}
    modules = {f"megatron.core.{name}": MagicMock(**bases) for name in names}
    module = peers.load("megatron-core", "megatron/core/datasets/gpt_dataset.py", modules)
    tokens = [torch.from_numpy(ids[:, :-1]).long() for ids in batches]
    return lambda n: [
        module._get_ltor_masks_and_position_ids(row, EOD, True, True, True, True) for row in tokens[n % STEPS]
    ]


def vectorised(ids: np.ndarray, square: bool) -> Any:
    """Return positions, weights and the mask as a NumPy user would write them."""
    index = np.arange(ids.shape[1] - 1, dtype=np.int32)
    starts = np.maximum.accumulate(np.where(np.pad(ids[:, :-2] == EOD, ((0, 0), (1, 0))), index, 0), 1)
    weights = ((ids[:, :-1] != 6) & (ids[:, 1:] != 6)).astype(np.float32)
    return index - starts, weights, (starts[..., None] <= index) & (index <= index[:, None]) if square else starts


def cases(size: str) -> Iterator[Case]:
    """Yield PanGu and Megatron through each interface, and long rows with few and many documents."""
    count, width = SHAPES[size]
    ids = [random_ids(count, width, 200, seed) for seed in range(STEPS)]
    batches, shape, usual = [glmjax.Rows.from_array(each) for each in ids], f"{count}×{width}", size == "usual"
    config, original = causal.preset("pangu"), {"mindformers": pangu(ids)}
    yield export_case("pangu", shape, config, batches, "pangu", original)
    others = unequal(original, COMPACT) | {"NumPy, compact": lambda n: vectorised(ids[n % STEPS], False)}
    yield from device_cases("pangu", shape, config, batches, others, 500 if usual else None)

    documents = [part[:-1] for each in ids for row in each for part in np.split(row, np.flatnonzero(row == EOD) + 1)]
    corpus = glmjax.Corpus.from_lists([document for document in documents if len(document)])
    loader = glmjax.Loader(corpus, config.replace(seq_length=width), batch_size=count)
    yield Case("pangu", "loader", shape, lambda n: glmjax.collate(config, *loader[n]), unequal(original, COMPACT))

    step = jax.jit(lambda rows: dense(config, rows))
    others = unequal(original, BOOL) | {"NumPy": lambda n: vectorised(ids[n % STEPS], True)}
    yield Case("pangu", "dense bool", shape, lambda n: step(batches[n % STEPS]), others, target=50 if usual else None)

    switches = {"reset_position_ids": True, "reset_attention_mask": True, "eod_mask_loss": True}
    all_on, others = causal.preset("megatron", eod_id=EOD, **switches), {"megatron-core": megatron(ids)}
    yield export_case("megatron", shape, all_on, batches, "megatron", others)
    yield from device_cases("megatron", shape, all_on, batches, unequal(others, COMPACT), 500 if usual else None)

    if size == "large":
        for document in (8, 8192):
            long = random_ids(8, 32768, document, 0)
            rows = jax.device_put(glmjax.Rows.from_array(long))
            yield Case(
                "pangu",
                "jitted",
                f"8×32768, documents of {document}",
                lambda _, rows=rows: glmjax.collate(config, rows),
                {"NumPy, compact": lambda _, long=long: vectorised(long, False)},
            )
