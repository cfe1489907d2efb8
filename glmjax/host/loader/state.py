"""The saved state of a run: how far it came, and everything that its batches depend on."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from glmjax.core import checks

VERSION = 1
EACH_TOKEN_ONCE, UNSHARDED = ", each token once", ", without shards"
"""What follows the order's name if rows that could be sampled are not, and if an evaluation ignores shards."""
_EVALUATE_ANEW = "an evaluation is now the same in every run, so start it again at step 0"
_REMEDIES = {
    ("order", EACH_TOKEN_ONCE): (
        "order='sampled' gives the earlier batches again; 'sequential' without steps also meant epochs=1"
    ),
    ("order", UNSHARDED): _EVALUATE_ANEW,
    ("blanks", "by row"): _EVALUATE_ANEW,
}
"""What to do if a setting has gained some words since the state was saved."""
_LONGEST_VALUE = 80


class Loose(NamedTuple):
    """A setting that may differ from the saved one: in any way, or only by being among those of `equivalents()`.

    A `note` says how this release corrects the data. An earlier release's state then resumes with the corrected data.
    """

    value: object
    equivalents: Callable[[], Iterable[object]] | None = None
    note: str = ""

    def accepts(self, saved: object) -> bool:
        """Say whether a run that saved this value had the same batches."""
        return self.equivalents is None or saved in map(_short, self.equivalents())


def _short(value: object) -> object:
    """Return a setting as JSON would give it back, or its hash if it is as long as a list of terminators."""
    text = json.dumps(value, sort_keys=True, default=repr)
    return json.loads(text) if len(text) <= _LONGEST_VALUE else f"hash {hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _leaves(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def flatten(settings: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Yield nested settings under dotted names, such as "config.seq_length"."""
    for name, value in _leaves(settings):
        yield name, _short(value.value if isinstance(value, Loose) else value)


def changes(then: Mapping[str, object], now: Mapping[str, object]) -> tuple[str, ...]:
    """Say how two sets of flattened settings differ."""
    changed = [name for name in {**now, **then} if now.get(name) != then.get(name)]
    return tuple(_change(name, then.get(name), now.get(name)) for name in changed)


def _change(name: str, then: object, now: object) -> str:
    gained = (key for key in _REMEDIES if key[0] == name and key[1] in str(now) and key[1] not in str(then))
    remedy = "".join(f" ({_REMEDIES[key]})" for key in gained)
    return f"{name} was {then!r:.100} and is {now!r}{remedy}"


def save(run: Mapping[str, object], step: int, row: int) -> dict[str, object]:
    """Return the state of a run whose next row is `row` of the global batch of `step`."""
    return {"version": VERSION, "step": step, "row": row, "run": dict(flatten(run))}


def load(
    run: Mapping[str, object], state: object, defaults: Mapping[str, object], free: Iterable[str]
) -> tuple[int, int]:
    """Return a state's step and row, or say how its run differs from this one.

    `defaults` stand in for the options that an earlier release did not have, and so did not save.
    The settings named in `free` may differ, and so may the `Loose` ones.
    """
    if not (isinstance(state, Mapping) and "version" in state):
        raise TypeError(f"state must be the dict that loader.state gave, got {state!r:.80}")
    if state["version"] != VERSION:
        raise ValueError(f"the state has version {state['version']!r}, but this glmjax reads {VERSION}; upgrade it")
    if not isinstance(then := state.get("run"), Mapping):
        raise ValueError("the state is damaged: it does not describe its run")
    now = dict(flatten(run))
    unsaved = {name: value for name, value in flatten(defaults) if name in now and name not in then}
    then = unsaved | dict(then) | {name: now[name] for name in free}
    notes = []
    for name, value in _leaves(run):
        if isinstance(value, Loose) and then.get(name) != now[name]:
            if value.accepts(then.get(name)):
                then[name] = now[name]
            elif value.note and unsaved:
                then[name] = now[name]
                notes.append(value.note)
    if changed := changes(then, now):
        raise ValueError(
            f"cannot resume, because the batches would differ: {'; '.join(changed)}. "
            f"Restore that, or go on from step {state.get('step')!r} without the state"
        )
    step = checks.integer("the state's step", state.get("step"), high=2**63)
    if notes:
        warnings.warn(
            f"an earlier release saved this state, and {'; '.join(dict.fromkeys(notes))}. The run goes on with the "
            "corrected examples, which cannot be compared with the saved ones",
            stacklevel=3,
        )
    return step, checks.integer("the state's row", state.get("row"))
