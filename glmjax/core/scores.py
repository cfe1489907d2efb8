"""From logits to log-probabilities and their sums. It works on JAX and NumPy arrays and on torch tensors."""

import functools
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core import checks
from glmjax.core.draws import AnyArray

_LOGITS_AT_ONCE = 2**24
"""How many logits torch holds in float32 at a time."""


def weighted_log_probs(logits: AnyArray, targets: AnyArray, weights: AnyArray) -> AnyArray:
    """Return each target's log-probability times its weight: float32 [B, W], and exactly 0 where the weight is.

    It can be differentiated, and keeps no array of the logits' size for that. In JAX it works under `jit`, with
    any axis sharded.

    Args:
        logits: [B, W, vocabulary] in any precision, or the targets' log-probabilities [B, W] from a fused kernel.
            The result is a torch tensor if this is one.

    >>> np.exp(weighted_log_probs(jnp.zeros((1, 2, 4)), np.array([[3, 0]]), np.array([[1.0, 0.0]]))).tolist()
    [[0.25, 1.0]]
    """
    shape, rank = tuple(getattr(logits, "shape", ())), targets.ndim
    if shape[:rank] != tuple(targets.shape) or len(shape) > rank + 1:
        got = list(shape) if shape else f"a {type(logits).__name__}"
        raise ValueError(f"logits must have the batch's shape {list(targets.shape)} and a vocabulary, got {got}")
    xp, targets, weights = library(logits), like(logits, targets), like(logits, weights)
    if len(shape) > rank:
        logits = (_jax_targets if xp is jnp else _torch_targets)(logits, xp.where(weights != 0, targets, 0))
    return xp.where(weights != 0, logits, 0) * weights


def library(array: AnyArray) -> ModuleType:
    """Return `jax.numpy` for a JAX or NumPy array, and `torch` for a tensor."""
    return jnp if isinstance(array, Array | np.ndarray) else checks.extra("torch")


def like(model: AnyArray, array: AnyArray) -> AnyArray:
    """Return one of a batch's arrays in the library of `model`, and for torch on its device."""
    if (xp := library(model)) is jnp:
        return array
    return (array if isinstance(array, xp.Tensor) else xp.tensor(np.asarray(array))).to(model.device)


def sums_by_owner(values: AnyArray, owners: AnyArray, count: int) -> AnyArray:
    """Sum the last axis by owner. Unlike a scatter, this adds in a fixed order and follows any sharding."""
    numbers = np.arange(count, dtype=np.int32).reshape(*[1] * (values.ndim - 1), count, 1)
    return library(values).where(owners[..., None, :] == like(values, numbers), values[..., None, :], 0).sum(-1)


@jax.jit
@jax.checkpoint
def _jax_targets(logits: Array, targets: Array) -> Array:
    """Select by comparison, since a gather would need the whole vocabulary on one device."""
    logits = logits.astype(jnp.float32)
    ids = jax.lax.expand_dims(jnp.arange(logits.shape[-1]), range(targets.ndim))
    chosen = jnp.where(ids == targets[..., None], logits, 0).sum(-1)
    return jnp.where(targets < logits.shape[-1], chosen, jnp.nan) - jax.nn.logsumexp(logits, -1)


def _torch_targets(logits: AnyArray, targets: AnyArray) -> AnyArray:
    torch = checks.extra("torch")
    recomputed = functools.partial(checks.extra("torch.utils.checkpoint").checkpoint, use_reentrant=False)

    def score(part: AnyArray, wanted: AnyArray) -> AnyArray:
        return -torch.nn.functional.cross_entropy(part.float(), wanted, reduction="none")

    size = max(_LOGITS_AT_ONCE // logits.shape[-1], 1)
    parts = zip(logits.flatten(0, -2).split(size), targets.flatten().long().split(size), strict=True)
    return torch.cat([recomputed(score, *part) for part in parts]).reshape(targets.shape)
