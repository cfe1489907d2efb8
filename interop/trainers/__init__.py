"""The table of trainers' conventions, which the NumPy, torch, Ascend and file exports share."""

import functools
from collections.abc import Hashable, Mapping

from glmjax.core import checks
from glmjax.interop.convention import Trainer
from glmjax.interop.trainers import (
    causal,
    chatglm,
    cpm2,
    glm,
    glm130b,
    glm_choices,
    glm_generation,
    glm_scoring,
    glm_seq2seq,
    hf,
    mindformers,
)

_MODULES = (glm, glm_generation, glm_seq2seq, glm_choices, glm_scoring, glm130b, chatglm, mindformers, causal, cpm2, hf)
TRAINERS = {trainer.name: trainer for module in _MODULES for trainer in module.TRAINERS}


def add_trainer(trainer: Trainer) -> None:
    """Add a trainer to the table, so that the exports know it by name.

    >>> add_trainer(TRAINERS["hf"].replace(name="hf-half", mask_dtype="float16"))
    >>> TRAINERS.pop("hf-half").mask_dtype
    'float16'
    """
    if not isinstance(trainer, Trainer):
        raise TypeError(f"trainer must be a Trainer, got {trainer!r}")
    if TRAINERS.setdefault(trainer.name, trainer) != trainer:
        raise ValueError(f"there is already a trainer named {trainer.name!r}; choose another name")


@functools.lru_cache(maxsize=64, typed=True)
def _overridden(trainer: Trainer, /, **options: object) -> Trainer:
    return trainer.replace(**options)


def find_trainer(trainer: str | Trainer, options: Mapping[str, object]) -> Trainer:
    """Look a trainer up if it is given by name, and override its fields with `options`."""
    if not isinstance(trainer, Trainer):
        trainer = TRAINERS[checks.choice("trainer", trainer, TRAINERS)]
    if not options:
        return trainer
    if not all(isinstance(value, Hashable) for value in options.values()):
        return trainer.replace(**options)  # which names the bad option
    return _overridden(trainer, **options)
