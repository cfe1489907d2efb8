"""Summed loss and token counts by objective, from which perplexity follows."""

import dataclasses
import math

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.core.scores import like, sums_by_owner, weighted_log_probs

_LARGEST_LOSS = math.log(np.finfo(np.float64).max)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class LossTotals:
    """What `loss_totals` returns: a pytree that `+`, `sum` and `jax.lax.psum` add up.

    Attributes:
        loss: float32 [objectives], the summed negative log-probability of the scored targets, in nats.
        tokens: [objectives], how many those targets are.
        objectives: The objectives' names, as static data.

    >>> totals = LossTotals(np.log([16.0, 1.0, 8.0]), np.array([2, 0, 3]), ("bert", "sentence", "gpt"))
    >>> {name: round(value, 2) for name, value in (totals + totals).perplexities().items()}
    {'bert': 4.0, 'gpt': 2.0}
    """

    loss: AnyArray
    tokens: AnyArray
    objectives: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    def __add__(self, other: "LossTotals | int") -> "LossTotals":
        if not isinstance(other, LossTotals):
            return self if isinstance(other, int) and other == 0 else NotImplemented  # `sum` starts from 0
        if other.objectives != self.objectives:
            raise ValueError(f"totals of {self.objectives} and of {other.objectives} do not add; keep one for each")
        return LossTotals(self.loss + other.loss, self.tokens + other.tokens, self.objectives)

    __radd__ = __add__

    def perplexity(self) -> float:
        """Return the perplexity of all the scored targets together. Call it outside `jit`."""
        if not (tokens := sum(self.tokens.tolist())):
            raise ValueError("no target was scored, so there is no perplexity; evaluate rows that have labels")
        return _perplexity(sum(self.loss.tolist()), tokens)

    def perplexities(self) -> dict[str, float]:
        """Return the perplexity of each objective that scored a target. Call it outside `jit`."""
        totals = zip(self.objectives, self.loss.tolist(), self.tokens.tolist(), strict=True)
        return {name: _perplexity(loss, tokens) for name, loss, tokens in totals if tokens}


def _perplexity(loss: float, tokens: int) -> float:
    return math.inf if loss / tokens > _LARGEST_LOSS else math.exp(loss / tokens)


def loss_totals(batch: AnyBatch, logits: AnyArray) -> LossTotals:
    """Sum a batch's loss and count its scored targets, by objective. It works under `jit`, with any axis sharded.

    Every target with a weight counts once, whatever that weight is. So a mixture's scaling and filler change nothing.

    Args:
        logits: [B, W, vocabulary] in any precision, or the targets' log-probabilities [B, W] from a fused kernel.
            For a torch tensor, the totals are tensors on its device.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 13], [14, 15]]))
    >>> totals = loss_totals(batch, np.zeros((2, 2, 16)))
    >>> totals.tokens.tolist(), round(totals.perplexity())
    ([3], 16)
    """
    checks.made_by("batch", batch, AnyBatch, "glmjax.collate")
    scored, names = batch.weights != 0, batch.config.objectives
    losses, objective = -weighted_log_probs(logits, batch.targets, scored.astype(np.float32)), batch.objective

    def total(values: AnyArray) -> AnyArray:
        by_row = sums_by_owner(values.sum(-1)[..., None], like(values, objective)[..., None], len(names))
        return by_row.sum(tuple(range(objective.ndim)))

    return LossTotals(total(losses), total(like(losses, scored)), names)
