"""What THUDM/GLM's generation code reads."""

from glmjax.interop.convention import Trainer

TRAINERS: tuple[Trainer, ...] = ()
