"""The options of rows that hold all the choices for a blank, and how their context is cut."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np

from glmjax import glm
from glmjax.cloze.config import MARKERS, shortened
from glmjax.cloze.tasks import TASKS, Pattern, Task
from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, with_data_split
from glmjax.core.draws import AnyArray
from glmjax.core.vocabulary import HasVocabulary
from glmjax.glm.use import UseConfig, check_positions
from glmjax.host.templates.template import BLANK, FIRST, FIXED, SECOND, OneOf, Pick
from glmjax.host.tokenizers import AnyTokenizer

LEADING = BLANK + 1
"""The role of the one part that loses its start, and does so before any other part is cut."""
ZERO_SHOT: dict[str, dict[str, object]] = {"zero-shot": {}, "multichoice": {"marker": "[MASK]"}}
"""The presets for your own examples. "multichoice" reads the files of the original's task of that name."""


class _Presets(collections.ChainMap[str, object]):
    """Follows `TASKS` as it grows, and lists only the tasks that have choices."""

    def __iter__(self) -> Iterator[str]:
        return iter([*ZERO_SHOT, *(name for name, task in TASKS.items() if any(map(_has_choices, task.patterns)))])


PRESETS = _Presets(ZERO_SHOT, TASKS)  # type: ignore[arg-type]


def _has_choices(pattern: Pattern) -> bool:
    return isinstance(pattern.answer, Pick | OneOf)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(UseConfig):
    """Rows of choices. Start from `preset`.

    Attributes:
        task, pattern: The task in `TASKS` that `load` reads, and the number of its pattern. Without a task, records
            hold a context and its choices.
        data_split: "dev" and "test" are read once, in order, and "train" is shuffled without end. "train" needs
            labels, and so does a task's "dev".
        seq_length: The most tokens of the context and its longest choice. The context is cut once, to fit that.
        width: The batch's width. By default it follows from the rows' shapes, and holds all their choices.
            If it is given, contexts are cut to fit it too.
        multi_token: Whether eop follows every choice. Otherwise it follows those of a task, unless they are the
            labels' words and each is one token.
        length_penalty: `scores` divides by a choice's count of targets to this power.
        unidirectional: Whether the model writes the context too, after `ENC gMASK sop`, as a causal model does.
        blank: "MASK", or with `task_mask` "sMASK" or "gMASK". By default MASK, and gMASK if unidirectional.
        marker: The text that marks the blank in a record's context, such as "[MASK]". By default all of it is text.

    >>> Config(width=64, seq_length=48).budget(np.array([5, 0]), np.array([FIXED, BLANK]), longest=3, total=7).item()
    37
    """

    task: str | None = None
    pattern: int = 0
    data_split: str = "dev"
    seq_length: int = 512
    width: int | None = None
    multi_token: bool = False
    length_penalty: float = 0.0
    unidirectional: bool = False
    blank: str | None = None
    marker: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.choice, *self._given("task"), choices=TASKS)
        self._check(checks.integer, "pattern", high=len(TASKS[self.task].patterns) - 1 if self.task else 0)
        self._check(checks.choice, "data_split", choices=("train", "dev", "test"))
        self._check(checks.integer, "seq_length", *self._given("width"), low=MARKERS + 2, high=MAX_LENGTH)
        self._check(checks.flag, "multi_token", "unidirectional")
        self._check(checks.number, "length_penalty", high=16)
        self._check(checks.choice, *self._given("blank"), choices=("MASK", "sMASK", "gMASK"))
        if self.blank not in (None, "MASK") and not self.task_mask:
            raise ValueError(f"blank={self.blank!r} needs a model with task_mask; set that, or omit blank")
        if self.marker is not None and not (isinstance(self.marker, str) and self.marker.strip()):
            raise ValueError(f"marker must be a text such as '[MASK]', or None, got {self.marker!r:.80}")
        if self.task and not _has_choices(TASKS[self.task].patterns[self.pattern]):
            raise ValueError(f"the answers of {self.task} are free text, so it has no choices; use cloze.preset")
        if self.task and (self.unidirectional or self.marker):
            raise ValueError(f"the patterns of {self.task} place the blank; omit unidirectional and marker")

    def loader_options(self) -> tuple[str, ...]:
        return ("pattern",)

    @classmethod
    def options_like(cls, like: glm.Config) -> dict[str, object]:
        return super().options_like(like) | {"seq_length": like.seq_length}

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("choices",)

    @property
    def true_or_false(self) -> bool:
        """Whether the original takes a label as true or false, which for WSC it does except in training."""
        return self.task is not None and TASKS[self.task].true_or_false and self.data_split != "train"

    @property
    def mask_id(self) -> int:
        """The id that stands for the blank."""
        return self.blank_id(self.blank or ("gMASK" if self.unidirectional else "MASK"))

    def frame(self, parts: AnyArray, roles: AnyArray) -> AnyArray:
        """Return how many tokens of a context cannot be cut. A unidirectional one counts its blank as a marker."""
        fixed = parts * (roles == FIXED) + (roles == BLANK) * (not self.unidirectional)
        return MARKERS + fixed.sum(-1, dtype=np.int32)

    def budget(self, parts: AnyArray, roles: AnyArray, longest: AnyArray, total: AnyArray) -> AnyArray:
        """Return how many tokens are left for the parts that may be cut, given the choices' counts of targets."""
        left = self.seq_length - longest - self.frame(parts, roles)
        return left if self.width is None else left.clip(None, self.width - total - self.frame(parts, roles))


def kept_parts(parts: AnyArray, roles: AnyArray, budget: AnyArray) -> AnyArray:
    """Return how many tokens each part keeps, on NumPy or JAX arrays."""
    kept = shortened(parts, roles, budget)
    left = budget - (kept * ((roles == FIRST) | (roles == SECOND))).sum(-1, dtype=np.int32)
    return kept + left[..., None].clip(0, parts) * (roles == LEADING)


def preset(
    name: str = "zero-shot",
    *,
    like: glm.Config | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return the config of "zero-shot", "multichoice" or a task in `TASKS`, with any field of `Config` overridden.

    Args:
        like: The GLM config that the model was pre-trained with, whose ids, positions and length to take.
        tokenizer: Supplies the special ids. Beside `like`, it must be a tokenizer that those of `like` suit.

    >>> preset("mnli", like=glm.preset("base"), pattern=1)
    Config(vocab_size=30592, special_ids='bert', task='mnli', pattern=1)
    """
    task = PRESETS[checks.choice("preset", name, [*ZERO_SHOT, *TASKS])]
    settings = {"task": name, "length_penalty": task.length_penalty} if isinstance(task, Task) else ZERO_SHOT[name]
    config = Config.for_model(settings, with_data_split(options), like, tokenizer)
    check_positions(like, seq_length=config.seq_length)
    return config
