"""Pre-trains a tiny GLM in Flax NNX on all devices, with gradient accumulation and Orbax checkpoints.

Kill it at any time. Started again, on any number of devices that divides a micro-batch's 16 rows, it goes on as if
it had never stopped:

    pip install '.[flax]'
    JAX_NUM_CPU_DEVICES=4 python -m examples.flax_train run
    JAX_NUM_CPU_DEVICES=2 python -m examples.flax_train run
"""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
import orbax.checkpoint as ocp
import typer
from flax import nnx

import glmjax
from glmjax import glm


class Model(nnx.Module):
    """One transformer layer, with an embedding for each of GLM's two rows of positions."""

    def __init__(self, config: glm.Config, rngs: nnx.Rngs, dim: int = 32) -> None:
        self.tokens = nnx.Embed(config.vocab_size, dim, rngs=rngs)
        self.positions = nnx.Embed(config.num_positions, dim, rngs=rngs)
        self.block_positions = nnx.Embed(config.num_positions, dim, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, dim, decode=False, use_bias=False, rngs=rngs)
        self.mlp = nnx.Sequential(nnx.Linear(dim, 4 * dim, rngs=rngs), nnx.gelu, nnx.Linear(4 * dim, dim, rngs=rngs))

    def __call__(self, batch: glmjax.Batch) -> jax.Array:
        x = self.tokens(batch.tokens)
        x += self.positions(batch.positions[:, 0]) + self.block_positions(batch.positions[:, 1])
        x += self.attention(nnx.standardize(x), mask=batch.mask.dense()[:, None])
        x += self.mlp(nnx.standardize(x))
        return self.tokens.attend(nnx.standardize(x))


def summed_loss(model: Model, batch: glmjax.Batch) -> jax.Array:
    """The targets are aligned with the logits, so nothing is shifted."""
    return (batch.weights * optax.softmax_cross_entropy_with_integer_labels(model(batch), batch.targets)).sum()


@nnx.jit
def train_step(
    model: Model, optimizer: nnx.Optimizer, config: glm.Config, rows: glmjax.Rows, key: jax.Array
) -> jax.Array:
    """Take one optimizer step over stacked micro-batches, and return its loss. Each device collates its own rows."""
    batches, weight = glmjax.collate_step(config, rows, key)
    graph, params = nnx.split(model)

    def add(totals: tuple[jax.Array, nnx.State], batch: glmjax.Batch) -> tuple[tuple[jax.Array, nnx.State], None]:
        # Divided by the whole step's weight: a mean of the micro-batches' means would depend on how they are cut.
        share = jax.value_and_grad(lambda params: summed_loss(nnx.merge(graph, params), batch) / weight)(params)
        return jax.tree.map(jnp.add, totals, share), None

    (loss, gradients), _ = jax.lax.scan(add, (jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)), batches)
    optimizer.update(model, gradients)
    return loss


def train(loader: glmjax.Loader, checkpoints: ocp.CheckpointManager, save_every: int) -> None:
    """Restore the latest checkpoint, then train to the loader's end. Rows are sharded and weights replicated."""
    mesh = jax.make_mesh((jax.device_count(),), ("data",), (jax.sharding.AxisType.Auto,))
    by_row, everywhere = jax.NamedSharding(mesh, jax.P("data")), jax.NamedSharding(mesh, jax.P())
    model = Model(loader.config, nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)

    state, first = jax.device_put(nnx.state((model, optimizer)), everywhere), 0
    if checkpoints.latest_step() is not None:
        # Orbax gives each array the sharding that it has in `state`, whichever devices saved it.
        wanted = ocp.args.Composite(state=ocp.args.StandardRestore(state), data=ocp.args.JsonRestore())
        saved = checkpoints.restore(checkpoints.latest_step(), args=wanted)
        state, first = saved.state, loader.by_step.resume(saved.data)  # refuses other data or another config
    nnx.update((model, optimizer), state)

    for step in range(first, loader.steps):
        rows, key = loader.by_step[step]
        loss, done = train_step(model, optimizer, loader.config, loader.to_global(rows, by_row), key), step + 1
        print(f"step {done:4}  loss {loss:.5f}", flush=True)
        if done % save_every == 0 or done == loader.steps:
            arrays = ocp.args.StandardSave(nnx.state((model, optimizer)))
            data = ocp.args.JsonSave(loader.by_step.state(done))
            checkpoints.save(done, args=ocp.args.Composite(state=arrays, data=data))


def main(folder: Path, steps: int = 200, accumulation: int = 2, save_every: int = 20) -> None:
    """Train on the built-in sample, with checkpoints in FOLDER. Go on from the latest, if there is one."""
    options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
    with tempfile.TemporaryDirectory() as data, ocp.CheckpointManager(folder.resolve(), options=options) as checkpoints:
        corpus = glmjax.prepare(glmjax.sample_text(), data)
        config = glm.preset("base", corpus=corpus, seq_length=32)
        train(
            glmjax.Loader(corpus, config, batch_size=32, accumulation=accumulation, steps=steps),
            checkpoints,
            save_every,
        )


if __name__ == "__main__":
    typer.run(main)
