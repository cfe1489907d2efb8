"""The loss of packed rows is the sum of their examples' losses, on the example model and on gpt2."""

import jax
import numpy as np
import pytest
import torch
import transformers

import glmjax
from examples import tiny_glm
from glmjax import causal, chatglm
from glmjax.attention import find_leaks
from glmjax.interop import to_torch

IDS = {"pad_id": 0, "gmask_id": 1, "sop_id": 2, "eos_id": 3, "max_source_length": 8, "max_target_length": 8}
VOCAB = 60


def texts(*lengths):
    random = np.random.default_rng(lengths)
    return [random.integers(4, VOCAB, length).tolist() for length in lengths]


PAIRS = glmjax.Pairs.from_lists(texts(5, 1, 3, 2), texts(2, 6, 4, 1))
RECIPES = {
    "v1": (chatglm.preset("v1", **IDS), PAIRS),
    "v2": (chatglm.preset("v2", **IDS), PAIRS),
    "causal": (causal.Config(eod_id=3), glmjax.Rows.from_lists(texts(9, 4, 12, 7))),
}


def packed_and_alone(recipe):
    config, examples = RECIPES[recipe]
    packed = glmjax.collate(config, glmjax.pack(config, examples, length=24))
    assert packed.segments.max() > 1
    return packed, glmjax.collate(config, examples)


@pytest.mark.parametrize("recipe", RECIPES)
def test_on_the_example_model(recipe):
    # Weights this large make attention matter, as it does after training.
    params = jax.tree.map(lambda leaf: 20 * leaf, tiny_glm.init(jax.random.key(0), VOCAB, 24, dim=8, layers=1))
    total = jax.jit(lambda batch: tiny_glm.loss(params, batch) * batch.weights.sum())
    packed, alone = packed_and_alone(recipe)
    np.testing.assert_allclose(total(packed), sum(total(alone[row]) for row in range(len(alone))), rtol=1e-5)


@pytest.fixture(scope="module")
def gpt2():
    try:
        return transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval().requires_grad_(False)
    except OSError as error:
        pytest.skip(f"cannot download gpt2: {error}")


@pytest.mark.parametrize("recipe", ["v2", "causal"])
def test_on_gpt2(gpt2, recipe):
    """The examples alone go through gpt2's own causal mask and positions."""
    packed, alone = packed_and_alone(recipe)
    expected = 0
    for tokens, targets, weights, length in zip(
        *map(np.array, (alone.tokens, alone.targets, alone.weights, alone.lengths)), strict=True
    ):
        logits = gpt2(torch.from_numpy(tokens[None, :length])).logits[0]
        losses = torch.nn.functional.cross_entropy(logits, torch.from_numpy(targets[:length]).long(), reduction="none")
        expected += losses.numpy() @ weights[:length]
    assert gpt2(**to_torch(packed, "hf")).loss * float(packed.weights.sum()) == pytest.approx(expected, rel=1e-4)


def test_the_leak_check_on_a_transformers_model():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=VOCAB, n_embd=16, n_layer=1, n_head=2, initializer_range=0.2)
    gpt2 = transformers.GPT2LMHeadModel(config).eval()
    packed = packed_and_alone("v2")[0]

    def run(batch, **changes):
        return gpt2(**to_torch(batch, "hf", packing="rows") | changes)

    for trim in (True, False):

        def joined(batch, trim=trim):
            return gpt2(**to_torch(batch, "hf", trim=trim))

        assert not find_leaks(lambda b: joined(b).logits, packed, loss=lambda b: joined(b).loss, probes=4)
    cached = find_leaks(lambda batch: gpt2(**to_torch(batch, "hf") | {"use_cache": True}).logits, packed, probes=4)
    assert "ignore where joined rows meet" in repr(cached)

    def shifts_again(batch):
        labels = np.where(batch.weights > 0, batch.targets, -100)
        return run(batch, labels=torch.from_numpy(labels).long()).loss

    assert not find_leaks(lambda batch: run(batch).logits, packed, loss=lambda batch: run(batch).loss)
    assert "shifted twice" in repr(find_leaks(lambda batch: run(batch).logits, packed, loss=shifts_again, probes=1))
    padding_only = torch.tensor(np.asarray(packed.segments > 0))
    leaks = find_leaks(lambda batch: run(batch, attention_mask=padding_only).logits, packed)
    assert "are segments ignored" in repr(leaks)
