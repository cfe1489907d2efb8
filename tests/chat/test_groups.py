"""Groups of answers: their layout, their way through the loader, and log-probabilities equal to separate rows'."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

import glmjax
from examples import tiny_glm
from glmjax import Status, chat
from glmjax.chat import Chats
from glmjax.chat.scores import group_mean, real_groups
from glmjax.host.contexts import repeat_contexts

VOCAB = 24
SHARED = chat.preset("preference", seq_length=32)
SEPARATE = SHARED.replace(share_prompt=False)
_SIZES = [(5, [3, 2]), (1, [2, 3]), (3, [1, 4, 0, 2]), (4, [2]), (2, [3, 3, 1]), (6, [1, 1])]
_ids = np.random.default_rng(0).integers
PROMPTS = [_ids(1, VOCAB, prompt).tolist() for prompt, _ in _SIZES]
ANSWERS = [[_ids(1, VOCAB, size).tolist() for size in sizes] for _, sizes in _SIZES]
REWARDS = [[group - order / 4 + 0.125 for order in range(len(each))] for group, each in enumerate(ANSWERS)]
ROWS = Chats.from_groups(PROMPTS, ANSWERS, REWARDS)


def built(config, packed):
    return glmjax.collate(config, glmjax.pack(config, ROWS, 32, rows=4) if packed else ROWS)


def test_the_layout_of_a_shared_prompt():
    rows = Chats.from_groups([[1, 2, 3, 4, 5, 6]], [[[7, 8, 9], [7, 10, 9]]])
    batch = jax.tree.map(lambda leaf: leaf[0].tolist(), glmjax.collate(SHARED.replace(seq_length=14), rows))
    assert batch.tokens == [1, 2, 3, 4, 5, 6, 7, 8, 9, 6, 7, 10, 9, 0]
    assert batch.targets == [2, 3, 4, 5, 6, 7, 8, 9, 0, 7, 10, 9, 0, 0]
    assert batch.weights == [0, 0, 0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0]
    assert batch.positions[:13] == [0, 1, 2, 3, 4, 5, 6, 7, 8, 5, 6, 7, 8]
    assert batch.mask.until == [13] * 5 + [9] * 4 + [13] * 4 + [14] and batch.mask.form is None
    assert batch.extras == {
        "answers": [-1] * 5 + [0] * 4 + [1] * 4 + [-1],
        "answer_groups": [0, 0],
        "answer_orders": [0, 1],
        "answer_weights": [1, -1],
    }


@pytest.fixture(scope="module")
def reference():
    """A tiny model, and each answer's log-probability and the gradient of their weighted sum, from plain rows."""
    params = jax.tree.map(lambda leaf: leaf * 20, tiny_glm.init(jax.random.key(0), VOCAB, 32, dim=8))
    pairs = [(prompt, answer) for prompt, answers in zip(PROMPTS, ANSWERS, strict=True) for answer in answers]
    masks = [[0] * len(prompt) + [1] * len(answer) for prompt, answer in pairs]
    rows = glmjax.Rows.from_lists([prompt + answer for prompt, answer in pairs], 12, loss_masks=masks)
    batch = glmjax.collate(glmjax.causal.Config(eod_id=0), rows)

    def total(params):
        every = jax.nn.log_softmax(tiny_glm.logits(params, batch))
        sums = (jnp.take_along_axis(every, batch.targets[..., None], 2)[..., 0] * batch.weights).sum(1)
        return sums @ np.concatenate(REWARDS), sums

    gradient, sums = jax.jit(jax.grad(total, has_aux=True))(params)
    return params, dict(zip(np.concatenate(REWARDS).tolist(), sums.tolist(), strict=True)), gradient


@jax.jit
def scored(params, batch):
    def total(params):
        sums = chat.log_probs(batch, tiny_glm.logits(params, batch))
        return chat.group_sums(batch, sums * batch.extras["answer_weights"]).sum(), sums

    return jax.grad(total, has_aux=True)(params)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("config", [SHARED, pytest.param(SEPARATE, marks=pytest.mark.slow)])
def test_log_probabilities_and_gradients_equal_those_of_separate_rows(reference, config, packed):
    params, expected, expected_gradient = reference
    batch = built(config, packed)
    gradient, sums = scored(params, batch)
    real = np.asarray(batch.extras["answer_groups"]) >= 0
    found = dict(zip(batch.extras["answer_weights"][real].tolist(), sums[real].tolist(), strict=True))
    assert found == pytest.approx(expected, rel=1e-5) and not sums[~real].any()
    jax.tree.map(
        lambda one, other: np.testing.assert_allclose(one, other, atol=2e-3, rtol=1e-4), gradient, expected_gradient
    )


