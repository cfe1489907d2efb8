"""Summed loss and token counts by objective, from which perplexity follows."""

import dataclasses
import math

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.core.scores import library, like, sums_by_owner, weighted_log_probs

_LARGEST_LOSS = math.log(np.finfo(np.float64).max)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class LossTotals:
    """What `loss_totals` returns: a pytree that `+`, `sum` and `jax.lax.psum` add up.

    Outside `jit` and `psum`, sums are in 64 bits, since 32 lose digits and overflow on a large corpus.

    Attributes:
        loss: [objectives], the summed negative log-probability of the scored targets, in nats.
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
        return LossTotals(_add(self.loss, other.loss), _add(self.tokens, other.tokens), self.objectives)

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


def _add(one: AnyArray, other: AnyArray) -> AnyArray:
    if isinstance(one, jax.core.Tracer) or isinstance(other, jax.core.Tracer):
        return one + other
    if isinstance(one, jax.Array | np.ndarray):
        return np.asarray(one, np.result_type(one.dtype, np.int64)) + np.asarray(other)
    return (one.double() if one.is_floating_point() and not one.is_mps else one) + other  # Apple's GPUs lack float64


def _perplexity(loss: float, tokens: int) -> float:
    if loss < 0:
        raise ValueError(f"the loss is {loss:.4g}, which is below 0; if losses= got log-probabilities, negate them")
    return math.inf if loss / tokens > _LARGEST_LOSS else math.exp(loss / tokens)


def targets_for(batch: AnyBatch, outputs: AnyArray, name: str = "logits") -> tuple[AnyArray, AnyArray]:
    """Return the targets and weights of the columns that a model ran: all, or those that a trimmed export keeps."""
    checks.made_by("batch", batch, AnyBatch, "glmjax.collate")
    wanted, shape = list(batch.targets.shape), list(getattr(outputs, "shape", ()))
    *rows, width = (shape[:-1] if name == "logits" else shape) or [0]
    if rows == wanted[:-1] and width == wanted[-1]:
        return batch.targets, batch.weights
    may_be_trimmed = rows == wanted[:-1] and 0 < width < wanted[-1] and not isinstance(batch.lengths, jax.core.Tracer)
    if may_be_trimmed and width - int(batch.lengths.max()) in (0, 1):  # an export may keep a column for the last label
        return batch.targets[..., :width], batch.weights[..., :width]
    raise ValueError(
        f"{name} must have the batch's shape {wanted}{' and a vocabulary' * (name == 'logits')}, "
        f"got {shape or f'a {type(outputs).__name__}'}; export with trim=False and packing='rows', "
        "and give per-token losses to loss_totals as losses="
    )


def loss_totals(batch: AnyBatch, logits: AnyArray | None = None, *, losses: AnyArray | None = None) -> LossTotals:
    """Sum a batch's loss and count its scored targets, by objective. It works under `jit`, with any axis sharded.

    Every target with a weight counts once, whatever that weight is. So a mixture's scaling and filler change nothing.

    Args:
        logits: [B, W, vocabulary] in any precision. Outside `jit`, W may be that of a trimmed export.
            For a torch tensor, the totals are tensors on its device.
        losses: In place of logits, the unweighted cross-entropy of each target, [B, W], from a chunked or fused loss.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 13], [14, 15]]))
    >>> totals = loss_totals(batch, np.zeros((2, 2, 16)))
    >>> totals.tokens.tolist(), round(totals.perplexity()), loss_totals(batch, losses=np.ones((2, 2))).loss.tolist()
    ([3], 16, [3.0])
    """
    if (logits is None) == (losses is None):
        raise TypeError("loss_totals needs either logits or losses=, and not both")
    targets, weights = targets_for(batch, logits) if losses is None else targets_for(batch, losses, "losses")
    scored = abs(library(weights).sign(weights))  # as float32, so that bfloat16 losses are summed in that
    log_probs = weighted_log_probs(logits if losses is None else -losses, targets, scored)
    names = batch.config.objectives

    def total(values: AnyArray) -> AnyArray:
        by_row = sums_by_owner(values.sum(-1)[..., None], like(values, batch.objective)[..., None], len(names))
        return by_row.sum(tuple(range(batch.objective.ndim)))

    return LossTotals(total(-log_probs), total(like(log_probs, weights != 0)), names)
