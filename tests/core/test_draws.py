"""The integer draws, against JAX's threefry and against Python's big integers."""

import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.random import threefry_2x32
from scipy import stats

from glmjax.core.draws import Stream, below, chance, pick, threefry

words = st.integers(0, 2**32 - 1)


@given(st.tuples(words, words, words, words))
def test_threefry_equals_jax_on_numpy_and_jax_arrays(four):
    four = np.array(four, np.uint32)
    wanted = threefry_2x32(four[:2], four[2:]).tolist()
    assert list(threefry(*four)) == wanted == [int(word) for word in threefry(*jnp.asarray(four))]


@given(words, st.integers(0, 2**31 - 1))
def test_below_is_the_high_word_of_the_product(bits, bound):
    assert below(np.uint32(bits), bound) == below(jnp.uint32(bits), jnp.int32(bound)) == bits * bound >> 32


def test_certain_and_impossible_events():
    bits = np.array([0, 2**32 - 1], np.uint32)
    assert chance(bits, 1).all() and not chance(bits, 0).any() and pick(bits, [0, 1, 0]).tolist() == [1, 1]


def test_pick_follows_its_weights_and_purposes_are_independent():
    stream, counters = Stream.from_seed(2**40 + 1), np.arange(20000)
    first, second = (pick(stream.bits(purpose, counters), [1, 2, 5]) for purpose in "ab")
    expected = np.outer([1, 2, 5], [1, 2, 5]).ravel() * 20000 / 64
    assert stats.chisquare(np.bincount(first * 3 + second), expected).pvalue > 1e-3
