"""One example's ids while it is loaded, and the steps by which many are encoded at once."""

import itertools
from collections.abc import Generator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from glmjax.chat.config import Config
from glmjax.chat.rows import Chats, GroupAnswers, ScoredSpans
from glmjax.host.tokenizers import Tokenizer

_Result = TypeVar("_Result")
Steps = Generator[list[str], list[np.ndarray], _Result]
"""Work that yields texts whenever it needs their ids. `run_together` encodes those of many records in one call."""


class Draft(NamedTuple):
    """One example.

    Attributes:
        spans: The start, stop and weight of each scored stretch.
        answers: The length and weight of each answer, which are the last ids; for evaluation, of the reference.
        removed: How much more of a row it took before it was cut.
    """

    ids: np.ndarray
    spans: Sequence[tuple[int, int, float]]
    answers: Sequence[tuple[int, float]] = ()
    removed: int = 0

    def size(self, config: Config) -> int:
        """Return how much of a row it takes."""
        if not self.answers:
            return len(self.ids)
        answers = sum(length for length, _ in self.answers)
        return int(config.row_length(len(self.ids) - answers, answers, len(self.answers)))

    def head(self, length: int) -> "Draft":
        """Return the first ids of an example without answers."""
        spans = [(start, min(stop, length), weight) for start, stop, weight in self.spans if start < length]
        return Draft(self.ids[:length], spans, (), self.removed + max(len(self.ids) - length, 0))


def shared_length(first: np.ndarray, second: np.ndarray) -> int:
    """Count the ids with which both begin."""
    length = min(len(first), len(second))
    differ = np.flatnonzero(first[:length] != second[:length])
    return int(differ[0]) if len(differ) else length


def prompt_length(answers: Sequence[Draft]) -> int:
    """Count the ids that whole examples share before any is scored."""
    return min(min(shared_length(answers[0].ids, each.ids), each.spans[0][0]) for each in answers)


def grouped(answers: Sequence[Draft], weights: Sequence[float]) -> Draft:
    """Join whole examples, each with something scored, into one that holds their prompt once."""
    if not (prompt := prompt_length(answers)):
        raise ValueError("the answers share no prompt; give them one")
    own = [each.ids[prompt:] for each in answers]
    shifts = itertools.accumulate(map(len, own), initial=0)
    spans = [
        (start + shift, stop + shift, weight)
        for each, shift in zip(answers, shifts, strict=False)
        for start, stop, weight in each.spans
    ]
    return Draft(np.concatenate([answers[0].ids[:prompt], *own]), spans, [*zip(map(len, own), weights, strict=True)])


def with_reference(prompt: np.ndarray, reference: np.ndarray) -> Draft:
    """Return an example for evaluation."""
    if not len(prompt):
        raise ValueError("the prompt is empty, so there is nothing to generate from")
    return Draft(np.concatenate([prompt, reference]), (), [(len(reference), 1.0)])


def as_chats(drafts: Sequence[Draft]) -> Chats:
    """Lay examples of one kind end to end."""
    starts, stops, weights = np.array([span for each in drafts for span in each.spans]).reshape(-1, 3).T
    spans, answers = ScoredSpans(starts, stops, weights, [len(each.spans) for each in drafts]), None
    if drafts[0].answers:
        lengths, weights = np.array([answer for each in drafts for answer in each.answers]).T
        answers = GroupAnswers(lengths, weights, [len(each.answers) for each in drafts])
    ids = [each.ids for each in drafts]
    return Chats.joined(np.concatenate(ids), [*map(len, ids)], spans, answers, [each.removed for each in drafts])


def run_together(work: Sequence[Steps[_Result]], tokenizer: Tokenizer) -> list[_Result | ValueError]:
    """Return the result of each piece of work, or its error."""
    results: dict[int, _Result | ValueError] = {}
    replies: dict[int, list[np.ndarray] | None] = dict.fromkeys(range(len(work)))
    while replies:
        asked = {}
        for number, ids in replies.items():
            try:
                asked[number] = next(work[number]) if ids is None else work[number].send(ids)
            except StopIteration as done:
                results[number] = done.value
            except ValueError as error:
                results[number] = error
        encoded = iter(tokenizer.encode_marked([*itertools.chain(*asked.values())]) if asked else ())
        replies = {number: [*itertools.islice(encoded, len(texts))] for number, texts in asked.items()}
    return [results[number] for number in range(len(work))]
