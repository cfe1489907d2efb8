"""CPM-2 batches and tokenizing, and cloze rows.

CPM-2-Finetune is not on PyPI, so its peers are baselines that work as it does: a torch loop over the
rows of a batch, on examples that are already woven, and jieba with a longest match for every word.
The cloze peer is GLM's own code, from modelscope.
"""

import json
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

import glmjax
from benchmarks.cloze_original import original_rows
from benchmarks.fine_tuning import COMPACT, STEPS, device_cases
from benchmarks.harness import Case, reference_file, unequal
from glmjax import cloze, cpm2
from glmjax.interop import to_torch

ROWS = {"small": 32, "usual": 256, "large": 2560}
TASKS = {"lcqmc": "lcqmc.jsonl", "lcsts": "lcsts.jsonl", "c3": "c3.json"}
MOST_DENSE_BYTES = 2**28


def _texts() -> list[str]:
    lines = (reference_file("corpus/zh.jsonl") or glmjax.sample_text()).read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["text"] for line in lines]


def _stand_in(task: str, folder: Path) -> Path:
    """Write a file with the task's fields and about its lengths."""
    rng, text = np.random.default_rng(0), "".join(_texts())

    def piece(low: int, high: int) -> str:
        return text[(start := rng.integers(len(text) - high)) : start + rng.integers(low, high)]

    def record() -> Any:
        if task == "c3":
            choices = [piece(2, 10) for _ in range(4)]
            return [[piece(30, 800)], [{"question": piece(5, 20), "choice": choices, "answer": choices[0]}]]
        fields = {"sentence1": piece(5, 20), "sentence2": piece(5, 20), "label": 1}
        return fields | {"text": piece(50, 100), "summary": piece(8, 25)}

    (path := folder / "train.json").write_text(json.dumps([record() for _ in range(200)]))
    return path


def _per_row(examples: list[tuple[list[int], ...]], source: int, width: int) -> dict[str, torch.Tensor]:
    count = len(examples)
    ids = [torch.full((count, size), 5) for size in (source, width, width)]
    masks = [torch.zeros(count, 1, *shape) for shape in ((source, source), (width, width), (width, source))]
    weights, numbers = torch.zeros(count, width), torch.zeros(count, dtype=torch.long)
    for row, example in enumerate(examples):
        for column, values in zip(ids, example, strict=True):
            column[row, : len(values)] = torch.tensor(values)
        keys, queries = len(example[0]), len(example[1])
        masks[0][row, 0, :keys, :keys] = 1
        masks[1][row, 0, :queries, :queries] = torch.ones(queries, queries).tril()
        masks[2][row, 0, :queries, :keys] = 1
        weights[row, :queries], numbers[row] = 1, row
    return dict(zip("abcdefgh", (*ids, *masks, weights, numbers), strict=True))


def _woven(batch: Any) -> list[tuple[list[int], ...]]:
    columns = [(batch.encoder_tokens, batch.encoder_lengths), (batch.tokens, batch.lengths)]
    columns.append((batch.targets, batch.lengths))
    lists = [[row[:n] for row, n in zip(ids.tolist(), lengths.tolist(), strict=True)] for ids, lengths in columns]
    return list(zip(*lists, strict=True))


def _interfaces(name: str, config: Any, examples: Any, count: int, peers: Any, target: Any) -> Iterator[Case]:
    """Yield the compact batch through each interface."""
    loader = glmjax.Loader(examples, config, count)
    pool = [loader[step][0] for step in range(STEPS)]
    first = jax.eval_shape(glmjax.collate, config, pool[0])
    shape = f"{count}×{getattr(first, 'encoder_tokens', first.tokens).shape[1]}"
    yield from device_cases(name, shape, config, pool, peers, target)
    yield Case(name, "loader", shape, lambda n: glmjax.collate(config, *loader[n]), peers)


