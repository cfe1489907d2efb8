"""One denoiser: its options, how much it blanks, and the published mixtures."""

import dataclasses
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, Settings
from glmjax.core.draws import MILLION, AnyArray, in_units
from glmjax.device.decimals import round_over, round_times

OPTIONS = {
    "spans": ("mean_noise_span_length", "noise_density"),
    "prefix": ("noise_density",),
    "fim": ("fim_rate", "fim_spm_rate"),
}
"""The kinds of denoiser, and the options that each reads."""
MOST_DENOISERS = 32
_NUMBERS = SimpleNamespace(minimum=min, maximum=max, rint=round, where=lambda test, yes, no: yes if test else no)
"""What `noise_of` needs of NumPy, for Python's own numbers."""


def noise_of(lengths: AnyArray, density: AnyArray, mean: AnyArray, is_prefix: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return `Denoiser.noise` of span corruption or a prefix LM. If the ratios are traced, all is done in integers."""
    traced = isinstance(density, Array)
    xp: Any = jnp if traced else _NUMBERS if isinstance(lengths, int) else np
    one, rest = xp.minimum(lengths, 1), xp.maximum(lengths - 1, 1)
    if traced:
        ratio = in_units(density, MILLION)
        ratio = xp.where(is_prefix, MILLION - xp.minimum(2 * ratio, MILLION), ratio)
        rounded = round_times(ratio, xp.where(is_prefix, rest, lengths))
    else:
        rounded = xp.rint(xp.where(is_prefix, (1 - 2 * density) * rest, lengths * density))
    rounded = xp.maximum(rounded, 1)
    tokens = one * xp.where(is_prefix, lengths - rounded, xp.minimum(rounded, rest))
    spans = round_over(tokens, mean) if traced else xp.rint(tokens / mean)
    # Text stands before each span, so there are no more spans than tokens that stay.
    return tokens, xp.where(is_prefix, one, xp.maximum(xp.minimum(spans, lengths - tokens), one))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Denoiser(Settings):
    """One way to corrupt a row.

    Attributes:
        kind: "spans" is T5's span corruption, "prefix" a prefix LM and "fim" fill-in-the-middle.
        noise_density: The share of the text that is blanked. For "prefix" it is the mean, at most 0.5.
        fim_rate: The chance that a document of a decoder-only row is rearranged.
        fim_spm_rate: The chance that a rearranged document has its suffix first.
        mode: The entry of the config's `modes` that opens the row, if any.
        share: How often rows get this denoiser, in proportion to the others' shares.

    >>> denoiser = Denoiser(noise_density=0.5, mean_noise_span_length=8)
    >>> denoiser.name, denoiser.widths(64)  # of the encoder and the decoder, for 64 tokens of text
    ('spans(8, 0.5)', (37, 37))
    """

    kind: str = "spans"
    noise_density: float = 0.15
    mean_noise_span_length: float = 3.0
    fim_rate: float = 0.5
    fim_spm_rate: float = 0.5
    mode: str | None = None
    share: float = 1.0

    def __post_init__(self) -> None:
        self._check(checks.choice, "kind", choices=OPTIONS)
        self._check(checks.number, "noise_density", low=1e-6, high=0.5 if self.kind == "prefix" else 1.0)
        self._check(checks.number, "mean_noise_span_length", low=1, high=MAX_LENGTH)
        self._check(checks.number, "fim_rate", "fim_spm_rate")
        self._check(checks.number, "share", high=1e12)
        if not isinstance(self.mode, str | None):
            raise TypeError(f"mode must name an entry of modes, such as 'R', got {self.mode!r}")

    @property
    def name(self) -> str:
        """Such as "spans(3, 0.15)", or "R spans(3, 0.15)" with a mode."""
        values = ", ".join(f"{getattr(self, option):.12g}" for option in OPTIONS[self.kind])
        return f"{self.mode or ''} {self.kind}({values})".lstrip()

    def noise(self, lengths: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the most tokens and spans that are blanked in texts of `lengths`. "spans" blanks exactly so many."""
        lengths = np.asarray(lengths, np.int64)
        if self.kind == "fim":
            return lengths, np.minimum(lengths, 1)
        tokens, spans = noise_of(lengths, self.noise_density, self.mean_noise_span_length, self.kind == "prefix")
        return tokens.astype(np.int64), spans.astype(np.int64)

    def widths(self, length: int) -> tuple[int, int]:
        """Return the most tokens in the encoder, without a mode, and in the targets, for a text of `length`."""
        tokens, spans = map(int, self.noise(length))
        if self.kind == "prefix":
            return max(length, 2), tokens + 1
        return (length + 3 if self.kind == "fim" else length - tokens + spans + 1), tokens + spans + 1


MIXTURES = {
    "t5": (Denoiser(),),
    "prefix_lm": (Denoiser(kind="prefix", noise_density=0.5),),
    "ul2": (
        *(Denoiser(mode="R", mean_noise_span_length=mean) for mean in (3, 8)),
        Denoiser(mode="S", kind="prefix", noise_density=0.25),
        *(
            Denoiser(mode="X", mean_noise_span_length=mean, noise_density=density)
            for mean, density in ((3, 0.5), (8, 0.5), (64, 0.15), (64, 0.5))
        ),
    ),
    "fim": (Denoiser(kind="fim"),),
}


def _members(entry: object, share: float = 1.0) -> list[Denoiser]:
    """Expand a preset's name into denoisers whose shares total `share`, or read one denoiser."""
    if isinstance(entry, str):
        members = MIXTURES[checks.choice("preset in denoisers", entry, MIXTURES)]
        return [member.replace(share=share / len(members)) for member in members]
    if isinstance(entry, Mapping):
        return [Denoiser().replace(**entry)]
    if not isinstance(entry, Denoiser):
        raise TypeError(f"denoisers must hold presets' names, Denoisers or dicts of their options, got {entry!r}")
    return [entry]


def mixture(name: str, given: object) -> tuple[Denoiser, ...]:
    """Read a name, a list, or a dict from presets' names to shares. Merge equal denoisers and drop unused ones."""
    if isinstance(given, Mapping):
        parts = [_members(entry, checks.number(f"the share of {entry}", n, high=1e12)) for entry, n in given.items()]
    else:
        parts = [_members(entry) for entry in (given if isinstance(given, list | tuple) else [given])]
    merged: dict[str, Denoiser] = {}
    for each in (each for part in parts for each in part if each.share):
        merged[each.name] = each.replace(share=each.share + getattr(merged.get(each.name), "share", 0))
    if not 0 < len(merged) <= MOST_DENOISERS:
        raise ValueError(f"{name} must hold 1 to {MOST_DENOISERS} denoisers with a share above 0, got {len(merged)}")
    return tuple(merged.values())
