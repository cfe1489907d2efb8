"""Fills Part A and Part B of one GLM row with text, markers and targets, wherever a layout puts them."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import (
    AFTER_BLANK,
    BLOCK,
    FLAG,
    OPENING,
    PADDING,
    Arrangement,
    PieceColumn,
    Places,
    Segments,
    arrange,
)
from glmjax.device.fusion import materialize
from glmjax.device.tables import flags, previous, take, total
from glmjax.glm.blanks import BERT, Blanks
from glmjax.glm.config import Config
from glmjax.glm.text import InputRow


class PerSegment(NamedTuple):
    """A value in [0, bound) for each segment. Every token gets the value of its segment."""

    bound: int
    values: Array


class FilledRow(NamedTuple):
    """The output tokens. `closes` marks the targets that are eop, and `columns` has those asked for, by name."""

    arranged: Arrangement
    text: Array
    target: Array
    scored: Array
    closes: Array
    columns: dict[str, Array]


def without_blanks(blanks: Blanks, bad: Array) -> Blanks:
    """Take the spans from a row if they are `bad`, and flag it."""
    spans, suffix = jax.tree.map(lambda leaf: jnp.where(bad, jnp.zeros_like(leaf), leaf), (blanks.spans, blanks.suffix))
    return dataclasses.replace(
        blanks, spans=spans, suffix=suffix, status=blanks.status | flags((bad, Status.BAD_LENGTH))
    )


class BlankedRow:
    """One row with its blanks, and the length of each segment's two parts."""

    def __init__(self, config: Config, row: Rows, blanks: Blanks) -> None:
        self.config, self.row, self.blanks, self.spans = config, row, blanks, blanks.spans
        self.text = InputRow.of(config, row)
        self.segments = Segments.whole(self.text.length) if blanks.segments is None else blanks.segments
        self.suffix = jnp.zeros_like(self.segments.length, bool) if blanks.suffix is None else blanks.suffix
        self.a_lengths = materialize(self.spans.part_a_lengths(self.segments))
        self.b_lengths = materialize(self.segments.length - self.a_lengths + 2 * self.spans.counts - self.suffix)
        self._masks_loss = blanks.suffix is not None and row.loss_mask is not None
        self._tokens = materialize(row.tokens | ~jnp.asarray(row.loss_mask) * FLAG) if self._masks_loss else row.tokens

    def misplaced(self) -> Array:
        """Say whether blanks that came from outside the sampler leave their text or overlap."""
        spans, segments, by_segment = self.spans, self.segments, self.spans.by_segment
        stop, end = spans.start + spans.length, by_segment.spread(segments.stop)
        earliest = jnp.where(by_segment.offset == 0, by_segment.spread(segments.start), previous(stop))
        outside = (spans.start < earliest) | (spans.length > end - spans.start) | (spans.length < 1)
        bad_suffix = by_segment.spread(self.suffix) & ((stop != end) | (by_segment.offset > 0))
        return (by_segment.live & (outside | bad_suffix)).any() | (self.suffix & (spans.counts == 0)).any()

    def overflows(self) -> Array:
        """Say whether such blanks need more width, sentinels or positions than there are."""
        config, spans, by_segment, bad = self.config, self.spans, self.spans.by_segment, jnp.zeros((), bool)
        if config.masked_lm:
            return bad
        if config.sentinel_token:
            bad |= (spans.counts > len(config.ids.sentinel_sop)).any()
        if config.encoder_decoder:
            return bad | (total(self.b_lengths) > config.room.decoder)
        if config.block_position_encoding:  # only a blank of a whole row can pass the table
            bad |= (by_segment.live & (spans.length + ~by_segment.spread(self.suffix) >= config.num_positions)).any()
        return bad | (total(self.a_lengths + self.b_lengths) > config.room.tokens)

    def scored_count(self) -> Array:
        """Count Part B's scored targets from the tables. Only a suffix keeps the input's loss mask."""
        if not self._masks_loss:
            return total(self.b_lengths)
        learnt, stop = BitSet.where(jnp.asarray(self.row.loss_mask)), self.segments.stop
        return total(jnp.where(self.suffix, learnt.rank(stop) - learnt.rank(stop - self.b_lengths), self.b_lengths))

    def _arrange(
        self, wanted: dict[str, PieceColumn | PerSegment], places: Places
    ) -> tuple[Arrangement, dict[str, Array]]:
        """Lay out the pieces. A lone segment's values come back as scalars, which cost no look-up."""
        scalars, columns = {}, {}
        for name, column in wanted.items():
            if isinstance(column, PieceColumn):
                columns[name] = column
            elif len(column.values) == 1:
                scalars[name] = column.values[0]
            else:
                by_span = self.spans.by_segment.spread(column.values)
                columns[name] = PieceColumn(column.bound, column.values, by_span, by_span)
        arranged = arrange(self._tokens, self.segments, self.spans, places, *columns.values())
        return arranged, scalars | dict(zip(columns, arranged.columns, strict=True))

    def _markers(self, number: Array | None) -> tuple[Array, Array | int]:
        """Return the ids that fill a blank and open a block: the objective's, or those of span `number`."""
        ids, objective = (
            self.config.ids,
            self.blanks.objective if self.blanks.marked_as is None else self.blanks.marked_as,
        )
        masks = (ids.MASK, ids.sMASK, ids.gMASK) if self.config.task_mask else (ids.MASK,)
        mask = take(jnp.array(masks, jnp.int32), objective)
        if number is None:
            return mask, ids.sop
        sentinel, sop = (take(jnp.array(table, jnp.int32), number) for table in (ids.sentinel_MASK, ids.sentinel_sop))
        return jnp.where(objective == BERT, sentinel, mask), sop

    def fill(self, places: Places, wanted: dict[str, PieceColumn | PerSegment], hidden: Array | None) -> FilledRow:
        """Fill a row whose parts lie at `places`, and spread the `wanted` columns over its tokens.

        Span tokens at which `hidden` is true are shown as dBLOCK.
        """
        config, ids, blanks, spans = self.config, self.config.ids, self.blanks, self.spans
        wanted = wanted | {"suffix": PerSegment(2, self.suffix if blanks.suffix is not None else self.suffix[:1])}
        if blanks.opens_crop is not None:
            wanted["opens_crop"] = PieceColumn(2, opening=blanks.opens_crop)
        if config.sentinel_token:
            number = spans.ahead_in_part_b(spans.by_segment.live)
            wanted["number"] = PieceColumn(len(spans.start), 0, number, number)
        if blanks.hidden_context is not None:
            shift = self.segments.packed_start - self.segments.start
            wanted["shift"] = PerSegment(2 * config.room.input, shift + config.room.input)
        arranged, columns = self._arrange(wanted, places)

        token, in_b = arranged.token, arranged.token_before
        if self._masks_loss:
            token, in_b = token & ~FLAG, in_b & ~FLAG
        mask, sop = self._markers(columns.get("number"))
        is_blank = arranged.first & (arranged.kind == AFTER_BLANK)
        in_a = part_a = jnp.where(is_blank, mask, token) * (arranged.kind != PADDING)
        if blanks.opens_crop is not None:
            in_a = part_a = jnp.where(arranged.first & (columns["opens_crop"] > 0), ids.ENC, part_a)
        if ids.dBLOCK is not None and hidden is not None:
            in_b = jnp.where(hidden, ids.dBLOCK, in_b)
        if ids.dBLOCK is not None and blanks.hidden_context is not None:
            is_text = (arranged.kind == OPENING) | (arranged.kind == AFTER_BLANK) & ~arranged.first
            chosen = take(blanks.hidden_context, arranged.source + columns["shift"] - config.room.input)
            in_a = jnp.where(is_text & chosen, ids.dBLOCK, in_a)

        in_block, in_suffix = arranged.kind == BLOCK, columns["suffix"].astype(bool)
        closes = in_block & arranged.last & ~in_suffix
        text = jnp.where(in_block, jnp.where(arranged.first, sop, in_b), in_a)
        target = jnp.where(closes, ids.eop, jnp.where(in_block, token, part_a))
        scored = in_block & ~(in_suffix & (arranged.token < 0)) if self._masks_loss else in_block
        return FilledRow(arranged, text, target, scored, closes, columns)
