"""Builds the batch of one GLM row from its blanks: decoder-only, encoder-decoder or masked LM.

Here is a decoder-only row with `seq_length=8` and `width=14`. The ids 1 to 5 are eos, ENC, MASK, sop and eop.
The spans are the token 12 and the tokens 15 16, and the second comes first in Part B.

    input            2 11 12 13 14 15 16  1
    spans.start      2  5
    spans.length     1  2
    spans.order      1  0

`glmjax.device.blanks.arrange` describes the output as a table of pieces. Part A is an opening (kind 1) and then, for
each span, its blank with the text after it (kind 2). Part B has a block for each span (kind 3), and padding (kind 0)
fills the rest. The other columns hold each piece's index in the output, the input index from which it reads, and its
first position. A blank stands on its span's last token, so that the text after it follows on.

    piece kind       1  2  2  3  3  0
    piece start      0  2  5 10  7 12
    piece source     0  2  6  2  5  0
    piece position   0  2  5  2  5  0

The columns are packed into 32-bit words and spread over the output. Each token adds its offset in the piece to the
piece's source, and one gather fetches all the tokens.

    index            0  1  2  3  4  5  6  7  8  9 10 11 12 13
    kind             1  1  2  2  2  2  2  3  3  3  3  3  0  0
    offset           0  1  0  1  2  0  1  0  1  2  0  1  0  1
    source           0  1  2  3  4  6  7  5  6  7  2  3  0  1
    token            2 11 12 13 14 16  1 15 16  1 12 13  2 11

`BlankedRow.fill` puts MASK in each blank. In a block, the fetched token is the target, with eop in place of the last.
The block's input is sop and then the token fetched one place to the left. Only the blocks are scored.

    tokens           2 11  3 13 14  3  1  4 15 16  4 12  0  0
    targets          2 11  3 13 14  3  1 15 16  5 12  5  0  0
    weights          0  0  0  0  0  0  0  1  1  1  1  1  0  0

A block keeps the position of its blank, and counts its own tokens in the block position. A token sees the keys from
`mask.start` up to `mask.stop`: all of Part A, and Part B as far as itself. Padding sees only itself.

    position         0  1  2  3  4  5  6  5  5  5  2  2  0  0
    block position   0  0  0  0  0  0  0  1  2  3  1  2  0  0
    mask.start       0  0  0  0  0  0  0  0  0  0  0  0 12 13
    mask.stop        7  7  7  7  7  7  7  8  9 10 11 12 13 14

The encoder-decoder form gives Part A to the encoder and Part B to the decoder. A masked LM has no pieces: it shows
each span's tokens as MASK where they stand.
"""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.batch import Batch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.arithmetic import row_weights
from glmjax.device.blanks import BLOCK, PADDING, PieceColumn, Places, covered
from glmjax.device.examples import two_rows
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.status import row_status
from glmjax.device.tables import following, iota, previous, running_sum, take, total
from glmjax.glm.blanks import Blanks
from glmjax.glm.config import Config
from glmjax.glm.parts import BlankedRow, PerSegment


def lay_out_row(config: Config, row: Rows, blanks: Blanks) -> Batch | Seq2SeqBatch:
    """Build the batch of one row."""
    form = _masked_lm if config.masked_lm else _encoder_decoder if config.encoder_decoder else _decoder_only
    return form(BlankedRow(config, row, blanks))


def _batch(
    parts: BlankedRow,
    *,
    tokens: Array,
    targets: Array,
    positions: Array,
    mask: Mask,
    length: Array,
    scored: Array,
    count: Array,
) -> Batch:
    """Add what all forms share. The weights and the status follow from the `scored` tokens and their `count`."""
    config, blanks = parts.config, parts.blanks
    extras = {"input_lengths": total(parts.segments.length) if config.full_rows else parts.text.length}
    if blanks.single_span is not None:
        extras["single_span"] = blanks.single_span
    count = materialize(count * (blanks.status & int(Status.SPLIT_GROUP | Status.BAD_RATIO) == 0))
    mixed = config.static.mixed if blanks.mixed is None else blanks.mixed
    return Batch(
        tokens=tokens,
        targets=targets,
        weights=row_weights(scored & (count > 0), count, parts.text.length, mixed),
        positions=positions,
        mask=mask,
        lengths=length,
        status=blanks.status | row_status(parts.row, parts.text.length, count),
        objective=blanks.objective,
        config=config,
        extras=extras,
    )


