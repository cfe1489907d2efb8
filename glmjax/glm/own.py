"""Objectives of the user's own, in GLM's layout and beside its three."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core import checks
from glmjax.core.draws import CERTAIN, AnyArray, Stream
from glmjax.core.mapping import group_is_split
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.arithmetic import pick_traced
from glmjax.device.blanks import Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.tables import flags
from glmjax.glm import ratios
from glmjax.glm.blanks import Blanks
from glmjax.glm.config import Config
from glmjax.glm.full.sampler import fit
from glmjax.glm.limits import TOLERANCE, ranges
from glmjax.glm.parts import BlankedRow, without_blanks
from glmjax.glm.sampler import sample_blanks, streams_of, with_layout_draws
from glmjax.glm.text import InputRow

OwnObjective = Callable[[Config, Rows, Stream], Blanks]
_MOST = 32


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class OwnConfig(Config):
    """The result of `with_objectives`: a GLM config with the user's functions, and each one's share of the rows."""

    own_objectives: tuple[OwnObjective, ...]
    own_shares: tuple[float, ...]

    def __post_init__(self) -> None:
        checks.integer("the number of objectives", len(self.own_objectives), 1, _MOST)
        if not all(callable(each) and hasattr(each, "__name__") for each in self.own_objectives):
            raise TypeError(f"each objective must be a function with a name, got {self.own_objectives!r:.80}")
        if len(set(self.objectives)) < len(self.objectives):
            raise ValueError(f"the objectives need names of their own, got {self.objectives}; rename a function")
        self._check(lambda _, shares: tuple(checks.number("each share", each) for each in shares), "own_shares")
        if len(self.own_shares) != len(self.own_objectives) or sum(self.own_shares) > 1 + TOLERANCE:
            raise ValueError(f"each objective needs a share, and they may total 1 at most, got {self.own_shares}")
        super().__post_init__()
        if self.isolates:
            raise ValueError(
                "an objective of your own gets whole rows, so it cannot keep documents apart; "
                "omit isolate_documents and, with full_rows, sample_one_document"
            )

    @property
    def objectives(self) -> tuple[str, ...]:
        return (*super().objectives, *(each.__name__ for each in self.own_objectives))

    @property
    def shares(self) -> dict[str, float]:
        rest = 1 - sum(self.own_shares)
        usual = (rest * share * (rest > TOLERANCE) for share in self.glm_shares.values())
        return dict(zip(self.objectives, (*usual, *self.own_shares), strict=True))

    @property
    def mixed(self) -> bool:
        shares = list(self.shares.values())
        return sum(share > 0 for share in shares) > 1 or (self.glm_mixed and any(shares[: -len(self.own_shares)]))

    @property
    def traceable(self) -> Mapping[str, tuple[float, float]]:
        return {**ranges(self), "own_shares": (0, 1)}

    def misfits(self, values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
        yield from super().misfits(values)
        if "own_shares" in values:
            yield sum(values["own_shares"]) > 1 + TOLERANCE, "the shares total more than 1; lower one"

    def idle_options(self) -> dict[str, str]:
        return {}  # the user's functions may read any

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"own_objectives": self.objectives[-len(self.own_objectives) :]}


def with_objectives(config: Config, objectives: Mapping[OwnObjective, float]) -> OwnConfig:
    """Return a config that gives a share of the rows to objectives of your own, and the rest to those of `config`.

    Args:
        objectives: Maps functions to their shares. Each is called as `function(config, row, stream)` with one row
            and that row's own draws, and returns `Blanks.from_arrays`. Saved states know it by its name. Its rows
            are never shortened, but the options of the layout, such as `shuffle_blocks`, apply to them. A row
            whose spans overlap, leave the text or overflow the width gets none, and `Status.BAD_LENGTH`.

    >>> import glmjax
    >>> def second_token(config, row, stream):
    ...     return Blanks.from_arrays(starts=[1], lengths=[1])
    >>> config = with_objectives(Config(seq_length=4, width=6), {second_token: 1})
    >>> glmjax.collate(config, Rows.from_lists([[101, 11, 12, 0]]), jax.random.key(0)).tokens.tolist()
    [[101, 103, 12, 0, 30522, 11]]
    """
    if type(config) is not Config:
        raise TypeError(f"config must be a GLM config without objectives of your own, got {config!r:.80}")
    if not isinstance(objectives, Mapping):
        raise TypeError(f"objectives must map functions to shares, as {{function: 0.5}} does, got {objectives!r:.80}")
    options = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    return OwnConfig(**options, own_objectives=tuple(objectives), own_shares=tuple(objectives.values()))


def _own_blanks(text: InputRow, row: Rows, stream: Stream, function: OwnObjective) -> Blanks:
    """Call the user's function, fit its spans to the row, and take them away if they cannot be laid out."""
    config = text.config
    blanks = function(config, row, stream)
    if not (isinstance(blanks, Blanks) and jnp.ndim(blanks.spans.start) == 1):
        raise TypeError(f"{function.__name__} must return Blanks.from_arrays for one row, got {blanks!r:.80}")
    blanks = jax.tree.map(jnp.asarray, blanks)
    blanks = without_blanks(blanks, BlankedRow(config, row, blanks).misplaced())
    if config.full_rows:
        spans, suffix = blanks.spans, jnp.asarray(blanks.suffix)
        stop, suffixes = spans.start + spans.length, suffix[0].astype(jnp.int32)
        segments, kept = fit(text, Segments.whole(text.length), spans.start, stop, spans.counts[0], suffixes)
        spans = dataclasses.replace(kept, order=spans.order)
        blanks = dataclasses.replace(blanks, spans=spans, segments=segments, suffix=suffix & (kept.counts > 0))
    else:
        blanks = dataclasses.replace(blanks, segments=Segments.whole(text.length))
    blanks = without_blanks(blanks, BlankedRow(config, row, blanks).overflows())
    split = flags((group_is_split(config, row.index), Status.SPLIT_GROUP))
    order = None if config.encoder_decoder else blanks.spans.order
    return dataclasses.replace(
        blanks, spans=dataclasses.replace(blanks.spans, order=order), status=blanks.status * (text.length > 0) | split
    )


