"""`to_numpy` and `to_torch`: a batch as the columns that a trainer reads."""

import functools
from typing import Any

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.recipe import recipe_of
from glmjax.core.status import Status
from glmjax.interop import arrays
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.square import Square, looks_back_only
from glmjax.interop.trainers import find_trainer


def to_numpy(batch: Any, trainer: str | Trainer, **options: Any) -> Columns:
    """Return this process's rows as a trainer's columns, in order. The arrays are new, writable and contiguous.

    Args:
        trainer: A name in `TRAINERS`, or a `Trainer`.
        options: Fields of `Trainer` to override, such as `mask_dtype="float16"`.

    Raises:
        ValueError: If the trainer cannot express the batch.
    """
    arrays.check_batch(batch)
    trainer = find_trainer(trainer, options)
    columns = _columns(trainer, arrays.on_host(_model_rows(batch)))
    for name, column in columns.items():
        if isinstance(column, Square):
            columns[name] = column.write(_mask_values(trainer.mask, trainer.mask_dtype))
        elif not isinstance(column, str):
            columns[name] = column.astype(np.float32 if column.dtype.kind == "f" else trainer.integers, order="C")
    return columns


def to_torch(
    batch: Any,
    trainer: str | Trainer | None = None,
    *,
    device: Any = None,
    copy: bool = True,
    pin_memory: bool = False,
    **options: Any,
) -> Any:
    """Return the columns of `to_numpy` as tensors.

    Args:
        trainer: With None, the result is the batch itself with tensors for arrays, in its own dtypes.
        device: Where to put the tensors: by default the CPU, or with `copy=False` where the batch is.
            A batch goes from a GPU to a GPU without passing through the host.
        copy: With False, a column that needs no conversion shares the batch's memory through DLPack.
            Writing to it then changes the batch.
        pin_memory: Whether to pin tensors on the CPU, if there is an accelerator to send them to.
    """
    torch = checks.extra("torch")
    device = None if device is None else torch.device(device)
    to_gpu = device is not None and device.type == "cuda"
    if trainer is None and options:
        raise TypeError(f"{', '.join(options)} needs a trainer, as in to_torch(batch, 'hf', ...)")
    arrays.check_batch(batch)
    if not checks.flag("copy", copy) or (to_gpu and [each.platform for each in arrays.devices(batch)] == ["gpu"]):
        result = _on_device(torch, batch, trainer, options, copy)
    elif trainer is None:
        result = jax.tree.map(torch.tensor, arrays.on_host(batch))
    else:
        result = {name: _tensor(torch, column) for name, column in to_numpy(batch, trainer, **options).items()}
    if pin_memory and torch.accelerator.is_available():
        result = map_tensors(lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor, result)
    if device is not None:
        result = map_tensors(lambda tensor: tensor.to(device, non_blocking=tensor.is_cpu and pin_memory), result)
    return result


def map_tensors(function: Any, result: Any) -> Any:
    """Apply `function` to the tensors of a batch or of columns, keeping their order."""
    if not isinstance(result, dict):
        return jax.tree.map(function, result)
    return {name: column if isinstance(column, str) else function(column) for name, column in result.items()}


def _model_rows(batch: Any) -> Any:
    return recipe_of(batch.config).model_rows(batch)


def _columns(trainer: Trainer, batch: Any) -> Columns:
    columns = dict(trainer.columns(trainer, batch))
    if trainer.mask == "none":
        squares = {name: column.mask for name, column in columns.items() if isinstance(column, Square)}
        if not all(looks_back_only(mask) and not mask.start.any() for mask in squares.values()):
            trainer.refuse("any but plain causal attention with mask='none'", "keep the mask")
        columns = {name: column for name, column in columns.items() if name not in squares}
    if trainer.flag_filler:
        first = next(iter(columns.values()))
        if len(first.mask.start if isinstance(first, Square) else first) != len(batch.status):
            trainer.refuse("flag_filler on rows that it unpacks", "leave the examples unpacked")
        columns["filler"] = batch.status & int(Status.FILLER) != 0
    return columns


@functools.cache
def _mask_values(form: str, dtype: str) -> np.ndarray:
    """Return what a mask holds where attention is blocked, and where it is allowed."""
    if form == "additive":
        return np.array([jax.dtypes.finfo(dtype).min, 0], dtype)
    return np.array([form == "block", form == "attend"], dtype)


def _tensor(torch: Any, column: Any) -> Any:
    if isinstance(column, str):
        return column
    if column.dtype.type is jax.dtypes.bfloat16:  # torch reads NumPy's built-in dtypes only
        return torch.from_numpy(column.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(column)


def _on_device(torch: Any, batch: Any, trainer: Any, options: dict[str, Any], copy: bool) -> Any:
    """Apply the convention with torch's own operations, on the batch's device."""
    shared = arrays.shared_with_torch(batch if trainer is None else _model_rows(batch))
    if trainer is None:
        result = jax.tree.map(torch.clone, shared) if copy else shared
    else:
        trainer = find_trainer(trainer, options)
        result = _columns(trainer, shared)
        for name, column in result.items():
            if isinstance(column, Square):
                values = _tensor(torch, _mask_values(trainer.mask, trainer.mask_dtype))
                result[name] = column.write(values.to(shared.tokens.device))
            elif not isinstance(column, str):
                dtype = torch.float32 if column.is_floating_point() else getattr(torch, trainer.integers)
                result[name] = column.to(dtype, copy=copy).contiguous()
    if shared.tokens.is_cuda:  # JAX may reuse the batch's memory, on its own stream, as soon as we let go of it
        torch.cuda.current_stream(shared.tokens.device).synchronize()
    return result
