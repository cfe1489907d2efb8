"""Integer arithmetic on traced ratios gives what Python's floats give."""

import jax
import numpy as np
from scipy import stats

from glmjax import denoise
from glmjax.core.draws import MILLION, threshold
from glmjax.device.arithmetic import pick_traced
from glmjax.device.decimals import floor_times, poisson_weights, round_over, round_times

MILLIONTHS = np.concatenate([np.arange(0, MILLION + 1, 2500), np.random.default_rng(0).integers(0, MILLION, 200), [1]])
RATIOS = MILLIONTHS / MILLION
COUNTS = np.concatenate([np.arange(1025), np.arange(2000, 2**20, 2000), [10**6, 2**20]]).astype(np.int32)


def test_products_round_as_in_python():
    ratios, millionths = RATIOS.astype(np.float32)[:, None], MILLIONTHS.astype(np.uint32)[:, None]
    floors, nearest = jax.jit(lambda r, m, n: (floor_times(r, n), round_times(m, n)))(ratios, millionths, COUNTS[None])
    products = RATIOS[:, None] * COUNTS
    assert (products.astype(int) != MILLIONTHS[:, None] * COUNTS // MILLION).sum() > 100  # as 0.29 * 100 is under 29
    np.testing.assert_array_equal(floors, products.astype(int))
    np.testing.assert_array_equal(nearest, np.rint(products))


def test_quotients_round_as_in_python():
    means = np.array([1, 2, 2.5, 3, 3.3, 8, 64, 1000.5])[:, None]
    np.testing.assert_array_equal(jax.jit(round_over)(COUNTS[None], means.astype(np.float32)), np.rint(COUNTS / means))


def test_chance_takes_a_traced_probability():
    wanted, others = np.rint(RATIOS * 2**31), np.array([1 / 3, 1e-8, np.nan, -1, 2, np.inf], np.float32)
    for function in (threshold, jax.jit(threshold)):
        found = function(np.append(RATIOS.astype(np.float32), others))
        assert found.tolist() == [*wanted, round(float(others[0]) * 2**31), 21, 0, 0, 2**31, 2**31]
    bits = np.array([0, 2**31, 2**32 - 1], np.uint32)
    assert jax.jit(denoise.chance)(bits, 0.75).tolist() == denoise.chance(bits, np.array(0.75)).tolist() == [1, 1, 0]


def test_span_lengths_are_poisson():
    means = np.array([0.01, 0.5, 1, 3, 7.25, 20, 39, 45, 1024])
    weights = np.asarray(jax.jit(jax.vmap(lambda mean: poisson_weights(mean, 39)))(means.astype(np.float32)), float)
    logs = stats.poisson.logpmf(np.arange(1, 40), means[:, None])
    wanted = np.exp(logs - logs.max(1, keepdims=True))
    assert weights.sum(1).max() <= 2**31
    np.testing.assert_allclose(weights / weights.sum(1)[:, None], wanted / wanted.sum(1)[:, None], atol=1e-7)


def test_a_weight_of_zero_is_never_picked():
    bits = np.array([0, 2**30 - 1, 2**30, 2**32 - 1], np.uint32)
    weights = np.array([0, 2**29, 0, 3 * 2**29, 0], np.uint32)
    assert jax.jit(pick_traced)(bits, weights).tolist() == [1, 1, 3, 3]
