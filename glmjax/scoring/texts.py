"""From a file of documents to its windows, held in memory with its count of words."""

import array
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Unpack

import numpy as np

from glmjax.core.flat import boundaries
from glmjax.core.rows import Rows
from glmjax.host.corpus import Corpus
from glmjax.host.corpus.chunks import ChunkEncoder, RawDocument
from glmjax.host.corpus.columns import OPTIONAL, DocumentFields
from glmjax.host.corpus.documents import InputOptions, as_documents
from glmjax.host.cuts import LeftOut
from glmjax.host.examples import Examples, hash_arrays
from glmjax.host.files import BadRecords, Input, ReadOptions, Record, Source, find_inputs, read_records
from glmjax.host.loader.split import Subset
from glmjax.host.loading import no_example
from glmjax.host.origins import Place, RecordOrigins, place_of
from glmjax.host.tokenizers import Tokenizer
from glmjax.scoring.config import WindowConfig
from glmjax.scoring.windows import WindowReader

_TOO_SHORT = "of under two tokens"
_CHUNK = 1024


class TextWindows(Examples):
    """The windows of some documents, one example each.

    Attributes:
        corpus: The documents' ids.
        words: What a word-adjusted perplexity divides by: the words between whitespace, less each document's first.
            None if a document came as ids.
    """

    def __init__(self, corpus: Corpus, config: WindowConfig, words: int | None, places: Sequence[str]) -> None:
        """`places` names where each document came from."""
        self.corpus, self.words, self._places = corpus, words, places
        self._reader = WindowReader(corpus, Subset.whole(len(corpus)), config)

    @functools.cached_property
    def digest(self) -> str:
        return hash_arrays("windows", [(self.corpus.digest, np.array([self._reader.width, self._reader.stride]))])

    @property
    def record_starts(self) -> np.ndarray:
        return self._reader.first_windows

    def __len__(self) -> int:
        return self._reader.size

    def take(self, numbers: np.ndarray) -> Rows:
        return self._reader.read(self._reader.plan(np.asarray(numbers)))

    def origin(self, number: int) -> str:
        ((found,),) = self._reader.origins(self._reader.plan(np.array([number])))
        return f"{self._places[found.document]}, tokens {found.start}:{found.stop}"


def _documents(
    part: Input, tokenizer: Tokenizer, bad: BadRecords, reading: ReadOptions
) -> Iterator[tuple[Place, RawDocument]]:
    """Yield an input's documents as `prepare` reads them."""
    columns = reading.get("columns")
    options = InputOptions(tokenizer, None, columns, reading.get("encoding", "utf-8"), None)
    records = read_records(part, DocumentFields(columns), optional=OPTIONAL, **reading)
    if (first := next(records, None)) is not None:
        for document in as_documents(itertools.chain([first], records), options, bad, check=True):
            yield place_of(Record(first.path, document.line, None, first.unit)), document


def load_texts(
    path: Source, config: WindowConfig, tokenizer: Tokenizer, bad: BadRecords, **reading: Unpack[ReadOptions]
) -> TextWindows:
    """Read each record as a document."""
    found = (each for part in find_inputs(path) for each in _documents(part, tokenizer, bad, reading))
    encode, origins, left_out = ChunkEncoder(tokenizer, None, "int32"), RecordOrigins(), LeftOut()
    documents, masks, words = [], [], array.array("q")
    while chunk := list(itertools.islice(found, _CHUNK)):
        # Empty documents drop out of the encoded chunk, so each takes its number along as its line.
        encoded = encode([document._replace(line=number) for number, (_, document) in enumerate(chunk)])
        bounds = itertools.pairwise(boundaries(encoded.lengths).tolist())
        stretches = dict(zip(encoded.lines.tolist(), bounds, strict=True))
        for number, (place, document) in enumerate(chunk):
            start, stop = stretches.get(number, (0, 0))
            if stop - start > 1:
                origins.extend([place])
                documents.append(encoded.tokens[start:stop])
                masks.append(None if encoded.loss_mask is None else encoded.loss_mask[start:stop])
                text = document.text
                words.append(len(text.split()) - (not document.prompt) if isinstance(text, str) else -1)
            elif stop > start:
                left_out.add(_TOO_SHORT, place)
    if not documents:
        raise no_example(path, bad, "no document has two tokens")
    filled = (np.ones(len(ids), np.uint8) if mask is None else mask for ids, mask in zip(documents, masks, strict=True))
    corpus = Corpus.from_lists(documents, filled if any(mask is not None for mask in masks) else None)
    windows = TextWindows(corpus, config, None if -1 in words else sum(words), origins)
    windows.left_out = left_out
    return windows
