"""The options of CPM-2 fine-tuning and prompt tuning, where its soft prompts go, and how long examples are cut."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.core.fitted import SizedConfig
from glmjax.core.pairs import Pairs
from glmjax.core.parts import Parts
from glmjax.cpm2.tasks import TASKS, Task, TaskLayout

SPLITS = ("train", "dev", "valid", "test")
PROMPTS_PER_CHOICE = 3


def _checked_shares(name: str, values: object) -> tuple[float, ...]:
    """Return shares that sum to 1."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of shares, such as [0.5, 0.5, 0], got {values!r}")
    shares = tuple(checks.number(f"each share of {name}", value) for value in values)
    if not math.isclose(sum(shares), 1, abs_tol=1e-6):
        raise ValueError(f"{name} must sum to 1, got {list(shares)}")
    return shares


class ExampleLengths(NamedTuple):
    """How many ids each example has: soft prompts, text and answer after the cuts, and the decoder's input."""

    prompts: AnyArray
    text: AnyArray
    answer: AnyArray
    decoder: AnyArray
    cut: AnyArray


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(SizedConfig):
    """CPM-2's encoder-decoder rows. Start from `cpm2.preset`; see docs/cpm2.md.

    None stands for the task's own value.

    Attributes:
        data_split: The original's `split`. It picks the file in a folder, and SogouLog's format.
        ratio, num: What `load` reads: the file's first `ratio` of rows, then `num` examples if above 0.
        do_infer: The answer is one `pad_id`, and nothing is scored.
        add_target_post: Whether the second sentinel closes the answer.
        prompt_len: How many soft prompts there are. None uses the task's plain template.
        ratio_list: Their shares before, between and after the segments.
        mask_prompt2token, mask_token2prompt: Hide text from prompts, and prompts from text, in the encoder.
        max_enc_len, max_dec_len: Fixed widths, to which text is cut. By default, those of the data.
        enc_limit, text_limit: The most encoder ids, with and without soft prompts.
        separator_id: The id of `；`, which stands between two segments if `ratio_list` puts no soft prompts there.
        loss_per: With "example", each example's weights sum to 1; with "token" they are 0 or 1.

    >>> import glmjax
    >>> config = Config(task="lcqmc", sentinel_ids=(7, 8), separator_id=9, prompt_len=4)
    >>> glmjax.collate(config, Parts.from_lists([[[11, 12], [21]]], [[31]])).encoder_tokens.tolist()
    [[-1, -2, 11, 12, -3, -4, 21]]
    """

    task: str
    data_split: str = "train"
    ratio: float | None = None
    num: int = -1
    do_infer: bool = False
    add_target_post: bool | None = None
    prompt_len: int | None = None
    ratio_list: tuple[float, ...] | None = None
    mask_prompt2token: bool = False
    mask_token2prompt: bool = False
    max_enc_len: int | None = None
    max_dec_len: int | None = None
    enc_limit: int | None = None
    text_limit: int | None = None
    start_id: int = 1
    pad_id: int = 5
    sentinel_ids: tuple[int, ...]
    separator_id: int
    loss_per: str = "token"

    def __post_init__(self) -> None:
        self._check(checks.choice, "task", choices=TASKS)
        self._check(checks.choice, "data_split", choices=SPLITS)
        self._check(checks.choice, "loss_per", choices=("token", "example"))
        self._check(checks.number, *self._given("ratio"))
        self._check(checks.integer, "num", low=-1)
        self._check(checks.integer, "start_id", "pad_id", "separator_id")
        self._check(checks.integer, *self._given("prompt_len"), high=MAX_LENGTH)
        self._check(checks.integer, *self._given("max_enc_len", "enc_limit", "text_limit"), low=1, high=MAX_LENGTH)
        self._check(checks.flag, "do_infer", "mask_prompt2token", "mask_token2prompt", *self._given("add_target_post"))
        self._check(checks.integer, *self._given("max_dec_len"), low=2 + self.post, high=MAX_LENGTH)
        self._check(checks.ids, "sentinel_ids")
        self._check(_checked_shares, *self._given("ratio_list"))
        if len(self.sentinel_ids) != 2:
            raise ValueError(f"sentinel_ids must be the ids of <s_0> and <s_1>, got {self.sentinel_ids}")
        if self.prompt_len is None:
            if self.ratio_list or self.mask_prompt2token or self.mask_token2prompt:
                raise ValueError("ratio_list and the mask flags are about soft prompts; set prompt_len too")
        elif self.most_prompts >= self._enc_limit:
            raise ValueError(
                f"prompt_len={self.prompt_len} leaves no room for text in {self._enc_limit} encoder ids; "
                "lower it, or raise enc_limit and max_enc_len"
            )
        super().__post_init__()

    def idle_options(self) -> dict[str, str]:
        idle = {} if self.layout.kind == "answer" else {"add_target_post": f"{self.task} ranks, and has no answer"}
        if self.layout.shares is None:
            idle["ratio_list"] = f"{self.task} puts its soft prompts first"
        return idle

    def loader_options(self) -> tuple[str, ...]:
        return "ratio", "num"

    @property
    def definition(self) -> Task:
        """The task, for this split."""
        return TASKS[self.task].splits.get(self.data_split, TASKS[self.task])

    @functools.cached_property
    def layout(self) -> TaskLayout:
        """The shape of the task's examples."""
        return self.definition.layout

    @functools.cached_property
    def _values(self) -> tuple[object, ...]:
        # A task that is defined anew under its old name must not reuse the old one's compiled collator.
        return *super()._values, self.layout

    @property
    def phase(self) -> str:
        """Whether a loader shuffles without end ("train") or makes one pass in order ("eval")."""
        return "train" if self.data_split == "train" and not self.do_infer else "eval"

    @property
    def scores(self) -> bool:
        """Whether the decoder has an answer to learn."""
        return self.layout.kind == "answer" and not self.do_infer

    @property
    def post(self) -> bool:
        """Whether the second sentinel closes the answer."""
        wanted = self.layout.post if self.add_target_post is None else self.add_target_post
        return wanted and self.layout.kind == "answer"

    @functools.cached_property
    def prompt_shares(self) -> tuple[float, ...]:
        """The share of the soft prompts before each segment. The rest follow the last."""
        segments = len(self.layout.choices)
        if self.layout.shares is None:
            return (1.0, *[0.0] * (segments - 1))
        shares = self.ratio_list or self.layout.shares
        if len(shares) < segments:
            raise ValueError(
                f"{self.task} has {segments} texts, so ratio_list needs {segments + 1} shares, got {shares}"
            )
        if segments == 1 and any(shares[1:2]):
            raise ValueError(f"{self.task} has one text, so ratio_list must be [before, 0, after], got {list(shares)}")
        return shares[:segments]

    @property
    def cut_points(self) -> tuple[int, ...]:
        """Where each slot of soft prompts begins, and their count. Tuned prompts depend on this float rounding."""
        count = self.prompt_len or 0
        return 0, *(min(int(share * count), count) for share in itertools.accumulate(self.prompt_shares)), count

    @property
    def separators(self) -> tuple[bool, ...]:
        """Whether `；` follows each segment."""
        return *(self.prompt_len is not None and share == 0 for share in self.prompt_shares[1:]), False

    @property
    def choice_parts(self) -> slice:
        """Which of a row's parts are choices. Every other segment is one part."""
        first = next((number for number, most in enumerate(self.layout.choices) if most), 0)
        return slice(first, first + max(self.layout.choices))

    @property
    def most_prompts(self) -> int:
        """The most soft prompts in a row: those of the choices may repeat the ids of a later slot."""
        count = self.prompt_len or 0
        return count + max(min(PROMPTS_PER_CHOICE * max(self.layout.choices), count) - self.cut_points[1], 0)

    @property
    def _enc_limit(self) -> int:
        return min(self.enc_limit or self.layout.enc_limit or MAX_LENGTH, self.max_enc_len or MAX_LENGTH)

    @property
    def most_text(self) -> int:
        """The task's limit on encoder ids that are not soft prompts."""
        return self.text_limit or self.layout.text_limit or MAX_LENGTH

    @property
    def limits(self) -> dict[str, int]:
        """The most tokens that the recipe reads, by the field of the rows that holds their length."""
        text = min(self.most_text, self._enc_limit - (self.prompt_len or 0))
        answer = (self.max_dec_len or MAX_LENGTH) - 1 - self.post
        pairs = self.layout.kind == "pairs"
        return {"text_lengths": text, "prompt_lengths": text, "answer_lengths": text if pairs else answer}

    def choice_count(self, parts: AnyArray) -> AnyArray:
        """Count each example's choices that get soft prompts of their own."""
        count = (parts[..., self.choice_parts] > 0).sum(-1, dtype=np.int32)
        return count.clip(0, (self.prompt_len or 0) // PROMPTS_PER_CHOICE)

    def kept(self, parts: AnyArray, answer_lengths: AnyArray) -> ExampleLengths:
        """Cut examples to the limits. The host calls this on NumPy arrays and the recipe on JAX's."""
        repeated = (PROMPTS_PER_CHOICE * self.choice_count(parts) - self.cut_points[1]).clip(0)
        prompts = (self.prompt_len or 0) + repeated
        whole = parts.clip(0).sum(-1, dtype=np.int32) + sum(self.separators)
        text = whole.clip(0, (self._enc_limit - prompts).clip(0, self.most_text))
        answer = answer_lengths.clip(0, self.limits["answer_lengths"])
        cut = (text < whole) | ((answer < answer_lengths) & (self.scores or self.layout.kind == "pairs"))
        return ExampleLengths(prompts, text, answer, answer * self.scores + (2 - self.scores + self.post), cut)

    def example_lengths(self, rows: Parts | Pairs) -> tuple[AnyArray, AnyArray]:
        """Return how many ids each example takes in the encoder and in the decoder."""
        parts = rows.parts if isinstance(rows, Parts) else rows.prompt_lengths[..., None]
        kept = self.kept(parts, rows.answer_lengths)
        longer = kept.text.clip(kept.answer) if self.layout.kind == "pairs" else kept.text
        return kept.prompts + longer, kept.decoder

    def widest(self, text: int, answer: int) -> tuple[int, int]:
        """Return the encoder's and the decoder's widths for texts and answers of at most these lengths."""
        kept = self.kept(np.array([[text]]), np.array([answer]))
        longer = max(kept.text[0], kept.answer[0] * (self.layout.kind == "pairs"))
        return min(self.most_prompts + int(longer), self._enc_limit), int(kept.decoder[0])

    def check_packing(self) -> None:
        """Refuse the options that packed rows cannot express."""
        if not self.scores:
            raise ValueError(
                "inference and ranking read one result a row, so they cannot be packed; "
                f"got task={self.task!r} and do_infer={self.do_infer}"
            )
