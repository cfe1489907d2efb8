"""Puts an example's parts into its task's pattern and cuts the source, on the host."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glmjax.core import checks
from glmjax.core.flat import Ids, flatten
from glmjax.core.rows import flatten_answers, row_index
from glmjax.host.templates.template import Role, Token
from glmjax.host.tokenizers import Tokenizer
from glmjax.seq2seq.config import Config
from glmjax.seq2seq.rows import FramedPairs
from glmjax.seq2seq.tasks import BLANK, TASKS, Task, text_of_word


class FramedSource(NamedTuple):
    """One Part A, the index of its blank, and how many tokens its source has lost."""

    ids: list[int]
    blank: int
    removed: int


def word_ids(task: Task, tokenizer: Tokenizer) -> dict[str, list[int]]:
    """Tokenize the fixed words of a task."""
    ids = dict(zip(task.words, tokenizer.encode(task.words), strict=True))
    whole = (part.text for part in task.pattern if isinstance(part, Token) and part.text in tokenizer.pieces)
    return ids | {text: [tokenizer.pieces.index(text)] for text in whole}


def _first_occurrence(ids: list[int], source: list[int]) -> int:
    """Return where `ids` first stand in `source`, or 0."""
    return next((at for at, id_ in enumerate(source) if [id_] == ids[:1] and source[at : at + len(ids)] == ids), 0)


class TaskFrame:
    """A config's pattern as pieces of ids.

    Attributes:
        pieces: The ids of ENC, of each part and of eos. Those of a part with fields are empty.
        slots, source, blank: The numbers of the pieces with fields, of the one that is cut, and of the blank.
    """

    def __init__(self, config: Config, words: Mapping[str, Sequence[int]] | None = None) -> None:
        task, known = TASKS[config.task], {**(words or {}), **dict(config.words)}
        if missing := [text for text in task.words if text not in known]:
            raise ValueError(f"the task {config.task!r} needs the ids of {missing[0]!r}; give the preset tokenizer=")

        def ids_of(part: str | Token | Role) -> list[int]:
            if isinstance(part, Role):
                return [config.blank_id(task.blank)]
            return [] if part in task.parts else list(known[text_of_word(part)])

        self.task, self.limit = task, config.src_seq_length
        self.pieces = [[config.ids.ENC], *map(ids_of, task.pattern), [config.ids.eos] * task.eos]
        self.slots = [number for number, part in enumerate(task.pattern, 1) if part in task.parts]
        self.source, self.blank = task.pattern.index(task.cut) + 1, task.pattern.index(BLANK) + 1

    def fill(self, parts: Sequence[list[int]]) -> FramedSource:
        """Return the Part A of an example, given the ids of each of `task.parts`."""
        pieces = list(self.pieces)
        for slot, ids in zip(self.slots, parts, strict=True):
            pieces[slot] = ids
        source = pieces[self.source]
        room = self.limit - sum(map(len, pieces)) + len(source)
        if room < 1:
            raise ValueError(
                f"the parts that cannot be cut take {self.limit - room} tokens, which leaves none of "
                f"src_seq_length={self.limit} for the source; raise it"
            )
        if len(source) > room:
            first = self._first_kept(pieces, room)
            pieces[self.source] = source[first : first + room]
        ids = [id_ for piece in pieces for id_ in piece]
        return FramedSource(ids, sum(map(len, pieces[: self.blank])), len(source) - len(pieces[self.source]))

    def _first_kept(self, pieces: list[list[int]], room: int) -> int:
        source, keep = pieces[self.source], self.task.keep
        if keep in ("start", "end"):
            return 0 if keep == "start" else len(source) - room
        sought = pieces[self.task.pattern.index(keep) + 1]
        found = _first_occurrence(sought, source)
        # The original measures its window together with the words between the source and the blank.
        window = room + sum(map(len, pieces[self.source + 1 : self.blank]))
        return max(found - min(window // 2, max(room - len(sought), 0)), 0)


def join(sources: Sequence[FramedSource], answer_ids: Iterable[Ids] | None) -> FramedPairs:
    """Return the examples with their tokens end to end in flat arrays, as `Ragged` takes them."""
    count = len(sources)
    removed, blank = np.array([(each.removed, each.blank) for each in sources], np.int32).reshape(count, 2).T.copy()
    prompts = flatten("part_ids", [each.ids for each in sources])
    return FramedPairs(*prompts, *flatten_answers(answer_ids, count), row_index(count), removed, blank)


def from_parts(
    config: Config, part_ids: Iterable[Sequence[Ids]], answer_ids: Iterable[Ids] | None = None
) -> FramedPairs:
    """Return rows for `collate`, `pack` or `Loader` from ids. A task whose pattern has one field takes `Pairs` too.

    Args:
        part_ids: For each example, the ids of each part of the pattern that has a field.

    >>> config = Config(task="squad", words={".": [13]}, src_seq_length=6)
    >>> from_parts(config, [[[21], [31, 32, 33]]], [[32]]).prompts[0, :6].tolist()
    [50259, 21, 50260, 13, 31, 32]
    """
    checks.made_by("config", config, Config, "seq2seq.preset")
    frame, sources = TaskFrame(config), []
    for row, parts in enumerate(part_ids):
        if len(parts) != len(frame.slots) or any(np.ndim(ids) != 1 for ids in parts):
            raise ValueError(f"row {row} of part_ids must have a list of ids for each of {frame.task.parts}")
        try:
            sources.append(frame.fill([np.asarray(ids).tolist() for ids in parts]))
        except ValueError as error:
            raise ValueError(f"in row {row}, {error}") from None
    return join(sources, answer_ids).padded(None, round_up=True)
