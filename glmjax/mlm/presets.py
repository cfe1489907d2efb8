"""BERT's and RoBERTa's configurations, and their ids in any vocabulary."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from glmjax.core import checks
from glmjax.core.vocabulary import LINE_BREAK, HasVocabulary, Vocabulary
from glmjax.host.tokenizers import AnyTokenizer, Tokenizer, load_tokenizer
from glmjax.mlm.config import NAMED_IDS, Config
from glmjax.mlm.pieces import piece_tables

PRESETS: dict[str, dict[str, Any]] = {
    "bert": {"cls_id": 101, "sep_id": 102, "mask_id": 103, "pad_id": 0, "other_special_ids": (100,)},
    "roberta": {"cls_id": 0, "sep_id": 2, "mask_id": 50264, "pad_id": 1, "other_special_ids": (3, 50260)},
}
"""The ids of each preset's published vocabulary. The names are also those of `Vocabulary.family`."""
_PUBLISHED_SIZES = {"bert": 30522, "roberta": 50265}
_PUBLISHED_LENGTH = 512
_NAMED_TOKENS = (("[CLS]", "[SEP]", "[MASK]", "[PAD]"), ("<s>", "</s>", "<mask>", "<pad>"))
_BRACKETED = re.compile(r"\[(?!unused)[A-Za-z][\w-]*\]|</?[A-Za-z][\w-]*>|<\|.+\|>")


def _own_ids(vocabulary: Vocabulary, tokenizer: Tokenizer | None, given: dict[str, int]) -> dict[str, object]:
    """Find the special tokens that are not `given` by spelling or role, and append those that the vocabulary lacks."""
    pieces = vocabulary.named.items() if tokenizer is None else zip(tokenizer.pieces, itertools.count())
    bracketed = {piece: id_ for piece, id_ in pieces if _BRACKETED.fullmatch(piece)}
    styles = sorted(_NAMED_TOKENS, key=lambda style: -sum(token in bracketed for token in style))
    ids, unused = dict(given), (id_ for id_ in itertools.count(vocabulary.size) if id_ not in given.values())
    for name, *tokens in zip(NAMED_IDS, *styles, strict=True):
        if name not in given:
            found = [bracketed[token] for token in tokens if token in bracketed]
            by_role = vocabulary.padding if name == "pad_id" else vocabulary.find(name.replace("_id", "_token"))
            found += [] if by_role is None or by_role in ids.values() else [by_role]
            ids[name] = found[0] if found else next(unused)
    special = _special(bracketed, tokenizer) | {bracketed[token] for token in ("[UNK]", "<unk>") if token in bracketed}
    return {**ids, "other_special_ids": sorted(special - set(ids.values()))}


def _special(bracketed: Mapping[str, int], tokenizer: Tokenizer | None) -> set[int]:
    """Text that spells a special token stays text, so a piece that its own spelling does not give is special."""
    if tokenizer is None:
        return {id_ for piece, id_ in bracketed.items() if piece != LINE_BREAK}
    spelled = tokenizer.encode(f"{piece} a{piece}" for piece in bracketed)
    return {id_ for id_, encoded in zip(bracketed.values(), spelled, strict=True) if id_ not in encoded}


def _ids(
    name: str, corpus: HasVocabulary | None, tokenizer: Tokenizer | None, options: Mapping[str, object]
) -> dict[str, Any]:
    """Return the special ids and the vocabulary's size from the best source that there is."""
    given = {option: checks.integer(option, options[option]) for option in NAMED_IDS if option in options}
    vocabulary = Vocabulary.of(corpus, tokenizer)
    size, known_as = (vocabulary.size, vocabulary.name) if vocabulary else (None, None)
    if tokenizer is not None and vocabulary is not None:
        ids: dict[str, Any] = _own_ids(vocabulary, tokenizer, given)
    elif vocabulary is not None and vocabulary.family in PRESETS:
        ids = PRESETS[vocabulary.family]
    elif len(given) == len(NAMED_IDS) and (size or "vocab_size" in options):
        ids = {"other_special_ids": ()}
    elif vocabulary is not None and vocabulary.named:
        ids = _own_ids(vocabulary, None, given)
    elif corpus is None:
        ids, size = PRESETS[name], _PUBLISHED_SIZES[name]
        known_as = None if "vocab_size" in options else name
    else:
        raise ValueError(
            f"{corpus!r} does not say which of its ids are special; give the tokenizer that made it as tokenizer= "
            f"(--tokenizer on the command line), or all of {', '.join(NAMED_IDS)} and vocab_size"
        )
    ids = ids | given
    return ids | {"vocab_size": max(size or 0, *(ids[option] + 1 for option in NAMED_IDS)), "vocabulary": known_as}


def _positions(name: str, pad_id: int) -> dict[str, int]:
    """RoBERTa keeps the position `pad_id` for padding, and counts from the next. A late `pad_id` cannot serve so."""
    first = 0
    if name == "roberta":
        first = 1 + (pad_id if pad_id < _PUBLISHED_LENGTH else PRESETS[name]["pad_id"])
    return {"first_position": first, "max_position_embeddings": first + _PUBLISHED_LENGTH}


def preset(
    name: str, *, corpus: HasVocabulary | None = None, tokenizer: AnyTokenizer | None = None, **options: object
) -> Config:
    """Return a published configuration, with any option overridden.

    Args:
        name: "bert" or "roberta". They differ in their first position, and in their ids if there is no tokenizer.
        corpus: It supplies the special tokens that it records. `whole_word` needs its tokenizer too.
        tokenizer: It supplies its special tokens and the pieces of words. Special tokens that it lacks are appended.
        options: Fields of `Config`.

    >>> config = preset("bert", tokenizer=load_tokenizer(), whole_word=True)
    >>> config.mask_id, config.vocab_size
    (4203, 4205)
    """
    checks.choice("masked-LM preset", name, PRESETS)
    Config.check_names(options)
    stored = Vocabulary.of(corpus, None)
    if tokenizer is not None or (stored and stored.built_in):
        tokenizer = load_tokenizer(tokenizer)
    settings = _ids(name, corpus, tokenizer, options)
    if checks.flag("whole_word", options.get("whole_word", False)):
        if tokenizer is not None:
            settings |= piece_tables(tokenizer, with_bytes=options.get("segmenter") is not None)
        elif corpus is not None:
            raise ValueError(
                f"whole_word must read the pieces; give the tokenizer that made {corpus!r} as tokenizer= "
                "(--tokenizer on the command line)"
            )
    return Config.from_options(**settings | _positions(name, settings["pad_id"]) | options)
