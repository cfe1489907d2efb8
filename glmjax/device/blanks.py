"""Taking spans out of a row: the layout that GLM and the denoisers share.

Part A is the text with each span collapsed to one token, its blank. Part B gives each span a block of its own.
A recipe says where the two parts go, and which markers fill the blanks and open the blocks. The docstring of
`glmjax.glm.layout` works one row through these tables.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.device.bitset import BitSet
from glmjax.device.fusion import materialize
from glmjax.device.partition import Partition
from glmjax.device.pieces import Pieces
from glmjax.device.tables import iota, offsets, take

ORDER_BITS = 15
"""The size of the random keys that shuffle a table. Ties, one pair in 32,768, keep their order."""
PADDING, OPENING, AFTER_BLANK, BLOCK = range(4)
"""The kinds of piece. Part A is an opening, then a piece for each span: its blank and the text after it."""
FLAG = np.int32(-(2**31))
"""Ids are not negative, so the sign bit can carry a flag of each token through the row's one gather."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Segments:
    """The ranges [start, start + length) of an input row that become separate examples. Both arrays are [C]."""

    start: Array
    length: Array

    @classmethod
    def whole(cls, length: Array) -> "Segments":
        """Return a row of `length` tokens as its only segment."""
        return cls(jnp.zeros(1, jnp.int32), length[None])

    @property
    def stop(self) -> Array:
        """One past each segment's last token."""
        return self.start + self.length

    @property
    def packed_start(self) -> Array:
        """Where each segment begins when all are laid end to end."""
        return materialize(offsets(self.length))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Spans:
    """A table of spans [start, start + length) of an input row, by segment and from left to right.

    Attributes:
        start, length: [K]. Spare entries come last and have length 0.
        counts: [C], how many spans each segment has.
        order: [K] keys of `ORDER_BITS` that sort Part B, or None for left to right.
    """

    start: Array
    length: Array
    counts: Array
    order: Array | None = None

    @classmethod
    def one_each(cls, counts: Array, start: Array, length: Array, size: int) -> "Spans":
        """Make a table of `size` from one span for each segment. Those whose count is 0, not 1, are left out."""
        kept = Partition(counts, size)
        return cls(kept.live * kept.spread(start), kept.live * kept.spread(length), counts)

    @functools.cached_property
    def by_segment(self) -> Partition:
        """Which entries of the table belong to which segment."""
        return Partition(self.counts, len(self.start))

    def ahead_in_part_b(self, values: Array) -> Array:
        """For each span, sum the `values` of those that come before it in its segment's Part B."""
        return self.by_segment.sum_ahead(values, self.order, 2**ORDER_BITS)

    def part_a_lengths(self, segments: Segments) -> Array:
        """Return the length of each segment once its spans are collapsed."""
        return segments.length - self.by_segment.sums(self.length) + self.counts

    def blank_positions(self, segments: Segments) -> Array:
        """Return the index of each span's blank in its segment's Part A."""
        collapsed = self.by_segment.sum_ahead(jnp.maximum(self.length - 1, 0))
        return materialize(self.start - self.by_segment.spread(segments.start) - collapsed)


class Places(NamedTuple):
    """Where the parts go in an output row of `width` tokens.

    Attributes:
        part_a, part_b: [C], where each segment's parts begin. A part may be cut short by what follows it.
        padding: Where each piece of padding begins. Entries past `width` are ignored.
    """

    part_a: Array
    part_b: Array
    padding: Array
    width: int


class PieceColumn(NamedTuple):
    """A value in [0, bound) for each piece, given by kind of piece. Every token gets the value of its piece."""

    bound: int
    opening: Array | int = 0
    after_blank: Array | int = 0
    block: Array | int = 0
    padding: Array | int = 0


