"""Lets a Pallas kernel run inside `shard_map`, whose `check_vma` asks over which mesh axes each array varies.

JAX's splash kernels do not say that of their results. They never communicate, so these vary as their inputs do.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import Array, lax

Tree = TypeVar("Tree")


def _axes(tree: object) -> frozenset[str]:
    return frozenset().union(*(jax.typeof(leaf).manual_axis_type.varying for leaf in jax.tree.leaves(tree)))


def _vary(tree: Tree, axes: frozenset[str]) -> Tree:
    def vary(leaf: Array) -> Array:
        missing = tuple(sorted(axes - _axes(leaf), key=str))
        return lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(vary, tree)


def vary_alike(tree: Tree) -> Tree:
    """Mark every array as varying over the mesh axes over which any does. Outside `shard_map`, do nothing."""
    return _vary(tree, _axes(tree))


def unchecked(kernel: Callable[..., Array], *arrays: Array) -> Array:
    """Return `kernel(*arrays)`, for arrays that vary alike, with `check_vma` off inside the kernel and its gradient."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return kernel(*arrays)
    from jax._src.config import _check_vma  # JAX has no public switch for a part of a mapped function

    axes = _axes(arrays)

    def call(function: Callable[..., Tree], *arguments: object) -> Tree:
        with _check_vma(False):
            # Any operation drops the marks here. With none left, the kernel stays consistent when JAX traces it again.
            unmarked = jax.tree.map(lambda leaf: lax.expand_dims(leaf, [0]).squeeze(0), arguments)
            results = jax.jit(function)(*unmarked)
        return _vary(results, axes)

    # JAX's own derivative of `call` would take the results for replicated, and sum gradients over the devices.
    run = jax.custom_vjp(lambda *arrays: call(kernel, *arrays))
    run.defvjp(
        lambda *arrays: call(lambda *arrays: jax.vjp(kernel, *arrays), *arrays),
        lambda back, cotangent: call(lambda back, cotangent: back(cotangent), back, cotangent),
    )
    return run(*arrays)
