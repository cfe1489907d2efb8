"""The options of fine-tuning from a model's own chat template."""

import dataclasses
import datetime
import json
from collections.abc import Mapping

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.core.fitted import SizedConfig


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(SizedConfig):
    """Conversations to fine-tune on, or groups of answers to compare. Start from `preset`.

    Attributes:
        seq_length: The most tokens that an example takes, with all its answers, and the width of unpacked rows.
        pad_id: Fills the rows. It is never seen or scored.
        grouped: Whether each example is a prompt with several answers, such as a chosen and a rejected one.
        share_prompt: Whether a group's answers share one copy of the prompt, through `mask.until`. With False
            each answer is a segment with its own copy, which any kernel for packed rows can run.
        replies: Which of a conversation's replies are scored: "all", or the "last".
        overlong: What `load` does with an example that does not fit: "cut" its oldest turns, or "drop" it.
        phase: "train", or "eval" for prompts to generate from, with the last replies as references.
        loss_per: With "example", the weights of each example or answer are divided by its count of scored tokens.
        enable_thinking: Passed to the template. With None, `load` chooses it to suit each conversation.
        date: What a template that prints today's date prints instead, as YYYY-MM-DD.
        template_kwargs: The template's other variables, as a dict or as JSON. They are kept as JSON.

    >>> import glmjax
    >>> batch = glmjax.collate(Config(seq_length=5), glmjax.chat.Chats.from_lists([[11, 12, 21, 22]], [[0, 0, 1, 1]]))
    >>> batch.targets.tolist(), batch.weights.tolist()
    ([[12, 21, 22, 0, 0]], [[0.0, 1.0, 1.0, 0.0, 0.0]])
    """

    seq_length: int = 2048
    pad_id: int = 0
    grouped: bool = False
    share_prompt: bool = True
    replies: str = "all"
    overlong: str = "cut"
    phase: str = "train"
    loss_per: str = "token"
    enable_thinking: bool | None = None
    date: str = "2025-01-01"
    template_kwargs: str = "{}"

    def __post_init__(self) -> None:
        self._check(checks.integer, "seq_length", low=2, high=MAX_LENGTH)
        self._check(checks.integer, "pad_id")
        self._check(checks.flag, "grouped", "share_prompt", *self._given("enable_thinking"))
        self._check(checks.choice, "replies", choices=("all", "last"))
        self._check(checks.choice, "overlong", choices=("cut", "drop"))
        self._check(checks.choice, "phase", choices=("train", "eval"))
        self._check(checks.choice, "loss_per", choices=("token", "example"))
        self._check(_iso_date, "date")
        self._check(_json_object, "template_kwargs")
        if self.grouped and self.phase == "eval":
            raise ValueError("phase='eval' gives prompts with one reference each; use it with the preset 'sft'")
        if not (self.share_prompt or self.grouped):
            raise ValueError("share_prompt=False is for groups of answers; omit it, or use the preset 'preference'")
        super().__post_init__()

    def idle_options(self) -> dict[str, str]:
        if self.phase == "eval":
            return dict.fromkeys(("replies", "loss_per"), "phase='eval' scores nothing")
        return {"replies": "a group scores only its answers"} if self.grouped else {}

    @property
    def template_variables(self) -> dict[str, object]:
        """What the template gets beside the messages: `template_kwargs`, and `enable_thinking` if that is set."""
        return json.loads(self.template_kwargs) | {name: getattr(self, name) for name in self._given("enable_thinking")}

    def row_length(self, prompt: AnyArray | int, answers: AnyArray | int, count: AnyArray | int) -> AnyArray | int:
        """Return what must fit `seq_length`, for a `prompt` and `count` answers of `answers` tokens in all.

        >>> Config(grouped=True).row_length(6, 3 + 3, 2), Config(grouped=True, share_prompt=False).row_length(6, 6, 2)
        (13, 18)
        """
        if self.phase == "eval":
            return prompt
        return prompt + answers + (count - 1) * (1 if self.share_prompt else prompt)

    def check_packing(self) -> None:
        """Refuse the options that packed rows cannot express."""
        if self.phase == "eval":
            raise ValueError("phase='eval' gives one prompt a row to generate from; pack with phase='train'")

    def loader_options(self) -> tuple[str, ...]:
        return "replies", "overlong", "enable_thinking", "date", "template_kwargs"


def _iso_date(name: str, value: object) -> str:
    try:
        return datetime.date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError(f"{name} must be a day such as '2025-01-31', got {value!r:.80}") from None


def _json_object(name: str, value: object) -> str:
    """Return a dict of variables as JSON, which is hashable and the same for equal dicts."""
    try:
        variables = json.loads(value) if isinstance(value, str) else value
        if isinstance(variables, Mapping) and "enable_thinking" not in variables:
            return json.dumps(dict(sorted(variables.items())), ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        pass
    raise ValueError(
        f"{name} must be a dict of JSON values, without enable_thinking, which is an option of its own; "
        f"got {value!r:.80}"
    )
