"""Operations on the short per-row tables that recipes work on, in the forms XLA runs fastest."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.device.fusion import materialize, materialize_on_cpu

_FUSED_STEPS = 8
"""A GPU's compile time is exponential in the length of a fused chain of look-ups."""
ALL_PAIRS = 256
"""Up to this size, comparing all pairs in vector lanes beats sorting and scattering."""
_LANES = 32
"""XLA's CPU compiler splits longer reductions and writes out their whole input first."""
_BLOCK = 8
"""LLVM puts blocks of up to this many entries side by side in vector lanes. Blocks of 16 or 32 run far slower."""


def iota(size: int) -> Array:
    """Return 0 .. size - 1 as int32, whatever the x64 flag."""
    return lax.iota(jnp.int32, size)


def narrow(values: Array, bound: int) -> Array:
    """Return `values` in [0, bound) in the fewest bytes. More fit a vector, and bytes index a table fastest."""
    return values.astype(np.min_scalar_type(bound - 1))


def get_in_bounds(table: Array, index: Array) -> Array:
    """Return `table[index]` with no check of the indices and no fusion hint."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.jit
def look_up(table: Array, index: Array) -> Array:
    """Return `table[index]` for materialized indices that lie in the table."""
    if table.shape == (1,):
        return jnp.broadcast_to(table[0], index.shape)

    def gather(table: Array, index: Array) -> Array:
        if len(table).bit_count() == 1 and index.dtype != jnp.uint8:
            index &= len(table) - 1  # spares the bounds check
        return get_in_bounds(table, index)

    def gather_apart(table: Array, index: Array) -> Array:
        # LLVM unrolls a loop of 32 into faster code than it gives a long one.
        blocks = index.reshape(-1, _LANES) if index.size % _LANES == 0 and index.dtype != jnp.uint8 else index
        # The barrier keeps look-ups from sharing one slow array of (row, index) pairs.
        return materialize_on_cpu(gather(*lax.optimization_barrier((table, blocks)))).reshape(index.shape)

    integers = jnp.issubdtype(table.dtype, jnp.integer)
    return lax.platform_dependent(table, index, cpu=gather_apart if integers else gather, default=gather)


def take(table: Array, index: Array) -> Array:
    """Return `table[index]`, with indices clipped to the table. A computed table is best materialized first."""
    # A gather is scalar code, so arithmetic on its indices is better done in a loop of its own.
    return look_up(table, materialize(narrow(jnp.clip(index, 0, len(table) - 1), len(table))))


@functools.partial(jax.jit, static_argnums=0)
def put(size: int, index: Array, values: Array) -> Array:
    """Return a table of `size` zeros with `values` added at `index`. Indices past its end are dropped."""

    def scatter(index: Array, values: Array) -> Array:
        # Dropping an entry costs a mispredicted branch, and sending all to one place makes each wait for the last.
        inside = index.astype(jnp.uint32) < size
        index, values = jnp.where(inside, index, np.arange(len(index), dtype=np.int32) % size), values * inside
        table = jnp.zeros(size, values.dtype)
        return table.at[index].add(materialize(values), mode="promise_in_bounds", wrap_negative_indices=False)

    def all_pairs(index: Array, values: Array) -> Array:
        return sum_last_axis(jnp.where(iota(size)[:, None] == materialize(index)[None], materialize(values)[None], 0))

    # A scatter takes several kernels, and an accelerator pays more for each than for the pairs.
    cpu = all_pairs if size <= _LANES // 2 and len(index) <= 2 * _LANES else scatter
    others = all_pairs if max(size, len(index)) <= ALL_PAIRS else scatter
    return lax.platform_dependent(index, values, cpu=cpu, default=others)


def chain(step: Callable[..., Array], first: Array, *columns: Array) -> Array:
    """Apply `step(state, *entries)` along the `columns`, from the scalar `first`. Return the state after each step."""

    def loop(first: Array, *columns: Array) -> Array:
        return lax.scan(lambda state, entries: (step(state, *entries),) * 2, first, columns)[1]

    def unrolled(state: Array, columns: Sequence[Array]) -> tuple[Array, Array]:
        blocks = []
        for start in range(0, len(columns[0]), _FUSED_STEPS):
            entries = zip(*(column[start : start + _FUSED_STEPS] for column in columns), strict=True)
            blocks.append(lax.optimization_barrier(jnp.stack([state := step(state, *entry) for entry in entries])))
            state = blocks[-1][-1]
        return state, jnp.concatenate(blocks)

    def few_turns(first: Array, *columns: Array) -> Array:
        size, turn = len(columns[0]), 8 * _FUSED_STEPS  # each turn of a loop costs an accelerator several kernels
        if size <= turn:
            return unrolled(first, columns)[1]
        padded = [jnp.pad(column, (0, -size % turn)).reshape(-1, turn) for column in columns]
        return lax.scan(unrolled, first, padded)[1].ravel()[:size]

    return lax.platform_dependent(first, *columns, cpu=loop, default=few_turns)


def previous(values: Array, first: Array | int = 0) -> Array:
    """Return each entry's predecessor, and `first` for the first."""
    return lax.pad(values, jnp.asarray(first, values.dtype), [(1, -1, 0)])


