"""What a saved state says of a pipeline's sources, lined up with those that it has now.

Beside its "run", a state has "mixtures": for "" and "tasks.", the "sources" in order, and each stage's "quotas".
States of earlier releases lack that, and their "run" may hold only a hash of the quotas.
"""

import itertools
from collections.abc import Mapping

from glmjax.host.loader.interleave import PERIOD
from glmjax.host.loader.pipeline import Pipeline, Stage

Flat = dict[str, object]
"""Settings under dotted names, as `state.flatten` gives them."""


def all_quotas(stage: Stage, count: int) -> list[int]:
    """Return a stage's quota for each of `count` sources."""
    held = dict(zip((source.number for source in stage.batches.sources), stage.batches.quotas, strict=True))
    return [held.get(number, 0) for number in range(count)]


def plain_mixture(pipeline: Pipeline) -> dict[str, object]:
    """Return a pipeline's entry of a state's "mixtures"."""
    names = pipeline.sources.mixture.names
    return {
        "sources": list(names),
        "quotas": {str(each.start): all_quotas(each, len(names)) for each in pipeline.stages},
    }


class Past:
    """One pipeline of a saved run, before the step `until`.

    Attributes:
        names: The saved sources, in order. A lone source has the name of the first one now.
        quotas: Theirs, by the step at which they began, or None if the state holds only a hash.
        read: The sources that the steps before `until` read, then or now.
    """

    def __init__(self, prefix: str, pipeline: Pipeline, then: Flat, mixtures: object, until: int) -> None:
        self.prefix, self.pipeline, self.present = prefix, pipeline, list(pipeline.sources.mixture.names)
        self._data, self._is_lone = f"{prefix}data.", pipeline.sources.names == (None,)
        self._was_lone = f"{self._data}digest" in then
        self.names: list[str] = self.present[:1]
        self.quotas: dict[int, list[int]] | None = {0: [PERIOD]}
        if isinstance(mixtures, Mapping) and prefix in mixtures:
            self._read_mixture(mixtures[prefix], until)
        elif not self._was_lone:
            self._read_earlier_release(then)
        if self._is_lone and self.names:
            self.present = self.names[:1]
        stages = [stage for stage in pipeline.stages if stage.start < max(until, 1)]
        self.read = {self.present[source.number] for stage in stages for source in stage.batches.sources}
        for shares in self.quotas.values() if self.quotas else [[1] * len(self.names)]:
            self.read.update(itertools.compress(self.names, shares))

    def _read_mixture(self, saved: Mapping, until: int) -> None:
        try:
            self.names = list(map(str, saved["sources"]))
            quotas = {int(start): list(map(int, each)) for start, each in saved["quotas"].items()}
            whole = 0 in quotas and all(
                len(each) == len(self.names) and min(each) >= 0 < sum(each) for each in quotas.values()
            )
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
            whole = False
        if not whole:
            raise ValueError("the state is damaged: it does not describe its mixture")
        self.quotas = {start: each for start, each in quotas.items() if start < max(until, 1)}

    def _read_earlier_release(self, then: Flat) -> None:
        """Such a state orders only the sources with a weight. The others are taken to be in the present order."""
        saved = [self._source_of(name) for name in then if name.startswith(self._data)]
        self.names = list(dict.fromkeys([*(name for name in self.present if name in saved), *saved]))
        if self._is_lone:
            self.names = list(dict.fromkeys(saved))
        try:
            shares = {name: int(quota) for name, quota in then[f"{self.prefix}mixture"]}  # type: ignore[attr-defined]
            ordered = iter(shares)
            self.names = [next(ordered) if name in shares else name for name in self.names]
            self.quotas = {0: [shares.get(name, 0) for name in self.names]}
        except (TypeError, ValueError, LookupError, OverflowError):
            self.quotas = None

    def _source_of(self, name: str) -> str:
        return name.removeprefix(self._data).rpartition(".")[0]

    def comparable(self, then: Flat, now: Flat) -> tuple[Flat, Flat]:
        """Name the saved sources as they are named now, and leave out those that no step so far has read."""
        then, now, key = dict(then), dict(now), f"{self.prefix}mixture"
        first = f"{self._data}{self.present[0]}."
        if self._was_lone != self._is_lone:
            old, new = (self._data, first) if self._was_lone else (first, self._data)
            renamed = {name.replace(old, new, 1): then[name] for name in then if name.startswith(old)}
            then = {name: value for name, value in then.items() if not name.startswith(self._data)} | renamed
        count = len(self.present)
        alone = [quota > 0 for quota in all_quotas(self.pipeline.stages[0], count)] == [True] + [False] * (count - 1)
        if alone and self.quotas and not any(self.quotas[0][1:]):
            then[key] = now[key]
        if self._is_lone:
            return then, now
        unread = [name for name in then | now if name.startswith(self._data) and self._source_of(name) not in self.read]
        for name in unread:
            then.pop(name, None)
            now.pop(name, None)
        return then, now

    def moved(self) -> list[str]:
        """Say which sources have another place in the mixture. The place seeds a source's order."""
        places = {name: number for number, name in enumerate(self.names)}
        return [
            f"{self.prefix}source {name} was number {places[name]} and is number {number}"
            for number, name in enumerate(self.present)
            if name in self.read and places.get(name, number) != number
        ]
