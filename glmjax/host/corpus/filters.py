"""Document filters: functions of a document's text that say whether to keep it."""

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


def identify_filter(keep: Filter | None, version: str | None) -> object | None:
    """Return what stands for a filter in a job's hash, or None if nothing tells it from another.

    A user's function is known only by the `version` that they give it: its code does not show what it will answer.
    """
    if not (keep is None or callable(keep)):
        raise TypeError(f"keep must be a function of a document's text, such as filter_english, got {keep!r}")
    if version is not None:
        if keep is None:
            raise ValueError("keep_version (--filter-version) names the version of a filter, but there is no filter")
        if not (isinstance(version, str) and version):
            raise TypeError(f"keep_version must be a string such as 'no-spam 2', got {version!r:.80}")
        return {"version": version}
    if keep is filter_english:
        return _english_identity()
    return "None" if keep is None else None


def _english_identity() -> list[object]:
    """List all that `filter_english` consists of. Stored corpora have this very list in the hash of their job."""

    def describe(value: object) -> object:
        if isinstance(value, types.CodeType):
            return [value.co_code.hex(), value.co_names, *map(describe, value.co_consts)]
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    values = [[repr(name), describe(value)] for name, value in inspect.getclosurevars(filter_english).globals.items()]
    return [filter_english.__name__, describe(filter_english.__code__), "None", "None", [], values]
