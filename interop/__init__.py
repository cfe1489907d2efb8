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
    from glmjax.interop.mixin.trainer import LoaderMixin as LoaderMixin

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
_NEED_TORCH = {"TorchBatches": "batches", "LoaderMixin": "mixin.trainer"}
"""The module of each name that loads on first use."""


def __getattr__(name: str) -> object:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'glmjax.interop' has no attribute {name!r}")
    return getattr(import_module(f"glmjax.interop.{_NEED_TORCH[name]}"), name)
