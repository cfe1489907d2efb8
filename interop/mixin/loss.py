"""Each token's loss, from a model's logits or from the fused head that TRL gives it."""

from typing import NamedTuple

import torch
from transformers.utils import ModelOutput

from glmjax.interop.answers import TABLES
from glmjax.interop.convention import Columns

IGNORED = -100
_NOT_FOR_THE_MODEL = ("labels", "shift_labels", "loss_weights", "num_items_in_batch", "real_tokens", "answers", *TABLES)


class TokenLosses(NamedTuple):
    """The float32 loss at each position, which is 0 where nothing is scored, and the model's outputs."""

    losses: torch.Tensor
    outputs: ModelOutput


def model_inputs(columns: Columns) -> Columns:
    """Leave the labels out: a model's own loss knows no weights, and many take the mean of their micro-batch."""
    return {name: column for name, column in columns.items() if name not in _NOT_FOR_THE_MODEL}


def from_logits(model: torch.nn.Module, columns: Columns, smoothing: float, **options: object) -> TokenLosses:
    """Run the model, and take the cross-entropy of its logits."""
    outputs = model(**model_inputs(columns), return_dict=True, **options)
    logits, targets = outputs["logits"], columns["shift_labels" if "shift_labels" in columns else "labels"]
    logits = logits[:, -targets.shape[1] :]  # prompt tuning puts its own tokens in front
    losses = torch.nn.functional.cross_entropy(
        logits.float().flatten(0, 1), targets.to(logits.device).flatten(), reduction="none", label_smoothing=smoothing
    )
    return TokenLosses(losses.view(targets.shape).to(targets.device), outputs)


def from_fused_head(model: torch.nn.Module, columns: Columns, **options: object) -> TokenLosses:
    """Run a model that `SFTTrainer` has prepared, which then never holds all its logits at once."""
    targets = columns["shift_labels"]
    outputs = model(**model_inputs(columns), shift_labels=targets, fused_lm_head=True, **options)
    return TokenLosses(-outputs.log_probs[:, -targets.shape[1] :].float().to(targets.device), outputs)


def balancing_loss(outputs: ModelOutput, coefficient: float | None) -> torch.Tensor | float:
    """Return what a mixture of experts adds to its own loss. Refuse a model that would add anything else."""
    extra = {name: value for name, value in outputs.items() if name.endswith("_loss") and value is not None}
    if not extra:
        return 0.0
    if coefficient is None or list(extra) != ["aux_loss"]:
        raise ValueError(
            f"the model returns {' and '.join(extra)}, which LoaderMixin cannot weigh; "
            "turn that off in the model's config, or override compute_loss"
        )
    return coefficient * extra["aux_loss"]
