"""Shuffles, interleaves and splits are exact at every size."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import glmjax
from glmjax.host.loader import split
from glmjax.host.loader.interleave import interleave
from tests.loader.sources import PLAIN, Numbered, numbers


def read(loader, steps=None):
    return np.concatenate([numbers(loader[step][0]) for step in steps or range(len(loader))])


@pytest.mark.parametrize("size", [*range(1, 12), 97, 255, 256, 257, 65_537, 262_145])
def test_each_epoch_is_a_permutation(size):
    epochs = read(glmjax.Loader(Numbered(size), PLAIN, size, epochs=2)).reshape(2, size)
    assert (np.sort(epochs) == np.arange(size)).all()
    assert size < 90 or (epochs[0] == epochs[1]).mean() < 0.1


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_small_shuffles_are_uniform(size):
    epochs = read(glmjax.Loader(Numbered(size), PLAIN, size * 6000, epochs=6000)).reshape(-1, size)
    counts = np.unique(epochs, axis=0, return_counts=True)[1]
    assert len(counts) == np.prod(range(1, size + 1))
    assert stats.chisquare(counts).pvalue > 1e-4


def test_neighbours_in_a_shuffle_are_unrelated():
    order = read(glmjax.Loader(Numbered(10**6), PLAIN, 10**5), [0])
    table = np.histogram2d(order[:-1], order[1:], 20)[0]
    assert stats.chisquare(table.ravel()).pvalue > 1e-4


def test_seeds_and_epochs_do_not_alias():
    orders = [
        tuple(read(glmjax.Loader(Numbered(50), PLAIN, 50, seed=seed), [epoch]))
        for seed in (7, 8, 7 + 2**32, 2**64 - 1)
        for epoch in (0, 1, 2**32, 2**32 + 1)
    ]
    assert len(set(orders)) == len(orders)


def test_items_past_32_bits():
    size = 2**40 + 3
    loader = glmjax.Loader(Numbered(size), PLAIN, 512)
    items = read(loader, [0, size // 512 - 1])
    assert len(set(items)) == 1024 and 2**39 < items.max() < size
    assert read(loader.replace(order="sequential"), [2**30])[0] == 2**39


def test_sampling_with_replacement():
    items = read(glmjax.Loader(Numbered(100), PLAIN, 100, order="random", steps=100))
    assert len(set(items[:100])) < 80
    assert stats.chisquare(np.bincount(items, minlength=100)).pvalue > 1e-4


@given(st.lists(st.integers(1, 40), min_size=1, max_size=9), st.sampled_from([0, 2**50]))
def test_interleave_counts_without_gaps(quota, periods):
    source, position = interleave(np.arange(2 * sum(quota)), quota)
    later, further = interleave(np.arange(2 * sum(quota)) + periods * sum(quota), quota)
    for number, share in enumerate(quota):
        assert position[source == number].tolist() == list(range(2 * share))
        assert (further[later == number] - periods * share).tolist() == list(range(2 * share))
        assert np.abs((source == number).cumsum() - np.arange(1, len(source) + 1) * share / sum(quota)).max() <= 2


@given(st.integers(1, 3000), st.floats(0, 1))
def test_shuffled_tail_is_numpys(count, share):
    size = round(count * share)
    assert (
        split.shuffled_tail(count, size).tolist()
        == np.random.RandomState(1234).permutation(count)[count - size :].tolist()
    )


@given(st.integers(1, 5000), st.sampled_from(["949,50,1", "8/1/1", "0.9", "1", "1,0,1", "0,1", "1,1,1", " 98, 2 "]))
def test_splits_are_partitions(count, text):
    shares = split.fractions(text)
    parts = [split.Subset.of(count, shares, name) for name in split.PARTS]
    assert sorted(np.concatenate([part[np.arange(len(part))] for part in parts if len(part)])) == list(range(count))
    assert all(share or not len(part) for share, part in zip(shares, parts, strict=True))
    assert len(parts[np.argmax(shares)])


@given(st.text("0123456789.,/-e naif，", max_size=12))
def test_a_split_is_read_or_refused(text):
    try:
        shares = split.fractions(text)
    except ValueError as error:
        assert repr(text) in str(error)
    else:
        assert min(shares) >= 0 and sum(shares) == pytest.approx(1)


@pytest.mark.parametrize("text", ["0,0,0", "0", "", "9;1", "-1,2", "nan", "1e999"])
def test_bad_splits(text):
    with pytest.raises(ValueError, match="split"):
        split.fractions(text)
