"""`prepare` beside the tokenizer's own batch rate and `Dataset.map`, and opening beside Megatron's reader and NumPy."""

import dataclasses
import functools
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import sentencepiece
import tokenizers

import glmjax
from benchmarks import peers
from benchmarks.harness import Case, Work, reference_file
from glmjax.host.corpus.chunks import Chunk
from glmjax.host.corpus.workers import cores
from glmjax.host.corpus.writing import CorpusWriter

MEGABYTES = {"small": 0.3, "usual": 3, "large": 12}
RECORDS = {"small": 10**3, "usual": 10**5, "large": 10**6}
TOKENS = {"small": 10**6, "usual": 10**8, "large": 10**9}


@functools.cache
def megatron_reader() -> ModuleType:
    """Load Megatron's `indexed_dataset`, for local files only."""
    rest = mock.Mock(is_object_storage_path=lambda _: False, **{"MultiStorageClientFeature.is_enabled": lambda: False})
    names = ("datasets.object_storage_utils", "msc_utils", "utils")
    stand_ins = {f"megatron.core.{name}": rest for name in names}
    return peers.load("megatron-core", "megatron/core/datasets/indexed_dataset.py", stand_ins)


def generated(folder: Path, tokens: int) -> glmjax.Corpus:
    """Write a corpus of about this many random tokens, in documents of 20 to 1000."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(20, 1000, 2000)
    chunk = Chunk(rng.integers(0, 50000, lengths.sum(), "<u2"), None, lengths, np.arange(len(lengths)), 0, 0)
    folder.mkdir()
    with CorpusWriter(folder, ["", ""], False, "<u2", None) as writer:
        while writer.state.tokens < tokens:
            writer.append(chunk)
        writer.end_source("document", 0)
        writer.publish(sources=[{"name": "generated", **writer.state.done[0]}], special_ids=None, tokenizer=None)
    return glmjax.Corpus.open(folder)


def _texts() -> list[str]:
    files = [reference_file(f"corpus/{name}.jsonl") or glmjax.sample_text() for name in ("zh", "en")]
    return [json.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()]


def _tokenizers(folder: Path, texts: list[str]) -> Iterator[tuple[str, Path, Callable[[list[str]], Any]]]:
    """Yield each kind's name, its file, and its library's fastest batch call on all cores."""
    if not (model := reference_file("glm/cog-pretrain.model")):
        options = {"vocab_size": 700, "minloglevel": 2, "model_prefix": str(folder / "trained")}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(texts), **options)
        model = folder / "trained.model"
    processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
    yield "SentencePiece", model, functools.partial(processor.encode_as_numpy, num_threads=cores())
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts[::8], vocab_size=8000, show_progress=False)
    bpe.save(str(file := folder / "tokenizer.json"))
    yield "tokenizer.json", file, tokenizers.Tokenizer.from_file(str(file)).encode_batch_fast


def _tokenizing(texts: list[str], encode: Callable) -> Work:
    def work(_: int) -> None:
        for start in range(0, len(texts), 4096):
            encode(texts[start : start + 4096])

    return work


def _prepare_case(folder: Path, shape: str, texts: list[str], name: str, file: Path, encode: Callable) -> Case:
    source, tokenizer = folder / "text.jsonl", glmjax.load_tokenizer(file)
    source.write_text("".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts), "utf-8")

    def ours(_: int) -> None:
        glmjax.prepare(source, folder / "out", tokenizer=tokenizer)
        shutil.rmtree(folder / "out")

    return Case("prepare", name, shape, ours, {"tokenizing alone": _tokenizing(texts, encode)}, target=0.8)


def _dataset_case(folder: Path, texts: list[str], name: str, file: Path, encode: Callable) -> Case:
    """`prepare` should come within 10% of the tokenizer alone, or else be twice as fast as `Dataset.map`."""
    import datasets

    datasets.disable_progress_bars()
    dataset, tokenizer = datasets.Dataset.from_dict({"text": texts}), glmjax.load_tokenizer(file)

    def ours(_: int) -> None:
        glmjax.prepare(dataset, folder / "out", tokenizer=tokenizer)
        shutil.rmtree(folder / "out")

    def tokenize(batch: dict[str, list[str]]) -> dict[str, list]:
        return {"input_ids": [getattr(ids, "ids", ids) for ids in encode(batch["text"])]}

    def mapped(call: int) -> None:
        # `encode` spreads each batch over all cores. A named fingerprint spares `map` from hashing the tokenizer.
        written = {"cache_file_name": str(folder / "mapped.arrow"), "new_fingerprint": str(call)}
        dataset.map(tokenize, batched=True, remove_columns="text", load_from_cache_file=False, **written)

    peers = {"tokenizing alone": _tokenizing(texts, encode), "Dataset.map": mapped}
    return Case("prepare", f"Dataset, {name}", f"{len(texts):.0e} short records", ours, peers, target=0.9)


def _flat_cases(folder: Path, corpus: glmjax.Corpus) -> Iterator[Case]:
    """Opening a flat file finds its documents, which NumPy does with one comparison of all the ids."""
    np.save(folder / "flat.npy", corpus.tokens[: 10**8])
    corpus.tokens[: 10**8].astype("<u4").tofile(folder / "flat.bin")
    eod_id, shape = int(corpus.tokens[0]), f"{min(len(corpus.tokens), 10**8):.0e} tokens"
    readers = {
        "flat.npy": (None, functools.partial(np.load, mmap_mode="r")),
        "flat.bin": ("uint32", functools.partial(np.memmap, dtype="<u4", mode="r")),
    }
    for name, (dtype, load) in readers.items():

        def ours(_: int, path: Path = folder / name, dtype: str | None = dtype) -> int:
            return len(glmjax.Corpus.open(path, eod_id=eod_id, dtype=dtype))

        def theirs(_: int, path: Path = folder / name, load: Callable = load) -> int:
            return len(np.flatnonzero(load(path) == eod_id))

        yield Case("open", name, shape, ours, {"NumPy": theirs}, target=0.8)


def _open_cases(folder: Path, tokens: int) -> Iterator[Case]:
    path = generated(folder / "generated", tokens).path
    assert path
    for suffix in ("bin", "idx"):
        (folder / f"plain.{suffix}").hardlink_to(path / f"tokens.{suffix}")

    def theirs(_: int) -> int:
        dataset = megatron_reader().IndexedDataset(str(folder / "plain"))  # its arrays die with it
        return int(dataset[7].sum())

    peer = {"Megatron": theirs}
    case = Case("open", "corpus", f"{tokens:.0e} tokens", lambda _: int(glmjax.Corpus.open(path)[7].sum()), peer)
    yield case
    yield dataclasses.replace(
        case, interface="plain pair", ours=lambda _: int(glmjax.Corpus.open(folder / "plain")[7].sum())
    )


def cases(size: str) -> Iterator[Case]:
    """Yield the cases of one size."""
    documents = _texts()
    np.random.default_rng(0).shuffle(documents)
    lines = [line[start : start + 120] for line in documents for start in range(0, len(line), 120)]
    with tempfile.TemporaryDirectory() as name:
        for kind in _tokenizers(Path(name), documents):
            for unit, pool in (("documents", documents), ("short lines", lines)):
                count = int(MEGABYTES[size] * 1e6 * len(pool) / len("".join(pool).encode()))
                texts = [pool[number % len(pool)] for number in range(count)]
                yield _prepare_case(Path(name), f"{MEGABYTES[size]:g} MB of {unit}", texts, *kind)
            yield _dataset_case(Path(name), [lines[number % len(lines)] for number in range(RECORDS[size])], *kind)
        yield from _open_cases(Path(name), TOKENS[size])
        yield from _flat_cases(Path(name), glmjax.Corpus.open(Path(name) / "generated"))