def following(values: Array, last: Array | int = 0) -> Array:
    """Return each entry's successor, and `last` for the last."""
    return lax.pad(values, jnp.asarray(last, values.dtype), [(-1, 1, 0)])


def _running(combine: Callable[[Array, Array], Array], values: Array, radix: int = 4) -> Array:
    """Scan by combining shifted copies, filled with 0. This is several times faster than `cumsum` and `cummax`."""
    values, step, zero = materialize(values), 1, jnp.zeros((), values.dtype)
    while step < len(values):
        shifts = reversed(range(0, min(step * radix, len(values)), step))
        values = materialize(functools.reduce(combine, [lax.pad(values, zero, [(by, -by, 0)]) for by in shifts]))
        step *= radix
    return values


def _latest(earlier: Array, later: Array) -> Array:
    return jnp.where(later > 0, later, earlier)


@jax.jit
def fill_forward(values: Array) -> Array:
    """Replace each 0 by the last positive value before it: 0 3 0 0 1 0 becomes 0 3 3 3 1 1."""
    blocks = jnp.pad(values, (0, -len(values) % _BLOCK)).reshape(-1, _BLOCK)
    columns = [blocks[:, place] for place in range(_BLOCK)]
    before = materialize(previous(_running(_latest, functools.reduce(_latest, columns), radix=2)))
    seen = [column[:, None] * (iota(_BLOCK) >= place)[None] for place, column in enumerate(columns)]
    return materialize(functools.reduce(_latest, seen, before[:, None])).reshape(-1)[: len(values)]


@jax.jit
def running_sum(values: Array) -> Array:
    """Return the inclusive prefix sums, as int32."""
    return _running(jnp.add, values.astype(jnp.int32))


def offsets(lengths: Array) -> Array:
    """Return the exclusive prefix sums: where each of the int32 `lengths` begins when they are laid end to end."""
    return jnp.zeros(1, jnp.int32) if len(lengths) == 1 else running_sum(lengths) - lengths


@jax.jit
def running_max(values: Array) -> Array:
    """Return the inclusive prefix maxima of `values` that are not negative."""
    return _running(jnp.maximum, values.astype(jnp.int32))


def total(values: Array) -> Array:
    """Return the sum as int32, whatever the x64 flag."""
    return sum_last_axis(values.astype(jnp.int32).ravel())


def flags(*pairs: tuple[Array | bool, int]) -> Array:
    """Combine (condition, `Status` flag) pairs into an int32 status."""
    return jax.tree.reduce(jnp.bitwise_or, [jnp.int32(when) * int(flag) for when, flag in pairs])


def _reduce_last_axis(combine: Callable[[Array, Array], Array], terms: Array) -> Array:
    def reduce(part: Array) -> Array:
        return lax.reduce(part, terms.dtype.type(0), combine, [terms.ndim - 1])

    size = terms.shape[-1]
    if size == 1:
        return terms[..., 0]
    if size > ALL_PAIRS:
        return reduce(terms)
    parts = [reduce(terms[..., first : first + _LANES]) for first in range(0, max(size, 1), _LANES)]
    return materialize(functools.reduce(combine, parts))


def sum_last_axis(terms: Array) -> Array:
    """Sum over the last axis, without ever storing `terms`."""
    return _reduce_last_axis(lax.add, terms)


def max_last_axis(terms: Array) -> Array:
    """Return the maxima over the last axis of `terms` that are not negative, without ever storing them."""
    return _reduce_last_axis(lax.max, terms)
