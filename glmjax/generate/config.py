"""The options of prompts with blanks, and what each layout adds to a prompt's text."""

import dataclasses
from typing import NamedTuple

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.glm.use import UseConfig

LAYOUTS = ("glm", "hub", "130B")
MAX_BLANKS = 1024


class PromptFrame(NamedTuple):
    """What Part A adds to each text: whether a blank is `appended`, whether eos `closes` it, and its whole `length`."""

    appended: AnyArray
    closes: AnyArray
    length: AnyArray


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(UseConfig):
    """Prompts with blanks. Start from `preset`.

    Attributes:
        layout: Whose Part A to build. "glm" is ENC, the text and eos, but no eos after a closing gMASK. "130B" has no
            ENC, and no eos after any closing blank. Both append gMASK to a text without a blank. "hub" is always ENC,
            the text and eos, needs a blank, and ends an answer at eop alone.
        phase: "eval" for prompts to generate from. "train" adds each prompt's answer to its first blank.
        seq_length: The width of a prompt's row, its sop included. A longer prompt is refused.
        out_seq_length: The most tokens of one answer, its end included.
        max_blanks: The most blanks of a prompt. Each needs `out_seq_length + 1` slots of a key-value cache.
        positions: "2d" for GLM's two rows. With GLM-130B's "1d", an answer counts on after gMASK, and otherwise
            stays at its blank.
        spelled_blanks: Whether text that spells [MASK], [sMASK] or [gMASK] is a blank. Set it only for text that
            you wrote yourself.

    >>> Config(seq_length=64, out_seq_length=8, phase="train").width
    71
    """

    layout: str = "glm"
    phase: str = "eval"
    seq_length: int = 512
    out_seq_length: int = 256
    max_blanks: int = 4
    positions: str = "2d"
    spelled_blanks: bool = False

    def __post_init__(self) -> None:
        self._check(checks.choice, "layout", choices=LAYOUTS)
        self._check(checks.choice, "phase", choices=("eval", "train"))
        self._check(checks.choice, "positions", choices=("2d", "1d"))
        self._check(checks.integer, "seq_length", low=3, high=MAX_LENGTH // 2)
        self._check(checks.integer, "out_seq_length", low=1, high=MAX_LENGTH // 2)
        self._check(checks.integer, "max_blanks", low=1, high=MAX_BLANKS)
        self._check(checks.flag, "spelled_blanks")
        if self.positions == "1d" and not self.block_position_encoding:
            raise ValueError("block_position_encoding=False has no effect, since positions='1d' has no second row")
        super().__post_init__()

    def loader_options(self) -> tuple[str, ...]:
        return ("spelled_blanks",)

    def idle_options(self) -> dict[str, str]:
        return {"max_blanks": "phase='train' answers one blank"} if self.phase == "train" else {}

    @property
    def added_ids(self) -> tuple[int, ...]:
        return tuple(id_ for id_ in super().added_ids if self.opens or id_ != self.ids.ENC)

    @property
    def opens(self) -> int:
        """How many ENC tokens stand before the text: 1 or 0."""
        return int(self.layout != "130B")

    @property
    def width(self) -> int:
        """The width of a batch."""
        return self.seq_length + (self.out_seq_length - 1) * (self.phase == "train")

    @property
    def answered_blanks(self) -> int:
        """How many blanks of a row can get an answer."""
        return 1 if self.phase == "train" else self.max_blanks

    @property
    def counts_on_after(self) -> tuple[int, ...]:
        """The ids of the blanks whose answers count their positions on."""
        return (self.blank_id("gMASK"),) if self.positions == "1d" and self.task_mask else ()

    def is_blank(self, tokens: AnyArray) -> AnyArray:
        """Say which ids are blanks, on NumPy or JAX arrays."""
        return (tokens == self.ids.MASK) | (tokens == self.blank_id("sMASK")) | (tokens == self.blank_id("gMASK"))

    def frame(self, length: AnyArray, blanks: AnyArray, last: AnyArray) -> PromptFrame:
        """Frame texts of `length` ids that hold so many `blanks` and end in the id `last`. On NumPy or JAX arrays."""
        appended = (blanks == 0) & (self.layout != "hub")
        if self.layout == "130B":
            ends_open = appended | self.is_blank(last)
        else:
            ends_open = (appended | (last == self.blank_id("gMASK"))) & (self.layout == "glm" and self.task_mask)
        return PromptFrame(appended, ~ends_open, self.opens + length + appended + ~ends_open)
