"""The rows that the loader cuts from a corpus of short documents."""

import dataclasses

import jax

from glmjax.core.rows import Rows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class CrowdedRows(Rows):
    """Rows of many short documents. Fill-in-the-middle gives them a longer table, which would slow other rows."""
