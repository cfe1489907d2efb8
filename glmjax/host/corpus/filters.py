"""Document filters: functions of a document's text that say whether to keep it."""

import functools
import inspect
import re
import types
from collections.abc import Callable

Filter = Callable[[str], bool]

_WORD = re.compile(r"[^\W\d_]+")
# Frequent in English and rare elsewhere, which rules out the likes of "a", "in", "is", "no" and "was".
_ENGLISH = frozenset(
    "about after and any are at be because been before between but by can could each from has have him his how "  # noqa: SIM905
    "if into it its more not of only or other our out she should some such than that the their them then there these "
    "they this those through to up were what when where which while who why will with would you your".split()
)
_ENOUGH_WORDS = 12


def filter_english(text: str) -> bool:
    """Keep English prose, judging by its script and its commonest words. It needs no language model.

    A text too short to judge by its words is kept if all its letters are ASCII.

    >>> filter_english("It rained all day."), filter_english("雨停了。")
    (True, False)
    """
    words = _WORD.findall(text[:4096].lower())
    letters = sum(map(len, words))
    foreign = letters - len("".join(words).encode("ascii", "ignore"))
    common = [word for word in words if word in _ENGLISH]
    if len(words) < _ENOUGH_WORDS:
        return bool(words) and not foreign
    # Two different words, since Polish has "to", Dutch "of" and Danish "at".
    return foreign <= 0.1 * letters and len(common) >= 0.1 * len(words) and len(set(common)) > 1


def describe_filter(value: object, depth: int = 3) -> object:
    """Describe a filter by its code and the values that it uses, so that a changed one never resumes old work.

    Other objects are described by their repr. If that holds an address, it differs between runs and nothing resumes.
    """
    inner = functools.partial(describe_filter, depth=depth - 1)
    if isinstance(value, types.FunctionType):
        used = inspect.getclosurevars(value)
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, used.nonlocals, used.globals]
        return [value.__qualname__, *(map(inner, parts) if depth > 0 else ())]
    if isinstance(value, types.CodeType):
        return [value.co_code.hex(), value.co_names, *map(inner, value.co_consts)]
    if isinstance(value, functools.partial):
        return [inner(value.func), repr(value.args), repr(value.keywords)]
    if isinstance(value, dict) and depth > 0:
        return [[repr(name), inner(item)] for name, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return value.__name__ if isinstance(value, types.ModuleType) else repr(value)