def test_repeating_the_prompts_on_the_host_gives_the_separate_layout():
    repeated, separate = repeat_contexts(built(SHARED, False), multiple=32), jax.device_get(built(SEPARATE, False))
    real = separate.segments > 0
    repeated = dataclasses.replace(repeated, config=SEPARATE, mask=repeated.mask.with_form("causal"))
    separate = dataclasses.replace(separate, positions=separate.positions * real)
    jax.tree.map(lambda one, other: np.testing.assert_array_equal(one, other, strict=True), repeated, separate)
    packed = repeat_contexts(built(SHARED, True))
    ids = packed.segments
    found = [packed.tokens[row, ids[row] == n + 1].tolist() for row in range(4) for n in range(ids[row].max())]
    assert sorted(found) == sorted(PROMPTS[at] + answer for at, answers in enumerate(ANSWERS) for answer in answers)


def test_a_group_stays_whole_on_any_rank_and_after_resuming():
    loader = glmjax.Loader(ROWS, SHARED, batch_size=4, pack=32, epochs=2)
    ranks = [glmjax.Loader(ROWS, SHARED, batch_size=4, pack=32, epochs=2, rank=rank, world_size=2) for rank in (0, 1)]
    assert [each.resume(loader.state(1)) for each in ranks] == [1, 1]
    seen = []
    for step in range(len(loader)):
        parts = jax.tree.map(lambda *leaves: np.concatenate(leaves), *(each[step][0] for each in ranks))
        jax.tree.map(np.testing.assert_array_equal, parts, loader[step][0])
        extras = jax.device_get(glmjax.collate(SHARED, parts).extras)
        for row, slot in np.argwhere(extras["examples"] >= 0):
            own = extras["answer_groups"][row] == slot
            seen.append(extras["examples"][row, slot])
            assert extras["answer_weights"][row, own].tolist() == REWARDS[seen[-1]]
            assert extras["answer_orders"][row, own].tolist() == list(range(own.sum()))
    assert sorted(seen) == sorted([*range(6)] * 2)


def test_a_group_that_does_not_fit_is_flagged_and_weighs_nothing():
    batch = glmjax.collate(SHARED.replace(seq_length=11, loss_per="example"), ROWS[:3])
    assert batch.status.tolist() == [0, 0, Status.BAD_LENGTH | Status.NO_LOSS]
    assert not batch.extras["answer_weights"][2].any()
    means = chat.log_probs(batch, jnp.ones(batch.tokens.shape))  # each answer's weights sum to 1
    np.testing.assert_allclose(means, [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]], rtol=1e-6)


LOGITS = np.random.default_rng(1).standard_normal((4, 32, VOCAB), np.float32)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_rows_tokens_and_vocabulary_may_all_be_sharded(kind):
    batch, mesh = built(SHARED, True), jax.make_mesh((2, 2, 2), ("data", "sequence", "model"), (kind,) * 3)
    sharded = batch.shard(NamedSharding(mesh, jax.P("data", "sequence")))
    logits = jax.device_put(LOGITS, NamedSharding(mesh, jax.P("data", "sequence", "model")))

    def step(batch, logits):
        sums = chat.group_sums(batch, chat.log_probs(batch, logits))
        return sums, batch.mask.dense(), group_mean(batch, sums + 100), real_groups(batch).sum()

    with jax.set_mesh(mesh):
        sums, dense, mean, count = jax.jit(step)(sharded, logits)
    expected = jax.jit(step)(batch, LOGITS)
    np.testing.assert_allclose(sums, expected[0], rtol=1e-5)
    np.testing.assert_array_equal(dense, expected[1])
    assert count == len(PROMPTS) and mean == pytest.approx(expected[0].sum() / len(PROMPTS) + 100)
    assert tuple(sharded.mask.until.sharding.spec) == ("data",)


def test_torch_gives_the_same_values_and_gradients(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("glmjax.core.scores._LOGITS_AT_ONCE", 50 * VOCAB)
    batch = built(SHARED, True)
    expected, gradient = jax.jit(jax.value_and_grad(lambda x: (chat.log_probs(batch, x) ** 2).sum()))(LOGITS)
    for each in (batch, glmjax.interop.to_torch(batch)):
        logits = torch.tensor(LOGITS, requires_grad=True)
        total = chat.group_sums(each, chat.log_probs(each, logits) ** 2).sum()
        total.backward()
        assert total.item() == pytest.approx(expected.item(), rel=1e-5)
        np.testing.assert_allclose(logits.grad, gradient, atol=1e-4)
        counts = chat.group_sums(each, torch.ones(batch.extras["answer_weights"].shape))
        assert group_mean(each, counts + 1).item() == pytest.approx(sum(map(len, ANSWERS)) / len(PROMPTS) + 1)
    assert chat.log_probs(batch, logits.bfloat16()).dtype == torch.float32


def test_logits_of_another_shape_and_batches_without_groups_are_refused():
    with pytest.raises(ValueError, match=r"shape \[4, 32\] and a vocabulary, got \[4, 31, 24\]"):
        chat.log_probs(built(SHARED, True), LOGITS[:, :-1])
    with pytest.raises(ValueError, match=r"one entry a group, \[4, \d\], got \[\]"):
        group_mean(built(SHARED, True), jnp.float32(1))
    with pytest.raises(ValueError, match="no answers to compare"):
        chat.log_probs(glmjax.collate(chat.Config(seq_length=8), Chats.from_lists([[1, 2]])), LOGITS)
