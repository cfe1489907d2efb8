"""Groups of answers in `LoaderMixin`: each counts once, with the loss that a subclass gives it."""

import torch

from glmjax.interop.convention import Columns

NO_LOSS = (
    "the loader holds groups of answers, and fine-tuning would learn the rejected ones too; "
    "override group_losses with a loss such as DPO's, or use the preset 'sft'"
)


def step_weight(columns: Columns) -> torch.Tensor:
    """Return what a micro-batch adds to the divisor of a step's loss, as float64: its groups, or its tokens' weight."""
    weights = columns["answer_orders"] == 0 if "answers" in columns else columns["loss_weights"]
    return weights.cpu().sum(dtype=torch.float64)


def checked(losses: object, columns: Columns) -> torch.Tensor:
    """Return what `group_losses` gave, if it is a loss for each group."""
    count = int(step_weight(columns))
    if not isinstance(losses, torch.Tensor) or losses.shape != (count,):
        got = list(losses.shape) if isinstance(losses, torch.Tensor) else type(losses).__name__
        raise ValueError(f"group_losses must return one loss for each group, [{count}], got {got}; take no mean")
    return losses
