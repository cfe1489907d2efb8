"""What the loader needs of a set of fine-tuning examples."""

import abc
import hashlib
import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from glmjax.core.flat import boundaries
from glmjax.core.rows import BaseRows


class Examples(abc.ABC):
    """Tokenized examples with random access. They can be pickled, for worker processes.

    `Ragged` holds examples in memory. Subclass this only for examples that are stored in another way.

    >>> from glmjax import Rows
    >>> from glmjax.host.ragged import Ragged
    >>> examples = Ragged.from_rows(Rows.from_lists([[11, 12], [21]]))
    >>> len(examples), examples.take(np.array([1, -1])).lengths.tolist()
    (2, [1, 0])
    """

    tokenizer_digest: str | None = None
    """The `digest` of the tokenizer that made the examples, if it is known. A run refuses two different ones."""
    made_for: Mapping[str, object] | None = None
    """The `Recipe.made_for` of the config that loaded the examples, if it is known. A loader refuses another."""
    left_out: Mapping[str, int] | None = None
    """How many examples of good records `load` left out, by reason, such as `cuts.TOO_LONG`."""
    reported: str = ""
    """What the user was last told of cuts, so that a loader does not repeat `load`."""
    revised: str = ""
    """Why an earlier release may have made other examples of the same records. Its states resume with a warning."""

    @property
    @abc.abstractmethod
    def digest(self) -> str:
        """A hash of the content, which does not depend on paths or times."""

    @property
    def record_starts(self) -> np.ndarray | None:
        """The number of each record's first example, then their count; or None. A split keeps a record together."""
        return None

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def take(self, numbers: np.ndarray) -> BaseRows:
        """Return these examples as rows for `collate`, in NumPy arrays of the same widths every time.

        Number -1 gives a filler row. The rows' `index` counts from 0.
        """

    @abc.abstractmethod
    def origin(self, number: int) -> str:
        """Say where an example came from, such as "train.jsonl, line 97"."""

    def verify(self) -> None:  # noqa: B027 (examples in memory were checked on loading)
        """Read everything, and raise if it is damaged."""


def run_starts(origins: Iterable[object]) -> np.ndarray:
    """Return the `record_starts` of examples that came from these places."""
    return boundaries([sum(1 for _ in run) for _, run in itertools.groupby(origins)])


def hash_arrays(kind: str, labelled: Iterable[tuple[str, np.ndarray]]) -> str:
    """Return the `digest` of examples of some `kind` that consist of these arrays, each after its label."""
    content = hashlib.sha256(kind.encode())
    for label, values in labelled:
        content.update(label.encode())
        content.update(np.ascontiguousarray(values).data)
    return content.hexdigest()
