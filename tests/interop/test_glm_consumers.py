"""The `glm` export in the original model, and in a torch twin of the example model."""

import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

from examples import tiny_glm
from glmjax.interop import collate_fn, to_torch
from tests.interop import original_glm
from tests.interop.batches import MIXED, batch, samples

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # the original uses it

pytestmark = pytest.mark.slow  # it installs the original


def test_the_original_model_learns_from_the_drop_in():
    torch.manual_seed(0)
    model = original_glm.model(MIXED)
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-2), []
    for data in torch.utils.data.DataLoader(samples(8 * 20), 8, collate_fn=collate_fn(MIXED)):
        optimizer.zero_grad()
        losses.append(original_glm.loss(model, data))
        losses[-1].backward()
        optimizer.step()
    assert max(losses[-3:]) < 0.65 * losses[0]


@pytest.mark.parametrize("name", ["spans", "mixed"])
def test_the_mask_that_the_original_model_builds_is_ours(name):
    model, built = original_glm.model(MIXED), []
    model.transformer.layers[0].register_forward_pre_hook(lambda _, inputs: built.append(inputs[1]))
    original_glm.loss(model, to_torch(batch(name), "glm"))
    dense, segments = np.asarray(batch(name).mask.dense()), np.asarray(batch(name).segments)
    pieces = [(row, segments[row] == n) for row in range(len(dense)) for n in range(1, segments[row].max() + 1)]
    for theirs, (row, where) in zip(built[0][:, 0].numpy(), pieces, strict=True):
        np.testing.assert_array_equal(theirs[: where.sum(), : where.sum()], dense[row][where][:, where])
        assert theirs[: where.sum()].sum() == dense[row][where].sum()


def torch_loss(params, data):
    """`tiny_glm.loss`, from the columns of the `glm` trainer."""
    index = torch.arange(data["text"].shape[1])
    mask = (index <= index[:, None]) | (index < data["attention_mask"][:, None, None, None])
    x = params["tokens"][data["text"]] + params["positions"][data["position_id"][:, 0]]
    x = x + params["block_positions"][data["position_id"][:, 1]]

    def norm(x):
        return functional.layer_norm(x, x.shape[-1:])

    for layer in params["layers"]:
        attended = functional.scaled_dot_product_attention(
            *torch.einsum("bwd,cdhe->cbhwe", norm(x), layer["qkv"]), mask
        )
        x = x + torch.einsum("bhwe,hed->bwd", attended, layer["out"])
        x = x + functional.gelu(norm(x) @ layer["up"], approximate="tanh") @ layer["down"]
    losses = functional.cross_entropy((norm(x) @ params["tokens"].T).mT, data["target"], reduction="none")
    return (losses * data["loss_mask"]).sum() / data["loss_mask"].sum()


@pytest.mark.parametrize("name", ["spans", "mixed"])
def test_the_same_weights_give_the_same_loss_in_jax_and_torch(name):
    shapes = jax.eval_shape(lambda: tiny_glm.init(jax.random.key(0), MIXED.vocab_size, 128, dim=16))
    rng = np.random.default_rng(0)  # weights large enough for a wrong mask to show
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)
    expected, data = float(jax.jit(tiny_glm.loss)(params, batch(name))), to_torch(batch(name), "glm")
    params = jax.tree.map(torch.tensor, params)
    assert torch_loss(params, data).item() == pytest.approx(expected, rel=1e-5)
    data["attention_mask"] *= 0
    assert torch_loss(params, data).item() != pytest.approx(expected, rel=1e-4)
