"""Loss totals by objective."""

import dataclasses
import math

import jax
import numpy as np
import pytest

import glmjax
from glmjax import glm

WEIGHTS = np.array([[0, 2.5, 2.5], [7, 0, 0], [0, 0, 0], [0.5, 0.5, 0.5]], np.float32)
TARGETS = np.array([[-1, 0, 1], [2, 9, 9], [0, 0, 0], [3, 3, 0]], np.int32)
LOGITS = np.log(np.array([4, 2, 1, 1], np.float32)) + np.zeros((4, 3, 1), np.float32)
ROWS = np.zeros(4, np.int32)
BATCH = glmjax.Batch(
    tokens=TARGETS,
    targets=TARGETS,
    weights=WEIGHTS,
    positions=TARGETS,
    mask=glmjax.Mask(TARGETS, TARGETS, 3),
    lengths=ROWS,
    status=ROWS,
    objective=np.array([0, 2, 1, 0], np.int32),
    config=glm.Config(),
)
BITS = [1 + 2 + 3 + 3 + 1, 0, 3]


def assert_right(totals, times=1):
    assert totals.tokens.tolist() == [5 * times, 0, times]
    assert totals.loss.tolist() == pytest.approx([bits * math.log(2) * times for bits in BITS])
    assert totals.perplexities() == pytest.approx({"bert": 4, "gpt": 8})
    assert totals.perplexity() == pytest.approx(2 ** (13 / 6))


def test_each_scored_target_counts_once():
    logits = np.where(WEIGHTS[..., None] > 0, LOGITS, np.nan)
    totals = jax.jit(glmjax.loss_totals)(BATCH, logits)
    assert_right(totals)
    assert_right(sum([totals] * 3), 3)
    stacked = jax.tree.map(lambda leaf: leaf.reshape(2, 2, *leaf.shape[1:]), (BATCH, logits))
    assert_right(jax.jit(glmjax.loss_totals)(*stacked))


def test_sharded():
    mesh = jax.make_mesh((2, 2), ("data", "model"))
    batch = jax.device_put(BATCH, jax.NamedSharding(mesh, jax.P("data")))
    logits = jax.device_put(LOGITS, jax.NamedSharding(mesh, jax.P("data", None, "model")))
    assert_right(jax.jit(glmjax.loss_totals)(batch, logits))


def test_torch():
    torch = pytest.importorskip("torch")
    totals = glmjax.loss_totals(BATCH, torch.tensor(LOGITS))
    assert isinstance(totals.tokens, torch.Tensor)
    assert_right(totals + totals, 2)
    assert (totals + totals).loss.dtype == torch.float64
    assert_right(glmjax.loss_totals(jax.tree.map(torch.tensor, BATCH), torch.tensor(LOGITS)))


def test_per_token_losses():
    losses = np.where(WEIGHTS > 0, np.log([2, 4, 8, 8])[TARGETS % 4], np.inf).astype(np.float32)
    assert_right(jax.jit(glmjax.loss_totals)(BATCH, losses=losses))
    rounded = jax.eval_shape(glmjax.loss_totals, BATCH, losses=losses.astype(jax.numpy.bfloat16))
    assert rounded.loss.dtype == np.float32
    with pytest.raises(ValueError, match=r"and a vocabulary, got \[4, 3\]; .* as losses="):
        glmjax.loss_totals(BATCH, losses)
    with pytest.raises(ValueError, match="negate them"):
        jax.jit(glmjax.loss_totals)(BATCH, losses=-losses).perplexity()
    with pytest.raises(TypeError, match="not both"):
        glmjax.loss_totals(BATCH, LOGITS, losses=losses)


def test_only_padding_may_be_trimmed():
    padded = {name: np.pad(getattr(BATCH, name), [(0, 0), (0, 5)]) for name in ("targets", "weights")}
    batch = dataclasses.replace(BATCH, **padded, lengths=ROWS + 3)
    assert_right(glmjax.loss_totals(batch, LOGITS))
    for width in (2, 7):  # as if the last columns were kept, or the logits shifted
        with pytest.raises(ValueError, match="trim=False"):
            glmjax.loss_totals(batch, np.zeros((4, width, 4)))
    with pytest.raises(ValueError, match="trim=False"):
        jax.jit(glmjax.loss_totals)(batch, LOGITS)


def test_sums_pass_32_bits():
    step = glmjax.LossTotals(*jax.device_put((np.float32([3.21 * 2**22]), np.int32([2**22]))), ("gpt",))
    totals = sum([step] * 1000)
    assert totals.tokens.tolist() == [1000 * 2**22] and totals.perplexity() == pytest.approx(step.perplexity(), 1e-12)
    assert jax.jit(sum)([step, step]).tokens.tolist() == [2**23]


def test_refusals_and_extremes():
    totals = glmjax.LossTotals(np.array([1e4]), np.array([1]), ("gpt",))
    assert totals.perplexity() == math.inf
    with pytest.raises(ValueError, match="do not add"):
        totals + dataclasses.replace(totals, objectives=("mlm",))
    with pytest.raises(ValueError, match="no target was scored"):
        dataclasses.replace(totals, tokens=np.array([0])).perplexity()
    with pytest.raises(TypeError, match=r"batch must come from glmjax\.collate"):
        glmjax.loss_totals(LOGITS, BATCH)


def test_check_names_the_batch_of_a_stack_that_holds_a_flagged_row():
    stack = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), BATCH)
    stack.status[1, 2] = glmjax.Status.BAD_RATIO
    with pytest.raises(ValueError, match=r"row 2 of batch \[1\] has status BAD_RATIO \(1 of 8"):
        stack.check()
