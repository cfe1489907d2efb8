"""Hands batches to torch and MindSpore trainers. Importing it needs neither, and starts no JAX back end."""

from importlib import import_module
from typing import TYPE_CHECKING

from glmjax.interop.ascend import AscendSource
from glmjax.interop.collator import collate_fn
from glmjax.interop.convention import Trainer
from glmjax.interop.export import to_numpy, to_torch
from glmjax.interop.files import write_batches
from glmjax.interop.square import Square
from glmjax.interop.trainers import TRAINERS, add_trainer

if TYPE_CHECKING:
    from glmjax.interop.batches import TorchBatches as TorchBatches

__all__ = [
    "TRAINERS",
    "AscendSource",
    "Square",
    "Trainer",
    "add_trainer",
    "collate_fn",
    "to_numpy",
    "to_torch",
    "write_batches",
]


def __getattr__(name: str) -> object:
    if name != "TorchBatches":  # a subclass of torch's IterableDataset, so it loads on first use
        raise AttributeError(f"module 'glmjax.interop' has no attribute {name!r}")
    return import_module("glmjax.interop.batches").TorchBatches
