"""Left-to-right rows whose positions and attention restart at each end of document.

A row of L + 1 ids gives L tokens and L targets, so `tokens[0]` and `targets` rebuild it. Past a
row's length both hold `pad_id`, or 0. Packed batches have the extra "examples" [B, K].
"""

import jax.numpy as jnp

from glmjax.causal.config import Config
from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.packed import Packed
from glmjax.core.rows import Rows
from glmjax.device.bitset import BitSet
from glmjax.device.examples import ExampleLayout, packed_extras, window
from glmjax.device.tables import iota


def build(config: Config, row: Rows | Packed[Rows]) -> Batch:
    """Lay out one row, packed or not."""
    rows = row.examples if isinstance(row, Packed) else row
    if not isinstance(rows, Rows):
        raise TypeError(f"the causal recipe reads Rows, but these rows pack {type(rows).__name__}")
    if len(rows.tokens) < 2:
        raise ValueError(f"a causal row needs at least 2 ids, a token and its target, got {len(rows.tokens)}")
    packed = Packed.of_row(row, len(rows.tokens) - 1)
    stored, (width,) = packed.stored["lengths"], packed.widths
    layout = ExampleLayout(jnp.minimum(stored, width), width)
    index, stop, pad = iota(width), layout.spread(layout.starts + stored), config.pad_id or 0
    tokens = jnp.where(index < stop, window(rows.tokens, 0, width), pad)
    targets = jnp.where(index + 1 < stop, window(rows.tokens, 1, width), pad)

    scored = index + 1 < stop
    if rows.loss_mask is not None:
        scored &= window(rows.loss_mask, 1, width)
    if config.eod_mask_loss:
        scored &= tokens != config.eod_id
    if config.pad_id is not None and config.mask_pad_tokens:
        scored &= tokens != config.pad_id
    if config.pad_id not in (None, config.eod_id) and config.mask_pad_labels:
        scored &= targets != config.pad_id

    # An end of document belongs to the document that it closes, so the next one starts after it.
    opens = BitSet.where(jnp.pad(tokens[:-1] == config.eod_id, (1, 0)))
    document = jnp.maximum(opens.running_last(width), layout.start)
    bad = stored != packed.examples.lengths
    return Batch(
        tokens=tokens,
        targets=targets,
        weights=layout.weights(scored, config.loss_per),
        positions=index - (document if config.reset_position_ids else layout.start),
        mask=Mask.of_row(width, layout.length, document if config.reset_attention_mask else layout.start),
        lengths=layout.length,
        status=layout.status(packed.examples.is_example(), cut=jnp.zeros_like(bad), bad=bad, no_loss=~scored.any()),
        objective=jnp.int32(0),
        config=config,
        extras=packed_extras(row),
        packed=isinstance(row, Packed),
    )
