"""The rows that the loader cuts for evaluating a GLM."""

import dataclasses

import jax

from glmjax.core.rows import Rows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class EvaluationRows(Rows):
    """Rows whose every token must reach the batch. `collate` therefore does not crop them."""
