"""A preference batch from the loader to torch tensors, beside TRL's DPO collator on the same pairs."""

from collections.abc import Iterator

import numpy as np

import glmjax
from benchmarks.harness import Case, Work, unequal
from benchmarks.padding_free import STEPS, steps_of, writing
from benchmarks.preferences import COUNTS, LENGTH, PAIRS, ROWS, pairs
from glmjax import chat
from glmjax.interop import to_numpy

TARGET = 10


def trl_collator(loader: glmjax.Loader) -> Work:
    """Return TRL's work on a step's pairs, in batches of its default size. They are lists, as its data set gives."""
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    def batches(step: int) -> list[list[dict[str, list[int]]]]:
        columns = to_numpy(glmjax.collate(loader.config, *loader[step]), "hf")
        edges, features = columns["cu_seq_lens_q"][1:-1], []
        tokens, answers = (np.split(columns[name][0], edges) for name in ("input_ids", "answers"))
        for chosen, rejected, numbers in zip(tokens[::2], tokens[1::2], answers[::2], strict=True):
            prompt = np.count_nonzero(numbers < 0) + 1
            parts = {"prompt_ids": chosen[:prompt], "chosen_ids": chosen[prompt:], "rejected_ids": rejected[prompt:]}
            features.append({name: ids.tolist() for name, ids in parts.items()})
        return [features[start : start + PAIRS] for start in range(0, len(features), PAIRS)]

    steps, collator = [batches(step) for step in range(STEPS)], DataCollatorForPreference(0)
    return lambda step: [collator(features) for features in steps[step % STEPS]]


def cases(size: str) -> Iterator[Case]:
    """Yield the default form, which repeats each prompt as TRL does, and then the square mask, which shares it."""
    config, rows = chat.preset("preference", seq_length=LENGTH), {"small": 2, "usual": ROWS, "large": 4 * ROWS}[size]
    name, examples = pairs(COUNTS[size], config)
    loader = glmjax.Loader(examples, config, batch_size=rows, pack=LENGTH)
    peers, shape = {"TRL's collator": trl_collator(loader)}, f"{rows}×{LENGTH}, {name} pairs"
    target = TARGET if size == "usual" else None
    ours, floor = steps_of(loader), writing(loader)
    yield Case("chat pairs", "loader to padding-free torch", shape, ours, peers, floor, STEPS, target)
    if size == "small":
        square = {"packing": "square", "mask_dtype": "bfloat16"}
        ours, floor, peers = steps_of(loader, **square), writing(loader, **square), unequal(peers, "no square mask")
        yield Case("chat pairs", "loader to torch, square mask", shape, ours, peers, floor, STEPS)
