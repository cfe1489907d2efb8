"""Preference pairs: how many positions a model runs beside TRL's padded pairs, and the speed of chat rows.

The pairs are generated, unless GLMJAX_PAIRS names a file of them and GLMJAX_CHAT_MODEL a model's folder.
"""

import os
from collections.abc import Iterator

import numpy as np

import glmjax
from benchmarks.fine_tuning import STEPS, device_cases
from benchmarks.harness import Case
from glmjax import chat
from glmjax.chat.rows import ScoredSpans
from glmjax.host.ragged import Ragged

COUNTS = {"small": 400, "usual": 5000, "large": 50000}
LENGTH, ROWS, PAIRS = 4096, 8, 8
"""The width and the rows of our batches, and the pairs in one of TRL's, which is its default."""
FEWER_POSITIONS = 2.5
_IDS = 60000
_PARTS = ("prompt", "chosen", "rejected")


def generated(count: int, config: chat.Config) -> Ragged[chat.Chats]:
    """Return pairs of log-normal lengths, whose means are about those of LLaMA-Factory's English DPO demo."""
    rng = np.random.default_rng(0)
    prompts, topic = rng.lognormal(5.5, 1.1, 2 * count), rng.lognormal(5.55, 0.55, 2 * count)
    sizes = np.stack([prompts, *(topic * rng.lognormal(0, 0.45, (2, 2 * count)))], 1).astype(int) + 1
    sizes = sizes[config.row_length(sizes[:, 0], sizes[:, 1:].sum(1), 2) <= LENGTH][:count]
    ids = [[rng.integers(10, _IDS, size) for size in pair] for pair in sizes]
    return Ragged.from_rows(chat.Chats.from_groups([pair[0] for pair in ids], [pair[1:] for pair in ids]))


def pairs(count: int, config: chat.Config) -> tuple[str, Ragged[chat.Chats]]:
    """Return the data's name and the examples."""
    if path := os.environ.get("GLMJAX_PAIRS"):
        return os.path.basename(path), chat.load(path, config, os.environ["GLMJAX_CHAT_MODEL"])
    return "generated", generated(count, config)


def trl_positions(examples: Ragged[chat.Chats]) -> int:
    """Count the positions in an epoch of TRL's DPO collator, on shuffled pairs that it does not cut."""
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    collator, order, positions = DataCollatorForPreference(0), np.random.default_rng(0).permutation(len(examples)), 0
    for start in range(0, len(order), PAIRS):
        rows, features = examples.take(order[start : start + PAIRS]), []
        for tokens, prompt, answers in zip(rows.tokens, rows.prompt_lengths, rows.answer_lengths, strict=True):
            parts = np.split(tokens, np.cumsum([prompt, *answers[:2]]))
            features.append({f"{name}_ids": ids.tolist() for name, ids in zip(_PARTS, parts, strict=False)})
        positions += collator(features)["input_ids"].numel()
    return positions


def conversations(examples: Ragged[chat.Chats]) -> Ragged[chat.Chats]:
    """Return the same ids as conversations in which the last half is scored."""
    chats = examples.examples
    ones = np.ones_like(chats.lengths)
    return Ragged(
        chat.Chats.joined(chats.tokens, chats.lengths, ScoredSpans(chats.lengths // 2, chats.lengths, ones, ones))
    )


def cases(size: str) -> Iterator[Case]:
    """Yield packed pairs from the loader, with the positions that they save, and then the collation alone."""
    config = chat.preset("preference", seq_length=LENGTH)
    name, examples = pairs(COUNTS[size], config)
    loader = glmjax.Loader(examples, config, batch_size=ROWS, pack=LENGTH)
    fewer = trl_positions(examples) / (len(loader.replace(epochs=1)) * ROWS * LENGTH)
    verdict = f"target {FEWER_POSITIONS}× {'met' if fewer >= FEWER_POSITIONS else 'MISSED'}"
    shape = f"{ROWS}×{LENGTH}"
    saving = f"{shape}; {len(examples):,} {name} pairs in {fewer:.2f}× fewer positions than TRL's, {verdict}"
    yield Case("chat pairs", "loader", saving, lambda n: glmjax.collate(config, *loader[n]), {})
    yield from device_cases("chat pairs", shape, config, [loader[step][0] for step in range(STEPS)], {})
    sft = chat.preset("sft", seq_length=LENGTH)
    talks = glmjax.Loader(conversations(examples), sft, batch_size=ROWS, pack=LENGTH)
    yield from device_cases("chat", shape, sft, [talks[step][0] for step in range(STEPS)], {})
