"""The original GLM collator as a peer, and rows to give to it and to glmjax alike."""

import functools
import inspect
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from benchmarks import peers
from glmjax import glm

VOCABULARY = 50000
SENTENCE_ENDS = tuple(np.random.default_rng(0).choice(VOCABULARY, 400, replace=False).tolist())
"""Real terminator sets have hundreds of ids, spread over the vocabulary."""


class Tokenizer:
    """The two look-ups that the original asks of its tokenizer, at the cost of a list and a dict."""

    def __init__(self, config: glm.Config) -> None:
        self.commands = {name: SimpleNamespace(Id=id_) for name, id_ in config.ids.as_dict().items()}
        self.pieces = ["word"] * max(config.vocab_size, VOCABULARY)
        for id_ in config.sentence_ends or ():
            self.pieces[id_] = "."

    def get_command(self, name: str) -> SimpleNamespace:
        return self.commands[name]

    def IdToToken(self, id_: int) -> str:
        return self.pieces[id_]

    def DecodeIds(self, ids: Any) -> str:
        return ""


@functools.cache
def _module(repaired: bool) -> ModuleType:
    one_rank = SimpleNamespace(get_data_parallel_rank=lambda: 0, get_data_parallel_world_size=lambda: 1)
    stand_in = {"megatron_util": SimpleNamespace(mpu=one_rank, print_rank_0=lambda *_: None)}
    module: Any = peers.load("modelscope", "modelscope/models/nlp/mglm/blocklm_utils.py", stand_in)
    torch = module.torch
    module.print = lambda *_: None
    module.torch = SimpleNamespace(
        utils=torch.utils,
        long=torch.long,
        distributed=SimpleNamespace(get_rank=lambda: 0),
        tensor=(lambda rows, dtype: torch.from_numpy(np.array(rows, np.int64))) if repaired else torch.tensor,
    )
    return module


def collator(config: glm.Config, repaired: bool = False) -> Any:
    """Return the original's `construct_blocks` under the same options.

    The original spends much of its time in `torch.tensor(list_of_arrays)`; `repaired` stacks them first.
    """
    strategy = _module(repaired).ConstructBlockStrategy
    options = {name: getattr(config, name) for name in inspect.signature(strategy).parameters if hasattr(config, name)}
    return strategy(
        SimpleNamespace(eod_token=config.ids.eos), Tokenizer(config), config.seq_length, **options
    ).construct_blocks


def samples(config: glm.Config, count: int, seed: int = 0) -> list[dict[str, np.ndarray]]:
    """Return rows in the original's form: varied lengths, several documents, sentences of about 20 tokens."""
    rng = np.random.default_rng(seed)
    ids, rows, terminators = config.ids, [], [id_ for id_ in SENTENCE_ENDS if id_ < config.vocab_size]
    for _ in range(count):
        size = config.seq_length - int(rng.integers(config.seq_length // 8))
        text = rng.integers(1000, 30000, size)
        ends = rng.random(size) < 1 / 20
        text[ends] = rng.choice(terminators, ends.sum())
        text[np.isin(text, (ids.eos, ids.ENC))] = 1000
        text[0] = ids.ENC
        for end in 2 * rng.choice(np.arange(2, size // 2 - 2), min(int(rng.poisson(1.5)), size // 16), replace=False):
            text[end : end + 2] = ids.eos, ids.ENC
        rows.append({"text": text, "loss_mask": (text != ids.ENC).astype(np.int64)})
    return rows
