"""Which examples share a row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax import chatglm
from glmjax.core.draws import Stream
from glmjax.host.packing import PackedExamples
from glmjax.host.planner import PackingPlan
from tests.reference import data


def members(plan, seed=None):
    return plan.members(np.arange(plan.rows), plan.max_examples, None if seed is None else Stream.from_seed(seed))


@given(st.data(), st.lists(st.integers(1, 300), min_size=1, max_size=2), st.none() | st.integers(0, 2**64 - 1))
def test_every_example_comes_once_and_every_row_fits(data, capacities, seed):
    example = st.tuples(*(st.integers(0, most) | st.integers(0, most // 5) for most in capacities))
    lengths = np.array(data.draw(st.lists(example, min_size=1, max_size=40)) * data.draw(st.integers(1, 9))).T
    rows = members(PackingPlan.of(lengths, capacities), seed)
    assert sorted(rows[rows >= 0]) == list(range(lengths.shape[1]))
    assert (rows[:, 0] >= 0).all() and (np.diff((rows >= 0).astype(int)) <= 0).all()
    assert ((lengths[:, rows] * (rows >= 0)).sum(2).max(1) <= capacities).all()


def test_rows_can_be_read_in_any_order_and_partners_change_with_the_stream():
    plan = PackingPlan.of([np.random.default_rng(0).integers(20, 60, 2000)], [256])
    one, other, rows = members(plan, 1), members(plan, 2), np.array([7, -1, 3])
    streams = Stream(np.zeros(3, np.uint32), np.array([1, 1, 2], np.uint32))
    assert plan.members(rows, plan.max_examples, streams).tolist() == [[*one[7]], [-1] * plan.max_examples, [*other[3]]]
    assert len({*map(frozenset, one)} & {*map(frozenset, other)}) < plan.rows / 20


def test_a_plan_is_pinned():
    """Saved runs resume by row number, so a change of plan would change their batches."""
    plan = PackingPlan.of([np.array([5, 3, 4, 2, 6, 3, 3, 4])], [10])
    assert members(plan).tolist() == [[4, 2, -1], [0, 3, 1], [7, 5, 6]]


def test_both_of_two_capacities_are_filled():
    rng = np.random.default_rng(0)
    lengths = [rng.gamma(4, scale, 5000).astype(int) + 1 for scale in (12, 6)]
    rows = PackingPlan.of(lengths, (512, 256)).rows
    assert min(lengths[0].sum() / 512, lengths[1].sum() / 256) / rows > 0.95


@pytest.mark.parametrize(("version", "model"), [("v1", "ice_text.model"), ("v2", "tokenizer.model")])
def test_advertisegen_fills_its_rows(version, model):
    config = chatglm.preset(version)
    examples = chatglm.load(data("chatglm/adgen_dev_400.jsonl"), config, data(f"chatglm/{model}"))
    assert PackedExamples(config, examples, 512).fill[0] >= 0.98
