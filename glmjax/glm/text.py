"""The structure of an input row: its crops, documents and sentences."""

import dataclasses
import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.draws import below
from glmjax.core.rows import Rows
from glmjax.device.bitset import BitSet, is_among
from glmjax.device.blanks import Segments
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.status import text_length
from glmjax.device.tables import following, iota, previous, running_sum, take
from glmjax.glm.config import Config


class Intervals(NamedTuple):
    """A table of a row's documents or sentences, by segment and from left to right.

    Each is the text between two marks, which are the tokens that end a document or a sentence.

    Attributes:
        start: The token after the previous mark, or the segment's first.
        stop: The mark that closes the interval or, if no mark does, the segment's end.
        open: Whether no mark closes it.
        has_enc: Whether the token at `start` is an ENC.
        found: [C], how many intervals each segment has, of which the table may hold only some.
    """

    by_segment: Partition
    start: Array
    stop: Array
    open: Array
    has_enc: Array
    found: Array

    def head(self, size: int) -> "Intervals":
        """Keep the first `size` entries."""
        if size >= self.by_segment.size:
            return self
        columns = (self.start[:size], self.stop[:size], self.open[:size], self.has_enc[:size])
        return Intervals(Partition(self.by_segment.counts, size), *columns, self.found)


class Thinning(NamedTuple):
    """Of more than `most` intervals, keep `most` at even steps from a random one, so that each has the same chance."""

    most: Array | int
    bits: Array


@dataclasses.dataclass(frozen=True, eq=False)
class InputRow:
    """One input row, with its boundaries found once."""

    config: Config
    tokens: Array
    length: Array

    @classmethod
    def of(cls, config: Config, row: Rows) -> "InputRow":
        """Check a row's shape, and clip its length to it."""
        return cls(config, row.tokens, text_length(row, config.seq_length, "seq_length"))

    def where(self, member: Array) -> BitSet:
        """Return the positions within the row's length at which `member` is true."""
        return BitSet.where(member).below(self.length)

    @functools.cached_property
    def document_ends(self) -> BitSet:
        """The positions of eos."""
        return self.where(self.tokens == self.config.ids.eos)

    @functools.cached_property
    def document_starts(self) -> BitSet:
        """The positions after eos."""
        return self.document_ends.succeeding()

    @functools.cached_property
    def sentence_ends(self) -> BitSet:
        """The positions of terminators and of eos."""
        assert self.config.sentence_ends
        return self.where(is_among(self.tokens, self.config.sentence_ends)) | self.document_ends

    def crops(self, target: Array, draws: Array) -> Segments:
        """Cut crops of about `target` tokens at sentence ends, from starts at or before `draws`.

        Each segment begins one token early; the layout shows that token as ENC.
        """
        start = jnp.maximum((self.sentence_ends - self.document_ends.preceding()).last(draws), 0)
        size = self.sentence_ends.last(start + target) - start
        size = jnp.where(size < target // 2, target, size)
        takes_all = target >= self.length - 1
        wanted = iota(len(draws)) < (self.config.seq_length - 1) // target
        return Segments(jnp.where(takes_all, 0, start), wanted * jnp.where(takes_all, self.length, size + 1))

    def consecutive_crops(self, shortened: Array, target: Array) -> Segments:
        """Cut a row that is `shortened` into crops of `target` tokens or more, which hold each of its tokens once.

        A crop that does not open a document begins with the last token of the one before, which is shown as ENC.
        """
        config, number = self.config, iota(self.config.room.crops)
        count = jnp.where(shortened, jnp.maximum((self.length - 1) // target, 1), 1)
        if config.isolates:  # each cut may add a segment to the documents
            count = jnp.clip(config.room.segments - self.document_ends.rank(jnp.maximum(self.length - 1, 0)), 1, count)
        even = materialize(jnp.minimum(number, count - 1) * (self.length // count))
        near = (self.sentence_ends - self.document_ends.preceding()).last(even)
        last = materialize(jnp.where((near >= 0) & (even - near < target // 2), near, even))
        start = last + (take(self.tokens, last) == config.ids.eos)
        stop = jnp.where(number + 1 < count, following(last) + 1, self.length)
        start, stop = (materialize(jnp.where(number < count, edge, self.length)) for edge in (start, stop))
        return Segments(start, stop - start)

    def starts_with_enc(self, positions: Array, forced: Array) -> Array:
        """Say which positions hold an ENC, or are `forced` to because they open a crop."""
        return forced | (take(self.tokens, positions) == self.config.ids.ENC)

    def intervals(
        self, marks: BitSet, segments: Segments, opens_crop: Array, size: int, thinning: Thinning | None = None
    ) -> Intervals:
        """Cut each segment at `marks`, into a table of `size`. Its spare entries are open and empty.

        Without `thinning`, the intervals that do not fit the table are the last.
        """
        # A mark closes an interval, and opens another unless it is the segment's last token.
        first = segments.start + opens_crop
        bounds = jnp.stack([first, jnp.maximum(segments.stop - 1, first), segments.stop])
        marks_before, before_last, before_stop = marks.rank(bounds.ravel()).reshape(bounds.shape)
        found = materialize((segments.length > 0) * (before_last - marks_before + 1))
        ends, counts, number = running_sum(found), found, iota(size)
        if thinning is not None:
            point = 30 - self.config.room.input.bit_length()  # steps have so many binary places
            step = materialize(
                jnp.maximum((ends[-1] << point) // thinning.most + (ends[-1] > thinning.most), 1 << point)
            )
            phase = below(thinning.bits, step) * (step > 1 << point)
            reached = materialize(((ends << point) - phase + step - 1) // step)
            counts, number = reached - previous(reached), jnp.minimum(number, reached[-1]) * step + phase >> point
        by_segment = Partition(counts, size)
        mark = materialize(number + by_segment.spread(marks_before - previous(ends)))  # numbered in the input row
        is_open = ~by_segment.live | (mark == by_segment.spread(before_stop))
        stop = materialize(
            jnp.where(is_open, by_segment.spread(segments.stop), marks.select(mark, len(self.tokens) + 1))
        )
        is_first = mark == by_segment.spread(marks_before)
        start = jnp.where(is_first, by_segment.spread(segments.start), marks.last(jnp.maximum(stop - 1, 0)) + 1)
        start = materialize(jnp.where(by_segment.live, start, stop))
        has_enc = self.starts_with_enc(start, is_first & (by_segment.spread(opens_crop * np.int32(1)) > 0))
        return Intervals(by_segment, start, stop, is_open, has_enc, found)

    def documents(self, segments: Segments, opens_crop: Array) -> tuple[Segments, Array]:
        """Make each document, with its eos, a segment of its own. Also return which of them open a crop."""
        found = self.intervals(self.document_ends, segments, opens_crop, self.config.room.segments)
        length = materialize(found.stop + ~found.open - found.start)
        opens_crop = found.by_segment.spread(opens_crop) & (found.by_segment.offset == 0)
        return Segments(found.start * (length > 0), length), opens_crop
