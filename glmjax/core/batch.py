"""What `collate` returns."""

import dataclasses
from typing import TYPE_CHECKING, Self, TypeVar

import jax
import numpy as np
from jax import Array
from jax.sharding import NamedSharding
from jaxtyping import Bool, Float32, Int32

from glmjax.core.config import BaseConfig
from glmjax.core.draws import AnyArray
from glmjax.core.mask import KEY_ARRAYS, Mask
from glmjax.core.pytrees import register_batch
from glmjax.core.rows import PerRow
from glmjax.core.sharded import along_rows, is_readable, place
from glmjax.core.status import Status

if TYPE_CHECKING:
    from glmjax.host.tokenizers import Tokenizer
    from glmjax.study.html import Html

TOKEN_EXTRAS = ("answers",)
"""The extras that have an entry for each token, and so move with the tokens."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BaseBatch(PerRow):
    """The fields of every batch. In an encoder-decoder batch they describe the decoder.

    Attributes:
        tokens: The model's input ids, padded on the right.
        targets: What the logits at the same index should predict. Nothing is left to shift.
        weights: How much each target counts. The loss is `sum(weights * nll) / sum(weights)`.
        positions: [B, W], or [B, 2, W] for GLM's position and block position.
        lengths: How many tokens of each row are not padding.
        status: Each row's `Status` flags.
        objective: Each row's index into `config.objectives`.
        source: For the rows of a `Mixture`, each one's index into the mixture's `names`; otherwise None.
        config: The config that built the batch, as static data. It withholds its ratios and the loader's options if
            the batch went through `jit`, had traced ratios, or joins batches that differ in them.
        extras: Arrays particular to the recipe, such as references for evaluation.
        packed: Whether the rows came from `pack`. `extras["examples"]` then numbers each row's examples.
        labelled: False if there is nothing to learn by design, as in inference and ranking.
        labels_in_place: Whether each target is the true token at its own index, as in a masked LM.
        for_generation: Whether the rows are prompts to generate from.
    """

    tokens: Int32[Array, "*batch width"]
    targets: Int32[Array, "*batch width"]
    weights: Float32[Array, "*batch width"]
    positions: Int32[Array, "..."]
    mask: Mask
    lengths: Int32[Array, "*batch"]
    status: Int32[Array, "*batch"]
    objective: Int32[Array, "*batch"]
    config: BaseConfig = dataclasses.field(metadata={"static": True})
    source: Int32[Array, "*batch"] | None = None
    extras: dict[str, Array] = dataclasses.field(default_factory=dict)
    packed: bool = dataclasses.field(default=False, metadata={"static": True})
    labelled: bool = dataclasses.field(default=True, metadata={"static": True})
    labels_in_place: bool = dataclasses.field(default=False, metadata={"static": True})
    for_generation: bool = dataclasses.field(default=False, metadata={"static": True})

    @property
    def segments(self) -> Int32[Array, "*batch width"]:
        """Each token's packed example or isolated document, from 1. Padding is 0."""
        return self.mask.segments(self.lengths)

    def shard(self, sharding: NamedSharding) -> Self:
        """Split the batch as a spec of `(rows, sequence)` says, whatever each array's rank. Works under `jit`.

        `extras` and the arrays with one entry a row are split by row alone.

        >>> import glmjax
        >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 9, 13, 14]]))
        >>> mesh = jax.make_mesh((1, 1), ("data", "sequence"))
        >>> tuple(batch.shard(NamedSharding(mesh, jax.P("data", "sequence"))).tokens.sharding.spec)
        ('data', 'sequence')
        """
        if not isinstance(sharding, NamedSharding):
            raise TypeError(f"sharding must be a jax.NamedSharding, got {sharding!r:.80}")
        if len(sharding.spec) > 2 or self.tokens.ndim != 2:
            raise ValueError(
                f"shard needs a spec of (rows, sequence) and a batch with one batch axis, got {sharding.spec} "
                f"and tokens {list(self.tokens.shape)}"
            )

        def put(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
            # Each device's queries may see any key, so it needs a mask's `prompt` and `until` whole.
            return place(leaf, sharding, leaf.ndim > 1 and path[0].name != "extras" and path[-1].name not in KEY_ARRAYS)

        return jax.tree.map_with_path(put, self)

    def has(self, flags: Status) -> Bool[Array, "*batch"]:
        """Say which rows have any of `flags`. Works under `jit`."""
        return (self.status & int(flags)) != 0

    def check(self, allow: Status = Status.FILLER) -> None:
        """Raise a ValueError naming the first row with a flag outside `allow`. Call it outside `jit`."""
        trouble = np.asarray(self.status).ravel() & ~int(allow)
        if rows := np.flatnonzero(trouble).tolist():
            *stack, row = map(int, np.unravel_index(rows[0], self.status.shape or (1,)))
            raise ValueError(
                f"row {row}{f' of batch {stack}' if stack else ''} has status {Status(int(trouble[rows[0]])).name} "
                f"({len(rows)} of {len(trouble)} rows are flagged); pass allow= to accept a flag"
            )

    def show(self, tokenizer: "Tokenizer | None" = None, *, rows: int = 2, tokens: int = 200) -> "Html":
        """Draw the first `rows` rows in a notebook, at most `tokens` of each, as text if given a tokenizer.

        `str` of the result is HTML, in which the text is escaped.
        """
        from glmjax.study import html  # the one call that leaves the core

        if not self._has_values():
            raise ValueError("only a batch with one batch axis, held by this process and outside jit, can be drawn")
        return html.draw(self, tokenizer, rows, tokens)

    def _repr_html_(self) -> str | None:
        return str(self.show()) if self._has_values() else None

    def _has_values(self) -> bool:
        """Say whether this is one batch whose values can be read."""
        return self.tokens.ndim == 2 and is_readable(self)


@register_batch
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Batch(BaseBatch):
    """A batch for a decoder-only model, as a pytree. `BaseBatch` describes the fields.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 9, 13, 14]]))
    >>> batch.tokens.tolist(), batch.targets.tolist(), batch.segments.tolist()
    ([[11, 12, 9, 13]], [[12, 9, 13, 14]], [[1, 1, 1, 2]])
    """


@register_batch
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Seq2SeqBatch(BaseBatch):
    """A batch for an encoder-decoder model, as a pytree.

    Attributes:
        cross_mask: The encoder keys that each decoder query sees.

    >>> import glmjax
    >>> config = glmjax.cpm2.preset("lcsts", max_enc_len=6, max_dec_len=5)
    >>> batch = glmjax.collate(config, glmjax.Pairs.from_lists([[11, 12, 13]], [[21]]))
    >>> batch.encoder_tokens.shape, batch.tokens.shape, batch.cross_mask.dense().shape
    ((1, 6), (1, 5), (1, 5, 6))
    """

    encoder_tokens: Int32[Array, "*batch encoder_width"]
    encoder_positions: Int32[Array, "*batch encoder_width"]
    encoder_mask: Mask
    encoder_lengths: Int32[Array, "*batch"]
    cross_mask: Mask

    @property
    def segments(self) -> Int32[Array, "*batch width"]:
        """Each decoder token's packed example, numbered as in the encoder, where one may have no target."""
        return _as_in_encoder(self.mask.segments(self.lengths), self.encoder_segments, self.cross_mask.start)

    @property
    def encoder_segments(self) -> Int32[Array, "*batch encoder_width"]:
        """Each encoder token's packed example, from 1. Padding is 0."""
        return self.encoder_mask.segments(self.encoder_lengths)


@along_rows
def _as_in_encoder(own: AnyArray, encoder: AnyArray, first_key: AnyArray) -> AnyArray:
    xp = own.__array_namespace__()
    partner = xp.take_along_axis(encoder, first_key.clip(0, encoder.shape[-1] - 1), -1)
    return xp.maximum(own, partner) * (own > 0)


AnyBatch = Batch | Seq2SeqBatch
BatchType = TypeVar("BatchType", bound=BaseBatch)
