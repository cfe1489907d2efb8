"""JSON files whose records lie inside one object, such as {"version": 1, "data": [...]}."""

import itertools
from collections.abc import Iterator

from glmjax.host.files.fields import Fields, fold
from glmjax.host.files.records import BadRecord, RecordTuple

_USUAL_KEYS = ("data", "records", "rows", "examples", "documents", "docs", "items", "articles", "texts", "samples")


def _lists(value: dict[str, object]) -> Iterator[tuple[str, list[object]]]:
    """Yield the lists in an object and in the objects below it, each with its key."""
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _lists(item)
        elif isinstance(item, list) and item:
            yield key, item


def unwrapped(records: Iterator[RecordTuple], fields: Fields, head: str) -> Iterator[RecordTuple]:
    """Return the records inside a wrapper, or else `records`. Refuse an object that may be either."""
    taken = list(itertools.islice(records, 1))
    if not (taken and fields.required and isinstance(outer := taken[0][2], dict)):
        return itertools.chain(taken, records)
    path, line, _, unit = taken[0]
    own = {fold(name) for names in fields.names.values() for name in names} if fields.fit(outer) else set()
    lists = list(_lists({key: item for key, item in outer.items() if fold(key) not in own}))
    fitting = [(key, items) for key, items in lists if any(isinstance(i, dict) and fields.fit(i) for i in items)]
    usual = [(key, items) for key, items in lists if fold(key) in _USUAL_KEYS and isinstance(items[0], dict | str)]
    if fitting or usual:
        taken += itertools.islice(records, 1)
        alone = len(taken) == 1
        if alone and len(fitting) == 1 and (not own or fitting == usual):
            return ((path, number, item, "record") for number, item in enumerate(fitting[0][1], 1))
        if alone and not head.lstrip().startswith("["):
            doubtful = fitting or usual
        else:
            doubtful = [each for each in usual if each in fitting]
        if own and doubtful:
            cause = (
                f"this object may be one record, or a wrapper of those in {doubtful[0][0]!r:.60}; "
                "save the records that you mean as a JSON array, without the others"
            )
            raise BadRecord(path, line, cause, unit)
    return itertools.chain(taken, records)