def _select(which: Array, choices: list[Any]) -> Any:
    """Keep one of several alike tables or dataclasses of them. What one of them lacks counts as zeros."""
    given = [each for each in choices if each is not None]
    if not given:
        return None
    if isinstance(first := given[0], Blanks | Spans | Segments):
        names = [field.name for field in dataclasses.fields(first)]
        return type(first)(**{name: _select(which, [getattr(each, name) for each in choices]) for name in names})
    shape = np.max([each.shape for each in given], axis=0).astype(int)
    tables = [jnp.zeros_like(first) if each is None else each for each in choices]
    tables = [jnp.pad(each, (0, shape[0] - len(each))) if each.ndim else each for each in tables]
    return materialize(jax.lax.select_n(which, *tables))


def sample_row(config: OwnConfig, row: Rows, key: Stream) -> Blanks:
    """Draw whose row this is, and its blanks. A row of GLM's objectives gets what it would without yours."""
    text, (group, stream) = InputRow.of(config, row), streams_of(config, row, key)
    weights = jnp.stack(ratios.split_chance(np.uint32(CERTAIN // 2), list(config.own_shares)))
    which, count = materialize(pick_traced(group.bits("own objective"), weights)), len(config.own_objectives)
    choices = [_own_blanks(text, row, stream.fork("own", n), each) for n, each in enumerate(config.own_objectives)]
    mixed = (weights > 0).sum() > 1
    if "own_shares" in config.traced or sum(config.own_shares) < 1 - TOLERANCE:
        usual = sample_blanks(text, row, group, stream)
        mixed |= (weights[-1] > 0) & (config.static.glm_mixed if usual.mixed is None else usual.mixed)
        segments = Segments.whole(text.length) if usual.segments is None else usual.segments
        choices.append(dataclasses.replace(usual, segments=segments))
    blanks = with_layout_draws(text, stream, _select(which, choices))
    objective = jnp.where(which < count, len(config.static.glm_shares) + which, blanks.objective)
    return dataclasses.replace(blanks, objective=objective, marked_as=blanks.objective, mixed=mixed)
