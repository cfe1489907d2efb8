"""From logits to each choice's score, and from scores to accuracy and a loss. It works in JAX and in torch."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.cloze.choices.config import Config
from glmjax.core import checks
from glmjax.core.batch import Batch
from glmjax.core.draws import AnyArray
from glmjax.core.scores import library, like, sums_by_owner, weighted_log_probs


def scores(batch: Batch | Mapping[str, AnyArray], logits: AnyArray, length_penalty: float | None = None) -> AnyArray:
    """Return float32 [B, C]: each choice's log-probability over its count of targets to the power `length_penalty`.

    A missing choice scores -inf, so `argmax(-1)` is the prediction. A filler row scores 0 in its first entry, so
    that no softmax is empty; its label is -1. The result can be differentiated, and in JAX works under `jit` and
    with any axis sharded.

    Args:
        batch: A batch from `collate` or `to_torch`, or the columns of the trainer "glm-choices".
        logits: The shape of the tokens, and a vocabulary: a JAX array or a torch tensor, as the result will be.
            If a fused kernel gives you each target's log-probability, pass that instead.
        length_penalty: By default the config's. Columns carry no config, so with them it must be given.

    >>> import glmjax
    >>> from glmjax.cloze.choices import Questions
    >>> rows = Questions.from_lists([[1], [2]], [[[3], [0, 1]], [[3]]])
    >>> batch = glmjax.collate(Config(), rows)
    >>> np.exp(scores(batch, jnp.zeros((*batch.tokens.shape, 4)))).round(4).tolist()  # each token has 1 chance in 4
    [[0.25, 0.0625], [0.25, 0.0]]
    """
    if isinstance(batch, Mapping):
        if "choice_mask" not in batch or length_penalty is None:
            raise ValueError("columns must be those of 'glm-choices', and need length_penalty=config.length_penalty")
        targets, weights, answers = batch["target"], batch["logit_mask"], batch.get("answers")
        real = batch["choice_mask"] != 0
    else:
        config, targets, weights, answers = _config_of(batch), batch.targets, batch.weights, batch.extras["answers"]
        real = batch.extras["answer_orders"] >= 0
        length_penalty = config.length_penalty if length_penalty is None else length_penalty
    values = weighted_log_probs(logits, targets, weights)
    xp, real, count = library(values), like(values, real), real.shape[-1]

    def by_choice(each: AnyArray) -> AnyArray:
        return each.sum(-1) if answers is None else sums_by_owner(each, like(values, answers), count)

    sums = by_choice(values)
    if penalty := checks.number("length_penalty", length_penalty, high=16):
        sums = sums / (by_choice(like(values, weights)) + xp.zeros_like(sums)).clip(1) ** penalty
    if isinstance(batch, Mapping) and "segment_id" in batch:
        sums = sums_by_owner(sums * like(values, batch["loss_mask"]), like(values, batch["segment_id"]), count)
    first = like(values, np.arange(count).reshape(*[1] * (real.ndim - 1), count) == 0)
    return xp.where(real, sums, xp.where(first, xp.zeros_like(sums), -np.inf))


def count_right(batch: Batch, scores: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return in how many examples a right choice has the best score, and how many have a right choice at all.

    Sum both over batches and ranks, and divide, for the accuracy. Filler counts in neither, nor does an example
    without a label or with only one choice.

    >>> import glmjax
    >>> from glmjax.cloze.choices import Questions
    >>> batch = glmjax.collate(Config(), Questions.from_lists([[1], [2]], [[[3], [0, 1]], [[3]]], labels=[1, 0]))
    >>> [int(count) for count in count_right(batch, jnp.array([[-2.0, -1.0], [-1.0, -jnp.inf]]))]
    [1, 1]
    """
    right = _right(batch, scores)
    best = like(scores, batch.extras["answer_orders"]) == scores.argmax(-1)[..., None]
    return (right & best).sum(), right.any(-1).sum()


def loss(batch: Batch, scores: AnyArray) -> AnyArray:
    """Return the mean cross-entropy over choices of the examples that have a label. Right choices add their chances.

    >>> import glmjax
    >>> from glmjax.cloze.choices import Questions
    >>> batch = glmjax.collate(Config(), Questions.from_lists([[1], [2]], [[[3], [0, 1]], [[3]]], labels=[1, None]))
    >>> round(loss(batch, jnp.array([[-1.0, -1.0], [-1.0, -jnp.inf]])).item(), 3)
    0.693
    """
    xp, right = library(scores), _right(batch, scores)
    logsumexp, labelled = jax.nn.logsumexp if xp is jnp else xp.logsumexp, right.any(-1)
    wanted = xp.where(right | ~labelled[..., None], scores, -np.inf)
    return xp.where(labelled, logsumexp(scores, -1) - logsumexp(wanted, -1), 0).sum() / labelled.sum().clip(1)


def _config_of(batch: Batch) -> Config:
    checks.made_by("batch", batch, Batch, "collate")
    if not isinstance(batch.config, Config):
        raise ValueError("this batch has no choices to compare; build it with cloze.choices.preset")
    return batch.config


def _right(batch: Batch, scores: AnyArray) -> AnyArray:
    """Say which choices are right, in the examples that have another to compare with."""
    _config_of(batch)
    right = (batch.extras["answer_weights"] > 0) & (batch.extras["answer_orders"] > 0).any(-1)[..., None]
    if tuple(np.shape(scores)) != tuple(right.shape):
        raise ValueError(f"scores must have one entry a choice, {list(right.shape)}, got {list(np.shape(scores))}")
    return like(scores, right)
