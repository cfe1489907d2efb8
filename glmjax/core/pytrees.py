"""Configs and batches as pytrees whose structure leaves out the options that compiled code need not know.

Flattening and rebuilding one keeps its whole config, except inside a traced function. `withheld.py` says why.
"""

import dataclasses
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import jax
from jax.extend.core import get_opaque_trace_state

from glmjax.core.config import BaseConfig
from glmjax.core.withheld import copy_type, same

if TYPE_CHECKING:
    from glmjax.core.batch import BaseBatch

_Batch = TypeVar("_Batch", bound="BaseBatch")

with jax.core.eval_context():
    _NOT_TRACING = get_opaque_trace_state()


class _StaticConfig:
    """A config in a pytree's structure. Only its `compared` copy counts for equality."""

    __slots__ = ("compared", "config")

    def __init__(self, config: BaseConfig, compared: BaseConfig) -> None:
        self.config, self.compared = config, compared

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _StaticConfig):
            return False
        if self.config is other.config:  # as in every call of a training loop
            return True
        if not same(self.compared, other.compared):
            return False
        if not same(self.config, other.config):
            # `jax.tree.map` compares its arguments' structures, and gives the result the first one's. A stack of
            # batches with different ratios must claim neither's, so both structures forget their whole config.
            self.config, other.config = self.compared, other.compared
        return True

    def __hash__(self) -> int:
        return hash(self.compared)

    def __repr__(self) -> str:
        return repr(self.compared)


def register_config(kind: type) -> None:
    """Let configs of a type be arguments of a jitted step, which the loader's options then do not retrace."""
    for each in (kind, copy_type(kind)):
        jax.tree_util.register_pytree_node(
            each,
            lambda config: ((), _StaticConfig(config, config.for_step)),
            lambda static, _: static.config if get_opaque_trace_state() == _NOT_TRACING else static.compared,
        )


def register_batch(kind: type[_Batch]) -> type[_Batch]:
    """Register a dataclass of arrays, static flags and a config, so that batches of different ratios are alike."""
    arrays = [field.name for field in dataclasses.fields(kind) if not field.metadata.get("static")]
    flags = [field.name for field in dataclasses.fields(kind) if field.name not in (*arrays, "config")]
    get_arrays, get_flags = operator.attrgetter(*arrays), operator.attrgetter(*flags)
    names = (*arrays, *flags, "config")
    keys = [jax.tree_util.GetAttrKey(name) for name in arrays]

    def flatten(batch: _Batch) -> tuple[Sequence[object], tuple[_StaticConfig, Sequence[bool]]]:
        return get_arrays(batch), (_StaticConfig(batch.config, batch.config.for_batch), get_flags(batch))

    def flatten_with_keys(batch: _Batch) -> tuple[list[tuple[object, object]], object]:
        values, static = flatten(batch)
        return list(zip(keys, values, strict=True)), static

    def unflatten(static: tuple[_StaticConfig, Sequence[bool]], values: Sequence[object]) -> _Batch:
        batch, (held, flag_values) = object.__new__(kind), static
        config = held.compared if isinstance(values[0], jax.core.Tracer) else held.config
        vars(batch).update(zip(names, (*values, *flag_values, config), strict=True))
        return batch

    jax.tree_util.register_pytree_with_keys(kind, flatten_with_keys, unflatten, flatten)  # type: ignore[arg-type, misc]
    return kind
