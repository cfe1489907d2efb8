"""Turns one row and its blanks into an encoder-decoder or a decoder-only example."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.batch import Batch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.denoise.config import Config
from glmjax.denoise.ratios import is_mixed, of_denoiser
from glmjax.denoise.sampler import Noise
from glmjax.device.arithmetic import row_weights
from glmjax.device.blanks import BLOCK, FLAG, OPENING, PADDING, PieceColumn, Places, Segments, arrange
from glmjax.device.fusion import materialize
from glmjax.device.status import row_status
from glmjax.device.tables import flags, iota, running_sum, take, total

_ABSENT = 2**30


def _sentinels(ids: tuple[int, ...], number: Array) -> Array:
    if len(steps := set(np.diff(ids).tolist())) == 1:  # as published ones are, which spares a look-up
        return ids[0] + steps.pop() * number
    return take(jnp.array(ids, jnp.int32), number)


class NoisedRow:
    """One row with its blanks. `batch` lays it out for an encoder-decoder or a decoder-only model.

    Span corruption puts a sentinel in each blank of Part A and at the head of each block. Fill-in-the-middle
    has its suffix and middle markers there, and a prefix LM the encoder's eos and the decoder's start.
    """

    def __init__(self, config: Config, row: Rows, length: Array, objective: Array, noise: Noise) -> None:
        self.config, self.row, self.length, self.objective, self.noise = config, row, length, objective, noise
        self.segments, spans = noise.segments, noise.spans
        self.is_prefix, self.is_fim = (
            of_denoiser([each.kind == kind for each in config.denoisers], objective) == 1 for kind in ("prefix", "fim")
        )
        self.mode_length = of_denoiser([len(config.mode_ids(each)) for each in config.denoisers], objective)
        if config.has_kind("fim"):  # to put the suffix first, move the prefix into the middle
            prefix = spans.start - spans.by_segment.spread(self.segments.start)
            moved = prefix * (spans.by_segment.live * spans.by_segment.spread(noise.suffix_first.astype(jnp.int32)))
            spans = dataclasses.replace(spans, start=spans.start - moved, length=spans.length + moved)
        if config.has_kind("prefix") and not config.encoder_decoder:  # the text stays in one piece
            kept = ~self.is_prefix
            spans = dataclasses.replace(spans, length=spans.length * kept, counts=spans.counts * kept)
        self.spans, self.infilled = spans, self.is_fim & (spans.counts > 0)
        self.a_lengths = materialize(spans.part_a_lengths(self.segments))
        self.b_lengths = materialize(self.segments.length - self.a_lengths + 2 * spans.counts)

    def batch(self) -> Batch | Seq2SeqBatch:
        """Build the row."""
        return self._encoder_decoder() if self.config.encoder_decoder else self._decoder_only()

    def _decoder(self, tokens: Array, targets: Array, mask: Mask, stop: Array, first_scored: Array | int) -> Batch:
        """Pad the decoder's ids from `stop` on, and score its targets from `first_scored` on."""
        config, row, length, spans = self.config, self.row, self.length, self.noise.spans
        index = iota(config.decoder_width)
        real = index < stop
        scored, count = real & (index >= first_scored), jnp.maximum(stop - first_scored, 0)
        if row.loss_mask is not None:
            scored &= targets >= 0
            count = total(scored)
        return Batch(
            tokens=self._padded(tokens, real),
            targets=self._padded(targets, real),
            weights=row_weights(scored, count, length, is_mixed(config)),
            positions=index * real,
            mask=mask,
            lengths=stop,
            status=flags((self.noise.fewer, Status.FEWER_SPANS)) | row_status(row, length, count),
            objective=self.objective,
            config=config,
            extras={"input_lengths": length, "span_starts": spans.start, "span_lengths": spans.length},
        )

    @property
    def fits(self) -> Array:
        """Whether a row of sentinel spans fits the config's widths. The sampler's always do."""
        config, source, target = self.config, self.mode_length + self.a_lengths[0], self.b_lengths[0]
        if config.encoder_decoder:
            return (source < config.seq_length) & (target < config.decoder_width)
        return source + target <= config.seq_length

    def _padded(self, text: Array, real: Array) -> Array:
        return jnp.where(real, text & ~FLAG, self.config.pad_id)

    def _arrange(self, places: Places, padding_ids: list[int]) -> Array:
        """Lay out the pieces and put in the markers.

        Markers that stand outside both parts are pieces of padding. For each of `padding_ids`, `places.padding`
        has one entry for each segment.
        """
        config, tokens, segments, spans = self.config, self.row.tokens, self.segments, self.spans
        if self.row.loss_mask is not None:
            tokens = materialize(tokens | ~self.row.loss_mask * FLAG)
        if config.has_kind("fim"):  # an empty middle at the row's start needs a token before it
            tokens, segments = jnp.pad(tokens, (1, 0)), Segments(segments.start + 1, segments.length)
            spans = dataclasses.replace(spans, start=spans.start + 1)
        number, which_id = iota(len(spans.start)), iota(len(places.padding) + 1) // len(segments.start)
        numbers = PieceColumn(max(len(number), 2), 0, number, number, which_id)
        arranged = arrange(tokens, segments, spans, places, numbers)
        number, in_block = arranged.columns[0], arranged.kind == BLOCK

        marker = _sentinels(config.sentinel_ids, number) if config.has_kind("spans") else jnp.zeros_like(number)
        if config.has_kind("fim"):
            fim = jnp.where(in_block, np.int32(config.fim_middle_id), np.int32(config.fim_suffix_id))
            marker = jnp.where(self.is_fim, fim, marker)
        for which, id_ in enumerate(padding_ids):
            marker = jnp.where((arranged.kind == PADDING) & (number == which), id_, marker)
        text = jnp.where(in_block, arranged.token_before, arranged.token)
        text = jnp.where(arranged.first & (arranged.kind != OPENING), marker, text)

        modes, index = [config.mode_ids(each) for each in config.denoisers], iota(len(text))
        for place in range(max(map(len, modes))):
            mode = of_denoiser([ids[place] if place < len(ids) else 0 for ids in modes], self.objective)
            text = jnp.where((index == place) & (place < self.mode_length), mode, text)
        return materialize(text)

    def _encoder_decoder(self) -> Seq2SeqBatch:
        """Lay both parts out in one long row, and cut it in two."""
        config, split, width = self.config, self.config.seq_length, self.config.decoder_width
        part_a, apart = self.mode_length + self.infilled, 1 - self.is_prefix.astype(jnp.int32)
        source = materialize((part_a[0] + self.a_lengths[0] + apart) * (self.length > 0))
        target = materialize((self.b_lengths[0] + apart) * (self.length > 0))
        opening = [config.fim_prefix_id] * config.has_kind("fim")
        padding = jnp.where(self.infilled, self.mode_length, _ABSENT)[: len(opening)]
        text = self._arrange(Places(part_a, split + apart[None], padding, split + width + 1), opening)
        key, query = iota(split), iota(width)
        tokens = jnp.where(query == 0, config.decoder_start_id, text[split:-1])
        targets = jnp.where(query == target - 1, config.eos_id, text[split + 1 :])
        cross_mask = Mask(jnp.zeros(width, jnp.int32), jnp.where(query < target, source, 1), split)
        return Seq2SeqBatch(
            **vars(self._decoder(tokens, targets, Mask.of_row(width, target), target, first_scored=0)),
            encoder_tokens=self._padded(jnp.where(key == source - 1, config.eos_id, text[:split]), key < source),
            encoder_positions=key * (key < source),
            encoder_mask=Mask.of_row(split, source, 0, source),
            encoder_lengths=source,
            cross_mask=cross_mask.with_form("two-way"),
        )

    def _decoder_only(self) -> Batch:
        """Lay out each segment's two parts and its eos end to end. The last id is only a target."""
        config, width = self.config, self.config.seq_length
        closed = self.infilled | ~self.is_fim & (self.segments.length > 0)
        sizes = self.a_lengths + self.b_lengths + closed + self.infilled
        stops = self.mode_length + running_sum(sizes)
        part_a = stops - sizes + self.infilled
        ids, padding = [config.eos_id], [jnp.where(closed, stops - 1, _ABSENT)]
        if config.has_kind("fim"):
            ids, padding = [*ids, config.fim_prefix_id], [*padding, jnp.where(self.infilled, part_a - 1, _ABSENT)]
        text = self._arrange(Places(part_a, part_a + self.a_lengths, jnp.concatenate(padding), width + 1), ids)
        length = materialize((stops[-1] - 1) * (self.length > 0))
        context = jnp.where(self.is_prefix, self.noise.spans.start[0], self.a_lengths[0]) * ~self.is_fim
        context = materialize(self.mode_length + context)
        only_fim = all(each.kind == "fim" for each in config.denoisers)
        mask = Mask.of_row(width, length, 0, 0 if only_fim else context * ~self.is_fim)
        return self._decoder(text[:-1], text[1:], mask, length, first_scored=jnp.maximum(context - 1, 0))
