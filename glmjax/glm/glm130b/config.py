"""The options of GLM-130B's pre-training (Zeng et al. 2022)."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.fitted import FittedConfig
from glmjax.glm.sizes import drawn_length_weights

MASK, GMASK, TASK = range(3)
"""The objectives, under the numbers that the original's `task_type` gives them."""
MARKERS = ("mask_id", "gmask_id", "sop_id", "eop_id")
"""The options whose ids no text may hold."""
_SMALLEST_SLOT = 3
"""A sample needs room for one token, its blank and sop."""
_PROBABILITIES = ("gpt_prob", "min_gmask_ratio", "mask_ratio", "short_seq_prob", "single_span_prob", "multi_task_ratio")
_SPAN_LIMIT = 40
_DEVIATIONS = 6


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(FittedConfig):
    """GLM-130B's blank infilling. The defaults are the published values, apart from `full_rows`.

    Attributes:
        samples: How many samples a MASK or multi-task row has. Each gets a slot of `seq_length / samples` tokens.
        full_rows: Whether each sample takes just the text that fills its slot. With False it takes a fixed length
            and is cut to its slot, as in the original.
        length_per_sample: That fixed length, for a whole row. By default it is 2000 / 2048 of `seq_length`.
        positions: "1d" for one row of positions, or "2d" to add GLM's block position. "unified" is "1d", except
            that a task's answer counts on from its blank's own position.
        gpt_prob: The share of gMASK rows among the text rows.
        min_gmask_ratio: The least share of a gMASK sample that its suffix takes.
        aggregate_gpt_sample: Whether gMASK rows have `samples` samples too, and not one.
        mask_ratio, average_block_length: The share of a MASK sample that is blanked, and the spans' Poisson mean.
        short_seq_prob, single_span_prob: The chances that a MASK sample is shortened, and that it has one span only.
        multi_task_ratio: The share of the steps that come from the loader's `tasks`. The published run had 0.05.
        num_tokens: How many ids the tokenizer has. `preset` sets it, and `vocab_size` counts it.

    >>> config = Config(full_rows=False)
    >>> config.slot, config.text_length, config.vocab_size
    (512, 2000, 150528)
    """

    DESCRIPTIONS: ClassVar[tuple[str, ...]] = ("vocabulary", "num_tokens")

    seq_length: int = 2048
    samples: int = 4
    full_rows: bool = True
    length_per_sample: int | None = None
    positions: str = "1d"
    gpt_prob: float = 0.7
    min_gmask_ratio: float = 0.2
    aggregate_gpt_sample: bool = False
    mask_ratio: float = 0.15
    average_block_length: float = 3.0
    short_seq_prob: float = 0.02
    single_span_prob: float = 0.02
    mask_id: int = 150000
    gmask_id: int = 150001
    eod_id: int = 150003
    sop_id: int = 150004
    eop_id: int = 150005
    # Read by the loader
    split: str = "949,50,1"
    multi_task_ratio: float = 0.0
    # Read by the model
    make_vocab_size_divisible_by: int = 768
    num_tokens: int = dataclasses.field(default=0, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.number, *_PROBABILITIES)
        self._check(checks.flag, "full_rows", "aggregate_gpt_sample")
        self._check(checks.integer, "seq_length", "make_vocab_size_divisible_by", low=1, high=MAX_LENGTH)
        self._check(checks.integer, "samples", low=1, high=1024)
        self._check(checks.number, "average_block_length", low=0.01, high=_SPAN_LIMIT)
        self._check(checks.choice, "positions", choices=("1d", "unified", "2d"))
        self._check(checks.integer, *MARKERS, "eod_id", "num_tokens")
        if not isinstance(self.split, str):
            raise TypeError(f"split must be a string such as '949,50,1', got {self.split!r}")
        ids = {name: getattr(self, name) for name in (*MARKERS, "eod_id")}
        if len(set(ids.values())) < len(ids):
            raise ValueError(f"the special ids must all differ, got {ids}")
        if self.seq_length % self.samples or self.slot < _SMALLEST_SLOT:
            raise ValueError(
                f"samples={self.samples} must divide seq_length={self.seq_length} into slots of at least "
                f"{_SMALLEST_SLOT} tokens; change either"
            )
        if self.length_per_sample is not None:
            self._check(checks.integer, "length_per_sample", low=1, high=MAX_LENGTH)
            if self.full_rows:
                raise ValueError("full rows choose their own length; omit length_per_sample, or set full_rows=False")
            if self.length_per_sample % self.samples:
                raise ValueError(f"samples={self.samples} must divide length_per_sample={self.length_per_sample}")

    @property
    def vocab_size(self) -> int:
        """The size of the model's embedding table, padded to `make_vocab_size_divisible_by`."""
        step = self.make_vocab_size_divisible_by
        return (max(self.num_tokens - 1, *(getattr(self, name) for name in (*MARKERS, "eod_id"))) // step + 1) * step

    @functools.cached_property
    def id_bound(self) -> int | None:
        """Special ids of the user's own do not tell the size of the vocabulary, unless `num_tokens` is set too."""
        return self.vocab_size if self.num_tokens or self.mask_id == Config.mask_id else None

    def idle_options(self) -> dict[str, str]:
        if self.gpt_prob == 0:
            return dict.fromkeys(("min_gmask_ratio", "aggregate_gpt_sample"), "gpt_prob=0 leaves no gMASK row")
        if self.gpt_prob == 1:
            names = ("mask_ratio", "average_block_length", "single_span_prob")
            return dict.fromkeys(names, "gpt_prob=1 leaves no MASK row")
        return {}

    @property
    def num_positions(self) -> int:
        """The size of a position table that holds every position, in both rows of "2d"."""
        return self.seq_length

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("mask", "gmask", "multi-task")

    @property
    def shares(self) -> dict[str, float]:
        text = 1 - self.multi_task_ratio
        return {"mask": text * (1 - self.gpt_prob), "gmask": text * self.gpt_prob, "multi-task": self.multi_task_ratio}

    @property
    def slot(self) -> int:
        """The most tokens that one of a row's `samples` takes, both parts together."""
        return self.seq_length // self.samples

    @property
    def text_length(self) -> int:
        """The most text that a row can use, which is what the loader gives it."""
        if self.full_rows:
            return self.seq_length - 1
        return self.length_per_sample or self.slot * 2000 // 2048 * self.samples

    @property
    def max_samples(self) -> int:
        """The most samples in a row. In a full row, the room that shortened samples leave goes to one more."""
        return self.samples + (self.full_rows and self.short_seq_prob > 0)

    @functools.cached_property
    def span_length_weights(self) -> list[float]:
        """The probabilities of the span lengths 1, 2, ..."""
        return drawn_length_weights(self.average_block_length, _SPAN_LIMIT)

    @functools.cached_property
    def max_spans(self) -> int:
        """The size of a row's table of spans. A row that wants more is flagged, about once in a billion.

        So many lengths reach the row's quota even if their sum lies six standard deviations below its mean.
        """
        if self.traced:
            return self.static.max_spans
        weights = np.array(self.span_length_weights)
        lengths = np.arange(1, len(weights) + 1)
        mean = weights @ lengths
        margin = _DEVIATIONS * math.sqrt(weights @ (lengths - mean) ** 2)
        # In a full row each span also takes two tokens of the width, which leaves less text to blank.
        gain, quota = mean + 2 * self.mask_ratio * self.full_rows, self.mask_ratio * self.text_length
        root = (margin + math.sqrt(margin**2 + 4 * gain * quota)) / (2 * gain)  # gain * k - margin * √k = quota
        return math.ceil((min(root**2, quota) + self.max_samples) / 8) * 8

    @property
    def traceable(self) -> Mapping[str, tuple[float, float]]:
        gpt = (0, 1) if 0 < self.gpt_prob < 1 else (self.gpt_prob, self.gpt_prob)
        return {
            "mask_ratio": (0, self.mask_ratio),
            "gpt_prob": gpt,
            "min_gmask_ratio": (0, 1),
            "single_span_prob": (0, 1),
        }

    def loader_options(self) -> tuple[str, ...]:
        return ("split",)  # `shares` reads multi_task_ratio

    def draw_options(self, traced: bool) -> tuple[str, ...]:
        return "mask_ratio", "min_gmask_ratio", "single_span_prob", "average_block_length"
