"""Fills Part A and Part B of one GLM row with text, markers and targets, wherever a layout puts them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from glmjax.core.rows import Rows
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import AFTER_BLANK, BLOCK, FLAG, OPENING, PADDING, Column, Woven, weave
from glmjax.device.fusion import materialize
from glmjax.device.tables import previous, take, total
from glmjax.glm.blanks import BERT, Blanks
from glmjax.glm.config import Config
from glmjax.glm.text import Text


class PerSegment(NamedTuple):
    """Values in [0, bound), one a segment, to hand to all its tokens."""

    bound: int
    values: Array


class Filled(NamedTuple):
    """The output tokens. `closes` marks the targets that are eop, and `columns` has those asked for, by name."""

    woven: Woven
    text: Array
    target: Array
    scored: Array
    closes: Array
    columns: dict[str, Array]


class Parts:
    """One row with its blanks, and the length of each segment's two parts."""

    def __init__(self, config: Config, row: Rows, blanks: Blanks) -> None:
        self.config, self.row, self.blanks, self.spans = config, row, blanks, blanks.spans
        self.text = Text.of(config, row)
        self.segments = self.text.whole() if blanks.segments is None else blanks.segments
        self.suffix = jnp.zeros_like(self.segments.length, bool) if blanks.suffix is None else blanks.suffix
        self.a_lengths = materialize(self.spans.part_a_lengths(self.segments))
        self.b_lengths = materialize(self.segments.length - self.a_lengths + 2 * self.spans.counts - self.suffix)
        self._masks_loss = blanks.suffix is not None and row.loss_mask is not None
        self._tokens = materialize(row.tokens | ~jnp.asarray(row.loss_mask) * FLAG) if self._masks_loss else row.tokens

    def misfit(self) -> Array:
        """Say whether blanks that came from outside the sampler cannot be laid out."""
        config, spans, segments, slots = self.config, self.spans, self.segments, self.spans.slots
        stop, end = spans.start + spans.length, slots.spread(segments.stop)
        earliest = jnp.where(slots.offset == 0, slots.spread(segments.start), previous(stop))
        bad_suffix = slots.spread(self.suffix) & ((stop != end) | (slots.offset > 0))
        bad = (slots.live & ((spans.start < earliest) | (stop > end) | (spans.length < 1) | bad_suffix)).any()
        bad |= (self.suffix & (spans.counts == 0)).any()
        if config.masked_lm:
            return bad
        if config.sentinel_token:
            bad |= (spans.counts > len(config.ids.sentinel_sop)).any()
        if config.encoder_decoder:
            return bad | (total(self.b_lengths) > config.room.decoder)
        return bad | (total(self.a_lengths + self.b_lengths) > config.room.tokens)

    def scored_count(self) -> Array:
        """Count Part B's scored targets from the tables. Only a suffix keeps the input's loss mask."""
        if not self._masks_loss:
            return total(self.b_lengths)
        learnt, stop = BitSet.where(self._tokens >= 0), self.segments.stop
        return total(jnp.where(self.suffix, learnt.rank(stop) - learnt.rank(stop - self.b_lengths), self.b_lengths))

    def _weave(self, wanted: dict[str, Column | PerSegment], **where: Any) -> tuple[Woven, dict[str, Array]]:
        """Lay out the pieces. A lone segment's values come back as scalars, which cost no look-up."""
        scalars, columns = {}, {}
        for name, column in wanted.items():
            if isinstance(column, Column):
                columns[name] = column
            elif len(column.values) == 1:
                scalars[name] = column.values[0]
            else:
                by_span = self.spans.slots.spread(column.values)
                columns[name] = Column(column.bound, column.values, by_span, by_span)
        woven = weave(self._tokens, self.segments, self.spans, *columns.values(), **where)
        return woven, scalars | dict(zip(columns, woven.columns, strict=True))

    def _markers(self, number: Array | None) -> tuple[Array, Array | int]:
        """Return the ids that fill a slot and open a block: the objective's, or those of span `number`."""
        ids, objective = self.config.ids, self.blanks.objective
        masks = (ids.MASK, ids.sMASK, ids.gMASK) if self.config.task_mask else (ids.MASK,)
        mask = take(jnp.array(masks, jnp.int32), objective)
        if number is None:
            return mask, ids.sop
        sentinel, sop = (take(jnp.array(table, jnp.int32), number) for table in (ids.sentinel_MASK, ids.sentinel_sop))
        return jnp.where(objective == BERT, sentinel, mask), sop

    def fill(self, wanted: dict[str, Column | PerSegment], hidden: Array | None, **where: Any) -> Filled:
        """Fill a row, with the parts `where` `weave` is told, and dBLOCK for the span tokens at `hidden`."""
        config, ids, blanks, spans = self.config, self.config.ids, self.blanks, self.spans
        wanted = wanted | {"suffix": PerSegment(2, self.suffix if blanks.suffix is not None else self.suffix[:1])}
        if blanks.opens_crop is not None:
            wanted["opens_crop"] = Column(2, opening=blanks.opens_crop)
        if config.sentinel_token:
            number = spans.ahead_in_part_b(spans.slots.live)
            wanted["number"] = Column(len(spans.start), 0, number, number)
        if blanks.hidden_context is not None:
            shift = self.segments.packed_start - self.segments.start
            wanted["shift"] = PerSegment(2 * config.room.input, shift + config.room.input)
        woven, columns = self._weave(wanted, **where)

        token, in_b = woven.token, woven.token_before
        if self._masks_loss:
            token, in_b = token & ~FLAG, in_b & ~FLAG
        mask, sop = self._markers(columns.get("number"))
        in_a = part_a = jnp.where(woven.first & (woven.kind == AFTER_BLANK), mask, token) * (woven.kind != PADDING)
        if blanks.opens_crop is not None:
            in_a = part_a = jnp.where(woven.first & (columns["opens_crop"] > 0), ids.ENC, part_a)
        if ids.dBLOCK is not None and hidden is not None:
            in_b = jnp.where(hidden, ids.dBLOCK, in_b)
        if ids.dBLOCK is not None and blanks.hidden_context is not None:
            is_text = (woven.kind == OPENING) | (woven.kind == AFTER_BLANK) & ~woven.first
            chosen = take(blanks.hidden_context, woven.source + columns["shift"] - config.room.input)
            in_a = jnp.where(is_text & chosen, ids.dBLOCK, in_a)

        in_block, in_suffix = woven.kind == BLOCK, columns["suffix"].astype(bool)
        closes = in_block & woven.last & ~in_suffix
        text = jnp.where(in_block, jnp.where(woven.first, sop, in_b), in_a)
        target = jnp.where(closes, ids.eop, jnp.where(in_block, token, part_a))
        scored = in_block & ~(in_suffix & (woven.token < 0)) if self._masks_loss else in_block
        return Filled(woven, text, target, scored, closes, columns)
