"""The attention mask of every recipe, linear in the row's length."""

import copy
import dataclasses
import operator
from collections.abc import Iterable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int32

from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.rows import PerRow
from glmjax.core.sharded import along_rows

_DOWN, _ACROSS = np.s_[..., None], np.s_[..., None, :]
KEY_ARRAYS = ("prompt", "until")
"""The fields of a mask that have an entry for each key."""
_ARRAYS = ("start", "stop", *KEY_ARRAYS)
_STATIC = ("keys", "prompt_sees_text", "text_sees_prompt", "form", "one_segment")
_arrays_of, _static_of = operator.attrgetter(*_ARRAYS), operator.attrgetter(*_STATIC)

Form = Literal["causal", "two-way"]
"""How every real query sees its own segment: up to itself, or whole. In a cross mask, that is the encoder's."""


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, eq=False)
class Mask(PerRow):
    """Query `q` sees the keys `start[q] <= k < stop[q]`, and with `until` only those where `q < until[k]`.

    No real query sees padding. A padding query sees only itself (in a cross mask, only key 0),
    so that no softmax is empty.

    Attributes:
        keys: How many keys there are.
        prompt: Marks CPM-2's soft-prompt slots where one of the two switches below is off.
        prompt_sees_text: False hides text keys from prompt queries.
        text_sees_prompt: False hides prompt keys from text queries.
        until: For each key, the first query that no longer sees it. It lets several answers follow one context
            and not see each other: the context's keys hold the end of the last answer, and an answer's its own end.
        form, one_segment: What holds for any data, and so is known under `jit`. See `with_form`.

    >>> mask = Mask.of_row(width=4, length=3, prefix_end=2)  # two prefix tokens, one causal token, one of padding
    >>> mask.dense().astype(int).tolist()
    [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]]
    """

    start: Int32[Array, "*batch queries"]
    stop: Int32[Array, "*batch queries"]
    keys: int
    prompt: Bool[Array, "*batch queries"] | None = None
    prompt_sees_text: bool = True
    text_sees_prompt: bool = True
    until: Int32[Array, "*batch keys"] | None = None
    # No arguments, so that `dataclasses.replace` forgets them: they may not hold for other ranges.
    form: Form | None = dataclasses.field(default=None, init=False)
    one_segment: bool = dataclasses.field(default=False, init=False)

    @classmethod
    def of_row(
        cls,
        width: int,
        length: Array | int,
        start: Array | int = 0,
        prefix_end: Array | int = 0,
        *,
        until: Array | None = None,
    ) -> "Mask":
        """Build one row's self-attention mask: causal from `start`, two-way before `prefix_end`.

        `start` and `prefix_end` are indices in the row: scalars, or in a packed row those of each token's segment.
        For ranges that overlap, such as a sliding window, call `Mask` itself.

        The form is "causal" without a `prefix_end`, and "two-way" if that is `length` itself. With `until`, there
        is none.
        """
        query = jax.lax.iota(jnp.int32, width)
        real = query < length
        stop = jnp.maximum(query + 1, jnp.where(real, prefix_end, 0))
        mask, one_segment = cls(jnp.where(real, start, query), stop, width), np.ndim(start) == 0
        if until is not None:
            mask = dataclasses.replace(mask, until=jnp.where(real, until, query + 1))
            return mask.with_form(None, one_segment=one_segment)
        if isinstance(prefix_end, int) and prefix_end == 0:
            return mask.with_form("causal", one_segment=one_segment)
        return mask.with_form("two-way" if one_segment and prefix_end is length else None, one_segment=one_segment)

    def with_form(self, form: Form | None, *, one_segment: bool = False) -> "Mask":
        """Promise that any row has this form, so that `attention.segment_ids` takes the mask under `jit`.

        Args:
            one_segment: Also promise that no row has several segments, which `dense=False` needs.

        >>> Mask(np.array([0, 0, 2]), np.array([2, 2, 3]), keys=3).with_form("two-way").form
        'two-way'
        """
        if form is not None:
            checks.choice("form", form, ("causal", "two-way"))
            if self.until is not None:
                raise ValueError(f"a mask with until is not plainly {form}, since answers do not see each other")
        mask = copy.copy(self)
        vars(mask).update(form=form, one_segment=checks.flag("one_segment", one_segment) or self.one_segment)
        return mask

    def allows(
        self, key: AnyArray, at_query: AnyArray = _DOWN, at_key: AnyArray = _ACROSS, query: AnyArray | None = None
    ) -> AnyArray:
        """Say whether queries may attend to keys. The arrays may be NumPy's, JAX's or torch's.

        Args:
            key: The keys' numbers.
            at_query, at_key: Indices that pick those queries and keys from this mask's arrays, in shapes that
                broadcast. By default, every query against every key.
            query: Those queries' numbers, if they are at hand. It spares counting them for `until`.
        """
        allowed = (self.start[at_query] <= key) & (key < self.stop[at_query])
        if self.until is not None:
            query = ((self.start * 0 + 1).cumsum(-1) - 1)[at_query] if query is None else query
            allowed = allowed & (query < self.until[at_key])
        return self._confine(allowed, at_query, at_key)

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
        if self.until is not None:
            query = jax.lax.expand_dims(jax.lax.iota(jnp.int32, self.start.shape[-1]), range(self.start.ndim - 1))
            in_range &= query[_DOWN] < self.until[_ACROSS]
        return self._confine(in_range, _DOWN, _ACROSS)

    def segments(self, lengths: Int32[Array, "*batch"]) -> Int32[Array, "*batch queries"]:
        """Number each token's segment from 1, with 0 for padding. Segments cannot see each other.

        Answers that share a context are one segment with it.
        """
        return _segments(self.start, self.stop, lengths)

    def tree_flatten(self) -> tuple[tuple[Array | None, ...], tuple[object, ...]]:
        return _arrays_of(self), _static_of(self)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[object, Array | None]], tuple[object, ...]]:
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in _ARRAYS], _static_of(self)

    @classmethod
    def tree_unflatten(cls, static: tuple[object, ...], arrays: Iterable[Array | None]) -> "Mask":
        mask = object.__new__(cls)
        vars(mask).update(zip(_ARRAYS + _STATIC, (*arrays, *static), strict=True))
        return mask


@along_rows
def _segments(start: AnyArray, stop: AnyArray, lengths: AnyArray) -> AnyArray:
    xp = start.__array_namespace__()
    query = xp.expand_dims(xp.arange(start.shape[-1], dtype=np.int32), tuple(range(start.ndim - 1)))
    opens = (query == 0) | (start >= xp.roll(stop, 1, -1))
    return xp.where(query < lengths[..., None], xp.cumsum(opens, -1, dtype=np.int32), 0)
