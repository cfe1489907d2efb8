"""The options of GLM pre-training (Du et al. 2022)."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Self

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.core.fitted import FittedConfig
from glmjax.glm import limits
from glmjax.glm.ids import SpecialIds, published_ids
from glmjax.glm.sizes import MAX_SEGMENTS, SHORTEST_CROP, Sizes, drawn_length_weights, least_width, sizes_for

_PROBABILITIES = (
    *("bert_prob", "gap_sentence_prob", "single_span_prob", "short_seq_prob", "gpt_infill_prob"),
    *("bert_ratio", "gap_sentence_ratio", "gpt_min_ratio", "block_mask_prob", "context_mask_ratio"),
    *("non_sentence_start", "multi_task_ratio"),
)
_SWITCHES = (
    *("shuffle_blocks", "block_position_encoding", "task_mask", "sentinel_token", "random_position"),
    *("masked_lm", "encoder_decoder", "isolate_documents", "full_rows", "sample_one_document"),
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(FittedConfig):
    """GLM's blank infilling. Options have the original's names; docs/glm.md explains each.

    >>> config = Config(seq_length=128, bert_prob=0.75)
    >>> config.shares
    {'bert': 0.75, 'sentence': 0.0, 'gpt': 0.25}
    >>> config.room.tokens  # the width of a batch, which holds Part A and Part B
    192
    """

    special_ids: str | SpecialIds = "bert"
    sentence_ends: tuple[int, ...] | None = None
    seq_length: int = 512
    full_rows: bool = False
    width: int | None = None
    group_size: int = 1
    max_documents: int | None = None
    max_sentences: int | None = None
    # Which objective a group gets
    bert_prob: float = 1.0
    gap_sentence_prob: float = 0.0
    single_span_prob: float = 0.0
    short_seq_prob: float = 0.0
    gpt_infill_prob: float = 0.5
    # How much is blanked
    bert_ratio: float = 0.15
    average_block_length: float = 3.0
    max_block_length: int = 40
    gap_sentence_ratio: float = 0.15
    gpt_min_ratio: float = 0.5
    # The layout
    shuffle_blocks: bool = True
    block_position_encoding: bool = True
    task_mask: bool = False
    sentinel_token: bool = False
    random_position: bool = False
    block_mask_prob: float = 0.0
    context_mask_ratio: float = 0.0
    context_mask_range: int = 3
    masked_lm: bool = False
    encoder_decoder: bool = False
    isolate_documents: bool = False
    # Read by the loader
    sample_one_document: bool = False
    non_sentence_start: float = 0.0
    split: str = "1000,1,1"
    loader_scatter: int | None = None
    multi_task_ratio: float = 0.0
    # Read by the model
    max_position_embeddings: int = 512
    make_vocab_size_divisible_by: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(checks.number, *_PROBABILITIES)
        self._check(checks.flag, *_SWITCHES)
        self._check(checks.integer, "seq_length", low=3, high=MAX_LENGTH)
        self._check(checks.integer, "max_block_length", low=2, high=1024)
        self._check(checks.number, "average_block_length", low=0.01, high=limits.LONGEST_MEAN)
        positive = ("group_size", "context_mask_range", "max_position_embeddings", "make_vocab_size_divisible_by")
        self._check(checks.integer, *positive, low=1, high=MAX_LENGTH)
        self._check(
            checks.integer, *self._given("loader_scatter", "max_documents", "max_sentences"), low=1, high=MAX_LENGTH
        )
        if not isinstance(self.split, str):
            raise TypeError(f"split must be a string such as '949,50,1', got {self.split!r}")
        if self.sentence_ends is not None:
            self._check(lambda name, ids: tuple(sorted(set(checks.ids(name, ids)))), "sentence_ends")
        self._check_mixture()
        self._check_ids()
        if self.full_rows and self.width not in (None, self.seq_length):
            raise ValueError(f"full rows are seq_length={self.seq_length} wide, not width={self.width}; omit width")
        if self.isolates and (self.max_documents or 0) > MAX_SEGMENTS:
            raise ValueError(f"isolate_documents takes up to {MAX_SEGMENTS} documents; lower max_documents")
        least = least_width(self)
        if self.width is not None:
            self._check(checks.integer, "width", low=least, high=4 * MAX_LENGTH)

    def _check_mixture(self) -> None:
        if self.bert_prob + self.gap_sentence_prob > 1 + 1e-10:
            raise ValueError(
                f"bert_prob={self.bert_prob} and gap_sentence_prob={self.gap_sentence_prob} total more than 1; "
                "lower bert_prob"
            )
        if self.short_seq_prob and self.seq_length < SHORTEST_CROP + 2:
            raise ValueError(f"shortening needs seq_length >= 34, got {self.seq_length}; set short_seq_prob=0")
        if (self.glm_shares["sentence"] or self.short_seq_prob) and not self.sentence_ends:
            raise ValueError(
                f"gap_sentence_prob={self.gap_sentence_prob} and short_seq_prob={self.short_seq_prob} need the ids "
                "that end a sentence: give the preset sentence_ends=, corpus= or tokenizer=, or set both to 0"
            )
        if self.sentinel_token and self.glm_shares["sentence"]:
            raise ValueError("sentinel_token cannot mark sentence blanks; set gap_sentence_prob=0")
        if self.masked_lm and (self.glm_shares["sentence"] or self.glm_shares["gpt"] or self.encoder_decoder):
            raise ValueError(
                f"masked_lm takes span blanks only, but bert_prob={self.bert_prob} and "
                f"encoder_decoder={self.encoder_decoder}; set bert_prob=1, gap_sentence_prob=0, encoder_decoder=False"
            )

    def _check_ids(self) -> None:
        if isinstance(self.special_ids, dict):
            object.__setattr__(self, "special_ids", SpecialIds(**self.special_ids))
        needed = {"gMASK": self.task_mask, "sMASK": self.task_mask, "dBLOCK": self.uses_dblock}
        for name in needed:
            if getattr(self.ids, name) is None and needed[name]:
                raise ValueError(f"these options need a {name} id; add {name}= to special_ids")

    @functools.cached_property
    def ids(self) -> SpecialIds:
        """The special ids in use: a published tokenizer's under these options, or your own."""
        ids = self.special_ids
        if not isinstance(ids, SpecialIds):
            ids = published_ids(ids, task_mask=self.task_mask, dblock=self.uses_dblock)
        if self.sentinel_token and not ids.sentinel_sop:
            return ids.with_sentinels(self.max_position_embeddings)
        return ids

    @property
    def vocab_size(self) -> int:
        """The size of the model's embedding table, padded to `make_vocab_size_divisible_by`."""
        if self.ids.size is None:
            raise ValueError("the vocabulary's size is unknown; add size= to special_ids")
        step = self.make_vocab_size_divisible_by
        return math.ceil(max(self.ids.size, self.ids.eop + 1) / step) * step

    @functools.cached_property
    def id_bound(self) -> int | None:
        return None if self.ids.size is None else self.vocab_size

    def idle_options(self) -> dict[str, str]:
        shares, no_part_b = self.glm_shares, self.masked_lm or self.encoder_decoder
        # dBLOCK's id moves the sentinels' ids, so with those its options always count.
        no_dblock = (self.masked_lm or not shares["bert"]) and not self.sentinel_token
        cases = (
            (not shares["bert"], "no row has span blanks", "bert_ratio average_block_length max_block_length"),
            (not shares["sentence"], "no row has sentence blanks", "gap_sentence_ratio max_sentences"),
            (not shares["gpt"], "no row has the gpt objective", "gpt_infill_prob gpt_min_ratio"),
            (no_dblock, "only span blanks with a Part B hide tokens", "block_mask_prob context_mask_ratio"),
            (no_dblock or not self.context_mask_ratio, "no token of the context is hidden", "context_mask_range"),
            (no_part_b, "masked_lm and encoder_decoder keep the text's order", "shuffle_blocks random_position"),
            (self.full_rows, "full rows have no limit on sentences", "max_sentences"),
            (self.full_rows and not self.isolates, "full rows limit only isolated documents", "max_documents"),
        )
        return {name: reason for applies, reason, names in cases if applies for name in names.split()}

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("bert", "sentence", "gpt")

    @property
    def shares(self) -> dict[str, float]:
        """The probability of each objective. Single spans count as bert."""
        return self.glm_shares

    @property
    def glm_shares(self) -> dict[str, float]:
        """The `shares` among the rows that get none of the user's own objectives."""
        rest = 1 - self.single_span_prob
        gpt = 1 - self.bert_prob - self.gap_sentence_prob
        return {
            "bert": self.single_span_prob + rest * self.bert_prob,
            "sentence": rest * self.gap_sentence_prob,
            "gpt": rest * gpt if gpt > 1e-10 else 0.0,
        }

    @property
    def mixed(self) -> bool:
        """Whether rows can differ in their objective, counting single spans as one. Weights are then scaled by row."""
        return self.glm_mixed

    @property
    def glm_mixed(self) -> bool:
        """`mixed` among the rows that get none of the user's own objectives."""
        return sum(share > 0 for share in self.glm_shares.values()) > 1 or 0 < self.single_span_prob < 1

    @property
    def uses_dblock(self) -> bool:
        """Whether any token can be shown as dBLOCK."""
        return bool(self.static.block_mask_prob or self.static.context_mask_ratio)

    @property
    def isolates(self) -> bool:
        """Whether each document is a segment. A full row has several documents, even with `sample_one_document`."""
        return self.isolate_documents or (self.full_rows and self.sample_one_document)

    @property
    def span_cost(self) -> int:
        """How many tokens a span adds to the row: its blank and its sop."""
        return 0 if self.masked_lm else 2

    @functools.cached_property
    def num_positions(self) -> int:
        """The rows of a position table that holds every position and block position, as in the original's model."""
        decoder = self.room.decoder if self.encoder_decoder else 0  # its positions count on through all the blanks
        return max(self.max_position_embeddings + 1, self.seq_length + 1, decoder)

    def replace(self, **options: object) -> Self:
        """Return a checked copy. As in `preset`, a longer row raises `max_position_embeddings` unless it is given."""
        return super().replace(**options).with_positions(options)

    def with_positions(self, options: Mapping[str, object]) -> Self:
        """Raise `max_position_embeddings` to a `seq_length` that a user's `options` give without it."""
        if options.keys() & {"seq_length", "max_position_embeddings"} == {"seq_length"}:
            return dataclasses.replace(self, max_position_embeddings=max(self.max_position_embeddings, self.seq_length))
        return self

    @property
    def rows_per_group(self) -> int:
        return self.group_size

    @functools.cached_property
    def span_length_weights(self) -> list[float]:
        """The probabilities of the span lengths 1, 2, ..."""
        return drawn_length_weights(self.average_block_length, self.max_block_length)

    @functools.cached_property
    def room(self) -> Sizes:
        """The batch's width and the other static sizes."""
        return sizes_for(self.static)

    @functools.cached_property
    def traceable(self) -> Mapping[str, tuple[float, float]]:
        return limits.ranges(self)

    def misfits(self, values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
        return limits.share_misfits(self, values)

    def loader_options(self) -> tuple[str, ...]:
        names = ("non_sentence_start", "split", "loader_scatter", "multi_task_ratio")
        return names if self.full_rows else (*names, "sample_one_document")

    def draw_options(self, traced: bool) -> tuple[str, ...]:
        return "width", *(name for name in limits.ranges(self) if name not in limits.SHARES)

    def batch_facts(self) -> dict[str, object]:
        """The ratios size the tables of spans, so `room` has None for those."""
        return {"uses_dblock": self.uses_dblock, "room": self.room._replace(spans=None, span_tokens=None)}  # type: ignore[arg-type]
