"""Saves a run's state, and resumes it under any plan that agrees with it up to the saved step."""

import copy
import hashlib
import json
import warnings
from collections.abc import Mapping

from glmjax.core.recipe import recipe_of
from glmjax.host.loader import state
from glmjax.host.loader.advice import advise
from glmjax.host.loader.description import describe
from glmjax.host.loader.order import DRAWN
from glmjax.host.loader.past import Past, plain_mixture
from glmjax.host.loader.pipeline import Pipeline

_PREFIXES = ("", "tasks.")
_LISTED = 20


class Identity:
    """All that a run's batches depend on.

    Args:
        others: The settings that belong to no pipeline.
        first_step: The step of the run at which this pass begins.
    """

    def __init__(self, pipelines: list[Pipeline], others: Mapping[str, object], first_step: int) -> None:
        main, *tasks = map(describe, pipelines)
        self._pipelines, self._first_step = dict(zip(_PREFIXES, pipelines, strict=False)), first_step
        self._run = main | {"blank_seed": None, "tasks": tasks[0] if tasks else None} | dict(others)
        self._flat = dict(state.flatten(self._run))
        config = pipelines[0].stages[0].shape.config
        self._defaults = dict(state.flatten({"config": config.defaults()}))
        self._free = [f"config.{name}" for name in recipe_of(config).loader_settings().model_options]

    def digest(self, accumulation: int) -> str:
        """Hash the run. Defaults stay out, so that a release with a new option gives the same hash."""
        run = (self._flat | {"accumulation": accumulation}).items()
        stated = {name: value for name, value in run if value != self._defaults.get(name) and name not in self._free}
        return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()[:16]

    def save(self, step: int, row: int) -> dict[str, object]:
        """Return the state of a run whose next row is `row` of the global batch of `step`."""
        mixed = {
            prefix: plain_mixture(each) for prefix, each in self._pipelines.items() if each.sources.names[0] is not None
        }
        saved = {"version": state.VERSION, "step": step, "row": row, "run": copy.deepcopy(self._flat)}
        return saved | ({"mixtures": mixed} if mixed else {})

    def load(self, saved: Mapping[str, object]) -> tuple[int, int]:
        """Return a state's step and row. If the batches before them differ, say how, and what to write instead."""
        then, step, row = state.read(saved)
        until, mixtures = self._first_step + step + bool(row), saved.get("mixtures")
        unsaved = {name: value for name, value in self._defaults.items() if name in self._flat and name not in then}
        then = unsaved | then | {name: self._flat[name] for name in self._free}
        then, now = (
            {name: value for name, value in each.items() if state.stage_of(name) < max(until, 1)}
            for each in (then, self._flat)
        )
        pasts = [Past(prefix, each, then, mixtures, until) for prefix, each in self._pipelines.items()]
        for past in pasts:
            then, now = past.comparable(then, now)
        notes = [
            f"{note}. The run goes on with the corrected examples"
            for note in state.accept_loose(self._run, then, now, earlier_release=bool(unsaved))
        ]
        if "blanks" in now and "blanks" not in then and self._keeps_its_rows():
            seeded = now["order"] in DRAWN or now["pack"] is not None
            then |= {name: now[name] for name in ("blanks", "blank_seed", *["seed"] * (not seeded))}
            notes.append("an evaluation's blanks are now the same in every run. It goes on with those")
        if changed := [*state.changes(then, now), *(moved for past in pasts for moved in past.moved())]:
            remedy = advise(pasts, then, now, self._flat, until)
            raise ValueError(
                f"cannot resume, because the batches would differ: {_some(changed)}. Restore that, {remedy}"
            )
        if notes:
            warnings.warn(
                f"an earlier release saved this state, and {'; '.join(notes)}, which cannot be compared with the "
                "saved ones",
                stacklevel=4,
            )
        return step, row

    def _keeps_its_rows(self) -> bool:
        """Say whether an evaluation has the rows that earlier releases gave it."""
        main = self._pipelines[""]
        return not main.sources.made_exact and recipe_of(main.at(0).shape.config).loader_settings().shards == 1


def _some(changes: list[str]) -> str:
    return "; ".join(changes[:_LISTED]) + f"; and {len(changes) - _LISTED:,} more" * (len(changes) > _LISTED)
