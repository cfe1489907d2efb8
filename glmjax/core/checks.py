"""Argument checks. Every message names the argument, the value that came and what is wanted."""

import difflib
import math
from collections.abc import Collection, Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType, UnionType
from typing import TypeVar

import numpy as np

INT32_MAX = 2**31 - 1
_Value = TypeVar("_Value")


def integer(name: str, value: object, low: int = 0, high: int = INT32_MAX) -> int:
    """Return `value` as an int within [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be between {low} and {high}, got {value}")
    return int(value)


def number(name: str, value: object, low: float = 0.0, high: float = 1.0) -> float:
    """Return `value` as a finite float within [low, high]; by default, a probability."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (math.isfinite(value) and low <= float(value) <= high):
        raise ValueError(f"{name} must be between {low:g} and {high:g}, got {value}")
    return float(value)


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool, refusing the likes of "false" that are merely truthy."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def ids(name: str, values: object) -> tuple[int, ...]:
    """Return a collection of token ids as a tuple."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of token ids, got {values!r}")
    return tuple(integer(f"each id of {name}", value) for value in values)


def choice(name: str, value: _Value, choices: Collection[object]) -> _Value:
    """Return `value` if it is one of `choices`; otherwise suggest the nearest."""
    if value in list(choices):
        return value
    names = [str(option) for option in choices]
    nearest = difflib.get_close_matches(str(value), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"unknown {name} {value!r}.{hint} Choose from: {', '.join(names)}")


def made_by(name: str, value: object, kind: type | UnionType, maker: str) -> None:
    """Refuse a `value` that is not of `kind`, and name the function that makes one."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must come from {maker}, got {value!r:.80}")


def extra(module: str, name: str | None = None) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}: in a glmjax checkout, run pip install '.[{name or package}]'",
            name=error.name,
        ) from error
