"""The attention mask of every recipe, linear in the row's length."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int32

from glmjax.core.draws import AnyArray
from glmjax.core.rows import PerRow

_DOWN, _ACROSS = np.s_[..., None], np.s_[..., None, :]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Mask(PerRow):
    """Query `q` sees the keys `start[q] <= k < stop[q]`.

    No real query sees padding. A padding query sees only itself (in a cross mask, only key 0),
    so that no softmax is empty.

    Attributes:
        keys: How many keys there are.
        prompt: Marks CPM-2's soft-prompt slots where one of the two switches below is off.
        prompt_sees_text: False hides text keys from prompt queries.
        text_sees_prompt: False hides prompt keys from text queries.

    >>> mask = Mask.of_row(width=4, length=3, prefix_end=2)  # two prefix tokens, one causal token, one of padding
    >>> mask.dense().astype(int).tolist()
    [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]]
    """

    start: Int32[Array, "*batch queries"]
    stop: Int32[Array, "*batch queries"]
    keys: int = dataclasses.field(metadata={"static": True})
    prompt: Bool[Array, "*batch queries"] | None = None
    prompt_sees_text: bool = dataclasses.field(default=True, metadata={"static": True})
    text_sees_prompt: bool = dataclasses.field(default=True, metadata={"static": True})

    @classmethod
    def of_row(cls, width: int, length: Array | int, start: Array | int = 0, prefix_end: Array | int = 0) -> "Mask":
        """Build one row's self-attention mask: causal from `start`, two-way before `prefix_end`.

        `start` and `prefix_end` are indices in the row: scalars, or one a token in a packed row.
        """
        query = jax.lax.iota(jnp.int32, width)
        real = query < length
        stop = jnp.maximum(query + 1, jnp.where(real, prefix_end, 0))
        return cls(jnp.where(real, start, query), stop, width)

    def allows(self, key: AnyArray, at_query: AnyArray = _DOWN, at_key: AnyArray = _ACROSS) -> AnyArray:
        """Say whether queries may attend to keys. The arrays may be NumPy's, JAX's or torch's.

        Args:
            key: The keys' numbers.
            at_query, at_key: Indices that pick those queries and keys from this mask's arrays, in shapes that
                broadcast. By default, every query against every key.
        """
        return self._confine((self.start[at_query] <= key) & (key < self.stop[at_query]), at_query, at_key)

    def _confine(self, allowed: AnyArray, at_query: AnyArray, at_key: AnyArray) -> AnyArray:
        """Hide soft prompts and text from each other, as the two switches say."""
        if self.prompt is not None and not self.prompt_sees_text:
            allowed = allowed & (~self.prompt[at_query] | self.prompt[at_key])
        if self.prompt is not None and not self.text_sees_prompt:
            allowed = allowed & (self.prompt[at_query] | ~self.prompt[at_key])
        return allowed

    def confined(self, is_prompt: AnyArray) -> AnyArray:
        """Say which queries see only keys of their own kind, prompt or text. For kernels that work on tiles."""
        return (is_prompt & (not self.prompt_sees_text)) | (~is_prompt & (not self.text_sees_prompt))

    @jax.jit
    def dense(self) -> Bool[Array, "*batch queries keys"]:
        """Return the square form. True means that the query may attend to the key."""
        # Unsigned, a key before `start` wraps around, so one narrow comparison checks both ends. XLA runs that
        # four times as fast as the two comparisons of `allows`.
        narrow = jnp.uint16 if self.keys < 2**16 else jnp.uint32
        key = jax.lax.expand_dims(jax.lax.iota(narrow, self.keys), range(self.start.ndim))
        in_range = key - self.start.astype(narrow)[..., None] < (self.stop - self.start).astype(narrow)[..., None]
        return self._confine(in_range, _DOWN, _ACROSS)

    @jax.jit
    def segments(self, lengths: Int32[Array, "*batch"]) -> Int32[Array, "*batch queries"]:
        """Number each token's segment from 1, with 0 for padding. Segments cannot see each other."""
        query = jax.lax.expand_dims(jax.lax.iota(jnp.int32, self.start.shape[-1]), range(self.start.ndim - 1))
        opens = (query == 0) | (self.start >= jnp.roll(self.stop, 1, -1))
        return jnp.where(query < lengths[..., None], jnp.cumsum(opens, -1, dtype=jnp.int32), 0)
