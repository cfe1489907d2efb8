"""The three forms of a GLM row: decoder-only, encoder-decoder and masked LM."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.batch import Batch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.arithmetic import quotient
from glmjax.device.blanks import BLOCK, PADDING, Column, covered, row_status
from glmjax.device.examples import two_rows
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.tables import following, iota, previous, running_sum, take, total
from glmjax.glm.blanks import Blanks
from glmjax.glm.config import Config
from glmjax.glm.parts import Parts, PerSegment


def lay_out_row(config: Config, row: Rows, blanks: Blanks) -> Batch | Seq2SeqBatch:
    """Build the batch of one row."""
    form = _masked_lm if config.masked_lm else _encoder_decoder if config.encoder_decoder else _decoder_only
    return form(Parts(config, row, blanks))


def _shared_fields(parts: Parts, scored: Array, count: Array) -> dict[str, Any]:
    """Return the fields that all forms share, from the scored tokens and their `count`."""
    config, blanks, length = parts.config, parts.blanks, parts.text.length
    count = materialize(count * (blanks.status & int(Status.SPLIT_GROUP) == 0))
    weight = quotient(length, jnp.maximum(count, 1)) if config.mixed else np.float32(1)
    return {
        "weights": jnp.where(scored & (count > 0), weight, np.float32(0)),
        "status": blanks.status | row_status(parts.row, length, count),
        "objective": blanks.objective,
        "config": config,
        "extras": {"input_lengths": length}
        | ({} if blanks.single_span is None else {"single_span": blanks.single_span}),
    }


def _two_way(tokens: Partition) -> Mask:
    """Let each token see its whole segment."""
    return Mask.of_row(tokens.size, tokens.stops[-1], tokens.spread(tokens.starts), tokens.spread(tokens.stops))


def _decoder_only(parts: Parts) -> Batch:
    config, width, shifts = parts.config, parts.config.room.tokens, parts.blanks.position_offset
    stops = running_sum(parts.a_lengths + parts.b_lengths)
    starts = previous(stops)
    separators = starts + parts.a_lengths
    places = parts.spans.slot_places(parts.segments)
    wanted: dict[str, Column | PerSegment] = {
        "first position": Column(config.seq_length, 0, places, places),
        "start": PerSegment(width, starts),
        "separator": PerSegment(width + 1, separators),
    }
    if shifts is not None:
        wanted["position offset"] = PerSegment(config.seq_length + 1, shifts)
    row = parts.fill(wanted, parts.blanks.hidden, part_a=starts, part_b=separators, padding=stops[-1:], width=width)

    woven, in_block = row.woven, row.woven.kind == BLOCK
    position = row.columns["first position"] + woven.offset * ~in_block + row.columns.get("position offset", 0)
    if config.sentinel_token:
        position = jnp.where(in_block & ~row.columns["suffix"].astype(bool), config.seq_length, position)
    position *= woven.kind != PADDING
    block_position = in_block * (woven.offset + 1 if config.block_position_encoding else np.int32(1))
    return Batch(
        tokens=row.text,
        targets=row.target,
        positions=two_rows(position, block_position),
        mask=Mask.of_row(width, stops[-1], row.columns["start"], row.columns["separator"]),
        lengths=stops[-1],
        **_shared_fields(parts, row.scored, parts.scored_count()),
    )


def _encoder_decoder(parts: Parts) -> Seq2SeqBatch:
    """Lay both parts out in one long row, and cut it in two."""
    split, width, hidden = parts.config.room.encoder, parts.config.room.decoder, parts.blanks.hidden
    encoder, decoder = Partition(parts.a_lengths, split), Partition(parts.b_lengths, width)
    absent = 2 * (split + width) + 32
    padding = jnp.stack([jnp.where(encoder.stops[-1] < split, encoder.stops[-1], absent), split + decoder.stops[-1]])
    hidden = None if hidden is None else jnp.pad(hidden, (split, 0))
    where = {"part_a": encoder.starts, "part_b": split + decoder.starts, "padding": padding}
    row = parts.fill({}, hidden, **where, width=split + width)
    # Only a segment's last block ends in eop; the others run on into the next block's sop.
    text, runs_on = row.text[split:], row.closes[split:] & (iota(width) + 1 < decoder.spread(decoder.stops))
    first_key, key_stop = (decoder.live * decoder.spread(bound) for bound in (encoder.starts, encoder.stops))
    return Seq2SeqBatch(
        encoder_tokens=row.text[:split],
        encoder_positions=encoder.live * encoder.offset,
        encoder_mask=_two_way(encoder),
        encoder_lengths=encoder.stops[-1],
        tokens=text,
        targets=jnp.where(runs_on, following(text), row.target[split:]),
        positions=decoder.live * decoder.offset,
        mask=Mask.of_row(width, decoder.stops[-1], decoder.spread(decoder.starts)),
        cross_mask=Mask(first_key, jnp.maximum(key_stop, 1), split),
        lengths=decoder.stops[-1],
        **_shared_fields(parts, row.scored[split:], parts.scored_count()),
    )


def _masked_lm(parts: Parts) -> Batch:
    ids, row, opens_crop = parts.config.ids, parts.row, parts.blanks.opens_crop
    tokens = Partition(parts.segments.length, parts.config.room.tokens)
    source = tokens.spread(parts.segments.start) + tokens.offset
    target = take(row.tokens, source)
    if opens_crop is not None:
        target = jnp.where((tokens.offset == 0) & tokens.spread(opens_crop), ids.ENC, target)
    target *= tokens.live
    masked = covered(parts.segments, parts.spans, tokens.size)
    scored = masked if row.loss_mask is None else masked & take(row.loss_mask, source)
    return Batch(
        tokens=jnp.where(masked, ids.MASK, target),
        targets=target,
        positions=tokens.live * tokens.offset,
        mask=_two_way(tokens),
        lengths=tokens.stops[-1],
        labels_in_place=True,
        **_shared_fields(parts, scored, total(scored)),
    )
