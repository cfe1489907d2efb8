"""The rows that the loader cuts for a GLM's evaluation and epochs."""

import dataclasses

import jax

from glmjax.core.rows import Rows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class ExactRows(Rows):
    """Rows whose every token must reach the batch. Shortening cuts them into consecutive crops, not random ones."""
