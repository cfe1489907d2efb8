"""Splits a long source into overlapping windows, so that no answer is lost to a cut."""

from glmjax.host.files import Record
from glmjax.host.templates.filling import fill
from glmjax.host.templates.template import fields_of
from glmjax.host.tokenizers import Tokenizer
from glmjax.seq2seq.config import Config
from glmjax.seq2seq.framing import FramedSource, TaskFrame, word_ids
from glmjax.seq2seq.records import dataset_of
from glmjax.seq2seq.tasks import TASKS

Example = tuple[FramedSource, list[int]]
"""A Part A and the ids of its answer."""


class Windows:
    """Turns the ids of a record's parts and answer into its examples. Without `Task.windows`, that is one.

    As in the original, windows start half a `src_seq_length` apart. One that lacks the answer's text teaches the
    task's `no_answer`, or is left out of training if there is none. Rows to generate from keep every window.
    """

    def __init__(self, config: Config, tokenizer: Tokenizer) -> None:
        task = TASKS[config.task]
        self.frame, self.tokenizer = TaskFrame(config, word_ids(task, tokenizer)), tokenizer
        self.training, self.no_answer = config.training, None
        if task.no_answer and not dataset_of(config).all_answered:
            [(target, _)] = fill(task.target, Record("", 0, dict.fromkeys(fields_of(task.target), task.no_answer)))
            [self.no_answer] = tokenizer.encode([str(target)])

    def __call__(self, parts: list[list[int]], answer: list[int]) -> list[Example]:
        frame = self.frame
        cut = frame.fill(parts)
        if not (frame.task.windows and cut.removed):
            return [(cut, answer)]
        at = frame.task.parts.index(frame.task.cut)
        room = len(parts[at]) - cut.removed
        stride = min(frame.limit // 2, room)
        texts = [parts[at][first : first + room] for first in range(0, cut.removed + stride, stride)]
        windows = [frame.fill([*parts[:at], text, *parts[at + 1 :]]) for text in texts]
        if not self.training or answer == self.no_answer:
            return [(window, answer) for window in windows]
        sought = self.tokenizer.decode(answer).strip()
        targets = [answer if sought in self.tokenizer.decode(text) else self.no_answer for text in texts]
        if answer not in targets:  # it is no quotation, so nothing tells which window it belongs to
            return [(cut, answer)]
        return [(window, target) for window, target in zip(windows, targets, strict=True) if target is not None]