class Arrangement(NamedTuple):
    """What each output token is, before the recipe puts in its markers.

    Attributes:
        kind, offset: The kind of the token's piece, and its place in that piece.
        last: Whether the token closes its piece.
        source: The input index. In a block it starts at the span's first token, so it is what the
            token predicts. At a blank, and past a span's end, it is of no use.
        token, token_before: The input token at `source`, and that of the output token to the left.
        columns: The recipe's own columns, in the order given.
    """

    kind: Array
    offset: Array
    last: Array
    source: Array
    token: Array
    token_before: Array
    columns: list[Array]

    @property
    def first(self) -> Array:
        """Which tokens open their piece."""
        return self.offset == 0


def _spread_columns(starts: list[Array], width: int, columns: list[PieceColumn]) -> tuple[Pieces, list[Array]]:
    """Hand columns to the tokens, packed so that one look-up carries several. Also return the pieces."""
    words: list[list[Array]] = []
    fields, used = [], list[int]()
    for bound, *entries in columns:
        bits = max(bound - 1, 1).bit_length()
        word = next((word for word, taken in enumerate(used) if taken + bits <= 32), len(words))
        if word == len(words):
            words.append([jnp.zeros(len(kind), jnp.uint32) for kind in starts])
            used.append(0)
        for kind, entry in enumerate(entries):
            words[word][kind] |= (jnp.asarray(entry).astype(jnp.uint32) & (2**bits - 1)) << used[word]
        fields.append((word, used[word], bits))
        used[word] += bits

    def joined(kinds: list[Array]) -> Array:
        return materialize(jnp.concatenate([materialize(kind) for kind in kinds]))

    pieces = Pieces(joined(starts), width)
    spread = [pieces.spread(joined(word)) for word in words]
    return pieces, [(spread[word] >> shift & (2**bits - 1)).astype(jnp.int32) for word, shift, bits in fields]


def arrange(tokens: Array, segments: Segments, spans: Spans, places: Places, *columns: PieceColumn) -> Arrangement:
    """Lay out both parts of the input `tokens` at `places`. A block has one token more than its span."""
    part_a, part_b, padding, width = places
    by_segment, blanks = spans.by_segment, spans.blank_positions(segments)
    opens_with_blank = (spans.counts > 0) & (take(blanks, by_segment.starts) == 0)
    block_ahead = spans.ahead_in_part_b(jnp.where(by_segment.live, spans.length + 1, 0))
    # A margin on both sides lets a token read its neighbours through plain slices.
    outer = (width + 33) // 32 * 32
    starts = [
        jnp.where((segments.length > 0) & ~opens_with_blank, part_a + 1, outer),
        jnp.where(by_segment.live, by_segment.spread(part_a) + blanks + 1, outer),
        jnp.where(by_segment.live, by_segment.spread(part_b) + block_ahead + 1, outer),
        jnp.pad(padding + 1, (0, 1)),
    ]
    kinds = PieceColumn(4, OPENING, AFTER_BLANK, BLOCK)
    sources = PieceColumn(len(tokens), segments.start, spans.start + spans.length - 1, spans.start)
    shared = [kinds, PieceColumn(outer, *starts), sources]
    pieces, (kind, start, source, *own) = _spread_columns(starts, outer, [*shared, *columns])
    offset = iota(outer) - start
    token, row = take(tokens, source + offset), slice(1, width + 1)
    last, own = pieces.first[2 : width + 2], [column[row] for column in own]
    return Arrangement(kind[row], offset[row], last, (source + offset)[row], token[row], token[:width], own)


def packed_bounds(segments: Segments, spans: Spans, size: int) -> tuple[BitSet, BitSet]:
    """Return the spans' starts and stops in the segments laid end to end, which take at most `size` tokens."""
    start = spans.start + spans.by_segment.spread(segments.packed_start - segments.start)
    start = jnp.where(spans.by_segment.live, start, size + 1)
    return BitSet.of(start, size + 1), BitSet.of(start + spans.length, size + 1)


def covered(segments: Segments, spans: Spans, size: int) -> Array:
    """Say which tokens of the segments, laid end to end, lie in a span."""
    starts, stops = packed_bounds(segments, spans, size)
    return starts.running_count(size) > stops.running_count(size)
