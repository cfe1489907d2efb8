"""The options of rows that score a text: which model reads them, and how much text each holds."""

import dataclasses

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.glm.use import UseConfig

UNKNOWN_BOS = (
    "only a tokenizer tells whether a causal model's rows open with a BOS, which changes its scores; "
    "give the preset tokenizer= (--tokenizer), or bos_id=, which is None for GPT-2"
)
_GLM_ONLY = ("special_ids", "block_position_encoding", "task_mask", "unidirectional")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ScoringConfig(UseConfig):
    """What windows and last words share. Start from `preset`.

    Attributes:
        seq_length: The width of a row. GLM's windows are one wider, as in the original.
        unidirectional: Whether GLM reads the context from left to right too, with only its first token in Part A.
        causal: Whether the rows are for a model such as GPT-2: text alone, with one row of positions.
        bos_id: Opens each causal row. `preset` takes it from a tokenizer that opens every text so, as Llama's does.
    """

    seq_length: int = 512
    unidirectional: bool = False
    causal: bool = False
    bos_id: int | None = None

    def __post_init__(self) -> None:
        self._check(checks.integer, "seq_length", low=4, high=MAX_LENGTH)
        self._check(checks.flag, "unidirectional", "causal")
        self._check(checks.integer, *self._given("bos_id"))
        if self.bos_id is not None and not self.causal:
            raise ValueError(f"bos_id={self.bos_id} is for causal rows, and GLM's open with ENC; omit it")
        super().__post_init__()

    @property
    def added_ids(self) -> tuple[int, ...]:
        return (self.bos_id or 0,) if self.causal else super().added_ids

    def idle_options(self) -> dict[str, str]:
        return dict.fromkeys(_GLM_ONLY, "the rows are causal") if self.causal else {}

    @property
    def closes_context(self) -> bool:
        """Whether eos ends GLM's Part A."""
        return False

    @property
    def needs_context(self) -> bool:
        """Whether nothing stands before a row's first token, so that it cannot be scored."""
        return self.causal and self.bos_id is None

    @property
    def width(self) -> int:
        """The width of a batch."""
        return self.seq_length + (not self.causal and not self.closes_context)

    @property
    def text_length(self) -> int:
        """The most tokens of text in a row. The last of them is only a target."""
        markers = (self.bos_id is not None) if self.causal else 3 + self.closes_context  # ENC, the blank and sop
        return self.width + 1 - markers


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class WindowConfig(ScoringConfig):
    """Overlapping windows that score every token of a document once, but for its first.

    Attributes:
        overlapping_eval: The stride: how many new tokens each window scores. The tokens before them are context.

    >>> config = WindowConfig(seq_length=1024)
    >>> config.width, config.text_length, config.replace(causal=True).text_length
    (1025, 1023, 1025)
    """

    overlapping_eval: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.integer, "overlapping_eval", low=1)
        if self.overlapping_eval > (most := self.text_length - (self.causal or self.unidirectional)):
            raise ValueError(
                f"overlapping_eval={self.overlapping_eval} would skip tokens, since with seq_length={self.seq_length} "
                f"a window scores at most {most}; lower it, or raise seq_length"
            )

    def loader_options(self) -> tuple[str, ...]:
        return ("overlapping_eval",)

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("windows",)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class WikiTextConfig(WindowConfig):
    """Windows over WikiText, which `load` reads as published: all its lines are one document, detokenized.

    >>> WikiTextConfig(seq_length=1024, overlapping_eval=256).width
    1025
    """


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LastWordConfig(ScoringConfig):
    """Rows that score only the last word of a text, as in LAMBADA. A long context loses its start.

    >>> import glmjax
    >>> batch = glmjax.collate(LastWordConfig(seq_length=4, causal=True), glmjax.Pairs.from_lists([[7, 8]], [[9]]))
    >>> batch.tokens.tolist(), batch.targets.tolist(), batch.weights.tolist()
    ([[7, 8, 0, 0]], [[8, 9, 0, 0]], [[0.0, 1.0, 0.0, 0.0]])
    """

    @property
    def closes_context(self) -> bool:
        return True

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("last word",)
