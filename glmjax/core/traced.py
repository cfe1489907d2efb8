"""The options that `collate` takes as arrays: checking them, and handing them to a recipe in its config."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from glmjax.core import checks, withheld
from glmjax.core.config import BaseConfig
from glmjax.core.draws import AnyArray

Ratio = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]
"""A number or, where an option has one for each objective, a list of them or a dict by name."""
_LARGEST = float(np.finfo(np.float32).max)
_SLACK = 4e-7
"""How far float32 arithmetic may carry a schedule past its limit, in proportion. It still rounds to that limit."""


class _Reads(dict[str, Array]):
    """Traced values by name, which knows those that nothing has read."""

    def __init__(self, values: Mapping[str, Array]) -> None:
        super().__init__(values)
        self.unread = set(values)

    def __getitem__(self, name: str) -> Array:
        self.unread.discard(name)
        return super().__getitem__(name)


def _within(value: AnyArray, low: float, high: float) -> AnyArray:
    """Say whether a value lies in a range. NaN does not."""
    return (value >= low - _SLACK * max(abs(low), 1)) & (value <= high + _SLACK * max(abs(high), 1))


def _as_array(config: BaseConfig, name: str, given: Ratio) -> AnyArray:
    """Return a value as float32, in the shape of the config's own. It is NumPy's unless it is traced."""
    own = config.own_value(name)
    shape = (len(own),) if isinstance(own, tuple) else ()
    if isinstance(given, float) and abs(given) < _LARGEST:  # the quick way for a schedule on the host
        return np.array([given] * shape[0] if shape else given, np.float32)
    if isinstance(given, Mapping) and shape and set(given) == set(names := config.objectives[-shape[0] :]):
        given = [given[each] for each in names]
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given))
    value = jnp.asarray(given) if is_traced else np.asarray(given)
    if not (jnp.issubdtype(value.dtype, jnp.floating) or jnp.issubdtype(value.dtype, jnp.integer)):
        by_name = f", or a list or dict of one for each of {config.objectives[-shape[0] :]}" if shape else ""
        raise TypeError(f"{name} must be a number{by_name}, got {given!r:.80}")
    if value.shape not in ((), shape):
        wanted = f"one number or {shape[0]}" if shape else "one number"
        raise ValueError(f"{name} must be {wanted}, got the shape {list(value.shape)}; use jax.vmap for a sweep")
    with np.errstate(over="ignore"):
        return (jnp if is_traced else np).broadcast_to(value.astype(np.float32), shape)


def checked_ratios(config: BaseConfig, given: Mapping[str, Ratio]) -> dict[str, AnyArray]:
    """Return the values as float32 arrays. Refuse other options' names, and known values that do not fit."""
    limits, values = config.traceable, {}
    for name, value in given.items():
        if name not in limits:
            if limits and name not in (field.name for field in dataclasses.fields(config)):
                checks.choice("traced option", name, limits)
            raise ValueError(
                f"collate cannot take {name} for this config, which traces {', '.join(limits) or 'no option'}; "
                "set other options in the config"
            )
        values[name] = _as_array(config, name, value)
    known = {name: value for name, value in values.items() if not isinstance(value, jax.core.Tracer)}
    for name, value in known.items():
        low, high = limits[name]
        if not all(_within(each, low, high) for each in value.ravel().tolist()):
            raise ValueError(
                f"{name}={value!s} does not fit this config, which takes {low:g} to {high:g}. Its own values size "
                "the tables, so make it with the largest ratios and the shortest spans that you will pass"
            )
    for bad, reason in config.misfits(known) if len(known) == len(values) else ():
        if bad:
            raise ValueError(f"with {', '.join(f'{name}={value!s}' for name, value in known.items())}, {reason}")
    return values


def with_ratios(config: BaseConfig, values: Mapping[str, Array]) -> tuple[BaseConfig, Array]:
    """Return a config whose options are these traced values, and whether they do not fit and its own stand in."""

    def usable(values: Mapping[str, Array], bad: Array) -> dict[str, Array]:
        return {
            name: jnp.where(bad, np.array(config.own_value(name), np.float32), value) for name, value in values.items()
        }

    limits = config.traceable
    bad = ~jnp.stack([_within(value, *limits[name]).all() for name, value in values.items()]).all()
    values = usable({name: jnp.clip(value, *map(np.float32, limits[name])) for name, value in values.items()}, bad)
    bad = functools.reduce(jnp.logical_or, (misfit for misfit, _ in config.misfits(values)), bad)
    return withheld.with_traced(config, _Reads(usable(values, bad))), bad


def check_read(config: BaseConfig) -> None:
    """Refuse a traced value that the recipe did not read while it built a row."""
    for name in sorted(cast("_Reads", config.traced).unread):
        reason = config.static.idle_options().get(name, "the config's own values leave it unused")
        raise ValueError(f"the traced {name} has no effect, since {reason}; omit it, or change the config")


def derived(config: BaseConfig, name: str, function: Callable[[AnyArray], AnyArray]) -> AnyArray:
    """Return `function` of an option. A traced value that equals the config's own gives the very same integers."""
    own = config.static.own_value(name)
    if name not in config.traced:
        return function(own)
    value = config.traced[name]
    return jnp.where(value == np.array(own, np.float32), function(own), function(value))
