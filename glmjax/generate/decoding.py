"""The state of decoding a batch of prompts: what to feed the model next, and what it has written so far.

A key-value cache has one slot for each column of the batch, and then one for each step. All rows write the same slot,
so a step is one slice update whatever their lengths. Step 0 feeds each row's last token again and hides its first
copy, so that every token is sampled in the same way. Here is a row that samples `x eop y`:

    cache       ENC MASK MASK eos sop pad | sop x sop y
    visible     1   1    1    1   0   0   | 1   1 1   1
    positions   0   1    2    3           | 1   1 2   2
    block       0   0    0    0           | 1   2 1   2
"""

import dataclasses
from collections.abc import Collection
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int32

from glmjax.core import checks
from glmjax.core.batch import Batch
from glmjax.core.config import MAX_LENGTH
from glmjax.core.facts import DecodingSettings
from glmjax.core.recipe import recipe_of
from glmjax.device.tables import iota


class ModelInputs(NamedTuple):
    """One call of a model with a key-value cache: T tokens a row, whose keys and values go to `slot` onwards.

    Attributes:
        positions: [B, T], or [B, 2, T] as in the batch.
        visible: Which slots of the cache each token attends to, its own included.
    """

    tokens: Int32[Array, "batch T"]
    positions: Int32[Array, "..."]
    visible: Bool[Array, "batch T slots"]
    slot: Int32[Array, ""]


def pick(values: Array, index: Array) -> Array:
    """Return `values[b, index[b, k]]`, or 0 for an index outside. Unlike a gather, this suits any sharding."""
    return jnp.where(iota(values.shape[1])[None, None] == index[..., None], values[:, None], 0).sum(-1, jnp.int32)


def _is_in(tokens: Array, ids: Collection[int]) -> Array:
    return jax.tree.reduce(jnp.logical_or, [tokens == id_ for id_ in ids], tokens != tokens)


