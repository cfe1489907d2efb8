"""The attention mask of every recipe, linear in the row's length."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int32

from glmjax.core.rows import PerRow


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
    """

    start: Int32[Array, "*batch queries"]
    stop: Int32[Array, "*batch queries"]
    keys: int = dataclasses.field(metadata={"static": True})
    prompt: Bool[Array, "*batch queries"] | None = None
    prompt_sees_text: bool = dataclasses.field(default=True, metadata={"static": True})
    text_sees_prompt: bool = dataclasses.field(default=True, metadata={"static": True})

    @classmethod
    def of_row(cls, width: int, length: Array, start: Array | int = 0, prefix_end: Array | int = 0) -> "Mask":
        """Build one row's self-attention mask: causal from `start`, two-way before `prefix_end`.

        `start` and `prefix_end` are indices in the row: scalars, or one a token in a packed row.
        """
        query = jax.lax.iota(jnp.int32, width)
        real = query < length
        stop = jnp.maximum(query + 1, jnp.where(real, prefix_end, 0))
        return cls(jnp.where(real, start, query), stop, width)

    @jax.jit
    def dense(self) -> Bool[Array, "*batch queries keys"]:
        """Return the square form. True means that the query may attend to the key."""
        # Unsigned, a key before `start` wraps around, so one narrow comparison checks both ends.
        narrow = jnp.uint16 if self.keys < 2**16 else jnp.uint32
        key = jax.lax.expand_dims(jax.lax.iota(narrow, self.keys), range(self.start.ndim))
        allowed = key - self.start.astype(narrow)[..., None] < (self.stop - self.start).astype(narrow)[..., None]
        if self.prompt is not None:
            from_prompt, to_prompt = self.prompt[..., :, None], self.prompt[..., None, :]
            if not self.prompt_sees_text:
                allowed &= ~from_prompt | to_prompt
            if not self.text_sees_prompt:
                allowed &= from_prompt | ~to_prompt
        return allowed

    @jax.jit
    def segments(self, lengths: Int32[Array, "*batch"]) -> Int32[Array, "*batch queries"]:
        """Number the stretches that cannot see each other from 1, with 0 for padding."""
        query = jax.lax.expand_dims(jax.lax.iota(jnp.int32, self.start.shape[-1]), range(self.start.ndim - 1))
        opens = (query == 0) | (self.start >= jnp.roll(self.stop, 1, -1))
        return jnp.where(query < lengths[..., None], jnp.cumsum(opens, -1, dtype=jnp.int32), 0)