def _task(task: str, count: int, prompt_len: int | None) -> Iterator[Case]:
    vocab = reference_file("cpm2/vocab/cn.txt")
    tokenizer = glmjax.load_tokenizer(vocab)
    config = cpm2.preset(task, tokenizer=tokenizer, prompt_len=prompt_len)
    with tempfile.TemporaryDirectory() as folder:
        path = reference_file(f"cpm2/tasks/{TASKS[task]}") or _stand_in(task, Path(folder))
        examples = cpm2.load(path, config, tokenizer)
    loader = glmjax.Loader(examples, config, count)
    pool = [loader[step][0] for step in range(STEPS)]
    # A copy of the config, so that the timed first call still compiles.
    woven = [_woven(glmjax.collate(config.replace(num=0), rows)) for rows in pool]
    source, width = pool[0].text.shape[1], pool[0].answers.shape[1]
    most = MOST_DENSE_BYTES // (4 * source**2)

    def per_row(n: int) -> Any:
        """A batch whose masks would take too much memory is built in parts, and only the last is kept."""
        for first in range(0, count, most):
            part = _per_row(woven[n % STEPS][first : first + most], source, width)
        return part

    name = f"cpm2-{task}" + " prompts" * bool(prompt_len)
    peers = {"per-row torch": per_row}
    yield from _interfaces(name, config, examples, count, unequal(peers, COMPACT), 20)

    def dense(n: int) -> Any:
        return to_torch(glmjax.collate(config, pool[n % STEPS]), "cpm2")

    if count <= most:
        yield Case(f"{name} dense", "torch", f"{count}×{source}", dense, peers, target=1)


def _tokenizing(count: int) -> Iterator[Case]:
    """Each call gets a tokenizer that remembers no word, and its share of the text."""
    if (vocab := reference_file("cpm2/vocab/cn.txt")) is None:
        return
    import jieba

    tokenizer, texts = glmjax.load_tokenizer(vocab), (_texts() * 10)[: 4 * count]
    ids = {piece: id_ for id_, piece in enumerate(tokenizer.pieces)}

    def narrow(character: str) -> str:
        wide = "\uff00" <= character <= "\uff5e" and character not in "，！（）？；："
        return " " if character == "\u3000" else chr(ord(character) - 0xFEE0) if wide else character

    def baseline(text: str) -> list[int]:
        found = []
        for word in jieba.cut("".join(map(narrow, text))):
            word = word.replace(" ", "▂").replace("\n", "▃") if len(word) <= 200 else "\0"
            while word:
                stop = len(word)
                while stop > 1 and word[:stop] not in ids:
                    stop -= 1
                found.append(ids.get(word[:stop], 0))
                word = word[stop:]
        return found

    def ours(_: int) -> Any:
        tokenizer.forget()
        return types.SimpleNamespace(ids=tokenizer.encode(texts))

    assert ours(0).ids[:32] == [baseline(text) for text in texts[:32]]
    peers = {"jieba per word": lambda _: types.SimpleNamespace(ids=[baseline(text) for text in texts])}
    yield Case("cpm2 tokenizer", "encode", f"{sum(map(len, texts))} chars", ours, peers, target=4)


def _cloze(count: int) -> Iterator[Case]:
    """The original tokenizes on every draw. Here it gets the ids from a dict, so that only row building counts."""
    rng, text, tokenizer = np.random.default_rng(0), "".join(_texts()), glmjax.load_tokenizer()
    starts, sizes = rng.integers(len(text) - 600, size=500), rng.integers(20, 600, 500)
    reviews = [text[start : start + size].replace("\\", " ") for start, size in zip(starts, sizes, strict=True)]
    config = cloze.preset("yelp-polarity", tokenizer=tokenizer)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "train.json")).write_text(json.dumps([{"label": 1, "text": each} for each in reviews]))
        examples = cloze.load(path, config, tokenizer)
    row = original_rows(config, tokenizer)

    def original(n: int) -> Any:
        rows = [row(k % 4, "1", reviews[(n * count + k) % len(reviews)]) for k in range(count)]
        return torch.utils.data.default_collate(rows)

    yield from _interfaces("cloze", config, examples, count, {"original": original}, 2)


def cases(size: str) -> Iterator[Case]:
    count, threads = ROWS[size], torch.get_num_threads()
    torch.set_num_threads(1)  # as in a DataLoader's worker; with more, the loops wait on threads and look far slower
    for task, prompt_len in (("lcqmc", None), ("lcsts", 100), ("c3", 100)):
        yield from _task(task, count, prompt_len)
    yield from _tokenizing(count)
    yield from _cloze(count)
    torch.set_num_threads(threads)
