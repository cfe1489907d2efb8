"""The denoisers' ratios and shares as the sampler uses them, whether they are the config's own or traced."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.draws import MILLION, in_units, pick, threshold
from glmjax.denoise.config import Config
from glmjax.denoise.denoisers import noise_of
from glmjax.denoise.limits import AMOUNTS, Amounts
from glmjax.device.arithmetic import pick_traced
from glmjax.device.fusion import materialize
from glmjax.device.tables import take


def of_denoiser(values: list[int], objective: Array) -> Array:
    """Return the row's entry of a static table with one for each denoiser."""
    table = np.array(values, np.uint32).astype(np.int32)
    return jnp.asarray(table[0]) if (table == table[0]).all() else take(jnp.asarray(table), objective)


def pick_denoiser(config: Config, bits: Array) -> Array:
    """Draw a row's objective."""
    if "shares" in config.traced:
        return pick_traced(bits, in_units(config.traced["shares"], MILLION))
    return pick(bits, [each.share for each in config.denoisers])


def is_mixed(config: Config) -> bool | Array:
    """Return `config.mixed` under the shares in use."""
    if config.mixed and "shares" in config.traced:
        return (in_units(config.traced["shares"], MILLION) > 0).sum() > 1
    return config.mixed


def fim_limit(config: Config, rate: str, objective: Array) -> Array:
    """Return the option named `rate` of the row's denoiser, in units of 2**-30."""
    own = of_denoiser([round(each * 2**30) for each in config.own_value(rate)], objective)
    if rate not in config.traced:
        return own
    values = config.traced[rate]
    limits = materialize((threshold(values) + 1 >> 1).astype(jnp.int32))
    return jnp.where(
        take(values == np.array(config.own_value(rate), np.float32), objective), own, take(limits, objective)
    )


def row_noise(config: Config, objective: Array, length: Array, width: int) -> tuple[Array, Array]:
    """Return `Denoiser.noise` for a row. Its formulas round floats, so it is tabulated for all lengths."""
    lengths = np.arange(width + 1)
    tables = np.array([each.noise(lengths) for each in config.denoisers], np.int32)
    noise, count = (take(jnp.asarray(tables[:, n].ravel()), objective * (width + 1) + length) for n in (0, 1))
    if config.traced.keys().isdisjoint(AMOUNTS) or all(each.kind == "fim" for each in config.denoisers):
        return noise, count
    read = AMOUNTS if config.has_kind("spans") else AMOUNTS[:1]
    values = {name: config.traced[name] for name in read if name in config.traced}
    own = Amounts(*(take(jnp.asarray(column), objective) for column in config.amounts.under(values)))
    tokens, spans = noise_of(length, own.density, own.mean, own.is_prefix)
    return materialize(jnp.where(own.changed, tokens, noise)), materialize(jnp.where(own.changed, spans, count))
