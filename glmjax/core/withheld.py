"""Copies of a config that withhold some options, so that code compiled for one value serves every other.

`jit` reuses a program whenever its static arguments are equal, and the program keeps whatever values it read while
it was traced. An option can therefore be left out of that comparison only if nothing can read it. So compiled code
gets a copy of the config without such options, and to read one is an error, never another config's value.

There are three kinds of copy:

    config.for_step    lacks `loader_options`. `Recipe.build` gets it, and so does a jitted step that takes a config.
    config.for_batch   also lacks `draw_options`. A batch has it once its arrays have been traced.
    with_traced        has the arrays that `collate` was given in place of some options.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from glmjax.core.config import BaseConfig

_Config = TypeVar("_Config", bound="BaseConfig")


class _Unknown:
    def __repr__(self) -> str:
        return "?"


_UNKNOWN = _Unknown()


class _Copy:
    """Stands before a config's class among the bases of `copy_type`, so that a copy has all of its methods.

    Attributes:
        _whole: The config that it was made from. In a compiled program, that may be another caller's.
        _withheld: The names that cannot be read.
        _facts: Properties that were worked out beforehand, since they read those names.
        _traced: Arrays that stand in for some of those names.
        _masked: What is compared, hashed and printed, by the methods of the config's own class.
    """

    _whole: "BaseConfig"
    _withheld: frozenset[str]
    _facts: Mapping[str, object]
    _traced: Mapping[str, object] | None
    _masked: "BaseConfig"

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        if name not in own:
            return object.__getattribute__(self, name)
        if own[name] is not _UNKNOWN:
            return own[name]
        if self._traced and name in self._traced:
            return self._traced[name]
        raise ValueError(
            f"this config came through jit or with a batch, and has no {name}, because one compiled program "
            "serves all values of it; read it from the config that you made, or pass that as a static argument"
        )

    def __eq__(self, other: object) -> bool:
        """Two configs are equal if they agree on the options that both have. Compiled code goes by `same`."""
        if isinstance(other, _Copy) and other._withheld == self._withheld:
            return self._masked == other._masked and self._facts == other._facts and self._traced is other._traced
        if not isinstance(other, type(self._whole)):
            return False
        either = self._withheld | names(other)
        return _masked(self._whole, either) == _masked(whole(other), either)

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self._masked)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return repr(self._masked)

    def __reduce__(self) -> tuple[object, ...]:
        return _copy, (self._whole, self._withheld, self._facts, self._traced)

    @property
    def traced(self) -> Mapping[str, object]:
        return self._traced or {}

    @property
    def static(self) -> object:
        return self._whole.for_step if self._traced else self

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in self._whole.as_dict().items() if name not in self._withheld}

    def replace(self, **options: object) -> "BaseConfig":
        config, withheld = self._whole.replace(**options), self._withheld - options.keys()
        return _copy(config, withheld, {}, self._traced) if withheld else config


@functools.cache
def copy_type(kind: type) -> type:
    """Return the class of the copies of a class of configs."""
    return type(kind.__name__, (_Copy, kind), {})


def config_type(kind: type) -> type:
    """Undo `copy_type`. Any other class stands for itself."""
    return kind.__bases__[-1] if issubclass(kind, _Copy) else kind


def _masked(config: _Config, withheld: frozenset[str]) -> _Config:
    """Return a config of the same class that holds a placeholder for each of `withheld`."""
    masked = object.__new__(type(config))
    for name, value in config._attributes().items():
        object.__setattr__(masked, name, _UNKNOWN if name in withheld else value)
    return masked


def _copy(
    config: _Config, withheld: frozenset[str], facts: Mapping[str, object], traced: Mapping[str, object] | None
) -> _Config:
    kind: type = type(config)
    copy: _Config = object.__new__(copy_type(kind))
    vars(copy).update(config._attributes() | dict(facts) | dict.fromkeys(withheld, _UNKNOWN))
    vars(copy).update(_whole=config, _withheld=withheld, _facts=facts, _traced=traced)
    vars(copy).update(_masked=_masked(config, withheld))
    return copy


def whole(config: _Config) -> _Config:
    """Return the config that a copy was made from. Its withheld options may be another caller's."""
    return vars(config).get("_whole", config)


def names(config: "BaseConfig") -> frozenset[str]:
    """Return the names that a config withholds."""
    return vars(config).get("_withheld", frozenset())


def same(first: "BaseConfig", second: "BaseConfig") -> bool:
    """Say whether two configs are equal and withhold the same."""
    return first is second or (names(first) == names(second) and first == second)


def without(config: _Config, options: Iterable[str], facts: Mapping[str, object] | None = None) -> _Config:
    """Return a copy that also lacks `options`. It has `facts`, which count for equality."""
    withheld = names(config).union(options)
    facts = {name: value for name, value in (facts or {}).items() if name not in withheld}
    return _copy(whole(config), withheld, facts, None)


def with_traced(config: _Config, values: Mapping[str, object]) -> _Config:
    """Return a copy in which `values` stand in for the options of their names."""
    return _copy(whole(config), names(config).union(values), {}, values)
