"""Texts and messages in memory as rows, one for each."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from glmjax.chatglm import cuts
from glmjax.chatglm.config import Config
from glmjax.chatglm.conversations import Conversations
from glmjax.chatglm.text import Codec, History, parse_messages, prompt_text
from glmjax.core.pairs import Pairs
from glmjax.core.rows import check_answer_count
from glmjax.host.loading import TokenizerOrPath


def _texts(name: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise TypeError(f"{name} must be a list of strings, got {reprlib.repr(texts)}")
    texts = list(texts)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"{name}[{number}] must be a string, got {reprlib.repr(text)}")
    return texts


def _codec(config: Config, tokenizer: TokenizerOrPath) -> Codec:
    codec = Codec(config, tokenizer)
    if config.overlong == "drop":
        raise ValueError("overlong='drop' is for chatglm.load, which also takes a list of records; use that")
    return codec


def _if_any(values: Iterable[int]) -> np.ndarray | None:
    return array if (array := np.fromiter(values, np.int32)).any() else None


def encode(
    config: Config,
    tokenizer: TokenizerOrPath,
    prompts: Iterable[str],
    answers: Iterable[str] | None = None,
    histories: Sequence[History] | None = None,
) -> Pairs:
    """Turn texts into `Pairs`, each prompt in the version's template after its history.

    The ids are not cut yet. `collate` cuts a history from its beginning, to the token; `load` cuts whole turns.

    >>> from glmjax import chatglm
    >>> pairs = encode(chatglm.preset("v3"), None, ["Why?"], ["So."])
    >>> pairs.prompt_lengths.tolist(), pairs.answer_lengths.tolist()
    ([4], [3])
    """
    codec, queries = _codec(config, tokenizer), _texts("prompts", prompts)
    histories = [()] * len(queries) if histories is None else histories
    if len(histories) != len(queries):
        raise ValueError(f"each prompt needs one history, got {len(queries)} prompts and {len(histories)} histories")
    if answers is None and config.phase == "train":
        raise ValueError("training needs answers; for prompts alone, set phase='eval'")
    prompt_ids = codec.ids([prompt_text(config, *each) for each in zip(queries, histories, strict=True)])
    answer_ids = [[] for _ in queries] if answers is None else codec.ids(_texts("answers", answers))
    check_answer_count(len(queries), len(answer_ids))
    if config.version == 4:
        cuts.check_room(config, codec.header_length() + 1)
        pairs = [cuts.as_pair(config, turns, 0) for turns in codec.exchanges(prompt_ids, answer_ids)]
        prompt_ids, answer_ids = [each.prompt for each in pairs], [each.answer for each in pairs]
    cue, limit = codec.cue_length(), config.limits["prompt_lengths"]
    cues, removed = [cue] * len(queries), [0] * len(queries)
    for number, (query, history) in enumerate(zip(queries, histories, strict=True)):
        if history and (whole := len(prompt_ids[number])) > limit:
            alone, last_round = codec.ids([prompt_text(config, query), prompt_text(config, query, [("", "")])])
            if len(last_round) <= limit:
                cues[number] = whole  # a cut keeps the cue, so here it keeps the end
            else:
                prompt_ids[number], removed[number] = alone, whole - len(alone)
    return Pairs.from_lists(prompt_ids, answer_ids).replace(cue_lengths=_if_any(cues), removed=_if_any(removed))


def encode_conversations(
    config: Config, tokenizer: TokenizerOrPath, conversations: Iterable[Sequence[Mapping[str, object]]]
) -> Conversations:
    """Turn lists of `{"role": ..., "content": ...}` into `Conversations`, without the oldest turns that do not fit.

    >>> from glmjax import chatglm
    >>> messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    >>> rows = encode_conversations(chatglm.preset("v3"), None, [messages])
    >>> rows.replies[0, : rows.lengths[0]].astype(int).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 1]
    """
    talks = _codec(config, tokenizer).turns([parse_messages(each) for each in conversations])
    kept = [cuts.cut_conversation(config, turns) for turns in talks]
    removed = _if_any(cuts.size(whole) - cuts.size(turns) for whole, turns in zip(talks, kept, strict=True))
    return Conversations.from_lists(kept).replace(removed=removed)
