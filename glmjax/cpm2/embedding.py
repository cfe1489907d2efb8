"""Embedding a CPM-2 row, whose negative ids are soft prompts."""

import jax
import jax.numpy as jnp
from jax import Array


def embed(tokens: Array, word_table: Array, prompt_table: Array) -> Array:
    """Look ids up in `word_table`, and soft prompts in `prompt_table`. An id past either table gives NaN.

    Indexing the word table with a soft prompt's negative id would wrap around to a word in silence.

    >>> words, prompts = jnp.array([[0.0], [1.0], [2.0]]), jnp.array([[10.0], [20.0]])
    >>> embed(jnp.array([-1, -2, 2]), words, prompts).tolist()
    [[10.0], [20.0], [2.0]]
    """
    if jnp.ndim(word_table) != 2 or jnp.shape(prompt_table)[1:] != jnp.shape(word_table)[1:]:
        raise ValueError(
            f"the tables must be [words, D] and [prompts, D], got {jnp.shape(word_table)} and {jnp.shape(prompt_table)}"
        )
    is_prompt = jnp.asarray(tokens) < 0
    by_token = jax.typeof(is_prompt).sharding
    # On explicit mesh axes a gather must be told its sharding.
    sharding = by_token.update(spec=(*by_token.spec, None)) if any(by_token.spec) else None

    def look_up(table: Array, ids: Array) -> Array:
        return jnp.asarray(table).at[ids].get(mode="fill", out_sharding=sharding)

    words = look_up(word_table, jnp.where(is_prompt, 0, tokens))
    if not len(prompt_table):
        return jnp.where(is_prompt[..., None], jnp.nan, words)
    return jnp.where(is_prompt[..., None], look_up(prompt_table, jnp.where(is_prompt, -1 - tokens, 0)), words)
