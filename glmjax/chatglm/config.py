"""The options of ChatGLM fine-tuning, and how long examples are cut."""

import dataclasses
from typing import NamedTuple

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.core.fitted import SizedConfig

ROLES = ("system", "user", "assistant", "observation")
MARKERS = 2
"""Every example has gMASK and sop."""


class PairLengths(NamedTuple):
    """What is left of each pair after the cuts, in tokens. `end` is 1 where an end token follows."""

    prompt: AnyArray
    answer: AnyArray
    end: AnyArray

    @property
    def total(self) -> AnyArray:
        return self.prompt + MARKERS + self.answer + self.end


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(SizedConfig):
    """ChatGLM's prompt and answer rows. Start from `preset`; see docs/chatglm.md.

    Attributes:
        version: 1, 2 or 3 for ChatGLM, 4 for GLM-4.
        phase: "train", or "eval" for prompts to generate from.
        max_source_length, max_target_length: The room for the prompt and for the answer, each at least 3.
        seq_length: The width of multi-turn rows. By default, that of pairs. Pairs refuse it.
        ignore_pad_token_for_loss: False also trains on the padding after the answer.
        eos_id: Closes an answer or a conversation.
        role_ids: The ids of `ROLES`, in versions 3 and 4.
        id_offset: Added to the ids of text: 20000 for the version 1 checkpoints with image tokens. `preset` moves the
            special ids with it.
        end_cut_answers: Whether an answer that was cut still gets the end token.
        keep_cue: Whether a cut text prompt keeps the template's closing cue.
        overlong: What `load` does with an example that does not fit: "cut" it, oldest turns first, or "drop" it.
        loss_per: With "example", each example's weights sum to 1; with "token" they are 0 or 1.

    >>> config = Config(version=2, pad_id=0, gmask_id=7, sop_id=8, eos_id=9, max_source_length=4, max_target_length=3)
    >>> import glmjax
    >>> glmjax.collate(config, glmjax.Pairs.from_lists([[11, 12]], [[21]])).tokens.tolist()
    [[7, 8, 11, 12, 21, 9, 0, 0]]
    """

    version: int
    phase: str = "train"
    max_source_length: int = 64
    max_target_length: int = 64
    seq_length: int | None = None
    pad_id: int
    gmask_id: int
    sop_id: int
    eos_id: int
    role_ids: tuple[int, ...] = ()
    id_offset: int = 0
    ignore_pad_token_for_loss: bool = True
    end_cut_answers: bool = True
    keep_cue: bool = True
    loss_per: str = "token"
    overlong: str = "cut"

    def __post_init__(self) -> None:
        self._check(checks.integer, "version", low=1, high=4)
        self._check(checks.choice, "phase", choices=("train", "eval"))
        self._check(checks.choice, "loss_per", choices=("token", "example"))
        self._check(checks.choice, "overlong", choices=("cut", "drop"))
        self._check(checks.integer, "max_source_length", "max_target_length", low=3, high=MAX_LENGTH // 2)
        self._check(checks.integer, "id_offset", high=MAX_LENGTH)
        self._check(checks.integer, "pad_id", "gmask_id", "sop_id", "eos_id")
        self._check(checks.flag, "ignore_pad_token_for_loss", "end_cut_answers", "keep_cue")
        self._check(checks.ids, "role_ids")
        if len(self.role_ids) not in (0, len(ROLES)):
            raise ValueError(f"role_ids must be the ids of {', '.join(ROLES)}, got {self.role_ids}")
        if min(self.pad_id, self.gmask_id, self.sop_id, self.eos_id) < self.id_offset:
            raise ValueError(f"id_offset={self.id_offset} moves the special ids too; pass it to chatglm.preset")
        if self.seq_length is not None:
            self._check(checks.integer, "seq_length", low=3, high=MAX_LENGTH)
            if self.version < 3:
                raise ValueError(
                    f"seq_length={self.seq_length} is for the conversations of versions 3 and 4; "
                    "set max_source_length and max_target_length"
                )
        super().__post_init__()

    def idle_options(self) -> dict[str, str]:
        if self.phase == "eval":
            return {"seq_length": "phase='eval' gives prompts of max_source_length"}
        if self.seq_length is None:
            return {}
        return dict.fromkeys(("max_source_length", "max_target_length"), "seq_length is the width of conversations")

    def loader_options(self) -> tuple[str, ...]:
        return "keep_cue", "overlong"

    def check_pairs(self) -> None:
        """Refuse the width of conversations for pairs to train on, whose two limits it cannot stand for."""
        if self.phase == "train" and self.seq_length is not None:
            raise ValueError(
                f"seq_length={self.seq_length} is the width of conversations, and has no effect on prompts and "
                "answers; set max_source_length and max_target_length instead"
            )

    @property
    def width(self) -> int:
        """The width of a batch of unpacked pairs."""
        if self.phase == "eval":
            return self.max_source_length
        return self.max_source_length + self.max_target_length + (self.version > 1)

    @property
    def conversation_width(self) -> int:
        """The width of a batch of unpacked conversations."""
        return self.seq_length or self.width

    @property
    def limits(self) -> dict[str, int]:
        """The most tokens that the recipe reads, by the field of the rows that holds their length."""
        training = self.phase == "train"
        return {
            "prompt_lengths": self.max_source_length - (1 if training and self.version == 1 else MARKERS),
            "answer_lengths": self.max_target_length - (0 if training and self.version > 1 else MARKERS),
            "lengths": self.conversation_width - MARKERS + 1,  # the last target lies past the row
        }

    def kept(self, prompt_lengths: AnyArray, answer_lengths: AnyArray) -> PairLengths:
        """Cut pairs to the limits. The planner calls this on NumPy arrays and the recipe on JAX's."""
        prompt = prompt_lengths.clip(0, self.limits["prompt_lengths"])
        answer = answer_lengths.clip(0, self.limits["answer_lengths"])
        if self.phase == "eval":
            return PairLengths(prompt, answer * 0, answer * 0)
        return PairLengths(prompt, answer, ((answer >= answer_lengths) | self.end_cut_answers).astype(answer.dtype))

    def conversation_lengths(self, lengths: AnyArray) -> AnyArray:
        """Return how many tokens conversations of `lengths` take in a row."""
        return (lengths.clip(0, self.conversation_width) + MARKERS + 1).clip(0, self.conversation_width)

    def check_packing(self) -> None:
        """Refuse the options that packed rows cannot express."""
        if self.phase == "eval":
            raise ValueError("phase='eval' gives one prompt a row to generate from; pack with phase='train'")
        if not self.ignore_pad_token_for_loss:
            raise ValueError(
                "packed examples have no padding of their own to score; set ignore_pad_token_for_loss=True"
            )
