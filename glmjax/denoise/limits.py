"""Which traced values fit the widths and tables that a denoising config has sized for its own."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.denoise.denoisers import noise_of

if TYPE_CHECKING:
    from glmjax.denoise.config import Config

AMOUNTS = ("noise_density", "mean_noise_span_length")
RANGES = {
    "noise_density": (1e-6, 1),
    "mean_noise_span_length": (1, MAX_LENGTH),
    "fim_rate": (0, 1),
    "fim_spm_rate": (0, 1),
    "shares": (0, 64),  # in millionths, those of the most denoisers still total under 2**31
}


class Amounts(NamedTuple):
    """What decides how much is blanked: arrays with an entry for each denoiser, or the numbers of one.

    Attributes:
        changed: Whether the denoiser reads a value that is not its own.
        room: The width that its mode leaves.
    """

    density: AnyArray
    mean: AnyArray
    is_prefix: AnyArray
    is_spans: AnyArray
    changed: AnyArray
    room: AnyArray

    @classmethod
    def of(cls, config: "Config") -> "Amounts":
        """Return a config's own."""
        density, mean = (np.array(config.own_value(name), np.float32) for name in AMOUNTS)
        kinds = np.array([each.kind for each in config.denoisers])
        room = np.array([config.seq_length - len(config.mode_ids(each)) for each in config.denoisers], np.int32)
        return cls(density, mean, kinds == "prefix", kinds == "spans", np.zeros(len(kinds), bool), room)

    def under(self, values: Mapping[str, AnyArray]) -> "Amounts":
        """Put in the density and the mean, where `values` has them."""
        density, mean = values.get(AMOUNTS[0], self.density), values.get(AMOUNTS[1], self.mean)
        changed = (density != self.density) & (self.is_prefix | self.is_spans) | (mean != self.mean) & self.is_spans
        return Amounts(density, mean, self.is_prefix, self.is_spans, changed, self.room)


def _broken(config: "Config", amounts: Amounts) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Say whether a prefix LM's density is too high, and whether a full row's blanks or its text overflow."""
    density, mean, is_prefix, is_spans, changed, room = amounts
    tokens, spans = noise_of(config.row_length, density, mean, is_prefix)
    too_much = is_spans & ((spans > config.most_spans) | (tokens > config.most_noise))
    needed = config.row_length + 2 * spans
    if config.encoder_decoder:
        too_much |= tokens + spans * is_spans >= config.decoder_width
        needed = config.row_length - tokens + spans + 1
    return is_prefix & (density > 0.5), changed & too_much, changed & is_spans & (needed > room)


def misfits(config: "Config", values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
    """Yield whether a full row breaks a limit under any denoiser, with the cause and the remedy."""
    if "shares" in values:
        yield values["shares"].max() < 1e-6, "no denoiser has a share; raise one above 0"
    if values.keys().isdisjoint(AMOUNTS):
        return
    amounts = config.amounts.under(values)
    if isinstance(amounts.changed, Array):
        broken: list[AnyArray] = [each.any() for each in _broken(config, Amounts(*map(jnp.asarray, amounts)))]
    else:  # Python's numbers are far quicker than short arrays. They are rounded as traced ones are.
        rows = zip(*(column.tolist() for column in amounts), strict=True)
        found = [_broken(config, Amounts(round(density, 6), round(mean, 3), *rest)) for density, mean, *rest in rows]
        broken = [any(column) for column in zip(*found, strict=True)]
    remedy = f"text_length={min(amounts.room.tolist()) - 1}" if config.encoder_decoder else "a lower text_length"
    reasons = (
        "a prefix LM's density is above 0.5; lower it",
        "a row has more or longer blanks than the config's own values made room for; "
        "make it with the largest density and the shortest spans that you will pass",
        f"a text of {config.row_length} tokens no longer fits seq_length={config.seq_length}; "
        f"make the config with {remedy}",
    )
    yield from zip(broken, reasons, strict=True)
