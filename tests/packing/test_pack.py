"""A packed example is laid out exactly as it is alone."""

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Pairs, Rows, Status, causal, chatglm, glm
from glmjax.host.ragged import Ragged

RNG = np.random.default_rng(0)


def lists(low, high, count=40):
    return [RNG.integers(5, 12, size).tolist() for size in RNG.integers(low, high, count)]


LIMITS = {"max_source_length": 8, "max_target_length": 8}
V1 = chatglm.preset("v1", **LIMITS)
PAIRS = Pairs.from_lists(lists(0, 10), lists(0, 10), cue_length=2)
TALKS = chatglm.Conversations.from_lists(
    [[(ids, n % 2 == 1) for n, ids in enumerate(lists(1, 7, 4))] for _ in range(40)]
)
DOCUMENTS = lists(1, 16)
ROWS = Rows.from_lists(DOCUMENTS, 17, loss_masks=[[id_ != 5 for id_ in ids] for ids in DOCUMENTS])
CASES = {
    "v1": (V1, PAIRS, 48),
    "v2, many a row": (chatglm.preset("v2", **LIMITS, end_cut_answers=False, loss_per="example"), PAIRS, 200),
    "v3": (chatglm.preset("v3", seq_length=18), TALKS, 48),
    "v4": (chatglm.preset("v4", seq_length=18), TALKS, 48),
    "pangu": (causal.Config(eod_id=9, pad_id=6, loss_per="example"), ROWS, 48),
    "megatron": (causal.preset("megatron", eod_id=9), ROWS, 48),
}


@pytest.mark.parametrize("name", CASES)
def test_each_example_keeps_its_layout_and_sees_no_other(name):
    config, examples, length = CASES[name]
    alone = jax.device_get(glmjax.collate(config, examples))
    packed = jax.device_get(glmjax.collate(config, glmjax.pack(config, examples, length)))
    numbers = packed.extras["examples"]
    assert sorted(numbers[numbers >= 0]) == list(range(len(examples))) and packed.tokens.shape[1] == length
    for row, members in enumerate(numbers):
        start, members = 0, members[members >= 0]
        for number in members:
            stop = start + (size := alone.lengths[number])
            for field in ("tokens", "targets", "weights", "positions"):
                ours, expected = getattr(packed, field)[row, ..., start:stop], getattr(alone, field)[number, ..., :size]
                np.testing.assert_array_equal(ours, expected, field)
            np.testing.assert_array_equal(packed.mask.start[row, start:stop] - start, alone.mask.start[number, :size])
            np.testing.assert_array_equal(packed.mask.stop[row, start:stop] - start, alone.mask.stop[number, :size])
            start = stop
        assert packed.lengths[row] == start and not packed.weights[row, start:].any()
        assert packed.mask.start[row, start:].tolist() == list(range(start, length))
        assert (packed.tokens[row, start:] == (config.pad_id or 0)).all()
        assert packed.status[row] & ~Status.NO_LOSS == np.bitwise_or.reduce(alone.status[members]) & ~Status.NO_LOSS
    if config.loss_per == "example":
        np.testing.assert_allclose(alone.weights.sum(1), alone.weights.any(1), rtol=1e-6)


def test_rows_adds_filler():
    batch = glmjax.collate(V1, glmjax.pack(V1, PAIRS[:3], 48, rows=4))
    assert batch.has(Status.FILLER).tolist() == [False, True, True, True]
    assert not batch.weights[1:].any() and not batch.lengths[1:].any()


def test_rows_that_the_loader_has_cut_pack_like_whole_ones():
    taken = Ragged.from_rows(PAIRS, V1.limits).take(np.array([*range(len(PAIRS)), -1]))
    jax.tree.map(np.testing.assert_array_equal, glmjax.pack(V1, taken, 48), glmjax.pack(V1, PAIRS, 48))


@pytest.mark.parametrize(
    ("config", "examples", "length", "message"),
    [
        (V1, PAIRS, 12, r"example \d+ takes 16 tokens, more than length=12"),
        (V1, PAIRS, (48, 48), "length must be one number"),
        (V1, PAIRS[:0], 48, "no examples"),
        (V1, [[1, 2]], 48, "packing needs rows"),
        (V1, ROWS, 48, "ChatGLM reads Pairs or Conversations"),
        (CASES["pangu"][0], PAIRS, 48, "causal recipe reads Rows"),
        (V1.replace(phase="eval"), PAIRS, 48, "pack with phase='train'"),
        (V1.replace(ignore_pad_token_for_loss=False), PAIRS, 48, "ignore_pad_token_for_loss=True"),
        (V1.replace(max_source_length=9), Ragged.from_rows(PAIRS, V1.limits), 48, "load the examples again"),
        (glm.preset("base"), ROWS, 48, "cannot be packed"),
    ],
)
def test_what_cannot_be_packed_is_refused(config, examples, length, message):
    with pytest.raises((TypeError, ValueError), match=message):
        glmjax.pack(config, examples, length)


def test_origins_follow_the_rows_that_are_not_filler():
    rows = Rows.from_lists([[11], [], [31, 32]])
    examples = Ragged.from_rows(rows, origins=["first", "second", "third"])
    assert [examples.origin(number) for number in range(len(examples))] == ["first", "third"]
    with pytest.raises(ValueError, match="one entry for each of the 3 rows, got 1"):
        Ragged.from_rows(rows, origins=["first"])


@pytest.mark.parametrize("name", CASES)
def test_blocks_of_any_size_give_the_same_rows(name, monkeypatch):
    config, rows, length = CASES[name]
    whole, digest = glmjax.pack(config, rows, length, rows=41), Ragged.from_rows(rows).digest
    monkeypatch.setattr("glmjax.host.packing.BLOCK", 3 * length)
    monkeypatch.setattr("glmjax.core.flat.BLOCK", 7)
    jax.tree.map(np.testing.assert_array_equal, glmjax.pack(config, rows, length, rows=41), whole)
    assert Ragged.from_rows(rows).digest == digest


def test_a_subset_is_the_examples_taken_and_held_again():
    examples, numbers = Ragged.from_rows(PAIRS, V1.limits), np.array([7, 3, 20, 39])
    assert examples.subset(numbers).digest == Ragged.from_rows(examples.take(numbers)).digest
