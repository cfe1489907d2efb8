"""The two figures that `loss_totals` does not give: last-word accuracy, and perplexity by the word."""

import dataclasses

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import AnyBatch
from glmjax.core.draws import AnyArray
from glmjax.core.losses import LossTotals, targets_for
from glmjax.core.scores import like


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class AccuracyTotals:
    """What `accuracy_totals` returns: a pytree that `+`, `sum` and `jax.lax.psum` add up.

    Attributes:
        right: How many rows have every scored target as the likeliest token.
        rows: How many rows have a scored target. Filler has none.

    >>> sum([AccuracyTotals(1, 3), AccuracyTotals(0, 1)]).accuracy()
    0.25
    """

    right: AnyArray
    rows: AnyArray

    def __add__(self, other: "AccuracyTotals | int") -> "AccuracyTotals":
        if not isinstance(other, AccuracyTotals):
            return self if isinstance(other, int) and other == 0 else NotImplemented  # `sum` starts from 0
        return AccuracyTotals(self.right + other.right, self.rows + other.rows)

    __radd__ = __add__

    def accuracy(self) -> float:
        """Return the share of the rows that are right. Call it outside `jit`."""
        if not self.rows:
            raise ValueError("no target was scored, so there is no accuracy; evaluate rows that have a word")
        return int(self.right) / int(self.rows)


def accuracy_totals(batch: AnyBatch, logits: AnyArray) -> AccuracyTotals:
    """Count the rows whose whole word the model predicts. It works under `jit`, with any axis sharded.

    Args:
        logits: As for `loss_totals`.

    >>> import glmjax
    >>> pairs = glmjax.Pairs.from_lists([[1], [1]], [[2, 2], [2, 3]])
    >>> batch = glmjax.collate(glmjax.scoring.LastWordConfig(seq_length=4, causal=True), pairs)
    >>> accuracy_totals(batch, np.tile([0.1, 0.1, 0.6, 0.2], (2, 4, 1))).accuracy()
    0.5
    """
    targets, weights = (like(logits, each) for each in targets_for(batch, logits))
    scored = weights != 0
    counted, wrong = scored.any(-1), (scored & (logits.argmax(-1) != targets)).any(-1)
    return AccuracyTotals((counted & ~wrong).sum(), counted.sum())


def word_perplexity(totals: LossTotals, words: int | None) -> float:
    """Spread a whole pass's loss over the text's words in place of its tokens, so that tokenizers can be compared.

    This is the "adjusted" perplexity that is published for WikiText.

    Args:
        words: The `words` of what `load` returned: the text's words, less each document's first.
            It counts all of the text, so score all of it, not a `part`. For LAMBADA, the number of examples.

    >>> round(word_perplexity(LossTotals(np.log([64.0]), np.array([6]), ("windows",)), 3))
    4
    """
    checks.made_by("totals", totals, LossTotals, "glmjax.loss_totals")
    if words is None:
        raise ValueError(
            "words is None, as it is for a corpus or ids; load the text itself, or use totals.perplexity()"
        )
    count = checks.integer("words", words, 1, 2**63 - 1)
    return LossTotals(np.array([sum(totals.loss.tolist())]), np.array([count]), ("words",)).perplexity()