def _step_count(settings: DecodingSettings, blanks: int) -> int:
    """An answer that is cut takes one step more, to feed its last token to the blanks after it."""
    assert settings.max_steps is not None
    return settings.max_steps if settings.shared_steps else blanks * (settings.max_steps + 1) - 1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Decoding:
    """A pure pytree, to carry through `lax.while_loop`. Feed `prompt` once, then `next` until all rows are `done`.

    Attributes:
        batch: The prompts.
        step: How many times the state has advanced.
        done: Which rows are finished. They are fed padding, and what they sample is ignored.
        cut: Which rows lost the end of an answer, or a later answer, to the limit of steps.
        sampled: Each step's sampled token.
        answers: The number of the blank that each of those belongs to. It is -1 for end tokens and unused steps.
        tokens, blank, count: The token to feed next, the number of its blank, and how many tokens that blank has.
        seen: Which tokens of the prompt every step sees.
        places, counts_on: For each blank, its answer's position, or whether that counts on instead.

    >>> import glmjax
    >>> config = glmjax.generate.preset(seq_length=8, out_seq_length=4, max_blanks=2)
    >>> ids = config.ids
    >>> state = Decoding.start(glmjax.collate(config, glmjax.Pairs.from_lists([[ids.MASK, 11, ids.MASK]])))
    >>> for token in (21, ids.eop, 22, ids.eop):
    ...     print(state.next.tokens.item(), state.next.positions.ravel().tolist(), state.next.visible.sum())
    ...     state = state.advance(jnp.array([token]))
    50257 [1, 1] 6
    21 [1, 2] 7
    50257 [3, 1] 8
    22 [3, 2] 9
    >>> state.done.tolist(), glmjax.generate.filled(state)
    ([True], [[21, 11, 22]])
    """

    batch: Batch
    step: Int32[Array, ""]
    done: Bool[Array, " batch"]
    cut: Bool[Array, " batch"]
    sampled: Int32[Array, "batch steps"]
    answers: Int32[Array, "batch steps"]
    tokens: Int32[Array, " batch"]
    blank: Int32[Array, " batch"]
    count: Int32[Array, " batch"]
    seen: Bool[Array, "batch width"]
    places: Int32[Array, "batch blanks"]
    counts_on: Bool[Array, "batch blanks"]
    settings: DecodingSettings = dataclasses.field(metadata={"static": True})

    @staticmethod
    def start(batch: Batch, *, max_steps: int | None = None, end_ids: Collection[int] | None = None) -> "Decoding":
        """Return the state before the first step.

        Args:
            batch: Rows to generate from, of this recipe or another, such as ChatGLM's with `phase="eval"`.
            max_steps, end_ids: The most tokens of an answer, and the ids that end one, in place of the config's.
                Chat prompts need both.
        """
        checks.made_by("batch", batch, Batch, "collate, for a decoder-only model")
        if not batch.for_generation:
            raise TypeError(
                "batch must be a batch of prompts, without answers; use generate.preset, or load and collate with "
                "phase='eval' or, for seq2seq, data_split='dev'"
            )
        if batch.tokens.ndim != 2:
            raise TypeError(f"batch must be one batch, not a stack of shape {list(batch.tokens.shape)}; index it")
        settings = recipe_of(batch.config).decoding_settings()
        if (max_steps is None and settings.max_steps is None) or (end_ids is None and not settings.end_ids):
            raise TypeError("this recipe does not say where an answer ends; pass max_steps= and end_ids=")
        if max_steps is not None:
            settings = settings._replace(max_steps=checks.integer("max_steps", max_steps, 1, MAX_LENGTH))
        if end_ids is not None:
            settings = settings._replace(end_ids=checks.ids("end_ids", end_ids))
        return _start(settings, batch)

    @property
    def slots(self) -> int:
        """How many keys and values the cache must hold for each row. It is known under `jit`."""
        return self.seen.shape[1] + self.sampled.shape[1]

    @property
    def prompt(self) -> ModelInputs:
        """The call that fills the cache with the prompts. Its logits are not needed."""
        visible = jnp.pad(self.batch.mask.dense(), [(0, 0), (0, 0), (0, self.sampled.shape[1])])
        return ModelInputs(self.batch.tokens, self.batch.positions, visible, jnp.int32(0))

    @property
    @jax.jit
    def next(self) -> ModelInputs:
        """The call, of one token a row, whose logits give the next token."""
        slot, blank = self.seen.shape[1] + self.step, self.blank[:, None]
        counted = jnp.maximum(self.batch.lengths[:, None] - 1 + self.step, 0)
        positions = jnp.where(pick(self.counts_on, blank) > 0, counted, pick(self.places, blank))
        if self.batch.positions.ndim == 3:
            positions = jnp.stack([positions, 1 + self.count[:, None] * self.settings.block_position_encoding], 1)
        seen = jnp.pad(self.seen, [(0, 0), (0, self.sampled.shape[1])], constant_values=True)
        return ModelInputs(self.tokens[:, None], positions, (seen & (iota(self.slots)[None] <= slot))[:, None], slot)

    @jax.jit
    def advance(self, sampled: Int32[Array, " batch"]) -> Self:
        """Take the token that each row sampled from `next`, and move on to its next blank if that ends an answer."""
        if sampled.shape != self.done.shape or not jnp.issubdtype(sampled.dtype, jnp.integer):
            raise TypeError(
                f"sampled must hold one id for each of the {len(self.done)} rows, "
                f"got {sampled.dtype}{list(sampled.shape)}"
            )
        settings, steps, sampled = self.settings, self.sampled.shape[1], sampled.astype(jnp.int32)
        live, limit = ~self.done, settings.max_steps or 0
        ends = live & (_is_in(sampled, settings.end_ids) | (self.count == limit))
        writes, more = live & ~ends, self.blank + 1 < _blank_counts(self.batch)
        opens, full = ends & more, writes & (self.count + 1 == limit)
        answered = ends & ~more
        done = self.done | answered | (full & ~more) | (self.step + 1 >= steps)
        here = iota(steps)[None] == self.step
        return dataclasses.replace(
            self,
            step=jnp.minimum(self.step + 1, steps - 1),
            done=done,
            cut=self.cut | full | (live & done & ~answered),
            sampled=jnp.where(here & live[:, None], sampled[:, None], self.sampled),
            answers=jnp.where(here & writes[:, None], self.blank[:, None], self.answers),
            tokens=jnp.where(done, settings.pad_id, jnp.where(opens, settings.sop_id or 0, sampled)),
            blank=self.blank + opens,
            count=jnp.where(opens, 0, jnp.minimum(self.count + 1, limit - done)),
        )


def _blank_counts(batch: Batch) -> Array:
    """Return how many answers each row wants."""
    blanks = batch.extras.get("blanks")
    return (batch.lengths > 0) * (1 if blanks is None else (blanks >= 0).sum(1, dtype=jnp.int32))


def _started(settings: DecodingSettings, batch: Batch) -> Decoding:
    last, mask, zero = batch.lengths[:, None] - 1, batch.mask, jnp.zeros_like(batch.lengths)
    blanks, index = batch.extras.get("blanks", last), iota(batch.tokens.shape[1])[None]
    ranges = dataclasses.replace(mask, start=pick(mask.start, last), stop=pick(mask.stop, last))
    positions = batch.positions if batch.positions.ndim == 2 else batch.positions[:, 0]
    unused = zero[:, None] + jnp.zeros((1, _step_count(settings, blanks.shape[1])), jnp.int32)
    done = _blank_counts(batch) == 0
    return Decoding(
        batch=batch,
        step=jnp.int32(0),
        done=done,
        cut=zero > 0,
        sampled=unused + settings.pad_id,
        answers=unused - 1,
        tokens=jnp.where(done, settings.pad_id, pick(batch.tokens, last)[:, 0]),
        blank=zero,
        count=zero,
        seen=ranges.allows(index[None], query=last[..., None])[:, 0] & (index != last),
        places=pick(positions, jnp.where(iota(blanks.shape[1])[None] == 0, last, blanks)),
        counts_on=_is_in(pick(batch.tokens, blanks), settings.counts_on_after) | settings.counts_on,
        settings=settings,
    )


_start = jax.jit(_started, static_argnums=0)
