"""GLM's five sequence-to-sequence tasks, as data. To add one, put a `Task` into `TASKS`."""

import dataclasses
import functools

from glmjax.core import checks
from glmjax.host.templates import template
from glmjax.host.templates.template import Role, Token, fields_of

BLANK = Role(template.BLANK, "")
"""Where the answer belongs."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """How an example's fields become Part A, which is ENC and the pattern, and the answer to its blank.

    Attributes:
        pattern: One `BLANK`, and strings in which `{field}` stands for a field's text. Each is tokenized on its own.
        cut: The part of the pattern that is cut to make Part A fit.
        keep: What it keeps: its "start", its "end", or the text around another part's first occurrence in it.
        windows: Whether `load` instead splits it into overlapping windows, for answers that quote it.
        target: The answer, which eop follows.
        blank: The blank's token under `task_mask`. Otherwise it is MASK.
        eos: Whether eos closes Part A.
        no_answer: The field `answer` of a question that has none. By default, nothing is learnt from that question.

    >>> task = Task(pattern=("{english}", " In German:", BLANK), cut="{english}", target=" {german}")
    >>> task.parts, task.words
    (('{english}',), (' In German:',))
    """

    pattern: tuple[str | Token | Role, ...]
    cut: str
    keep: str = "start"
    windows: bool = False
    target: str = " {target}"
    blank: str = "sMASK"
    eos: bool = False
    no_answer: str | None = None

    def __post_init__(self) -> None:
        texts = [part for part in self.pattern if isinstance(part, str | Token)]
        if not isinstance(self.pattern, tuple) or self.pattern.count(BLANK) != 1 or len(texts) != len(self.pattern) - 1:
            raise TypeError(f"pattern must be a tuple of strings and one BLANK, got {self.pattern!r:.80}")
        if self.parts.count(self.cut) != 1:
            raise ValueError(f"cut must be a part with a field that the pattern has once, got {self.cut!r}")
        checks.choice("keep", self.keep, ["start", "end", *(part for part in self.parts if part != self.cut)])
        checks.flag("windows", self.windows)
        checks.choice("blank", self.blank, ("MASK", "sMASK", "gMASK"))
        if not (isinstance(self.target, str) and list(fields_of(self.target))):
            raise ValueError(f"target must be a string that names a field, such as ' {{target}}', got {self.target!r}")

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        """The parts of the pattern that have fields, and so differ between examples."""
        return tuple(part for part in self.pattern if isinstance(part, str) and list(fields_of(part)))

    @functools.cached_property
    def words(self) -> tuple[str, ...]:
        """The text of the other parts, but for the blank."""
        fixed = (part for part in self.pattern if isinstance(part, str | Token) and part not in self.parts)
        return tuple(map(text_of_word, fixed))


def text_of_word(part: str | Token) -> str:
    """Return the text of a part without fields."""
    return part.text if isinstance(part, Token) else part.format()


TASKS = {
    "summary": Task(pattern=(BLANK, " Content:", " {source}"), cut=" {source}"),
    "squad": Task(
        pattern=(" {question}", BLANK, Token("."), " {source}"),
        cut=" {source}",
        windows=True,
        target=" {answer}",
        no_answer="N/A",
    ),
    "cmrc": Task(
        pattern=("问题：{question}答案：", BLANK, "{source}"), cut="{source}", target=" {answer}", blank="MASK"
    ),
    "custom": Task(pattern=("{source}", BLANK), cut="{source}", keep="end", eos=True),
    "question": Task(
        pattern=("{source}", " Question:", BLANK, " Answer:", " {answer}"),
        cut="{source}",
        keep=" {answer}",
        target=" {question}",
    ),
}
