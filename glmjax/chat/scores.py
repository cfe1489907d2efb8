"""Each answer's log-probability, and sums over groups, for losses such as DPO's. It works in JAX and in torch."""

from collections.abc import Mapping

import numpy as np

from glmjax.core import checks
from glmjax.core.batch import Batch
from glmjax.core.draws import AnyArray
from glmjax.core.scores import library, like, sums_by_owner, weighted_log_probs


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

    >>> import glmjax, jax.numpy as jnp
    >>> rows = glmjax.chat.Chats.from_groups([[1, 2]], [[[3], [0, 1]]])
    >>> batch = glmjax.collate(glmjax.chat.preset("preference", seq_length=8), rows)
    >>> np.exp(log_probs(batch, jnp.zeros((1, 8, 4)))).round(4).tolist()  # each token has a chance of 1 in 4
    [[0.25, 0.0625]]
    """
    table, (targets, weights, answers) = _answer_groups(batch).shape, _token_arrays(batch)
    values = weighted_log_probs(logits, targets, weights)
    answers = like(values, answers)
    if len(table) < targets.ndim:  # the answers are numbered through all rows
        values, answers = values.reshape(-1), answers.reshape(-1)
    return sums_by_owner(values, answers, table[-1])


def group_sums(batch: Batch | Mapping[str, AnyArray], values: AnyArray) -> AnyArray:
    """Sum a value for each answer, [B, A], over each group: [B, K], with 0 in the spare entries.

    For `hf`'s columns, both are vectors without spare entries.

    Weighted by `answer_weights`, the sum of a pair's log-probabilities is the chosen one less the rejected one.

    >>> import glmjax, jax.numpy as jnp
    >>> rows = glmjax.chat.Chats.from_groups([[1, 2]], [[[3], [0, 1]]])
    >>> batch = glmjax.collate(glmjax.chat.preset("preference", seq_length=8), rows)
    >>> group_sums(batch, batch.extras["answer_weights"] * jnp.array([[-2.0, -5.0]])).tolist()
    [[3.0]]
    """
    groups = _answer_groups(batch)
    if tuple(np.shape(values)) != tuple(groups.shape):
        raise ValueError(f"values must have one entry an answer, {list(groups.shape)}, got {list(np.shape(values))}")
    if isinstance(batch, Mapping):
        return sums_by_owner(values, like(values, groups), max(groups.reshape(-1).tolist(), default=-1) + 1)
    return sums_by_owner(values, like(values, groups), batch.extras["examples"].shape[-1] if batch.packed else 1)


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
    real = like(values, real)
    return library(values).where(real, values, 0).sum() / real.sum().clip(1)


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
