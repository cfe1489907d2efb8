"""What THUDM/GLM's sequence-to-sequence code reads."""

from glmjax.interop.convention import Trainer

TRAINERS: tuple[Trainer, ...] = ()
