"""Windows and last words beside the datasets of GLM's `tasks/language_model`, from the modelscope package."""

import functools
import json
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import glmjax
from benchmarks import peers
from benchmarks.fine_tuning import STEPS, device_cases, export_case
from benchmarks.harness import Case, Work, unequal
from glmjax import scoring
from glmjax.scoring.config import ScoringConfig

FOLDER = "modelscope/models/nlp/mglm/tasks"
SHAPES = {"small": (16, 512), "usual": (256, 512), "large": (256, 1024)}
NARROW = "its arrays are int64, ours int32"


@functools.cache
def original_datasets() -> Any:
    """Return the original's `tasks.language_model.dataset`."""
    absent = types.SimpleNamespace(mpu=None, print_rank_0=lambda _: None)
    modules = dict.fromkeys(("tasks", "tasks.language_model", "utils", "megatron_util"), absent)
    for name in ("data_utils", "language_model.detokenizer"):
        modules[f"tasks.{name}"] = peers.load("modelscope", f"{FOLDER}/{name.replace('.', '/')}.py", modules)
    return peers.load("modelscope", f"{FOLDER}/language_model/dataset.py", modules)


def original_arguments(config: ScoringConfig, tokenizer: Any, path: Path | None = None) -> dict[str, Any]:
    """Return the `args` and `tokenizer` with which the original's datasets hold the same text as this config's rows."""
    args = types.SimpleNamespace(
        **config.as_dict(),
        valid_data=[path],
        block_lm=not config.causal,
        no_block_position=not config.block_position_encoding,
        sentinel_token=False,
        masked_lm=False,
    )
    if config.causal:  # its windows hold seq_length - 1 ids, and its last words seq_length
        args.seq_length = config.text_length + isinstance(config, scoring.WindowConfig)
    commands = functools.cache(lambda name: types.SimpleNamespace(Id=getattr(config.ids, name)))
    theirs = types.SimpleNamespace(
        EncodeAsIds=lambda text: types.SimpleNamespace(tokenization=tokenizer.encode([text])[0]), get_command=commands
    )
    return {"args": args, "tokenizer": theirs}


def _batches(dataset: Any, count: int) -> Work:
    def batch(step: int) -> dict[str, np.ndarray]:
        rows = [dataset[row] for row in range(step % STEPS * count, (step % STEPS + 1) * count)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    return batch


def _interfaces(name: str, loader: glmjax.Loader, dataset: Any, trainer: str, target: float | None) -> Iterator[Case]:
    config, count = loader.config, loader.batch_size
    shape, original = f"{count}×{config.as_dict()['seq_length']}", {"GLM": _batches(dataset, count)}
    batches, others = [loader[step][0] for step in range(STEPS)], unequal(original, NARROW)
    yield from device_cases(name, shape, config, batches, others, target)
    yield Case(name, "loader", shape, lambda n: glmjax.collate(config, *loader[n % STEPS]), others)
    yield export_case(name, shape, config, batches, trainer, original)


def cases(size: str) -> Iterator[Case]:
    """Yield GLM's windows and last words through each interface."""
    (count, length), rng = SHAPES[size], np.random.default_rng(0)
    tokenizer, target = glmjax.load_tokenizer(), 50 if size == "usual" else None
    for name, unidirectional in (("windows", False), ("unidirectional windows", True)):
        config = scoring.preset("text", seq_length=length, unidirectional=unidirectional)
        document = rng.integers(10, 50000, STEPS * count * 256 + length)
        dataset = original_datasets().LMDataset(
            documents=[document.tolist()],
            num_original_tokens=0,
            num_tokenized_tokens=0,
            **original_arguments(config, tokenizer),
        )
        loader = glmjax.Loader(glmjax.Corpus.from_lists([document]), config, count)
        yield from _interfaces(name, loader, dataset, "glm-perplexity", target)

    config = scoring.preset("lambada", seq_length=length, tokenizer=tokenizer)
    words = [word for word in glmjax.sample_text().read_text(encoding="utf-8").split() if len(word.encode()) < 12]
    texts = [" ".join(rng.choice(words, rng.integers(5, length // 12))) for _ in range(STEPS * count)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lambada.jsonl")
        path.write_text("".join(json.dumps({"text": text + " end"}) + "\n" for text in texts), encoding="utf-8")
        dataset = original_datasets().LambadaDataset(**original_arguments(config, tokenizer, path))
        loader = glmjax.Loader(scoring.load(path, config, tokenizer), config, count)
    yield from _interfaces("last word", loader, dataset, "glm-accuracy", target)
