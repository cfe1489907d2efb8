"""Work on the arrays of a batch wherever they lie: on the host, or sharded over automatic or explicit mesh axes."""

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

from glmjax.core.draws import AnyArray

Tree = TypeVar("Tree")
_Axes = str | tuple[str, ...] | None


def is_readable(tree: object) -> bool:
    """Say whether this process can read every array's values. It cannot if they are traced, or span several hosts."""
    return all(
        isinstance(leaf, np.ndarray)
        or (isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.is_fully_addressable)
        for leaf in jax.tree.leaves(tree)
    )


def _explicit(array: AnyArray) -> NamedSharding | None:
    """Return an array's sharding if it is split over explicit mesh axes, where JAX infers no result's sharding."""
    if isinstance(array, jax.Array) and any((sharding := jax.typeof(array).sharding).spec):
        return sharding
    return None


def along_rows(function: Callable[..., AnyArray]) -> Callable[..., AnyArray]:
    """Run a function in NumPy on NumPy arrays, and otherwise compiled, with its result sharded like its first array."""

    @jax.jit
    def compiled(*arrays: jax.Array) -> jax.Array:
        if (sharding := _explicit(arrays[0])) is None:
            return function(*arrays)
        with jax.sharding.use_abstract_mesh(sharding.mesh.abstract_mesh):
            return jax.sharding.auto_axes(function, axes=sharding.mesh.explicit_axes, out_sharding=sharding)(*arrays)

    @functools.wraps(function)
    def run(*arrays: AnyArray) -> AnyArray:
        return function(*arrays) if all(isinstance(array, np.ndarray) for array in arrays) else compiled(*arrays)

    return run


def select_rows(tree: Tree, rows: int | slice | ArrayLike) -> Tree:
    """Index the first axis of every array. A single number keeps that axis."""
    if isinstance(rows, int | np.integer):
        row = range(len(jax.tree.leaves(tree)[0]))[rows]
        rows = slice(row, row + 1)
    return jax.tree.map(lambda leaf: _select(leaf, rows), tree)


def _select(array: AnyArray, rows: slice | ArrayLike) -> AnyArray:
    """On explicit axes, the rows stay split if they divide among the devices, and are otherwise replicated."""
    if type(array) is np.ndarray or (sharding := _explicit(array)) is None:  # the first test is the quick one
        return array[rows]
    shape = jax.eval_shape(lambda: jnp.zeros(len(array))[rows]).shape
    by_row, *others = sharding.spec
    divides = len(shape) == 1 and shape[0] % _devices(sharding, by_row) == 0
    if isinstance(rows, slice) and not divides:  # JAX ignores out_sharding for a slice
        rows = np.arange(len(array))[rows]
    spec = PartitionSpec(*([by_row] if divides else [None] * len(shape)), *others)
    mesh = sharding.mesh if isinstance(array, jax.core.Tracer) else array.sharding.mesh
    return array.at[rows].get(out_sharding=NamedSharding(mesh, spec))


def _devices(sharding: NamedSharding, axes: _Axes) -> int:
    return math.prod(sharding.mesh.shape[axis] for axis in jax.tree.leaves(axes))


def rows_only(sharding: NamedSharding) -> NamedSharding:
    """Return the sharding that splits the rows as this one does, and keeps each whole."""
    return sharding.update(spec=PartitionSpec(*tuple(sharding.spec)[:1]))


def place(array: AnyArray, sharding: NamedSharding, has_tokens: bool) -> jax.Array:
    """Shard an array's first axis as the spec's first entry says, and its last, if it `has_tokens`, as the second."""
    by_row, by_token = (*sharding.spec, None, None)[:2]
    # Whole rows first, or XLA would split the work that built them too, at the cost of communication.
    array = _constrain(array, rows_only(sharding))
    if not has_tokens or by_token is None:
        return array
    if array.shape[-1] % (count := _devices(sharding, by_token)):
        raise ValueError(
            f"the batch is {array.shape[-1]} tokens wide, which the {count} devices along {by_token!r} do not divide; "
            "change the config's lengths, or the mesh"
        )
    return _constrain(array, sharding.update(spec=PartitionSpec(by_row, *[None] * (array.ndim - 2), by_token)))


def _constrain(array: AnyArray, sharding: NamedSharding) -> jax.Array:
    """Put an array on a sharding. Under `jit`, explicit and automatic axes each have a call of their own."""
    if not isinstance(array, jax.core.Tracer):
        return jax.device_put(array, sharding)
    for kind, put in ((AxisType.Explicit, jax.reshard), (AxisType.Auto, jax.lax.with_sharding_constraint)):
        mesh = sharding.mesh
        if own := {name for name, each in zip(mesh.axis_names, mesh.axis_types, strict=True) if each == kind}:
            spec = [tuple(axis for axis in jax.tree.leaves(axes) if axis in own) or None for axes in sharding.spec]
            array = put(array, sharding.update(spec=PartitionSpec(*spec)))
    return array
