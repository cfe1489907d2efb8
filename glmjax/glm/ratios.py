"""GLM's ratios and shares as the sampler uses them, whether they are the config's own or traced."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.draws import CERTAIN, AnyArray, below, bounds_of, pick, threshold
from glmjax.core.traced import derived
from glmjax.device.arithmetic import pick_traced, share_table
from glmjax.device.decimals import poisson_weights
from glmjax.device.tables import take
from glmjax.glm.config import Config
from glmjax.glm.limits import SHARES, TOLERANCE, gpt_fits
from glmjax.glm.sizes import drawn_length_weights


def quota_table(config: Config, ratio: str) -> AnyArray:
    """Return `quota` for every count up to `seq_length`."""
    return derived(config, ratio, lambda value: share_table(value, config.seq_length))


def quota(config: Config, ratio: str, counts: Array) -> Array:
    """Return the share of each count that the option named `ratio` gives, rounded down."""
    return take(jnp.asarray(quota_table(config, ratio)), counts)


def longest_span(config: Config) -> int:
    """Return the longest length that can be drawn."""
    traced = "average_block_length" in config.traced
    return config.max_block_length - 1 if traced else len(config.static.span_length_weights)


def pick_lengths(config: Config, bits: Array) -> Array:
    """Turn draws into span lengths, less 1."""
    if "average_block_length" not in config.traced:
        return pick(bits, config.static.span_length_weights)
    count = longest_span(config)

    def weights(mean: AnyArray) -> AnyArray:
        if not isinstance(mean, float):
            return poisson_weights(mean, count)
        bounds = bounds_of(drawn_length_weights(mean, config.max_block_length))
        return np.diff([0, *bounds, *[CERTAIN] * (count - len(bounds))]).astype(np.uint32)

    return pick_traced(bits, derived(config, "average_block_length", weights))


def has_traced_shares(config: Config) -> bool:
    """Say whether the objectives' probabilities are traced."""
    return not config.traced.keys().isdisjoint(SHARES)


def compiled_objectives(config: Config) -> set[str]:
    """Name the objectives that a row may draw. Traced shares can leave some rows to gpt, which needs no table."""
    names = {name for name, share in config.static.glm_shares.items() if share}
    return names | {"gpt"} if has_traced_shares(config) and gpt_fits(config.static) else names


def split_chance(whole: AnyArray, probabilities: list[AnyArray]) -> list[Array]:
    """Share a chance out among `probabilities`, and give the rest as a last entry. `CERTAIN` stands for 1."""
    parts = [threshold(each) for each in probabilities]
    rest = np.uint32(CERTAIN) - jnp.minimum(sum(parts), np.uint32(CERTAIN))
    parts.append(rest * (rest > np.uint32(TOLERANCE * CERTAIN)))
    return [jnp.where(part == np.uint32(CERTAIN), whole, below(part << 1, whole).astype(jnp.uint32)) for part in parts]


def _outcome_weights(config: Config) -> Array:
    single = threshold(config.single_span_prob)
    others = split_chance(np.uint32(CERTAIN) - single, [config.bert_prob, config.gap_sentence_prob])
    return jnp.stack([single, *others]) >> 1  # rounding may have raised their total


def pick_outcome(config: Config, bits: Array) -> tuple[Array, Array | None]:
    """Draw 0 for a single span, 1 for bert, 2 for sentence or 3 for gpt. If shares are traced, say if several occur."""
    if has_traced_shares(config):
        weights = _outcome_weights(config)
        return pick_traced(bits, weights), (weights > 0).sum() > 1
    single, shares = config.single_span_prob, config.glm_shares
    return pick(bits, [single, shares["bert"] - single, shares["sentence"], shares["gpt"]]), None
