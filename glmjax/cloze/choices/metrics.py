"""From logits to each choice's score, and on to predictions, accuracy and a loss. It works in JAX and in torch."""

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

    A missing choice scores -inf, so it is never the best. A filler row scores 0 in its first entry, so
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


def predict(batch: Batch, logits: AnyArray) -> AnyArray:
    """Return [B]: the place of each example's best choice by `scores`, in the library of the logits.

    A lone choice, as in WSC's official files, has none to beat. By the original's rule it is picked if each of its
    targets is the likeliest token. Otherwise the prediction is -1.

    >>> import glmjax
    >>> from glmjax.cloze.choices import Questions
    >>> batch = glmjax.collate(Config(), Questions.from_lists([[1], [1], [1]], [[[0], [2]], [[3]], [[2]]]))
    >>> predict(batch, jnp.zeros((*batch.tokens.shape, 4)) + jnp.arange(4)).tolist()  # 3 is always the likeliest
    [1, 0, -1]
    """
    _config_of(batch)
    best = scores(batch, logits).argmax(-1)
    if logits.ndim == batch.tokens.ndim:
        raise ValueError("predict needs logits with a vocabulary; without one, take the argmax(-1) of scores")
    missed = (like(logits, batch.weights != 0) & (logits.argmax(-1) != like(logits, batch.targets))).any(-1)
    return library(logits).where(missed & ~like(logits, _has_rivals(batch)), -1, best)


def count_right(batch: Batch, predictions: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return how many of the results of `predict` are right, and how many examples have a label. Filler has none.

    Sum both over batches and ranks, and divide, for the accuracy. -1 is right if the label names no choice.

    >>> import glmjax
    >>> from glmjax.cloze.choices import Questions
    >>> rows = Questions.from_lists([[1], [1], [1]], [[[0], [2]], [[3]], [[2]]], labels=[0, None, []])
    >>> [int(count) for count in count_right(glmjax.collate(Config(), rows), np.array([1, 0, -1]))]
    [1, 2]
    """
    _config_of(batch)
    _check_shape("predictions", predictions, batch.extras["labels"], "predict")
    right, labelled = like(predictions, batch.extras["answer_weights"] > 0), like(predictions, batch.extras["labelled"])
    picked = (right & (like(predictions, batch.extras["answer_orders"]) == predictions[..., None])).any(-1)
    return (labelled & (picked | ((predictions < 0) & ~right.any(-1)))).sum(), labelled.sum()


def loss(batch: Batch, scores: AnyArray) -> AnyArray:
    """Return the mean cross-entropy over choices of the examples that have a label. Right choices add their chances.

    >>> import glmjax
    >>> from glmjax.cloze.choices import Questions
    >>> batch = glmjax.collate(Config(), Questions.from_lists([[1], [2]], [[[3], [0, 1]], [[3]]], labels=[1, None]))
    >>> round(loss(batch, jnp.array([[-1.0, -1.0], [-1.0, -jnp.inf]])).item(), 3)
    0.693
    """
    _config_of(batch)
    _check_shape("scores", scores, batch.extras["answer_weights"], "scores")
    xp, right = library(scores), like(scores, (batch.extras["answer_weights"] > 0) & _has_rivals(batch)[..., None])
    logsumexp, labelled = jax.nn.logsumexp if xp is jnp else xp.logsumexp, right.any(-1)
    wanted = xp.where(right | ~labelled[..., None], scores, -np.inf)
    return xp.where(labelled, logsumexp(scores, -1) - logsumexp(wanted, -1), 0).sum() / labelled.sum().clip(1)


def _config_of(batch: Batch) -> Config:
    checks.made_by("batch", batch, Batch, "collate")
    if not isinstance(batch.config, Config):
        raise ValueError("this batch has no choices to compare; build it with cloze.choices.preset")
    return batch.config


def _has_rivals(batch: Batch) -> AnyArray:
    return (batch.extras["answer_orders"] > 0).any(-1)


def _check_shape(name: str, given: AnyArray, model: AnyArray, function: str) -> None:
    if (shape := list(np.shape(given))) != list(model.shape):
        raise ValueError(f"{name} must be what choices.{function} returns, of shape {list(model.shape)}, got {shape}")
