"""The part of the leak check that finds labels shifted the wrong way."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray

Model = Callable[[AnyBatch], AnyArray]
"""A JAX or torch model, or its loss."""

_OFFSETS = {-1: "the token before", 0: "the input token itself", 1: "the next token", 2: "the token after the next"}
_LOSS_PROBES = 4


def as_floats(values: AnyArray) -> np.ndarray:
    """Read a JAX, NumPy or torch result, on any device and in any precision, as float32."""
    if hasattr(values, "detach"):
        values = values.detach().float().cpu()
    elif not hasattr(values, "shape") and not isinstance(values, float):
        raise TypeError(f"the model must return one array, such as its logits, got a {type(values).__name__}")
    return np.asarray(values, np.float32)


def by_row(outputs: np.ndarray, batch: AnyBatch) -> np.ndarray:
    """Return a model's outputs with a row for each of the batch's, also if a padding-free export joined them."""
    (rows, width), lengths = batch.tokens.shape, np.asarray(batch.lengths)
    if outputs.shape[:2] == (1, rows * width):
        return outputs.reshape(rows, width, *outputs.shape[2:])
    if outputs.shape[:2] == (1, lengths.sum()):
        padded = np.zeros((rows, width, *outputs.shape[2:]), outputs.dtype)
        padded[np.arange(width) < lengths[:, None]] = outputs[0]
        return padded
    # An export for a model that shifts labels itself may add a column.
    if outputs.ndim < 2 or len(outputs) != rows or not lengths.max() <= outputs.shape[1] <= width + 1:
        raise ValueError(f"model must return an array [{rows}, {width}, ...], got {list(outputs.shape)}")
    return outputs


def label_problems(batch: AnyBatch) -> list[str]:
    """Report a batch whose own targets follow its tokens at the wrong distance."""
    scored = np.asarray(batch.weights) > 0

    def share(offset: int) -> float:
        return (np.asarray(batch.targets) == np.roll(batch.tokens, -offset, 1))[scored].mean()

    right = 0 if batch.labels_in_place else 1
    if scored.sum() < 4 or share(right) >= 0.5:  # too few to tell from chance, or text that repeats itself
        return []
    return [
        f"{share(offset):.0%} of the scored targets are {name}: the batch's labels are shifted the wrong way"
        for offset, name in _OFFSETS.items()
        if share(offset) > 0.5
    ]


def loss_problems(model: Model, loss: Model, batch: AnyBatch) -> list[str]:
    """Score single targets, and report a loss that is not their cross-entropy under the logits there."""
    tokens, targets, weights, lengths = map(np.asarray, (batch.tokens, batch.targets, batch.weights, batch.lengths))
    scored = np.argwhere(weights > 0)
    if not len(scored):
        raise ValueError("checking loss needs a batch with at least one weight above 0")
    outputs = model(batch)
    logits = by_row(as_floats(outputs), batch)
    if logits.ndim != 3 or logits.shape[2] <= targets[weights > 0].max():
        raise ValueError(f"with loss=, model must return logits [B, W, vocabulary], got {list(logits.shape)}")
    precision = 1e-2 if outputs.dtype.itemsize < 4 else 1e-4

    def matches(got: float, row: int, index: int, label: int) -> bool:
        if not (0 <= index < lengths[row] and 0 <= label < logits.shape[2]):
            return False
        return bool(np.isclose(got, _cross_entropy(logits[row, index], label), rtol=precision, atol=precision))

    shifted, unshifted = "labels are shifted twice", "labels are never shifted"
    if batch.labels_in_place:
        shifted, unshifted = "a masked LM's labels must not be shifted", "the targets hold the true tokens"
    # Away from the ends, a wrong shift still finds a neighbour to score, and so can be named.
    for row, index in scored[(np.arange(_LOSS_PROBES) * 2 + 1) * len(scored) // (2 * _LOSS_PROBES)]:
        alone = np.zeros_like(weights)
        alone[row, index] = 1
        got = as_floats(loss(dataclasses.replace(batch, weights=jnp.asarray(alone)))).item()
        target = targets[row, index]
        if matches(got, row, index, target):
            continue
        mistakes = {
            f"the logits before it: {shifted}": (index - 1, target),
            "the logits after it: labels are shifted the wrong way": (index + 1, target),
            f"the input token as the label: {unshifted}": (index, tokens[row, index]),
            "the target before it: labels are shifted the wrong way": (index, targets[row, index - 1]),
            f"the target after it: {shifted}": (index, np.roll(targets[row], -1)[index]),
        }
        cause = next(
            (f"It uses {name}" for name, mistake in mistakes.items() if matches(got, row, *mistake)),
            "Are labels shifted, or weights ignored?",
        )
        right = _cross_entropy(logits[row, index], target)
        return [f"With only target {index} of row {row} scored, the loss is {got:.4f}, not {right:.4f}. {cause}"]
    return []


def _cross_entropy(logits: np.ndarray, label: int) -> float:
    return float(np.logaddexp.reduce(logits, dtype=np.float64) - logits[label])
