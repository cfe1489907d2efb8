"""Each answer's log-probability, and sums over groups, for losses such as DPO's. It works in JAX and in torch."""

import functools
from collections.abc import Mapping
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core import checks
from glmjax.core.batch import Batch
from glmjax.core.draws import AnyArray

_LOGITS_AT_ONCE = 2**24
"""How many logits torch holds in float32 at a time."""


def log_probs(batch: Batch | Mapping[str, AnyArray], logits: AnyArray) -> AnyArray:
    """Return float32 [B, A]: each answer's log-probability given its prompt, and 0 in the spare entries.

    That is the sum of its targets' log-probabilities times `batch.weights`, so `loss_per="example"` makes it their
    mean. It can be differentiated, and keeps no array of the logits' size for that. In JAX it works under `jit`,
    with any axis sharded.

    Args:
        batch: A batch of groups, from `collate` or `to_torch`; or a trainer's columns of one. The result has the
            shape of its `answer_weights`, which for `hf` are a vector without spare entries.
        logits: [B, W, vocabulary], a JAX array or a torch tensor, in any precision. The result is of the same kind.
            If a fused kernel gives you each target's log-probability, pass that [B, W] instead.

    >>> import glmjax
    >>> rows = glmjax.chat.Chats.from_groups([[1, 2]], [[[3], [0, 1]]])
    >>> batch = glmjax.collate(glmjax.chat.preset("preference", seq_length=8), rows)
    >>> np.exp(log_probs(batch, jnp.zeros((1, 8, 4)))).round(4).tolist()  # each token has a chance of 1 in 4
    [[0.25, 0.0625]]
    """
    table, arrays = _answer_groups(batch).shape, _token_arrays(batch)
    shape, rank = tuple(getattr(logits, "shape", ())), arrays[0].ndim
    if shape[:rank] != tuple(arrays[0].shape) or len(shape) > rank + 1:
        got = list(shape) if shape else f"a {type(logits).__name__}"
        raise ValueError(f"logits must have the batch's shape {list(arrays[0].shape)} and a vocabulary, got {got}")
    targets, weights, answers = (_like(logits, each) for each in arrays)
    xp = _library(logits)
    if len(shape) > rank:
        logits = (_jax_targets if xp is jnp else _torch_targets)(logits, xp.where(weights != 0, targets, 0))
    values = xp.where(weights != 0, logits, 0) * weights
    if len(table) < rank:  # the answers are numbered through all rows
        values, answers = values.reshape(-1), answers.reshape(-1)
    return _sums(values, answers, table[-1])


def group_sums(batch: Batch | Mapping[str, AnyArray], values: AnyArray) -> AnyArray:
    """Sum a value for each answer, [B, A], over each group: [B, K], with 0 in the spare entries.

    For `hf`'s columns, both are vectors without spare entries.

    Weighted by `answer_weights`, the sum of a pair's log-probabilities is the chosen one less the rejected one.

    >>> import glmjax
    >>> rows = glmjax.chat.Chats.from_groups([[1, 2]], [[[3], [0, 1]]])
    >>> batch = glmjax.collate(glmjax.chat.preset("preference", seq_length=8), rows)
    >>> group_sums(batch, batch.extras["answer_weights"] * jnp.array([[-2.0, -5.0]])).tolist()
    [[3.0]]
    """
    groups = _answer_groups(batch)
    if tuple(np.shape(values)) != tuple(groups.shape):
        raise ValueError(f"values must have one entry an answer, {list(groups.shape)}, got {list(np.shape(values))}")
    if isinstance(batch, Mapping):
        return _sums(values, _like(values, groups), max(groups.reshape(-1).tolist(), default=-1) + 1)
    return _sums(values, _like(values, groups), batch.extras["examples"].shape[-1] if batch.packed else 1)


def real_groups(batch: Batch | Mapping[str, AnyArray]) -> AnyArray:
    """Return bools in the shape of `group_sums`, False in the spare entries. Their sum is the number of groups.

    >>> import glmjax
    >>> config, rows = glmjax.chat.preset("preference", seq_length=8), glmjax.chat.Chats.from_groups([[1]], [[[3]]])
    >>> batch = glmjax.collate(config, glmjax.pack(config, rows, 8, rows=2))
    >>> real_groups(batch).sum(1).tolist()
    [1, 0]
    """
    return group_sums(batch, _answer_groups(batch) >= 0) > 0


def group_mean(batch: Batch | Mapping[str, AnyArray], values: AnyArray) -> AnyArray:
    """Return the mean of a value for each group, such as its loss, without the spare entries. Of no group it is 0.

    >>> import glmjax
    >>> config, rows = glmjax.chat.preset("preference", seq_length=8), glmjax.chat.Chats.from_groups([[1]], [[[3]]])
    >>> batch = glmjax.collate(config, glmjax.pack(config, rows, 8, rows=2))
    >>> group_mean(batch, group_sums(batch, batch.extras["answer_weights"]) + 0.5).item()
    1.5
    """
    real = real_groups(batch)
    if tuple(np.shape(values)) != tuple(real.shape):
        raise ValueError(f"values must have one entry a group, {list(real.shape)}, got {list(np.shape(values))}")
    real = _like(values, real)
    return _library(values).where(real, values, 0).sum() / real.sum().clip(1)


def _answer_groups(batch: Batch | Mapping[str, AnyArray]) -> AnyArray:
    if not isinstance(batch, Mapping):
        checks.made_by("batch", batch, Batch, "collate")
    tables = batch if isinstance(batch, Mapping) else batch.extras
    if "answer_groups" not in tables:
        raise ValueError("this batch has no answers to compare; build it with chat.preset('preference')")
    return tables["answer_groups"]


def _token_arrays(batch: Batch | Mapping[str, AnyArray]) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Return each position's target, weight and answer. Megatron and MindFormers shift their labels in the data."""
    if not isinstance(batch, Mapping):
        return batch.targets, batch.weights, batch.extras["answers"]
    targets, weights = ("shift_labels", "loss_weights") if "shift_labels" in batch else ("labels", "loss_mask")
    return batch[targets], batch[weights], batch["answers"]


def _library(array: AnyArray) -> ModuleType:
    return jnp if isinstance(array, Array | np.ndarray) else checks.extra("torch")


def _like(model: AnyArray, array: AnyArray) -> AnyArray:
    """Return one of a batch's arrays in the library of `model`, and for torch on its device."""
    if (xp := _library(model)) is jnp:
        return array
    return (array if isinstance(array, xp.Tensor) else xp.tensor(np.asarray(array))).to(model.device)


def _sums(values: AnyArray, owners: AnyArray, count: int) -> AnyArray:
    """Sum the last axis by owner. Unlike a scatter, this adds in a fixed order and follows any sharding."""
    numbers = np.arange(count, dtype=np.int32).reshape(*[1] * (values.ndim - 1), count, 1)
    return _library(values).where(owners[..., None, :] == _like(values, numbers), values[..., None, :], 0).sum(-1)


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
