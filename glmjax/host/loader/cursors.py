"""How far a source has been read, and where it goes on when its rows are cut anew."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glmjax.host.loader.ids import CheckedReader
from glmjax.host.loader.order import Order, SampledOrder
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


def continued(earlier: OpenSource, later: OpenSource, read_from: ReadFrom | None) -> OpenSource:
    """Return `later`, which cuts the same data otherwise, at the place where `earlier` stopped.

    Packed rows, and text in its stored order, go on with exactly what is unread. A shuffle leaves of joined text only
    scattered pieces, too short for longer rows, so it goes on at the same fraction of the epoch.
    """
    order = earlier.order
    if order.kind == "random" or isinstance(order, SampledOrder):  # a position only seeds its row
        return later._replace(start=earlier.start)
    present, size = earlier.rest or earlier, later.order.longest_shard
    done = present.start % present.order.size
    packed = isinstance(_plain(later.reader), PackedRows | PackedDocuments)
    in_order = order.kind == "sequential" and order.shards == 1
    if not (earlier.rest or done) or not (packed or (in_order and read_from)):
        return later._replace(start=-(-earlier.start * size // order.longest_shard))
    left = present.order.size - done
    next_epoch = (earlier.start + left) // order.size * size
    positions = np.arange(present.start, present.start + (left if packed else 1))
    unread = dataclasses.replace(present.order, epochs=None).numbers(positions, np.zeros_like(positions))
    rest = _repacked(later.reader, present.reader, unread) if packed else _text_from(present.reader, unread, read_from)
    if rest is None or not rest.size:
        return later._replace(start=next_epoch)
    if isinstance(later.reader, CheckedReader):
        rest = CheckedReader(rest, later.reader.bound)
    once = dataclasses.replace(later.order, size=rest.size, stream=present.order.stream.fork("rest"), epochs=None)
    return later._replace(start=next_epoch - rest.size, rest=later._replace(reader=rest, order=once))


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
