"""How the original's data sets are published: their files' names, and the detokenizing of their text."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from glmjax.host.templates.template import FILTERS
from glmjax.host.tokenizers import Tokenizer

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_QUOTES = {"''": '"', "``": '"', "`": "'"}
_ENDINGS = {f" {ending}": ending for ending in ("n't", "'s", "'d", "'ll")}
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}


class PublishedData(NamedTuple):
    """One data set. The default reads text as it is.

    Attributes:
        files: Each split's file in the data set's folder, unless it has the split's name.
        straight: Whether curly quotes and dashes are made straight.
        replace: What is replaced in every text, in this order.
        sentence_mark: What separates sentences. A source loses it, and in a target it becomes "[SEP]".
        tokens: Which of "[SEP]" and "[UNK]" then stand for the special token.
        all_answered: Whether every question has an answer, so that a model learns none for a window without it.
    """

    files: Mapping[str, str] | None = None
    straight: bool = False
    replace: Mapping[str, str] = {}
    sentence_mark: str = ""
    tokens: tuple[str, ...] = ()
    all_answered: bool = False

    def clean(self, text: str, is_target: bool = False) -> str:
        """Strip a field's text, and undo the data set's tokenizing.

        >>> DATASETS["cnn_dm"].clean("It is n't -LRB- yet -RRB- . <S_SEP> Soon .", is_target=True)
        "It isn't ( yet ) . [SEP] Soon ."
        """
        text = FILTERS["straight"](text.strip()) if self.straight else text.strip()
        if self.sentence_mark:
            text = text.replace(self.sentence_mark, "[SEP]" * is_target)
        for old, new in self.replace.items():
            text = text.replace(old, new)
        return text


def _squad(version: str) -> PublishedData:
    return PublishedData({"train": f"train-{version}.json"} | dict.fromkeys(("dev", "test"), f"dev-{version}.json"))


DATASETS = {
    "cnn_dm": PublishedData(None, True, _BRACKETS | _QUOTES | _ENDINGS, "<S_SEP>", ("[SEP]",)),
    "cnn_dm_original": PublishedData(straight=True),
    "gigaword": PublishedData(
        straight=True,
        replace={"UNK": "[UNK]", "<unk>": "[UNK]"} | {old.lower(): new for old, new in _BRACKETS.items()} | _ENTITIES,
        tokens=("[UNK]",),
    ),
    "squad": _squad("v2.0"),
    "squad_v1": _squad("v1.1")._replace(all_answered=True),
    "yahoo": PublishedData(replace={"_UNK": "[UNK]"}, tokens=("[UNK]",)),
}


def encode_with(tokenizer: Tokenizer, texts: list[str], tokens: Mapping[str, int]) -> list[list[int]]:
    """Tokenize texts in which each of `tokens` stands for its id. Equal texts are tokenized once."""
    marked = re.compile(f"({'|'.join(map(re.escape, tokens))})")
    split = [marked.split(text) if tokens else [text] for text in texts]
    distinct = list(dict.fromkeys(piece for pieces in split for piece in pieces[::2]))
    ids = dict(zip(distinct, tokenizer.encode(distinct), strict=True)) | {text: [id_] for text, id_ in tokens.items()}
    return [ids[pieces[0]] if len(pieces) == 1 else [id_ for p in pieces for id_ in ids[p]] for pieces in split]
