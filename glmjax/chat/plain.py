"""Turns the records that take no template into examples: plain strings, and ids that are ready."""

from collections.abc import Sequence

import numpy as np

from glmjax.chat.config import Config
from glmjax.chat.cutting import Outcome, shortened, whole_prompt
from glmjax.chat.drafts import Draft, Steps, shared_length, with_reference
from glmjax.chat.rows import ScoredSpans
from glmjax.core.vocabulary import END_NAMES
from glmjax.host.dialogues import Completion, Tokenized
from glmjax.host.tokenizers import Tokenizer


def _opened(ids: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
    return np.concatenate([np.array(tokenizer.opening_ids, np.int32), ids])


def completed(completions: Sequence[Completion], tokenizer: Tokenizer) -> Steps[list[Draft]]:
    """Encode each completion between their prompt and the end token. A token that spans the join is scored."""
    end = tokenizer.vocabulary.find("eos_token", *END_NAMES)
    if end is None:
        end = tokenizer.specials.get("<|endoftext|>")
    if end is None:
        raise ValueError(f"a plain completion needs an end token, and {tokenizer.name} names no eos_token")
    encoded = yield [completions[0].prompt, *(each.prompt + each.completion for each in completions)]
    prompt, *wholes = (_opened(ids, tokenizer) for ids in encoded)
    return [Draft(np.append(ids, np.int32(end)), [(shared_length(prompt, ids), len(ids) + 1, 1.0)]) for ids in wholes]


def of_completion(completion: Completion, tokenizer: Tokenizer, config: Config) -> Steps[Outcome]:
    """Return a prompt and its completion as one example."""
    if config.phase == "eval":
        prompt, reference = yield [*completion]
        return whole_prompt(with_reference(_opened(prompt, tokenizer), reference), config)
    return shortened((yield from completed([completion], tokenizer))[0], config)


def of_ids(ready: Tokenized, config: Config) -> Outcome:
    """Return ids as they are. Each run of scored ids counts as a reply."""
    ids, spans = np.asarray(ready.ids, np.int32), [(0, len(ready.ids), 1.0)]
    if ready.loss_mask is not None:
        runs = ScoredSpans.of_weights(ready.loss_mask, np.array([len(ids)]))
        spans = [*zip(*(np.asarray(column).tolist() for column in runs[:3]), strict=True)]
    if config.phase == "eval":
        start, stop, _ = spans[-1] if spans and ready.loss_mask is not None else (len(ids), len(ids), 0)
        return whole_prompt(with_reference(ids[:start], ids[start:stop]), config)
    return shortened(Draft(ids, spans[-1:] if config.replies == "last" else spans), config)
