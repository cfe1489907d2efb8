"""The options of sequence-to-sequence rows, and those of text infilling."""

import dataclasses
import fractions
from collections.abc import Mapping

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.glm.use import UseConfig
from glmjax.seq2seq.published import DATASETS
from glmjax.seq2seq.tasks import TASKS

WordIds = tuple[tuple[str, tuple[int, ...]], ...]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SharedConfig(UseConfig):
    """The options that the tasks share with infilling.

    Attributes:
        src_seq_length: The most tokens of Part A.
        tgt_seq_length: The most tokens of a task's answer with its eop, and the most steps of decoding.
        mask_pad_token: With True, no padding is seen: the answer follows Part A at once. With False, Part A is padded
            to `src_seq_length` and that padding is visible, as in the published runs. A model must be tested in the
            way that it was fine-tuned.
        data_split: Which split of a folder `load` reads. "dev" and "test" give rows to generate from.
        dataset: The published data set whose file names and detokenizing `load` uses, or None for text as it is.
    """

    src_seq_length: int = 512
    tgt_seq_length: int = 128
    mask_pad_token: bool = True
    data_split: str = "train"
    dataset: str | None = None

    def __post_init__(self) -> None:
        self._check(checks.integer, "src_seq_length", "tgt_seq_length", low=1, high=MAX_LENGTH // 2)
        self._check(checks.flag, "mask_pad_token")
        self._check(checks.choice, "data_split", choices=("train", "dev", "test"))
        self._check(checks.choice, *self._given("dataset"), choices=DATASETS)
        super().__post_init__()

    @property
    def training(self) -> bool:
        """Whether rows hold their answers. Otherwise they end in sop."""
        return self.data_split == "train"

    @property
    def part_b_length(self) -> int:
        """The most tokens of a training row's Part B."""
        return self.tgt_seq_length

    @property
    def width(self) -> int:
        """The width of an unpacked batch."""
        return self.src_seq_length + (self.part_b_length if self.training else 1)

    def check_packing(self) -> None:
        """Refuse to pack if the packed examples would not be those of unpacked rows."""
        if not self.training:
            raise ValueError(f"rows to generate from cannot be packed; leave pack out for {self.data_split!r}")
        if not self.mask_pad_token:
            raise ValueError(
                "packed examples have no padding, but this config's test rows show theirs to the model; "
                "set mask_pad_token=True, for training and for testing"
            )


def _word_ids(name: str, words: Mapping[str, object]) -> WordIds:
    try:
        pairs = dict(words).items()
    except (TypeError, ValueError):
        raise TypeError(f"{name} must map texts to their ids, as {{' Content:': [4, 9]}} does, got {words!r}") from None
    return tuple((text, checks.ids(name, ids)) for text, ids in pairs)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(SharedConfig):
    """Rows of one task in `TASKS`. Start from `preset`; `SharedConfig` has the other options.

    Attributes:
        words: The ids of the pattern's fixed words, by their text. `preset` takes them from its tokenizer.

    >>> Config(task="summary", src_seq_length=48, tgt_seq_length=16, words={" Content:": [14041, 25]}).width
    64
    """

    task: str = "custom"
    words: WordIds = ()

    def __post_init__(self) -> None:
        self._check(checks.choice, "task", choices=TASKS)
        self._check(_word_ids, "words")
        task, known = TASKS[self.task], dict(self.words)
        if others := [text for text in known if text not in task.words]:
            raise ValueError(f"words has {others[0]!r}, which the task {self.task!r} lacks; start from its own preset")
        least = 3 + task.eos + sum(len(known.get(text, ())) for text in task.words)  # with ENC, the blank and a token
        self._check(checks.integer, "src_seq_length", low=least)
        super().__post_init__()

    @property
    def objectives(self) -> tuple[str, ...]:
        return (self.task,)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class InfillConfig(SharedConfig):
    """Text infilling. Its blanks are always MASK. `SharedConfig` has the other options.

    Attributes:
        blank_maskratio: The share of a text's words that are blanked, rounded down, but at least one word.
            Part B has room for this share of `src_seq_length`.

    >>> InfillConfig(src_seq_length=256, blank_maskratio=0.3).width
    332
    """

    blank_maskratio: float = 0.5

    def __post_init__(self) -> None:
        self._check(checks.number, "blank_maskratio")
        super().__post_init__()
        if self.part_b_length < 2:
            raise ValueError(
                f"blank_maskratio={self.blank_maskratio} of src_seq_length={self.src_seq_length} leaves no room for "
                "an answer, which takes 2 tokens or more; raise one of them"
            )

    @property
    def part_b_length(self) -> int:
        return int(self.src_seq_length * self.blank_maskratio)

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("infill",)

    def chosen_count(self, words: AnyArray) -> AnyArray:
        """Return how many of so many words are blanked. Whole numbers give the same count on every back end."""
        top, bottom = fractions.Fraction(self.blank_maskratio).limit_denominator(10_000).as_integer_ratio()
        return (words // bottom * top + words % bottom * top // bottom).clip(1)
