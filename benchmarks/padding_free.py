"""From the loader to padding-free tensors beside TRL's collator, and a tiny GLM-4's Trainer step, packed and padded."""

import collections
import itertools
import tempfile
from collections.abc import Iterator

import numpy as np

import glmjax
from benchmarks.harness import Case, Work, fill_like
from glmjax import causal, chat, chatglm
from glmjax.chat.rows import ScoredSpans
from glmjax.host.ragged import Ragged
from glmjax.interop import TorchBatches, to_torch

SHAPES = {"small": (1, 2048), "usual": (8, 2048), "large": (8, 8192)}
TARGET, STEPS, VOCABULARY = 10, 16, 1000


def texts(count: int, median: int, longest: int) -> list[np.ndarray]:
    """Return random ids whose lengths have a long tail, as conversations' do."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(np.log(median), 0.8, count).clip(8, longest).astype(int)
    return [rng.integers(10, VOCABULARY, length) for length in lengths]


def pairs(examples: list[np.ndarray], limit: int) -> tuple[Ragged, chatglm.Config]:
    """Return the examples for ChatGLM2, with a third of each as its prompt."""
    config = chatglm.preset("v2", max_source_length=limit, max_target_length=limit, gmask_id=3, sop_id=4)
    parts = [np.split(example, [len(example) // 3]) for example in examples]
    return Ragged(glmjax.Pairs.joined(*zip(*parts, strict=True)), config.limits), config


def conversations(examples: list[np.ndarray], limit: int) -> tuple[Ragged, chat.Config]:
    """Return the examples as chat rows, with two thirds of each scored."""
    lengths, ones = np.array([*map(len, examples)]), np.ones(len(examples))
    chats = chat.Chats.joined(np.concatenate(examples), lengths, ScoredSpans(lengths // 3, lengths, ones, ones))
    return Ragged(chats), chat.preset("sft", seq_length=limit)


def steps_of(loader: glmjax.Loader, **options: object) -> Work:
    """Return the work of `STEPS` batches. One in several collates them all, which a median of single ones misses."""
    batches = iter(TorchBatches(loader, "hf", prefetch=0, **options))
    return lambda _: collections.deque(itertools.islice(batches, STEPS), maxlen=1).pop()


def writing(loader: glmjax.Loader, **options: object) -> Work:
    """Return the work of only writing `STEPS` batches."""
    fill = fill_like(next(iter(TorchBatches(loader, "hf", prefetch=0, **options))))
    return lambda _: collections.deque(map(fill, range(STEPS)), maxlen=0)


def trl_collator(loader: glmjax.Loader) -> Work:
    """Return TRL's work on the loader's first rows, which are already lists, as its data set gives them."""
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    def record(columns: dict[str, np.ndarray]) -> dict[str, list[int]]:
        lengths = np.diff(columns["cu_seq_lens_q"]).tolist()
        return {name: columns[name][0].tolist() for name in ("input_ids", "labels")} | {"seq_lengths": lengths}

    batches = (to_torch(glmjax.collate(loader.config, *loader[step])) for step in range(STEPS))
    steps = [[record(to_torch(batch[row], "hf")) for row in range(len(batch))] for batch in batches]
    collator = DataCollatorForLanguageModeling(pad_token_id=0, padding_free=True)
    return lambda step: collator(steps[step % STEPS])


def _tensors(size: str) -> Iterator[Case]:
    rows, width = SHAPES[size]
    examples = texts(20_000, 400, 2000)
    documents = glmjax.Corpus.from_lists(examples), causal.Config(eod_id=9)
    sources = {"causal": documents, "chatglm v2": pairs(examples, 2000), "chat": conversations(examples, 2048)}
    for recipe, (source, config) in sources.items():
        loader = glmjax.Loader(source, config, rows, pack=width)
        yield Case(
            f"packed {recipe}",
            "loader to padding-free torch",
            f"{rows}×{width}",
            steps_of(loader),
            {"TRL's collator": trl_collator(loader)},
            floor=writing(loader),
            batches=STEPS,
            target=TARGET if size == "usual" else None,
        )


def training(loader: glmjax.Loader, **options: object) -> tuple[Work, int]:
    """Return a run of transformers' Trainer over the loader on a tiny GLM-4, and the real tokens that it trains on."""
    import torch
    import transformers

    torch.set_num_threads(1)

    class Quiet(transformers.Trainer):
        def get_train_dataloader(self) -> TorchBatches:
            return TorchBatches(loader, "hf", prefetch=0, **options)

        def log(self, *_: object) -> None:
            pass

    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.Glm4Config(**sizes, head_dim=64, vocab_size=VOCABULARY, pad_token_id=0, eos_token_id=2)
    model = transformers.Glm4ForCausalLM(config)

    def train(_: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
            Quiet(model, transformers.TrainingArguments(folder, max_steps=len(loader), **quiet)).train()

    return train, sum(int(glmjax.collate(loader.config, *step).lengths.sum()) for step in loader)


def _training() -> Iterator[Case]:
    """Time a real token, in steps that hold about as many examples on each side."""
    source, config = pairs(texts(2000, 100, 500), 500)
    padded, padded_tokens = training(glmjax.Loader(source, config, 16, steps=4))
    for packing in ("rows", "flat"):
        packed, tokens = training(glmjax.Loader(source, config, 4, pack=512, steps=4), packing=packing)
        yield Case(
            "tiny GLM-4, sdpa",
            f"Trainer, packing={packing}",
            "one real token, in steps of 4×512",
            packed,
            {"16 padded rows": padded},
            batches=tokens,
            peer_batches={"16 padded rows": padded_tokens},
        )


def cases(size: str) -> Iterator[Case]:
    """Yield the way to the tensors, whose peak memory shows its growth with the length, and then the training."""
    yield from _tensors(size)
    if size == "usual":
        yield from _training()
