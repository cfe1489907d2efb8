"""GLM's own sequence-to-sequence and infilling data sets, from the modelscope package."""

import functools
import random
import re
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from benchmarks import peers
from glmjax import seq2seq

FOLDER = "modelscope/models/nlp/mglm"
_QUIET = SimpleNamespace(mpu=None, print_rank_0=lambda *_: None)
_STRAIGHT = str.maketrans("“”‘’–", "\"\"''-")


@functools.cache
def data_utils() -> ModuleType:
    """Return the module that has the original's examples and its collator, `my_collate`."""
    return peers.load("modelscope", f"{FOLDER}/tasks/data_utils.py", {"megatron_util": _QUIET, "mpu": _QUIET})


@functools.cache
def datasets() -> ModuleType:
    """Return the module that has `Seq2SeqDataset` and `BlankLMDataset`."""
    corpora = SimpleNamespace(punctuation_standardization=lambda text: text.translate(_STRAIGHT))
    absent = {"data_utils": _QUIET, "data_utils.corpora": corpora, "tasks": _QUIET, "utils": _QUIET}
    return peers.load("modelscope", f"{FOLDER}/tasks/seq2seq/dataset.py", absent | {"tasks.data_utils": data_utils()})


def original_dataset(
    config: seq2seq.Config | seq2seq.InfillConfig, task: str, folder: object, encode: Callable[[str], Sequence[int]]
) -> Any:
    """Return the original's data set of `task` for the config's split. Each text is tokenized only once."""
    ids = config.ids
    commands = {"[MASK]": ids.MASK, "[SEP]": ids.sep, "[UNK]": ids.unk}

    @functools.cache
    def with_commands(text: str) -> list[int | None]:
        pieces = re.split(r"(\[SEP]|\[UNK])| *(\[MASK])", text)
        return [id_ for piece in pieces if piece for id_ in ([commands[piece]] if piece in commands else encode(piece))]

    names = ("ENC", "MASK", "sMASK", "gMASK", "sop", "eop", "pad")
    tokenizer = SimpleNamespace(
        EncodeAsIds=lambda text: SimpleNamespace(tokenization=with_commands(text)),
        DecodeIds=lambda _: "",
        get_command={name: SimpleNamespace(Id=getattr(ids, name)) for name in names}.get,
    )
    args = SimpleNamespace(
        **config.as_dict() | {"task": task},
        data_dir=str(folder),
        no_block_position=not config.block_position_encoding,
        tokenizer_type="BertWordPieceTokenizer",
        seed=0,
    )
    kind = datasets().BlankLMDataset if task == "blank" else datasets().Seq2SeqDataset
    return kind(args, config.data_split, tokenizer)


def collated(dataset: Any, numbers: Sequence[int], seed: int = 0) -> dict[str, Any]:
    """Return the original's batch. With the same `seed`, infilling draws the same words, whose ids are then known."""
    dataset.random = random.Random(seed)
    return data_utils().my_collate([dataset[number] for number in numbers])
