"""What THUDM/GLM's language-model scoring code reads."""

from glmjax.interop.convention import Trainer

TRAINERS: tuple[Trainer, ...] = ()
