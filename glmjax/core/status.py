"""What went wrong with a row. Compiled code cannot raise, so it reports these flags as data."""

import enum


class Status(enum.IntFlag):
    """The bits of `batch.status`. Test them with `batch.has(Status.CUT)`.

    >>> Status(5).name
    'CUT|NO_LOSS'
    """

    OK = 0
    CUT = 1
    """Text was cut to fit the configured lengths."""
    FEWER_SPANS = 2
    """The row has fewer blanks than were drawn, because they fit no document or not the width."""
    NO_LOSS = 4
    """Every weight of the row is 0: there is nothing to learn from it."""
    BAD_LENGTH = 8
    """A traced length lay outside the row and was clipped."""
    FILLER = 16
    """The row holds no example. It only keeps the batch's shape fixed, and weighs nothing."""
    SPLIT_GROUP = 32
    """A traced row index shows that the row is not in a whole, aligned group. It weighs nothing."""
    BAD_ID = 64
    """A traced id is negative or not below the config's `vocab_size`, so the model has no embedding for it."""
    BAD_RATIO = 128
    """A traced ratio is NaN, out of range or too large for the config's tables. The row weighs nothing."""
