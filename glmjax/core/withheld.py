"""Options that a config withholds, so that code compiled for one value can serve every other.

`jit` reuses a program whenever its static arguments are equal, and the program has whatever values it read while
it was traced. An option can therefore be left out of that comparison only if nothing can read it. So compiled code
gets a copy of the config without such options, and to read one is an error, never another config's value.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from glmjax.core.config import BaseConfig

_Config = TypeVar("_Config", bound="BaseConfig")


class _Option:
    """Takes the place of an option's default in its class, and so answers for the instances that lack the option."""

    def __init__(self, name: str, default: object) -> None:
        self.name, self.default = name, default

    def __get__(self, config: object, kind: type) -> object:
        if config is None:
            if self.default is dataclasses.MISSING:
                raise AttributeError(self.name)
            return self.default
        if self.name in (traced := vars(config).get("traced", ())):
            return traced[self.name]
        raise ValueError(
            f"this config came through jit or with a batch, and has no {self.name}, because one compiled program "
            "serves all values of it; read it from the config that you made, or pass that as a static argument"
        )


def original(config: _Config) -> _Config:
    """Return the config that a copy was made from. In a compiled program, that may be another caller's."""
    return vars(config).get("_original", config)


def _restore(kind: type[_Config], attributes: Mapping[str, object]) -> _Config:
    config = object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(config, name, value)
    return config


def _copy(whole: _Config, absent: Collection[str], facts: Mapping[str, object]) -> _Config:
    kind = type(whole)
    for name in absent:
        if not isinstance(vars(kind).get(name), _Option):
            setattr(kind, name, _Option(name, getattr(kind, name, dataclasses.MISSING)))
    copy = _restore(
        kind, {name: value for name, value in whole._attributes().items() if name not in absent} | dict(facts)
    )
    vars(copy).update(_original=whole, _absent=absent, _facts=facts)
    vars(copy).update(_values=(*copy._values, *facts.values()))
    # These shadow the methods, whose overrides in subclasses may read any option.
    vars(copy).update(
        as_dict=lambda: {name: value for name, value in whole.as_dict().items() if name not in absent},
        replace=lambda **options: without(whole.replace(**options), {*absent} - {*options}),
    )
    return copy


def _lacking(config: "BaseConfig", names: Collection[str]) -> list[str]:
    return [field.name for field in dataclasses.fields(config) if field.name in names or not config.has(field.name)]


def without(config: _Config, names: Collection[str], facts: Mapping[str, object] | None = None) -> _Config:
    """Return a copy that lacks the options `names`. `facts` set cached properties, and count for equality."""
    return _copy(original(config), _lacking(config, names), facts or {}) if names else config


def with_traced(config: _Config, values: Mapping[str, object]) -> _Config:
    """Return a copy in which `values` stand in for the options of their names."""
    copy = _copy(original(config), _lacking(config, values), {})
    vars(copy).update(traced=values, _static=config)
    return copy


def reduce(config: "BaseConfig") -> tuple[Any, ...]:
    """Tell `pickle` how to make a config or a copy of one again."""
    if original(config) is config:
        return _restore, (type(config), config._attributes())
    return _copy, (original(config), vars(config)["_absent"], vars(config)["_facts"])
