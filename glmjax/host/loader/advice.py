"""Spells out the stages with which a changed run would agree with a saved state."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from glmjax.host.loader.arguments import why_no_stage
from glmjax.host.loader.interleave import PERIOD, quotas
from glmjax.host.loader.past import Flat, Past, all_quotas
from glmjax.host.loader.stages import Stages
from glmjax.host.loader.state import stage_of

_ANEW = "or start a new run"
_LARGEST_TOTAL = 1000
"""Weights are spelt as integers if some that total at most this give the same batches."""


class _NoStage(Exception):
    """No stage can make this change."""


def advise(pasts: list[Past], then: Flat, now: Flat, plan: Flat, until: int) -> str:
    """Return the remedy for a state whose settings before `until`, `then`, are not those of `now`.

    `plan` is `now` with its later stages.
    """
    for past in pasts:
        if past.names and past.present[: len(past.names)] != past.names and len(past.present + past.names) > 2:
            return (
                f"{_ANEW}. To change a Mixture's sources, keep the saved ones first and in their order, "
                f"{past.names!r:.200}, put new ones last, and give stages= in which the unused ones weigh 0"
            )
    changed = {name for name in then | now if then.get(name) != now.get(name)}
    try:
        wanted = [text for past in pasts for text in _arguments(past, then, plan, until, changed)]
    except _NoStage:
        return _ANEW
    if changed or not wanted or not until:
        grown = any(past.names and len(past.present) > len(past.names) for past in pasts)
        return _ANEW + ". A source that joins a Mixture goes last, and weighs 0 until the saved step" * grown
    return f"or make the change from step {until} on, with {' and '.join(wanted)}"


def _arguments(past: Past, then: Flat, plan: Flat, until: int, changed: set[str]) -> list[str]:
    """Return the arguments to write for one pipeline, and take what they settle out of `changed`."""
    sources, prefix = past.pipeline.sources, past.prefix
    if sources.evaluation or sources.order == "lanes" or sources.first_epoch or not past.names:
        raise _NoStage
    joining = [f"data.{name}." for name in past.present[len(past.names) :]]
    settled = tuple(prefix + name for name in ("mixture", "batch_size", "pack", "config.", "stages.", *joining))
    changed -= {name for name in changed if name.startswith(settled)}
    saved, planned = _by_stage(then, prefix), _by_stage(plan, prefix)
    base = Stages(planned).at(until)

    def argument(name: str, spell: Callable[[Flat], str]) -> str:
        before, after = ({start: spell(each) for start, each in side.items()} for side in (saved, planned))
        return _spliced(name, before, after, until)

    if len({each.get("pack") is None for each in (*saved.values(), *planned.values())}) > 1:
        raise _NoStage
    texts = [
        _weights_argument(past, then, plan, until),
        argument("config", lambda each: _config(past, each, base, until)),
    ]
    if prefix:
        return [f"the tasks' {text}" for text in texts if text]
    texts.append(argument("batch_size", lambda each: repr(each.get("batch_size"))))
    texts.append(argument("pack", lambda each: repr(each.get("pack"))))
    weights, config, _, pack = texts
    if sources.epochs and (weights or ((config or pack) and not sources.may_cut_epochs_anew)):
        if sources.made_exact and sources.order == "shuffle":  # without epochs, its rows would be sampled
            raise _NoStage
        texts.append("steps= in place of any epochs=")
    return [text for text in texts if text]


def _by_stage(flat: Flat, prefix: str) -> dict[int, Flat]:
    """Return each stage's settings in full."""
    own = {name.removeprefix(prefix): value for name, value in flat.items() if name.startswith(prefix)}
    first = {name: value for name, value in own.items() if name.startswith(("config.", "batch_size", "pack"))}
    stages = {0: first}
    for name, value in own.items():
        if name.startswith("stages."):
            stages.setdefault(stage_of(name), dict(first))[name.split(".", 2)[-1]] = value
    return stages


def _spliced(name: str, saved: Mapping[int, str], planned: Mapping[int, str], until: int) -> str:
    """Write an argument that is `saved` before `until` and `planned` from there, or "" if `planned` is that already."""
    later = {start: text for start, text in planned.items() if start > until}
    spliced = Stages({**saved, until: Stages(planned).at(until), **later})
    if list(spliced.items()) == list(Stages(planned).items()):
        return ""
    return f"{name}={{{', '.join(f'{start}: {text}' for start, text in spliced.items())}}}"


def _config(past: Past, settings: Flat, base: Flat, until: int) -> str:
    """Spell a stage's config as a change to `config`, the one at `until`."""
    options = {
        name.removeprefix("config."): tuple(value) if isinstance(value, list) else value
        for name, value in settings.items()
        if name.startswith("config.") and value != base.get(name)
    }
    config = past.pipeline.at(until).shape.config
    try:
        if why_no_stage(config, config.replace(**options)):
            raise _NoStage
    except (TypeError, ValueError):  # the state holds a hash or a part of the option
        raise _NoStage from None
    spelt = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return f"config.replace({spelt})" if options else "config"


def _weights_argument(past: Past, then: Flat, plan: Flat, until: int) -> str:
    mixture, count = past.pipeline.sources.mixture, len(past.present)
    planned = {start: _spelt(weights) for start, weights in mixture.stages.items()}
    key, saved = f"{past.prefix}mixture", {}
    if past.quotas is None:
        unknown = f"[the weights it had{', 0' * (count - len(past.names))}]"
        saved[0] = planned[0] if then.get(key) == plan[key] else unknown
    for start, shares in (past.quotas or {}).items():
        shares = shares + [0] * (count - len(shares))
        same = count == 1 or shares == all_quotas(past.pipeline.at(start), count)
        saved[start] = Stages(planned).at(start) if same else _spelt(_weights(shares, mixture.temperature))
    text = _spliced("stages", saved, planned, until)
    return text and f"{text} as the Mixture's weights"


def _weights(shares: list[int], temperature: float | None) -> list[float | None]:
    """Return weights that give these quotas again."""
    held = np.array(shares)
    if np.count_nonzero(held) == 1:
        return (held > 0).astype(int).tolist()
    if not 0 <= (excess := sum(shares) - PERIOD) <= np.count_nonzero(held):
        if temperature is not None:
            raise _NoStage
        return [None if share else 0 for share in shares]
    for total in range(1, _LARGEST_TOTAL + 1):
        if (whole := np.rint(held * (total / PERIOD))).sum() == total and list(quotas(whole / total)) == shares:
            return whole.tolist()
    return ((held - excess / np.count_nonzero(held)).clip(0) / PERIOD).tolist()  # each was rounded up


def _spelt(weights: Sequence[float | None]) -> str:
    return f"[{', '.join(repr(weight).removesuffix('.0') for weight in weights)}]"
