"""`Feed`: what a trainer iterates in place of a DataLoader."""

import functools
import itertools
from collections.abc import Callable, Iterator

from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.status import Status
from glmjax.host.loader import Loader
from glmjax.host.runs import on_pass
from glmjax.interop import arrays
from glmjax.interop.backend import collate_each, leave_gpus_to_torch
from glmjax.interop.batches import built_ahead
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.export import to_torch

_PREFETCH = 2
Export = Callable[[AnyBatch], Columns]


class Feed:
    """This rank's micro-batches, one epoch a pass. Beside `hf`'s columns, each has its count of "real_tokens".

    Attributes:
        loader: The loader of the present pass.
        choose: Finds the convention for batches like a given one. It may run the model, so it waits for a pass.
        columns: Builds the columns of a micro-batch with that convention.
        start: The index at which the next pass starts.
        end_of_dataloader, remainder: What accelerate asks of the DataLoader that is being read.
    """

    remainder = -1

    def __init__(self, loader: Loader, choose: Callable[[AnyBatch], Trainer], pin_memory: bool) -> None:
        self.loader, self.choose, self.pin_memory = loader, choose, pin_memory
        self.columns: Callable[[Loader, Export, int, AnyBatch], Columns] = scored_columns
        self.start, self.end_of_dataloader = 0, False

    @property
    def dataset(self) -> range:
        """An entry for each row of a pass that is not filler. Trainers count their samples by it."""
        loader = self.loader
        stages = loader.by_stage(range(len(loader)))
        rows = sum(shape.batch_size * len(indices) for shape, indices in stages) // loader.accumulation
        return range(rows if loader.epoch_rows is None else min(rows, loader.epoch_rows * loader.arguments["epochs"]))

    def __len__(self) -> int:
        return len(self.loader)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass."""
        self.loader = on_pass(self.loader, epoch)

    def __iter__(self) -> Iterator[Columns]:
        leave_gpus_to_torch()
        indices, self.start = range(self.start, len(self)), 0
        for _, own in self.loader.by_stage(indices):
            yield from self._stage(own)

    def _stage(self, indices: range) -> Iterator[Columns]:
        """Yield the micro-batches of a stage. Its rows may be longer than the last one's, and need another form."""
        batches = map(real_rows, collate_each(self.loader, indices))
        first = next(batches)
        export = functools.partial(_export, self.choose(first), self.pin_memory)
        built = map(functools.partial(self.columns, self.loader, export), indices, itertools.chain([first], batches))
        for index, columns in zip(indices, built_ahead(built, _PREFETCH), strict=True):
            self.end_of_dataloader = index == len(self) - 1
            yield columns


def real_rows(batch: AnyBatch) -> AnyBatch:
    """Return a batch in NumPy, without filler. If all is filler one row stays, as every rank must run."""
    batch = arrays.on_host(batch)
    real = ~batch.has(Status.FILLER)
    return batch if real.all() else batch[real] if real.any() else batch[0]


def scored_columns(loader: Loader, export: Export, index: int, batch: AnyBatch) -> Columns:
    """Return the columns of a micro-batch that has a loss."""
    if not batch.labelled:
        raise ValueError(
            "the loader's batches have no targets, so there is no loss. Use a config for training; or, to generate "
            "from prompts, Seq2SeqTrainer with predict_with_generate=True, in predict or with compute_metrics"
        )
    return export(batch)


def _export(trainer: Trainer, pin_memory: bool, batch: AnyBatch) -> Columns:
    columns = to_torch(batch, trainer, pin_memory=pin_memory)
    lengths = batch.encoder_lengths if isinstance(batch, Seq2SeqBatch) else batch.lengths
    columns["real_tokens"] = int(lengths[~batch.has(Status.FILLER)].sum())
    if not columns["real_tokens"] and (mask := columns.get("attention_mask")) is not None and mask.ndim == 2:
        mask.fill_(1)  # attention to nothing is NaN in some kernels, and a weight of 0 does not cancel that
    return columns
