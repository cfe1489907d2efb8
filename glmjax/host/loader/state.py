"""The saved state of a run: how far it came, and everything that its batches depend on."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from glmjax.core import checks

VERSION = 1
EACH_TOKEN_ONCE, UNSHARDED = ", each token once", ", without shards"
"""What follows the order's name if rows that could be sampled are not, and if an evaluation ignores shards."""
_LONGEST_VALUE = 80
_STAGE = re.compile(r"(?:tasks\.)?stages\.([0-9]{1,19})\.")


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


def stage_of(name: str) -> int:
    """Return the step from which a setting holds.

    >>> stage_of("stages.1000.batch_size"), stage_of("seed")
    (1000, 0)
    """
    return int(match[1]) if (match := _STAGE.match(name)) else 0


def changes(then: Mapping[str, object], now: Mapping[str, object]) -> tuple[str, ...]:
    """Say how two sets of flattened settings differ."""
    changed = [name for name in {**now, **then} if now.get(name) != then.get(name)]
    had, has = (set(map(stage_of, each)) | {0} for each in (then, now))
    both = had & has
    return (
        *(_change(name, then, now) for name in changed if stage_of(name) in both),
        *(f"the stage at step {step} is {'new' if step in has else 'gone'}" for step in sorted(had ^ has)),
    )


def _change(name: str, then: Mapping[str, object], now: Mapping[str, object]) -> str:
    remedy = _remedy(name, then, now)
    return f"{name} was {then.get(name)!r:.100} and is {now.get(name)!r}" + f" ({remedy})" * bool(remedy)


def _remedy(name: str, then: Mapping[str, object], now: Mapping[str, object]) -> str:
    """Say what to write, if the same arguments gave the saved setting in an earlier release."""
    old, new = str(then.get(name)), str(now.get(name))
    if name == "order" and EACH_TOKEN_ONCE in new and EACH_TOKEN_ONCE not in old:
        if (of_tasks := then.get("tasks.order")) is not None:
            return f"order='sampled' with tasks=(source, config, {of_tasks!r:.20}) gives the earlier batches again"
        return "order='sampled' gives the earlier batches again; 'sequential' without steps also meant epochs=1"
    if name == "tasks.order" and name in then and name in now:
        return f"give tasks=(source, config, {'sampled' if EACH_TOKEN_ONCE in new else old!r:.20})"
    if (name == "order" and UNSHARDED in new and UNSHARDED not in old) or (name == "blanks" and name not in then):
        return "an evaluation is now the same in every run, so start it again at step 0"
    evaluation = now.get("part") in ("valid", "test") or now.get("config.phase", "train") != "train"
    if name == "seed" and evaluation and now.get("pack") and now.get("order") == "sequential":
        return f"an evaluation packs its rows by blank_seed, so give blank_seed={old:.20}"
    return ""


def read(state: object) -> tuple[dict[str, object], int, int]:
    """Return a state's flattened settings, and the step and the row that come next."""
    if not (isinstance(state, Mapping) and "version" in state):
        raise TypeError(f"state must be the dict that loader.state gave, got {state!r:.80}")
    if state["version"] != VERSION:
        raise ValueError(f"the state has version {state['version']!r}, but this glmjax reads {VERSION}; upgrade it")
    if not (isinstance(run := state.get("run"), Mapping) and all(isinstance(name, str) for name in run)):
        raise ValueError("the state is damaged: it does not describe its run")
    step = checks.integer("the state's step", state.get("step"), high=2**63)
    return dict(run), step, checks.integer("the state's row", state.get("row"))


def accept_loose(
    run: Mapping[str, object], then: dict[str, object], now: Mapping[str, object], earlier_release: bool
) -> list[str]:
    """Give `then` the value of `now` wherever a `Loose` setting of `run` allows. Return the notes that apply."""
    notes = []
    for name, value in _leaves(run):
        if isinstance(value, Loose) and name in now and then.get(name) != now[name]:
            if value.accepts(then.get(name)):
                then[name] = now[name]
            elif value.note and earlier_release:
                then[name] = now[name]
                notes.append(value.note)
    return list(dict.fromkeys(notes))
