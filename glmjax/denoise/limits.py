"""Which traced values fit the widths and tables that a denoising config has sized for its own."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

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


def _are(config: "Config", kind: str) -> np.ndarray:
    return np.array([each.kind == kind for each in config.denoisers])


def noise_under(
    config: "Config", values: Mapping[str, AnyArray], lengths: AnyArray, select: Callable[[AnyArray], AnyArray]
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Return `Denoiser.noise` under `values` for the denoisers that `select` takes, and whether it may differ."""
    own = [np.array(config.own_value(name), np.float32) for name in AMOUNTS]
    density, mean = (values.get(name, usual) for name, usual in zip(AMOUNTS, own, strict=True))
    changed = (density != own[0]) & ~_are(config, "fim") | (mean != own[1]) & _are(config, "spans")
    if isinstance(changed, np.ndarray):  # round known values as traced ones are
        density, mean = np.round(density.astype(float), 6), np.round(mean.astype(float), 3)
    return *noise_of(lengths, select(density), select(mean), select(_are(config, "prefix"))), select(changed)


def misfits(config: "Config", values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
    """Yield whether a full row breaks a limit under any denoiser, with the cause and the remedy."""
    if "shares" in values:
        yield values["shares"].max() < 1e-6, "no denoiser has a share; raise one above 0"
    if values.keys().isdisjoint(AMOUNTS):
        return
    length, is_prefix, is_spans = config.row_length, _are(config, "prefix"), _are(config, "spans")
    if "noise_density" in values:
        yield (is_prefix & (values["noise_density"] > 0.5)).any(), "a prefix LM's density is above 0.5; lower it"
    tokens, spans, changed = noise_under(config, values, np.full(len(is_spans), length, np.int32), lambda each: each)
    room = config.seq_length - np.array([len(config.mode_ids(each)) for each in config.denoisers], np.int32)
    too_much = is_spans & ((spans > config.most_spans) | (tokens > config.most_noise))
    if config.encoder_decoder:
        too_much |= tokens + spans * is_spans >= config.decoder_width
    yield (
        (changed & too_much).any(),
        "a row has more or longer blanks than the config's own values made room for; "
        "make it with the largest density and the shortest spans that you will pass",
    )
    needed = length - tokens + spans + 1 if config.encoder_decoder else length + 2 * spans
    remedy = f"text_length={room.min() - 1}" if config.encoder_decoder else "a lower text_length"
    yield (
        (changed & is_spans & (needed > room)).any(),
        f"a text of {length} tokens no longer fits seq_length={config.seq_length}; make the config with {remedy}",
    )
