"""A source for MindSpore's `GeneratorDataset`. It needs no MindSpore itself."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np

from glmjax.host.loader import Loader
from glmjax.host.loader.steps import start_of
from glmjax.host.runs import check_loader, on_pass
from glmjax.interop.backend import collate_at
from glmjax.interop.convention import Trainer
from glmjax.interop.export import to_numpy
from glmjax.interop.trainers import find_trainer


def check_plain_dtypes(trainer: str | Trainer, options: Mapping[str, object]) -> None:
    """Refuse a trainer whose masks have a dtype that NumPy alone does not know."""
    if find_trainer(trainer, options).mask_dtype == "bfloat16":
        raise ValueError("MindSpore and .npz files cannot take NumPy's bfloat16; use mask_dtype='float32' and cast it")


class AscendSource:
    """Yields a tuple of NumPy arrays for each micro-batch of a loader, in the order of `column_names`.

    Use it as `GeneratorDataset(source, source.column_names)`. It cannot be indexed, so MindSpore cannot
    shuffle it. The batches are this rank's: do not batch or shard them again. Each pass gives the next
    epochs or steps: see the loader's `pass_number`. A pass that is left before its last batch starts again.

    Args:
        start_step: The first step, such as `loader.resume(state)`. MindSpore needs passes of one length, so all are
            as short as the first, and in training each goes on where the one before ended.
        start_index: With accumulation, the first micro-batch instead, such as `loader.resume_index(state)`.
        options: Fields of `Trainer` to override.

    >>> import glmjax
    >>> corpus = glmjax.Corpus.from_lists([[11, 12, 13], [21, 22, 23, 24]])
    >>> loader = glmjax.Loader(corpus, glmjax.causal.Config(eod_id=9, seq_length=4), batch_size=1, order="sequential")
    >>> source = AscendSource(loader, "pangu")
    >>> source.column_names, next(iter(source))[0].tolist()
    (['input_ids', 'position_id', 'attention_mask'], [[11, 12, 13, 9, 21]])
    """

    def __init__(
        self,
        loader: Loader,
        trainer: str | Trainer,
        *,
        start_step: int = 0,
        start_index: int | None = None,
        **options: object,
    ) -> None:
        check_plain_dtypes(trainer, options)
        if check_loader(loader).endless:
            raise ValueError("MindSpore needs a data set's size, but this loader has no end; give it steps= or epochs=")
        self.loader, self.trainer = loader, find_trainer(trainer, options)
        self.indices = range(start_of(loader.accumulation, start_step, start_index, len(loader)), len(loader))
        self._taken = 0

    @functools.cached_property
    def column_names(self) -> list[str]:
        """The names of the arrays. GLM's `mode`, a string, is left out."""
        return list(self._arrays(self.loader, 0))

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[tuple[np.ndarray, ...]]:
        loader, taken = self.loader, self._taken
        for index in self.indices:
            later, own_index = divmod(taken + index, len(loader))
            loader = on_pass(loader, self.loader.pass_number + later)
            arrays = self._arrays(loader, own_index)
            if list(arrays) != self.column_names:
                raise ValueError(
                    f"MindSpore binds columns by position, but batch {own_index} has {list(arrays)} and the first has "
                    f"{self.column_names}; for 'hf', pass loss_weights=True, which always adds shift_labels"
                )
            if index == self.indices[-1] and not loader.evaluation:
                self._taken = taken + len(self)
            yield tuple(arrays.values())

    def _arrays(self, loader: Loader, index: int) -> dict[str, np.ndarray]:
        columns = to_numpy(collate_at(loader, index), self.trainer)
        return {name: np.asarray(column) for name, column in columns.items() if not isinstance(column, str)}
