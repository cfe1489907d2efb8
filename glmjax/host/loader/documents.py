"""What the loader hands a recipe that reads a corpus."""

from typing import NamedTuple

from glmjax.core.draws import Stream
from glmjax.host.corpus import Corpus
from glmjax.host.loader.joined import JoinedRows
from glmjax.host.loader.packed import PackedDocuments
from glmjax.host.loader.split import Subset


class Documents(NamedTuple):
    """The documents that one loader reads, and the usual ways to make rows of them.

    Attributes:
        part: Which of the corpus's documents belong to this part of the split.
        stream: The draws of this source.
        shards: As in `LoaderSettings`.

    >>> import numpy as np
    >>> corpus = Corpus.from_lists([[11, 12], [21, 22, 23, 24]])
    >>> reader = Documents(corpus, Subset.whole(2), Stream.from_seed(0), 1).joined(4, end_id=9)
    >>> reader.read(reader.plan(np.arange(2))).tokens.tolist()
    [[11, 12, 9, 21], [22, 23, 24, 9]]
    """

    corpus: Corpus
    part: Subset
    stream: Stream
    shards: int

    def joined(self, length: int, end_id: int, overlap: int = 0) -> JoinedRows:
        """Close each document with `end_id`, join them, and cut `Rows` of `length` that share `overlap` ids."""
        return JoinedRows(self.corpus, self.part, end_id, length, overlap)

    def packed(self, length: int, end_id: int) -> PackedDocuments:
        """Close each document with `end_id`, and pack them whole into rows of `length`."""
        return PackedDocuments(self.corpus, self.part, end_id, self.stream, length)