def _two_way(tokens: Partition) -> Mask:
    """Let each token see its whole segment."""
    mask = Mask.of_row(tokens.size, tokens.stops[-1], tokens.spread(tokens.starts), tokens.spread(tokens.stops))
    return mask.with_form("two-way", one_segment=len(tokens.counts) == 1)


def _decoder_only(parts: BlankedRow) -> Batch:
    config, width, shifts = parts.config, parts.config.room.tokens, parts.blanks.position_offset
    stops = running_sum(parts.a_lengths + parts.b_lengths)
    starts = previous(stops)
    separators = starts + parts.a_lengths
    blank = parts.spans.blank_positions(parts.segments)
    wanted: dict[str, PieceColumn | PerSegment] = {
        "first position": PieceColumn(config.seq_length, 0, blank, blank),
        "start": PerSegment(width, starts),
        "separator": PerSegment(width + 1, separators),
    }
    if shifts is not None:
        wanted["position offset"] = PerSegment(config.seq_length + 1, shifts)
    row = parts.fill(Places(starts, separators, stops[-1:], width), wanted, parts.blanks.hidden)

    arranged, in_block = row.arranged, row.arranged.kind == BLOCK
    position = row.columns["first position"] + arranged.offset * ~in_block + row.columns.get("position offset", 0)
    if config.sentinel_token:
        position = jnp.where(in_block & ~row.columns["suffix"].astype(bool), config.seq_length, position)
    position *= arranged.kind != PADDING
    block_position = in_block * (arranged.offset + 1 if config.block_position_encoding else np.int32(1))
    return _batch(
        parts,
        tokens=row.text,
        targets=row.target,
        positions=two_rows(position, block_position),
        mask=Mask.of_row(width, stops[-1], row.columns["start"], row.columns["separator"]),
        length=stops[-1],
        scored=row.scored,
        count=parts.scored_count(),
    )


def _encoder_decoder(parts: BlankedRow) -> Seq2SeqBatch:
    """Lay both parts out in one long row, and cut it in two."""
    split, width, hidden = parts.config.room.encoder, parts.config.room.decoder, parts.blanks.hidden
    encoder, decoder = Partition(parts.a_lengths, split), Partition(parts.b_lengths, width)
    absent = 2 * (split + width) + 32
    padding = jnp.stack([jnp.where(encoder.stops[-1] < split, encoder.stops[-1], absent), split + decoder.stops[-1]])
    hidden = None if hidden is None else jnp.pad(hidden, (split, 0))
    row = parts.fill(Places(encoder.starts, split + decoder.starts, padding, split + width), {}, hidden)
    # Only a segment's last block ends in eop; the others run on into the next block's sop.
    text, runs_on = row.text[split:], row.closes[split:] & (iota(width) + 1 < decoder.spread(decoder.stops))
    first_key, key_stop = (decoder.live * decoder.spread(bound) for bound in (encoder.starts, encoder.stops))
    batch = _batch(
        parts,
        tokens=text,
        targets=jnp.where(runs_on, following(text), row.target[split:]),
        positions=decoder.live * decoder.offset,
        mask=Mask.of_row(width, decoder.stops[-1], decoder.spread(decoder.starts) if len(decoder.counts) > 1 else 0),
        length=decoder.stops[-1],
        scored=row.scored[split:],
        count=parts.scored_count(),
    )
    return Seq2SeqBatch(
        **vars(batch),
        encoder_tokens=row.text[:split],
        encoder_positions=encoder.live * encoder.offset,
        encoder_mask=_two_way(encoder),
        encoder_lengths=encoder.stops[-1],
        cross_mask=Mask(first_key, jnp.maximum(key_stop, 1), split).with_form("two-way"),
    )


def _masked_lm(parts: BlankedRow) -> Batch:
    ids, row, opens_crop = parts.config.ids, parts.row, parts.blanks.opens_crop
    tokens = Partition(parts.segments.length, parts.config.room.tokens)
    source = tokens.spread(parts.segments.start) + tokens.offset
    target = take(row.tokens, source)
    if opens_crop is not None:
        target = jnp.where((tokens.offset == 0) & tokens.spread(opens_crop), ids.ENC, target)
    target *= tokens.live
    masked = covered(parts.segments, parts.spans, tokens.size)
    scored = masked if row.loss_mask is None else masked & take(row.loss_mask, source)
    batch = _batch(
        parts,
        tokens=jnp.where(masked, ids.MASK, target),
        targets=target,
        positions=tokens.live * tokens.offset,
        mask=_two_way(tokens),
        length=tokens.stops[-1],
        scored=scored,
        count=total(scored),
    )
    return dataclasses.replace(batch, labels_in_place=True)
