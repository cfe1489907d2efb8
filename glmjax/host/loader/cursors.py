"""How far a source has been read, and where it goes on when its rows are cut anew."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glmjax.host.loader.ids import CheckedReader
from glmjax.host.loader.joined import JoinedRows
from glmjax.host.loader.order import Order, PartsOrder, SampledOrder
from glmjax.host.loader.packed import PackedDocuments, PackedRows
from glmjax.host.loader.readers import Reader


class OpenSource(NamedTuple):
    """A source with its reader and order, and a place in that order.

    Attributes:
        number: Its index in the mixture.
        start: The position in the order of the first row that is asked for.
        rest: Reads first, in rows of this reader's length, what another length left of the epoch. Its order ends
            at the position where an epoch of this one begins.
    """

    name: str | None
    number: int
    reader: Reader
    order: Order
    start: int = 0
    rest: "OpenSource | None" = None

    def moved(self, rows: int) -> "OpenSource":
        """Return the source so many rows further on."""
        rest = self.rest and self.rest.moved(rows)
        return self._replace(start=self.start + rows, rest=rest if rest and rest.start < rest.order.size else None)


ReadFrom = Callable[[int, int], Reader]
"""Opens a corpus's text from a document, and a token in it, to its end."""


def continued(earlier: OpenSource, later: OpenSource, read_from: ReadFrom | None) -> tuple[OpenSource, float]:
    """Return `later`, which cuts the same data otherwise, at the place where `earlier` stopped.

    It goes on with exactly what is unread, if that can fill its rows. A shuffle leaves only scattered pieces of joined
    text, so rows that are longer, or do not divide them, go on at the same fraction of the epoch. The second result is
    the share of their text that the epoch has had already.
    """
    order = earlier.order
    if order.kind == "random" or isinstance(order, SampledOrder):  # a position only seeds its row
        return later._replace(start=earlier.start), 0
    present, size = earlier.rest or earlier, later.order.longest_shard
    left = present.order.size - present.start % present.order.size
    if not earlier.start % order.longest_shard and not earlier.rest:
        return later._replace(start=earlier.start // order.longest_shard * size), 0
    if isinstance(_plain(later.reader), PackedRows | PackedDocuments):
        rest = _once(later, present, _repacked(later.reader, present.reader, _next_rows(present, left)))
    elif order.kind == "sequential" and order.shards == 1 and read_from:
        rest = _once(later, present, _text_from(present.reader, _next_rows(present, 1), read_from))
    elif (parts := _parts(earlier, later)) > 1:
        rest = later._replace(order=PartsOrder.of(present.order, present.start, parts, size))
    elif parts:
        return later._replace(start=earlier.start, rest=earlier.rest and earlier.rest._replace(reader=later.reader)), 0
    else:
        scattered = order.kind != "sequential" and size != order.longest_shard
        read = earlier.start % order.longest_shard / order.longest_shard
        return later._replace(start=-(-earlier.start * size // order.longest_shard)), read * scattered
    next_epoch = (earlier.start + left) // order.size * size
    return later._replace(start=next_epoch - (rest.order.size if rest else 0), rest=rest), 0


def _next_rows(source: OpenSource, count: int) -> np.ndarray:
    positions = np.arange(source.start, source.start + count)
    return dataclasses.replace(source.order, epochs=None).numbers(positions, np.zeros_like(positions))


def _once(later: OpenSource, earlier: OpenSource, reader: Reader | None) -> OpenSource | None:
    """Return a source that reads each of a reader's rows once, if there are any."""
    if reader is None or not reader.size:
        return None
    if isinstance(later.reader, CheckedReader):
        reader = CheckedReader(reader, later.reader.bound)
    order = dataclasses.replace(later.order, size=reader.size, stream=earlier.order.stream.fork("rest"), epochs=None)
    return later._replace(reader=reader, order=order)


def _parts(earlier: OpenSource, later: OpenSource) -> int:
    """Return how many later rows make up an earlier one, or 0 if the cuts do not line up."""
    old, new = _plain(earlier.reader), _plain(later.reader)
    if type(old) is not JoinedRows or type(new) is not JoinedRows or earlier.order.shards > 1:
        return 0
    alike = (old.text.gap, old.width - old.stride) == (new.text.gap, new.width - new.stride)
    return old.stride // new.stride if alike and not old.stride % new.stride else 0


def _plain(reader: Reader) -> Reader:
    return reader.reader if isinstance(reader, CheckedReader) else reader


def _repacked(later: Reader, earlier: Reader, unread: np.ndarray) -> Reader:
    later, earlier = _plain(later), _plain(earlier)
    if isinstance(later, PackedRows) and isinstance(earlier, PackedRows):
        return later.only(earlier.contents(unread))
    assert isinstance(later, PackedDocuments) and isinstance(earlier, PackedDocuments)
    return later.only(earlier.contents(unread))


def _text_from(earlier: Reader, first_row: np.ndarray, read_from: ReadFrom | None) -> Reader | None:
    """Return the reader of the text from a row's first token on, or None if the row is empty."""
    [origins] = earlier.origins(earlier.plan(first_row))
    return read_from(origins[0].document, origins[0].start or 0) if origins and read_from else None
