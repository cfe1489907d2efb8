"""Masked-LM batches beside transformers' `DataCollatorForLanguageModeling`, by token and by whole word."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import rjieba
import tokenizers
import torch
import transformers

import glmjax
from benchmarks.harness import Case, Work, compiled_bytes
from glmjax import mlm
from glmjax.interop import to_torch

SHAPES = {"small": (8, 128), "usual": (256, 512), "large": (32, 4096)}
STEPS = 8
DOCUMENT = 400
"""The mean length of a document."""
SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
PIECES = (*SPECIAL, *(f"{'##' * (number % 5 == 0)}w{number}" for number in range(30522 - len(SPECIAL))))
"""A WordPiece vocabulary of BERT's size, in which, as in BERT's, a fifth of the pieces continue a word."""


@functools.cache
def both_tokenizers() -> tuple[object, transformers.PreTrainedTokenizerFast]:
    """Return the same tokenizer for glmjax and for transformers."""
    model = tokenizers.Tokenizer(tokenizers.models.WordPiece({piece: id_ for id_, piece in enumerate(PIECES)}))
    model.add_special_tokens(list(SPECIAL))
    with tempfile.TemporaryDirectory() as folder:
        model.save(str(Path(folder, "tokenizer.json")))
        ours = glmjax.load_tokenizer(folder)
    names = {f"{token[1:-1].lower()}_token": token for token in SPECIAL}
    return ours, transformers.PreTrainedTokenizerFast(tokenizer_object=model, **names)


def collators(ids: list[np.ndarray], whole_word: bool) -> dict[str, Work]:
    """Return transformers' collator on the same rows, in each of the forms that it takes them in."""
    shares = {"mask_replace_prob": 1.0, "random_replace_prob": 0.0} if whole_word else {}  # all that it allows
    collator = transformers.DataCollatorForLanguageModeling(both_tokenizers()[1], whole_word_mask=whole_word, **shares)
    columns = {"input_ids": np.array(ids, np.int64), "attention_mask": np.ones_like(ids, np.int64)}
    if whole_word:  # it finds words where one token's characters end and the next one's begin
        stops = (2 - np.char.startswith(PIECES, "##")[columns["input_ids"]]).cumsum(-1)
        columns["offset_mapping"] = np.stack([stops - 1, stops], -1)
    marked = columns | {"special_tokens_mask": (columns["input_ids"] < len(SPECIAL)).astype(np.int64)}

    def as_records(columns: dict[str, np.ndarray]) -> list[list[dict[str, list[int]]]]:
        rows = range(len(ids[0]))
        return [[{name: each[n, row].tolist() for name, each in columns.items()} for row in rows] for n in range(STEPS)]

    forms = {"transformers": as_records(columns), "with special_tokens_mask": as_records(marked)}
    if not whole_word:  # its quickest form, which returns no attention mask
        forms["on bare tensors"] = [list(torch.from_numpy(step)) for step in columns["input_ids"]]
    return {name: lambda n, steps=steps: collator(steps[n % STEPS]) for name, steps in forms.items()}


def _interfaces(whole_word: bool, count: int, width: int, target: float | None) -> Iterator[Case]:
    tokenizer, rng = both_tokenizers()[0], np.random.default_rng(0)
    sizes = rng.geometric(1 / DOCUMENT, 2 * STEPS * count * width // DOCUMENT + 50)
    corpus = glmjax.Corpus.from_lists([rng.integers(len(SPECIAL), len(PIECES), size) for size in sizes])
    lengths = {"seq_length": width, "max_position_embeddings": width}
    config = mlm.preset("bert", tokenizer=tokenizer, whole_word=whole_word, **lengths)
    loader = glmjax.Loader(corpus, config, batch_size=count)
    steps = [loader[step] for step in range(STEPS)]
    on_device, lists = jax.device_put(steps), [rows.tokens.tolist() for rows, _ in steps]
    step = jax.jit(functools.partial(glmjax.collate, config))

    def from_lists(n: int) -> object:
        return to_torch(glmjax.collate(config, glmjax.Rows.from_lists(lists[n % STEPS]), steps[n % STEPS][1]), "hf")

    name, shape = "mlm whole words" if whole_word else "mlm", f"{count}×{width}"
    peers = collators([rows.tokens for rows, _ in steps], whole_word)
    case = functools.partial(Case, peers=peers, target=target, memory=lambda: compiled_bytes(step, *on_device[0]))
    yield case(name, "jitted", shape, lambda n: step(*on_device[n % STEPS]))
    yield case(name, "eager", shape, lambda n: glmjax.collate(config, *steps[n % STEPS]))
    yield case(name, "loader", shape, lambda n: glmjax.collate(config, *loader[n]))
    yield case(name, "torch", shape, lambda n: to_torch(glmjax.collate(config, *steps[n % STEPS]), "hf"))
    yield case(name, "torch from lists", shape, from_lists, target=None)


def _segmented(count: int, width: int) -> Case:
    """Time the loader on Chinese, beside the segmenter alone on the same text."""
    tokenizer = glmjax.load_tokenizer()
    with tempfile.TemporaryDirectory() as folder:
        sample = [ids.tolist() for ids in glmjax.prepare(glmjax.sample_text(), folder) if ids.mean() > 256]
    copies = STEPS * count * width // sum(map(len, sample)) + 1
    corpus = glmjax.Corpus.from_lists(sample * copies, tokenizer=tokenizer)
    lengths = {"seq_length": width, "max_position_embeddings": width}
    config = mlm.preset("bert", corpus=corpus, whole_word=True, segmenter="jieba", **lengths)
    loader = glmjax.Loader(corpus, config, batch_size=count)
    texts = [[tokenizer.decode(row[row < len(tokenizer.pieces)]) for row in loader[n][0].tokens] for n in range(STEPS)]
    alone = {"rjieba alone": lambda n: sum(len(rjieba.cut(text)) for text in texts[n % STEPS])}
    return Case("mlm with jieba", "loader", f"{count}×{width}", lambda n: glmjax.collate(config, *loader[n]), alone)


def cases(size: str) -> Iterator[Case]:
    """Yield both kinds of masking through each interface. The peers are handed their rows, and return tensors."""
    for whole_word in (False, True):
        yield from _interfaces(whole_word, *SHAPES[size], 20 if size == "usual" else None)
    yield _segmented(*SHAPES[size])
