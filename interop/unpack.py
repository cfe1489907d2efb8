"""Gives each segment of a packed batch a row of its own, for trainers that cannot express packing."""

import dataclasses

from glmjax.core.batch import AnyBatch, BaseBatch, BatchType, Seq2SeqBatch
from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.interop.answers import has_answers
from glmjax.interop.arrays import arange, array_module, fill_outside, find_marks, last_of, take_windows
from glmjax.interop.convention import Trainer, settings_of


def has_segments(batch: BaseBatch) -> bool:
    """Say whether any row's last token is cut off from its first."""
    return bool(array_module(batch.lengths).count_nonzero(last_of(batch.mask.start, batch.lengths)))


def is_joined(batch: AnyBatch) -> bool:
    """Say whether a batch is packed, even if this one has an example a row, or has segments of another kind."""
    return batch.packed or has_segments(batch)


def may_be_joined(batch: AnyBatch) -> bool:
    """Say whether a batch is joined, or its config isolates documents, even if no row of this batch has two."""
    return settings_of(batch).attention_reset_id is not None or is_joined(batch)


def one_per_row(trainer: Trainer, batch: BatchType, remedy: str, trim: bool = False, min_width: int = 0) -> BatchType:
    """Unpack a batch if the user asked for that. Otherwise refuse it, with `remedy` as the first choice."""
    if not trainer.unpack:
        trainer.refuse(
            "several examples or documents in a row",
            f"{remedy}, or set unpack=True (--unpack) to give each its own row, so that the number of rows varies",
        )
    return unpack(batch, trim, min_width)


def one_segment_a_row(trainer: Trainer, batch: BatchType) -> BatchType:
    """Unpack examples only on request. GLM's shortened rows are rows of their own in the original too."""
    if batch.packed:
        return one_per_row(trainer, batch, "leave pack out", trainer.trim)
    return unpack(batch, trainer.trim) if has_segments(batch) else batch


class _SegmentRows:
    """Moves the tokens from `first[n]` to `stop[n]` of row `rows[n]` to the left of a new row n."""

    def __init__(self, rows: AnyArray, first: AnyArray, stop: AnyArray, width: int) -> None:
        xp, self.rows = array_module(rows), rows
        self.first, self.lengths = (xp.asarray(each, dtype=xp.int32) for each in (first, stop - first))
        self.width = max(width, int(self.lengths.max()), 1)
        self.index = arange(self.width, self.first)
        self.real = self.index < self.lengths[:, None]

    def cut(self, array: AnyArray, padding: int = 0) -> AnyArray:
        return take_windows(array, self.rows, self.first, self.real, padding)

    def mask(self, mask: Mask) -> Mask:
        start = self.index * ~self.real
        stop = fill_outside(self.cut(mask.stop) - self.first[:, None], self.real, self.index + 1)
        prompt = None if mask.prompt is None else self.cut(mask.prompt, False)
        return dataclasses.replace(mask, start=start, stop=stop, keys=self.width, prompt=prompt)


def unpack(batch: BatchType, trim: bool = False, min_width: int = 0) -> BatchType:
    """Return a batch with one segment a row. With `trim` it is only as wide as needed. A filler row stays one row.

    A packed batch's extras have an entry for each example. Other extras are repeated for each segment of their row.
    Groups of answers lose theirs.
    """
    xp, start, pad = array_module(batch.tokens), batch.mask.start, settings_of(batch).pad_id or 0
    index = arange(start.shape[1], start)
    opens = (start == index) & (index < batch.lengths.clip(1, None)[:, None])
    rows, first, number = find_marks(opens)
    last = xp.concat([rows[1:] != rows[:-1], rows[:1] >= 0])
    stop = xp.where(last, batch.lengths[rows], xp.roll(first, -1))
    new = _SegmentRows(rows, first, stop, min_width if trim else len(index))
    extras = {} if has_answers(batch) else batch.extras
    fields = {
        "tokens": new.cut(batch.tokens, pad),
        "targets": new.cut(batch.targets, pad),
        "weights": new.cut(batch.weights),
        "positions": new.cut(batch.positions),
        "mask": new.mask(batch.mask),
        "lengths": new.lengths,
        "status": batch.status[rows],
        "objective": batch.objective[rows],
        "source": None if batch.source is None else batch.source[rows],
        "extras": {name: extra[rows, number] if batch.packed else extra[rows] for name, extra in extras.items()},
        "packed": False,
    }
    if isinstance(batch, Seq2SeqBatch):
        keys = batch.cross_mask.start[rows, first], batch.cross_mask.stop[rows, first] * (new.lengths > 0)
        encoder = _SegmentRows(rows, *keys, 0 if trim else batch.encoder_tokens.shape[1])
        seen = xp.where(new.real, encoder.lengths[:, None], 1)
        fields |= {
            "encoder_tokens": encoder.cut(batch.encoder_tokens, pad),
            "encoder_positions": encoder.cut(batch.encoder_positions),
            "encoder_mask": encoder.mask(batch.encoder_mask),
            "encoder_lengths": encoder.lengths,
            "cross_mask": Mask(seen * 0, seen, encoder.width),
        }
    return dataclasses.replace(batch, **fields)
