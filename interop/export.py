"""`to_numpy` and `to_torch`: a batch as the columns that a trainer reads."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.core.recipe import recipe_of
from glmjax.core.status import Status
from glmjax.interop import arrays
from glmjax.interop.answers import has_answers
from glmjax.interop.convention import Columns, Int32Column, Trainer
from glmjax.interop.square import Square, looks_back_only
from glmjax.interop.trainers import find_trainer, groups

if TYPE_CHECKING:
    from torch import Tensor
    from torch.types import Device

_PLAIN = (str, int, list)
"""The types of columns that are handed over as they are. A bool is an int, and a list has a string a row."""


def to_numpy(batch: AnyBatch, trainer: str | Trainer, **options: object) -> Columns:
    """Return this process's rows as a trainer's columns, in order. The arrays are new, writable and contiguous.

    Args:
        trainer: A name in `TRAINERS`, or a `Trainer`.
        options: Fields of `Trainer` to override, such as `mask_dtype="float16"`.

    Raises:
        ValueError: If the trainer cannot express the batch.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 9, 13, 14]]))
    >>> columns = to_numpy(batch, "megatron")
    >>> list(columns), columns["labels"].tolist()
    (['tokens', 'labels', 'attention_mask', 'loss_mask', 'position_ids'], [[12, 9, 13, 14]])
    """
    arrays.check_batch(batch)
    return _columns(find_trainer(trainer, options), arrays.on_host(_model_rows(batch)))


@overload
def to_torch(batch: AnyBatch, trainer: str | Trainer, **options: Any) -> Columns: ...
@overload
def to_torch(batch: AnyBatch, trainer: None = None, **options: Any) -> AnyBatch: ...
def to_torch(
    batch: AnyBatch,
    trainer: str | Trainer | None = None,
    *,
    device: Device = None,
    copy: bool = True,
    pin_memory: bool = False,
    **options: object,
) -> AnyBatch | Columns:
    """Return the columns of `to_numpy` as tensors.

    Args:
        trainer: With None, the result is the batch itself with tensors for arrays, in its own dtypes.
        device: Where to put the tensors: by default the CPU, or with `copy=False` where the batch is.
            A batch goes from a GPU to a GPU without passing through the host.
        copy: With False, a column that needs no conversion shares the batch's memory through DLPack.
            Writing to it then changes the batch.
        pin_memory: Whether to pin tensors on the CPU, if there is an accelerator to send them to.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 13, 14]]))
    >>> to_torch(batch, "hf")["shift_labels"]
    tensor([[12, 13, 14]])
    """
    torch = checks.extra("torch")
    device = None if device is None else torch.device(device)
    to_gpu = device is not None and device.type == "cuda"
    if trainer is None and options:
        raise TypeError(f"{', '.join(options)} needs a trainer, as in to_torch(batch, 'hf', ...)")
    arrays.check_batch(batch)
    result: AnyBatch | Columns
    if not checks.flag("copy", copy) or (to_gpu and [each.platform for each in arrays.devices(batch)] == ["gpu"]):
        result = _on_device(batch, None if trainer is None else find_trainer(trainer, options), copy)
    elif trainer is None:
        result = jax.tree.map(torch.tensor, arrays.on_host(batch))
    else:
        result = map_columns(_tensor, to_numpy(batch, trainer, **options))
    pin = pin_memory and torch.accelerator.is_available()
    if device is None and not pin:
        return result

    def move(tensor: Tensor) -> Tensor:
        tensor = tensor.pin_memory() if pin and tensor.is_cpu else tensor
        return tensor.to(device, non_blocking=tensor.is_cpu and pin_memory)

    return map_columns(move, result) if isinstance(result, dict) else jax.tree.map(move, result)


def map_columns(function: Callable[[AnyArray], Tensor], columns: Columns) -> Columns:
    """Apply `function` to each column that is an array, keeping their order."""
    return {name: column if isinstance(column, _PLAIN) else function(column) for name, column in columns.items()}


def _model_rows(batch: AnyBatch) -> AnyBatch:
    return recipe_of(batch.config).model_rows(batch)


def _columns(trainer: Trainer, batch: AnyBatch, copy: bool = True) -> Columns:
    """Apply a convention to a batch of NumPy arrays or of tensors. The columns are of the same kind."""
    columns = dict((groups.columns if has_answers(batch) else trainer.columns)(trainer, batch))
    copy = copy and not (has_answers(batch) and groups.is_flat(trainer))
    if trainer.mask == "none":
        squares = {name: column.mask for name, column in columns.items() if isinstance(column, Square)}
        if not all(looks_back_only(mask) and mask.until is None and not mask.start.any() for mask in squares.values()):
            trainer.refuse("any but plain causal attention with mask='none'", "keep the mask")
        columns = {name: column for name, column in columns.items() if name not in squares}
    if trainer.flag_filler:
        first = next(iter(columns.values()))
        if len(first.mask.start if isinstance(first, Square) else first) != len(batch.status):
            trainer.refuse("flag_filler on rows that it unpacks or joins", "use no packing, or packing='rows' for 'hf'")
        columns["filler"] = batch.status & int(Status.FILLER) != 0
    tokens: AnyArray = batch.tokens
    on_host = isinstance(tokens, np.ndarray)
    for name, column in columns.items():
        if isinstance(column, Square):
            values = _mask_values(trainer.mask, trainer.mask_dtype)
            columns[name] = column.write(values if on_host else _tensor(values).to(tokens.device))
        elif isinstance(column, Int32Column):
            columns[name] = arrays.cast(column.array, "int32", copy)
        elif not isinstance(column, _PLAIN):
            columns[name] = arrays.cast(column, trainer.integers, copy)
    return columns


@functools.cache
def _mask_values(form: str, dtype: str) -> np.ndarray:
    """Return what a mask holds where attention is blocked, and where it is allowed."""
    if form == "additive":
        return np.array([jax.dtypes.finfo(dtype).min, 0], dtype)
    return np.array([form == "block", form == "attend"], dtype)


def _tensor(array: np.ndarray) -> Tensor:
    torch = sys.modules["torch"]
    if array.dtype.type is jax.dtypes.bfloat16:  # torch reads NumPy's built-in dtypes only
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _on_device(batch: AnyBatch, trainer: Trainer | None, copy: bool) -> AnyBatch | Columns:
    """Export with torch's own operations, on the batch's device."""
    torch, shared = sys.modules["torch"], arrays.shared_with_torch(batch if trainer is None else _model_rows(batch))
    result: AnyBatch | Columns = shared
    tokens: AnyArray = shared.tokens
    if trainer is not None and has_answers(batch):  # the host lays groups out anew
        result = map_columns(lambda array: _tensor(array).to(tokens.device), to_numpy(batch, trainer))
    elif trainer is not None:
        result = _columns(trainer, shared, copy)
    elif copy:
        result = jax.tree.map(torch.clone, shared)
    if tokens.is_cuda:  # JAX may reuse the batch's memory, on its own stream, as soon as we let go of it
        torch.cuda.current_stream(tokens.device).synchronize()
    return result
