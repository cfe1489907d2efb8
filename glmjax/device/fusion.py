"""A hint that tells XLA's CPU compiler where to end a fused loop. It changes speed, never a result.

It relies on how XLA behaves, not on a promise, so tests/core/test_fusion.py checks the compiled programs.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax


def materialize_on_cpu(values: Array) -> Array:
    """Do what `materialize` does, in code that is already known to run on a CPU."""
    if jax.__version_info__ >= (0, 11, 1):
        return lax.optimization_barrier(values)
    # Before 0.11.1, barriers vanish just ahead of fusion. But XLA does not fuse a division into a
    # consumer that broadcasts it, and the barriers hide until then that the two do nothing.
    values, one = lax.optimization_barrier((values, jnp.ones((), values.dtype)))
    return lax.optimization_barrier(lax.broadcast(lax.div(values, one), (2,)))[0]


@jax.jit
def materialize(values: Array) -> Array:
    """Return integer `values` unchanged, and have a CPU compute them once, in a loop of their own.

    Left alone, XLA copies cheap arithmetic into every consumer, however often that reads it.
    """
    if values.shape == (1,) or not jnp.issubdtype(values.dtype, jnp.integer):
        return values
    return lax.platform_dependent(values, cpu=materialize_on_cpu, default=lambda values: values)
