"""What THUDM/GLM's multiple-choice code reads."""

from glmjax.interop.convention import Trainer

TRAINERS: tuple[Trainer, ...] = ()
