"""The whole decoding loop, around a model of the user's own."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmjax.core import checks
from glmjax.generate.decoding import Decoding, ModelInputs, pick

Cache = TypeVar("Cache")


def _sample(key: Array, logits: Array, top_k: int | None, top_p: float) -> Array:
    """Draw an id for each row from the `top_k` likeliest, and of those from the fewest whose chances reach `top_p`."""
    if top_k is None and top_p == 1:
        return jax.random.categorical(key, logits)
    best, ids = lax.top_k(logits, min(top_k or checks.INT32_MAX, logits.shape[1]))
    chances = jax.nn.softmax(best)
    rank = jax.random.categorical(key, jnp.where(chances.cumsum(1) - chances < top_p, best, -jnp.inf))
    return pick(ids, rank[:, None])[:, 0]


def decode(
    model: Callable[[Cache, ModelInputs], tuple[Array, Cache]],
    cache: Cache,
    state: Decoding,
    key: Array | None = None,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
) -> Decoding:
    """Feed the prompts, then run `lax.while_loop` until every row is done. Call it inside `jit`, to compile it once.

    Args:
        model: Takes the cache and `ModelInputs` of T tokens a row. Returns logits [B, T, V] and the new cache.
        cache: Any pytree, with room for `state.slots` keys and values a row.
        state: What `Decoding.start` returns.
        key: A `jax.random.key` to sample with. Without one, each step takes the likeliest id.
        temperature, top_k, top_p: Shape the distribution that is sampled, in this order.

    >>> import glmjax
    >>> config = glmjax.generate.preset(seq_length=8, out_seq_length=3)
    >>> state = Decoding.start(glmjax.collate(config, glmjax.Pairs.from_lists([[11]])))
    >>> def count(cache, feed):  # a model that writes its block position
    ...     return jax.nn.one_hot(feed.positions[:, 1], 8), cache
    >>> glmjax.generate.fills(decode(count, None, state))
    [[[1, 2, 3]]]
    """
    checks.made_by("state", state, Decoding, "Decoding.start")
    if temperature == 0:
        raise ValueError("temperature must be above 0; to take the likeliest id, omit it and the key")
    temperature = checks.number("temperature", temperature, 1e-6, 1e6)
    top_k = None if top_k is None else checks.integer("top_k", top_k, low=1)
    top_p = checks.number("top_p", top_p, low=1e-6)
    if key is None and (temperature, top_k, top_p) != (1, None, 1):
        raise ValueError("temperature, top_k and top_p have no effect without sampling; pass a key, or omit them")

    def step(carry: tuple[Decoding, Cache]) -> tuple[Decoding, Cache]:
        state, cache = carry
        logits, cache = model(cache, state.next)
        if logits.shape[:-1] != (len(state.done), 1):
            raise TypeError(f"model must return logits [{len(state.done)}, 1, V] for a step, got {list(logits.shape)}")
        if key is None:
            return state.advance(logits[:, 0].argmax(1)), cache
        scores = logits[:, 0].astype(jnp.float32) / temperature
        return state.advance(_sample(jax.random.fold_in(key, state.step), scores, top_k, top_p)), cache

    return lax.while_loop(lambda carry: ~carry[0].done.all(), step, (state, model(cache, state.prompt)[1]))[0]
