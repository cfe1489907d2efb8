"""The table operations against NumPy, on both sides of the sizes at which they change form."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmjax.device import arithmetic, ordering, tables
from glmjax.device.bitset import BitSet, is_among
from glmjax.device.partition import Partition
from glmjax.device.pieces import Pieces

seeds = st.integers(0, 2**32 - 1)
sizes = pytest.mark.parametrize("size", [7, 70, 300])


@jax.jit
def sums(values, keys):
    ahead = [ordering.sum_ahead(values, keys, bound) for bound in (50, 2**30)]
    return tables.running_sum(values), ordering.sort(keys, 50), ordering.count_at_most(keys, values, 50), *ahead


@sizes
@settings(max_examples=15)
@given(seeds)
def test_sums_and_orders(size, seed):
    values, keys = np.random.default_rng(seed).integers(0, 50, (2, size), np.int32)
    order, ahead = np.argsort(keys, kind="stable"), np.empty(size, int)
    ahead[order] = values[order].cumsum() - values[order]
    wanted = values.cumsum(), np.sort(keys), (keys <= values[:, None]).sum(1), ahead, ahead
    jax.tree.map(np.testing.assert_array_equal, sums(values, keys), wanted)


@jax.jit
def at_the_bounds(keys, values):
    """The bounds lie on both sides of those up to which keys are compared in 8 and in 16 bits."""
    size = len(keys)
    found = []
    for bound in (256, 257, 2**16 // size, 2**16 // size + 1, 2**16 - 1, 2**16, 2**16 + 1):
        high = bound - 1 - keys
        counts = ordering.count_at_most(high + 1, high, bound)
        found.append((ordering.rank(high, bound), bound - 1 - ordering.sort(high, bound), counts))
    return found, ordering.is_first(keys, 50), tables.fill_forward(tables.narrow(values * (keys < 4), 50))


@sizes
@settings(max_examples=10)
@given(seeds)
def test_narrow_keys_keep_their_order(size, seed):
    values, keys = np.random.default_rng(seed).integers(0, 50, (2, size), np.int32)
    found, is_first, filled = at_the_bounds(keys, values)
    wanted = np.argsort(np.argsort(-keys, kind="stable")), np.sort(keys)[::-1], (keys > keys[:, None]).sum(1)
    jax.tree.map(np.testing.assert_array_equal, found, [wanted] * len(found))
    assert np.flatnonzero(is_first).tolist() == sorted(np.unique(keys, return_index=True)[1])
    assert filled.tolist() == list(itertools.accumulate(values * (keys < 4), lambda last, value: value or last))


@sizes
def test_maxima_by_owner(size):
    values, counts = np.random.default_rng(0).integers(1, 50, size, np.int32), np.array([2, 0, size - 2], np.int32)
    maxima = jax.jit(lambda values: Partition(counts, size).maxima(values))(values)
    assert maxima.tolist() == [values[:2].max(), 0, values[2:].max()]


@jax.jit
def queries(member):
    size, members = len(member), BitSet.where(member)
    every = tables.iota(size)
    counts = members.rank(every + 1), members.running_count(size)
    return members.as_bools(size), *counts, members.last(every), members.running_last(size), members.members(size)


@pytest.mark.parametrize("size", [7, 64, 300])
@settings(max_examples=15)
@given(seeds, st.sampled_from([0, 0.02, 0.5, 1]))
def test_bitsets(size, seed, density):
    member = np.random.default_rng(seed).random(size) < density
    last = np.maximum.accumulate(np.where(member, np.arange(size), -1))
    *found, listed = queries(member)
    jax.tree.map(np.testing.assert_array_equal, found, [member, member.cumsum(), member.cumsum(), last, last])
    assert listed[: member.sum()].tolist() == np.flatnonzero(member).tolist()


@jax.jit
def joined(lengths):
    return Pieces.join(lengths, 1000).spread(tables.iota(len(lengths)))


@sizes
@settings(max_examples=15)
@given(seeds)
def test_pieces_may_be_empty(size, seed):
    lengths = np.random.default_rng(seed).integers(0, 4, size, np.int32)
    assert joined(lengths)[: lengths.sum()].tolist() == np.repeat(np.arange(size), lengths).tolist()


def test_membership_past_the_largest_id():
    tokens, ids = np.r_[0:200, 2**31 - 1].astype(np.int32), [0, 31, 32, 63]
    assert (is_among(tokens, ids) == np.isin(tokens, ids)).all()


@given(st.integers(0, 2**20), st.integers(1, 2**20))
def test_quotient(a, b):
    assert abs(float(jax.jit(arithmetic.quotient)(a, b)) - a / b) <= 2**-21 * a / b


def test_shares_round_as_float64_does():
    assert arithmetic.share_of(0.29, np.int32(100), 100) == 28
