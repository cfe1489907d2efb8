"""Runs a function of one row over a batch: compiled once, vmapped, and sharded like the rows."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import NoReturn, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

from glmjax.core import ids
from glmjax.core.batch import BaseBatch, Batch, Seq2SeqBatch
from glmjax.core.config import BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.forks import check_not_forked
from glmjax.core.rows import BaseRows, PerRow, as_array
from glmjax.core.status import Status
from glmjax.core.traced import Ratio, check_read, checked_ratios, with_ratios
from glmjax.core.withheld import same, whole

Key = Array | np.ndarray
_Inputs = tuple[BaseRows, *tuple[PerRow, ...]]
_Values = dict[str, Array] | None
Result = TypeVar("Result", bound=PerRow)
_GROUP = "glmjax_group"


class _NoDraws(Stream):
    """The stream of a recipe that takes no key."""

    def pair(self, purpose: str, counter: object = 0) -> NoReturn:
        raise TypeError(f"this recipe draws {purpose!r} but takes no key; set random = True in its Recipe")


def group_max(config: BaseConfig, value: Array) -> Array:
    """From inside a row's function, return the largest `value` among the rows of its group."""
    return value if config.rows_per_group == 1 else lax.all_gather(value, _GROUP).max(0)


def group_is_split(config: BaseConfig, index: Array) -> Array:
    """From inside a row's function, say whether the rows mapped with it are not one aligned group."""
    size = config.rows_per_group
    if size == 1:
        return jnp.zeros((), bool)
    return (lax.all_gather(index, _GROUP) != index // size * size + lax.iota(jnp.int32, size)).any()


def checked_key(key: Key | None) -> Key:
    """Refuse what cannot be a key, and read torch tensors as NumPy."""
    if key is None or isinstance(key, int):
        raise TypeError(f"this recipe draws blanks and needs a key such as jax.random.key(0), got {key}")
    return as_array(key)


def map_rows(
    build: Callable[..., Result],
    config: BaseConfig,
    rows: BaseRows,
    key: Key | None,
    *beside: PerRow,
    ratios: Mapping[str, Ratio] | None = None,
) -> Result:
    """Return `build(config, row, stream, *beside)` for every row. `beside` is mapped with the rows."""
    check_not_forked()
    if config.rows_per_group > 1 and not isinstance(rows.index, jax.core.Tracer):
        _check_groups(config.rows_per_group, rows.index)
    if (bound := config.id_bound) is not None:
        if not ids.on_host(rows):
            build = _flagging(build, bound)
        elif found := ids.first_outside(rows, bound):
            raise ids.outside_error(f"row {found.row}", found.id, bound)
    values = checked_ratios(config, ratios) if ratios else None
    result = _compiled(build, config.for_step, (rows, *beside), key, values)
    # The program had only a copy of the config, but here all of it is known. A recipe may also give another config.
    if isinstance(result, BaseBatch) and not values:
        built = whole(result.config)
        if built is config or same(built.for_step, config.for_step):
            vars(result)["config"] = config
    return result


@functools.cache
def _flagging(build: Callable[..., Result], bound: int) -> Callable[..., Result]:
    """Return a `build` whose batch has `Status.BAD_ID` for an id from `bound` on. It is kept, so as to compile once."""

    def flagged(config: BaseConfig, row: BaseRows, *rest: object) -> Result:
        built = build(config, row, *rest)
        if not isinstance(built, Batch | Seq2SeqBatch):
            return built
        flag = ids.any_outside(row, bound) * np.int32(Status.BAD_ID)
        return dataclasses.replace(built, status=built.status | flag)

    return flagged


def _check_groups(size: int, index: Array | np.ndarray) -> None:
    """Refuse known row numbers that split a group. Traced ones get `Status.SPLIT_GROUP` instead."""
    parts = [shard.data for shard in index.addressable_shards] if isinstance(index, jax.Array) else [index]
    for part in map(np.asarray, parts):
        _check_count(size, len(part))
        groups = part.reshape(-1, size)
        split = (groups != groups[:, :1] // size * size + np.arange(size)).any(1)
        if split.any():
            raise ValueError(
                f"with group_size={size}, rows must come in whole groups that start at a multiple of {size}, "
                f"but one group has the rows {groups[split.argmax()].tolist()}"
            )


def _check_count(size: int, count: int) -> None:
    if count % size:
        raise ValueError(
            f"group_size={size} does not divide the {count} rows on one device; "
            "change the batch size, the sharding or group_size"
        )


def _key_data(key: Array) -> Array:
    if jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        if (kind := str(jax.random.key_impl(key))) != "threefry2x32":
            raise TypeError(f"key must be a threefry key, got {kind}; use jax.random.key(0, impl='threefry2x32')")
        key = jax.random.key_data(key)
    if key.shape != (2,) or key.dtype != np.uint32:
        raise TypeError(
            f"key must be one threefry key or its uint32[2] data, got {key.dtype}{list(key.shape)}; "
            "use jax.vmap for several keys"
        )
    return key


def _flag_ratios(built: Result, bad: Array) -> Result:
    """Flag a row whose traced ratios do not fit, and take its weights, so that no run learns from other ratios."""
    changed = {"status": vars(built)["status"] | jnp.int32(bad) * int(Status.BAD_RATIO)}
    if isinstance(built, BaseBatch):
        changed["status"] |= jnp.int32(bad & ~built.has(Status.FILLER)) * int(Status.NO_LOSS)
        changed["weights"] = jnp.where(bad, jnp.zeros_like(built.weights), built.weights)
    return dataclasses.replace(built, **changed)  # type: ignore[type-var]


def _vmapped(
    build: Callable[..., Result], config: BaseConfig, inputs: _Inputs, key: Array | None, values: _Values
) -> Result:
    stream = _NoDraws(0, 0) if key is None else Stream(key[0], key[1])
    config, bad = with_ratios(config, values) if values else (config, None)

    def one_row(row: PerRow, *beside: PerRow) -> Result:
        built = build(config, row, stream, *beside)
        if bad is None:
            return built
        check_read(config)
        return _flag_ratios(built, bad)

    count, size = len(inputs[0]), config.rows_per_group
    if size == 1:
        return jax.vmap(one_row)(*inputs)
    _check_count(size, count)
    groups = jax.tree.map(lambda leaf: leaf.reshape(count // size, size, *leaf.shape[1:]), inputs)
    groups = jax.vmap(jax.vmap(one_row, axis_name=_GROUP))(*groups)
    return jax.tree.map(lambda leaf: leaf.reshape(count, *leaf.shape[2:]), groups)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(
    build: Callable[..., Result], config: BaseConfig, inputs: _Inputs, key: Array | None, values: _Values
) -> Result:
    leaves, index = jax.tree.leaves(inputs), inputs[0].index
    if index.ndim != 1 or any(leaf.shape[:1] != index.shape for leaf in leaves):
        raise ValueError(
            f"the arrays of rows must share one batch axis, got shapes {[leaf.shape for leaf in leaves]}; "
            "use jax.vmap or lax.scan for stacked batches"
        )
    key = None if key is None else _key_data(key)
    run = functools.partial(_vmapped, build, config)
    shardings = [jax.typeof(leaf).sharding for leaf in leaves]
    sharded = next((sharding for sharding in shardings if any(sharding.spec)), None)
    if sharded is None:
        return run(inputs, key, values)
    # Explicit mesh axes want a sharding for every gather. Rows are independent, so run each shard alone.
    by_row, axes = PartitionSpec(sharded.spec[0]), set(sharded.mesh.explicit_axes)
    with jax.sharding.use_abstract_mesh(sharded.mesh):
        specs = by_row, PartitionSpec(), PartitionSpec()
        run = jax.shard_map(run, in_specs=specs, out_specs=by_row, axis_names=axes, check_vma=False)
        return run(jax.reshard(inputs, by_row), key, values)
