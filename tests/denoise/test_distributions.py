"""The blanks against their exact distributions."""

import collections
import functools
import itertools
import math

import jax
import numpy as np
import pytest
from scipy import stats

import glmjax
from glmjax import denoise
from glmjax.denoise.sampler import subset

TEXT = list(range(10, 22))
CONFIG = denoise.Config(
    denoisers=[
        denoise.Denoiser(noise_density=0.5, mean_noise_span_length=2, share=3),
        denoise.Denoiser(kind="prefix", noise_density=0.5),
        denoise.Denoiser(kind="prefix", noise_density=0.25),
        denoise.Denoiser(kind="fim", fim_rate=0.75, fim_spm_rate=0.25, share=5),
    ],
    encoder_decoder=False,
    seq_length=18,
)


@functools.cache
def sample():
    return jax.device_get(glmjax.collate(CONFIG, glmjax.Rows.from_array(np.tile(TEXT, (40000, 1))), np.uint32([0, 0])))


def follows(outcomes, chances):
    counts = collections.Counter(outcomes)
    assert counts.keys() == chances.keys()
    expected = np.array(list(chances.values())) * counts.total() / sum(chances.values())
    assert stats.chisquare([counts[outcome] for outcome in chances], expected).pvalue > 1e-3


def spans(objective, count):
    extras = sample()[sample().objective == objective].extras
    return map(tuple, np.hstack([extras["span_starts"][:, :count], extras["span_lengths"][:, :count]]).tolist())


def test_each_denoiser_gets_its_share_of_the_rows_and_of_the_loss():
    batch = sample()
    follows(batch.objective.tolist(), {0: 3, 1: 1, 2: 1, 3: 5})
    loss = np.bincount(batch.objective, batch.weights.sum(1))
    np.testing.assert_allclose(loss / loss.sum(), [0.3, 0.1, 0.1, 0.5], atol=0.01)


def test_every_mask_that_t5_allows_is_equally_likely():
    thirds = [sizes for sizes in itertools.product(range(1, 5), repeat=3) if sum(sizes) == 6]
    masks = [(*(np.cumsum(np.add(kept, lost)) - lost).tolist(), *lost) for kept in thirds for lost in thirds]
    follows(spans(0, 3), dict.fromkeys(masks, 1))


@pytest.mark.parametrize(("objective", "shortest"), [(1, 1), (2, 6)])
def test_a_prefix_is_uniform_as_in_t5(objective, shortest):
    follows(spans(objective, 1), {(prefix, 12 - prefix): 1 for prefix in range(shortest, 12)})


def test_a_middle_lies_between_two_uniform_points():
    pre, suf, mid = CONFIG.fim_prefix_id, CONFIG.fim_suffix_id, CONFIG.fim_middle_id
    chances = collections.Counter({tuple(TEXT[:-1]): 0.25})
    for a, b in map(sorted, itertools.product(range(13), repeat=2)):
        chances[pre, *TEXT[:a], suf, *TEXT[b:], mid, *TEXT[a:b]] += 0.75 * 0.75 / 13**2
        chances[pre, suf, *TEXT[b:], mid, *TEXT[:b]] += 0.75 * 0.25 / 13**2
    rows = sample()[sample().objective == 3]
    follows((tuple(row[:size]) for row, size in zip(rows.tokens.tolist(), rows.lengths, strict=True)), chances)


def test_all_draws_together_give_each_subset_equally_often():
    run = jax.jit(jax.vmap(lambda picks: subset(picks, 7, 9, 9)))
    picks = np.indices([*range(3, 10), 1], np.int32).reshape(8, -1).T
    subsets, counts = np.unique((1 << np.asarray(run(picks))).sum(1), return_counts=True)
    assert subsets.tolist() == sorted(sum(1 << n for n in (*each, 9)) for each in itertools.combinations(range(9), 7))
    assert set(counts) == {math.factorial(7)}


def test_the_longest_chain_of_taken_picks_is_followed():
    picks = np.maximum(np.arange(300, dtype=np.int32), 1)  # step j's limit is j + 1
    picks[:2] = 0
    assert jax.jit(lambda picks: subset(picks, 300, 301, 301))(picks).tolist() == [0, *range(2, 301)]
