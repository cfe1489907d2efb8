"""The options of GLM's cloze rows for multi-task training, and how long examples are cut."""

import dataclasses

import numpy as np

from glmjax import glm
from glmjax.cloze.tasks import TASKS
from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, with_data_split
from glmjax.core.draws import AnyArray
from glmjax.core.vocabulary import HasVocabulary
from glmjax.glm.ids import SpecialIds
from glmjax.glm.use import MarkedConfig
from glmjax.host.templates.template import BLANK, FIRST, FIXED, SECOND
from glmjax.host.tokenizers import AnyTokenizer

MAX_PARTS = 10
"""The most parts of a pattern. All tasks' rows have this many, so that they can share a batch."""
MARKERS = 2
"""Every row has ENC and eos."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(MarkedConfig):
    """GLM's cloze rows. Start from `preset`; see docs/cloze.md.

    Attributes:
        task, data_split: What `load` reads. The rows of any task can be collated with any task's config.
        seq_length: The most tokens of a row: the original's `multi_seq_length`.
        width: The batch's width, by default `seq_length`.
        multi_token: Whether eop follows a label's word even if each word is one token.
        block_position_encoding: False gives the whole answer the block position 1.
        blank_position: The answer's position, for models with sentinels. By default, the blank's index.

    >>> Config(task="sst2", data_split="dev").phase
    'eval'
    """

    task: str | None = None
    data_split: str = "train"
    special_ids: str | SpecialIds = "gpt2"
    seq_length: int = 512
    width: int | None = None
    multi_token: bool = False
    block_position_encoding: bool = True
    blank_position: int | None = None

    def __post_init__(self) -> None:
        self._check(checks.choice, *self._given("task"), choices=TASKS)
        self._check(checks.choice, "data_split", choices=("train", "dev"))
        self._check(checks.integer, "seq_length", low=MARKERS + 2, high=MAX_LENGTH)
        self._check(checks.flag, "multi_token")
        self._check(checks.integer, *self._given("width"), low=self.seq_length, high=MAX_LENGTH)
        self._check(checks.integer, *self._given("blank_position"))
        super().__post_init__()

    @classmethod
    def options_like(cls, like: glm.Config) -> dict[str, object]:
        position = like.max_position_embeddings if like.sentinel_token else None
        lengths = {"seq_length": like.seq_length, "width": like.room.tokens}
        return super().options_like(like) | lengths | {"blank_position": position}

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("multi-task",)

    @property
    def phase(self) -> str:
        """Whether a loader shuffles without end ("train") or makes one pass in order ("eval")."""
        return "train" if self.data_split == "train" else "eval"

    def text_budget(self, parts: AnyArray, roles: AnyArray, answer: AnyArray) -> AnyArray:
        """Return how many tokens are left for the parts that may be cut, beside an answer of `answer` targets."""
        fixed = (parts * (roles == FIXED) + (roles == BLANK)).sum(-1, dtype=np.int32)
        return self.seq_length - MARKERS - fixed - answer


def shortened(parts: AnyArray, roles: AnyArray, budget: AnyArray) -> AnyArray:
    """Cut the two sides to `budget` tokens together, on NumPy or JAX arrays.

    The result is that of taking tokens one by one off the longer side, and off the second at a tie.
    """
    sides = [parts * (roles == role) for role in (FIRST, SECOND)]
    first, second = (side.sum(-1, dtype=np.int32) for side in sides)
    budget = budget.clip(0)
    first = first.clip(0, ((budget + 1) // 2).clip(budget - second))
    kept = parts * (roles == FIXED)
    for side, share in zip(sides, (first, budget - first), strict=True):
        kept = kept + (share[..., None] - side.cumsum(-1, dtype=np.int32) + side).clip(0, side)
    return kept


def preset(
    name: str | None = None,
    *,
    like: glm.Config | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return the config of a task in `TASKS`, or of no task in particular, with any field of `Config` overridden.

    Args:
        like: A GLM config whose ids, positions and width to take, so that one compiled model reads both.
        tokenizer: Supplies the special ids. Beside `like`, it must be a tokenizer that those of `like` suit.

    >>> preset("mnli", like=glm.preset("base"))
    Config(vocab_size=30592, task='mnli', special_ids='bert', width=640)
    """
    return Config.for_model({"task": name}, with_data_split(options), like, tokenizer)
