"""The options of masked language modelling."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from typing import ClassVar

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, BaseConfig
from glmjax.core.draws import AnyArray

NAMED_IDS = ("cls_id", "sep_id", "mask_id", "pad_id")
_REPLACING = ("mask_replace_prob", "random_replace_prob")


class _PieceTable(str):
    """Text with an entry for each id. As a string it is hashed only once and fits JSON, but its repr is short."""

    def __repr__(self) -> str:
        return f"<table of {len(self):,} characters>"


def _piece_table(name: str, value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch("[0-9a-f ]+", value)):
        raise TypeError(f"{name} is a table that mlm.preset reads from its tokenizer=, got {value!r:.80}")
    return _PieceTable(value)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(BaseConfig):
    """Masked language modelling. The defaults are those of bert-base-uncased; see docs/mlm.md.

    Attributes:
        seq_length: The width of the loader's rows, with their special tokens, and the most that `collate` accepts.
        mlm_probability: The chance that a token of text is chosen to be predicted.
        mask_replace_prob: The share of the chosen tokens that become `mask_id`.
        random_replace_prob: The share that become a random token of text. The remaining ones stay as they are.
        whole_word: Whether all the pieces of a word are chosen together.
        segmenter: What finds the words in text without spaces: "jieba", or "module:function" for a function,
            in an installed module, that cuts a string into a list of strings.
        vocab_size: How many ids the model's embedding needs, including any special ids that were appended.
        other_special_ids: Further ids that are never chosen and never drawn, such as the unknown token's.
        first_position: The position of a row's first token. RoBERTa's is 2.
        max_position_embeddings: The size of the model's table of positions, which a row must fit.
        vocabulary: Identifies the vocabulary that the ids belong to, so that the loader can refuse another.
        piece_edges: For `whole_word`, how each piece joins its neighbours. `preset` reads it from the tokenizer.
        piece_bytes: For `segmenter`, the text of the pieces. `preset` reads it from the tokenizer.

    >>> Config(mlm_probability=0.4, seq_length=128)
    Config(seq_length=128, mlm_probability=0.4)
    """

    DESCRIPTIONS: ClassVar[tuple[str, ...]] = ("vocabulary",)

    seq_length: int = 512
    mlm_probability: float = 0.15
    mask_replace_prob: float = 0.8
    random_replace_prob: float = 0.1
    whole_word: bool = False
    segmenter: str | None = None
    vocab_size: int = 30522
    cls_id: int = 101
    sep_id: int = 102
    mask_id: int = 103
    pad_id: int = 0
    other_special_ids: tuple[int, ...] = (100,)
    first_position: int = 0
    max_position_embeddings: int = 512
    vocabulary: str | None = None
    piece_edges: str | None = None
    piece_bytes: str | None = None

    def __post_init__(self) -> None:
        self._check(checks.integer, "seq_length", low=3, high=MAX_LENGTH)
        self._check(checks.integer, "vocab_size", "first_position", "max_position_embeddings", *NAMED_IDS)
        self._check(checks.ids, "other_special_ids")
        self._check(checks.number, "mlm_probability", "mask_replace_prob", "random_replace_prob")
        self._check(checks.flag, "whole_word")
        if not isinstance(self.vocabulary, str | None):
            raise TypeError(f"vocabulary is a name that mlm.preset sets; give it corpus=, got {self.vocabulary!r:.80}")
        if not self.mlm_probability:
            raise ValueError("mlm_probability must be above 0, or there is nothing to learn")
        if self.mask_replace_prob + self.random_replace_prob > 1 + 1e-9:
            raise ValueError(
                f"mask_replace_prob={self.mask_replace_prob} and random_replace_prob={self.random_replace_prob} "
                "are shares of the chosen tokens, so they may add up to 1 at most"
            )
        if (needed := self.first_position + self.seq_length) > self.max_position_embeddings:
            raise ValueError(
                f"seq_length={self.seq_length} from first_position={self.first_position} needs {needed} positions, "
                f"but max_position_embeddings={self.max_position_embeddings}; lower seq_length, or raise "
                "max_position_embeddings if your model has more"
            )
        self._check_ids()
        self._check_words()

    def _check_ids(self) -> None:
        if (largest := max(self.special_ids)) >= self.vocab_size:
            raise ValueError(f"the special id {largest} lies outside vocab_size={self.vocab_size}; raise vocab_size")
        if len(self.special_ids) == self.vocab_size:
            raise ValueError(f"vocab_size={self.vocab_size} leaves no id for text beside the special ids")
        if self.mask_id == self.pad_id or {self.mask_id, self.pad_id} & {self.cls_id, self.sep_id}:
            ids = ", ".join(f"{name}={getattr(self, name)}" for name in NAMED_IDS)
            raise ValueError(f"mask_id and pad_id must each have an id of their own, got {ids}")

    def _check_words(self) -> None:
        # A table that is not read is dropped, so that `replace(whole_word=False)` gives the plain config.
        for table, used in (("piece_edges", self.whole_word), ("piece_bytes", self.segmenter)):
            if not used:
                object.__setattr__(self, table, None)
        self._check(_piece_table, *self._given("piece_edges", "piece_bytes"))
        if self.segmenter is None:
            return
        if not (isinstance(self.segmenter, str) and re.fullmatch(r"jieba|[\w.]+:[\w.]+", self.segmenter)):
            raise ValueError(f"segmenter must be 'jieba' or a name such as 'module:function', got {self.segmenter!r}")
        if not self.whole_word:
            raise ValueError(f"segmenter={self.segmenter!r} finds words for whole-word masking; set whole_word=True")
        if self.piece_edges is None or self.piece_bytes is None:
            raise ValueError("a segmenter must read the pieces; give mlm.preset both segmenter= and tokenizer=")

    @property
    def id_bound(self) -> int:
        return self.vocab_size

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("mlm",)

    @functools.cached_property
    def special_ids(self) -> tuple[int, ...]:
        """Every id that is not text, in ascending order."""
        return tuple(sorted({*(getattr(self, name) for name in NAMED_IDS), *self.other_special_ids}))

    @property
    def traceable(self) -> Mapping[str, tuple[float, float]]:
        return {"mlm_probability": (1e-6, 1), **dict.fromkeys(_REPLACING, (0, 1))}

    def misfits(self, values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
        masked, random = (values.get(name, getattr(self, name)) for name in _REPLACING)
        yield masked + random > 1 + 1e-6, "mask_replace_prob and random_replace_prob total more than 1; lower either"

    def loader_options(self) -> tuple[str, ...]:
        return "vocabulary", "piece_bytes"
