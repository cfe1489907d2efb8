"""What transformers' decoders need: labels that the model shifts, and prompts padded on the left."""

import dataclasses

from glmjax.core.batch import AnyBatch, BatchType
from glmjax.core.draws import AnyArray
from glmjax.core.mask import Mask
from glmjax.interop.arrays import arange, array_module, take_windows
from glmjax.interop.convention import Trainer, settings_of


def fit_for_labels(batch: BatchType, width: int) -> BatchType:
    """Cut a batch to `width`, or to one more if a target is scored in the last column.

    A model that shifts its labels never scores its last logits. The extra column is padding with a label.
    """
    xp, mask = array_module(batch.tokens), batch.mask
    width += bool(batch.weights[:, width - 1].any())
    if width == batch.tokens.shape[1]:
        return batch

    def fit(array: AnyArray, padding: int = 0) -> AnyArray:
        if width <= array.shape[-1]:
            return array[..., :width]
        return xp.concat([array, xp.full_like(array[..., :1], padding)], axis=-1)

    return dataclasses.replace(
        batch,
        tokens=fit(batch.tokens, settings_of(batch).pad_id or 0),
        mask=Mask(fit(mask.start, width - 1), fit(mask.stop, width), width),
        targets=fit(batch.targets),
        weights=fit(batch.weights),
        positions=fit(batch.positions),
    )


def unshifted_labels(trainer: Trainer, batch: AnyBatch, scored: AnyArray) -> AnyArray:
    """Put each label one to the right of the logits that predict it. The last column must not be scored."""
    labels = trainer.labels(batch.targets, scored)
    return array_module(labels).concat([labels[:, -1:], labels[:, :-1]], axis=1)


class LeftPadded:
    """Moves each row's padding to its left, so that generation can go on from the last column."""

    def __init__(self, trainer: Trainer, batch: AnyBatch) -> None:
        width = trainer.width(batch.lengths, batch.tokens)
        self.padding = width - batch.lengths[:, None]
        self.real = arange(width, batch.lengths) >= self.padding

    def move(self, array: AnyArray, padding: int = 0) -> AnyArray:
        """Return [B, W] or [B, 2, W] with its rows moved."""
        return take_windows(array, arange(len(array), self.padding), -self.padding[:, 0], self.real, padding)

    def mask(self, mask: Mask) -> Mask:
        """Return an unpacked mask in which padding neither sees nor is seen."""
        return Mask(self.padding * self.real, self.move(mask.stop + self.padding), self.real.shape[1])
