"""`prepare`: from data files to a corpus."""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from numpy.typing import DTypeLike

from glmjax.core import checks
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.corpus import workers as pools
from glmjax.host.corpus.chunks import Chunk, RawDocument
from glmjax.host.corpus.documents import InputOptions
from glmjax.host.corpus.filters import Filter, identify_filter
from glmjax.host.corpus.finding import find_sources
from glmjax.host.corpus.jobs import Job
from glmjax.host.corpus.long_texts import UnbrokenText
from glmjax.host.corpus.manifest import APPENDED_IDS, Manifest, vocabulary_of
from glmjax.host.corpus.reading import Corpus
from glmjax.host.corpus.sources import ScannedInput, short_names, tokenizer_entry
from glmjax.host.corpus.text_column import ChunkInput, RunEncoder, TextRun
from glmjax.host.corpus.writing import CorpusWriter, explaining_a_full_disk, finished, locked
from glmjax.host.files import BadRecord, BadRecords, Source, is_url, local_copy, output_folder, skipping
from glmjax.host.files.remote import as_path
from glmjax.host.tokenizers import AnyTokenizer, load_tokenizer

CHUNK = 2**17
"""About how many characters or ids a worker gets at a time."""
_DOCUMENT_COST = 32
_MANY_BYTES = 2**26


class PrepareProgress(NamedTuple):
    """What has been written so far, and about what share of the input that is."""

    share: float
    documents: int
    tokens: int


class _ChunkEnd(NamedTuple):
    """Where a chunk ends. `bad` is the source's count of bad records if the chunk is its last, or else None."""

    source: int
    line: int
    bad: int | None


def prepare(
    files: Source,
    out: str | os.PathLike,
    *,
    tokenizer: AnyTokenizer | None = None,
    special_ids: Mapping[str, object] | Callable[[Vocabulary | None], Mapping[str, object]] | None = None,
    keep: Filter | None = None,
    keep_version: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    skip_bad: bool | BadRecords = False,
    eod_id: int | None = None,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    processes: bool | None = False,
    scheduler: str | None = None,
    progress: Callable[[PrepareProgress], None] | None = None,
) -> Corpus:
    """Tokenize documents into the folder `out`, and return the corpus.

    The bytes do not depend on the workers. The same call resumes work that was cut short, and returns
    a finished corpus once it has checked that it is whole. If the file that was being read has changed, work resumes
    from that file's start.

    Args:
        files: Any source, such as files, a glob, a dataset or an iterable; or what `Corpus.open` takes.
            A record has `text`, and may have a `prompt` that comes before it and is not scored.
        out: A folder, or the URL of one. For a URL the corpus is built in a temporary folder, and nothing resumes.
        tokenizer: Anything that `load_tokenizer` takes. For text, the built-in one by default.
        special_ids: Recorded in the manifest, by name; or a function that gives them for the vocabulary.
        keep: Given a document's text, says whether to keep it; `filter_english` is one.
        keep_version: A name for your filter, which you change whenever its answers may. Without one, no work is
            resumed, and a finished corpus is returned only after all the work has been done again and compared.
        columns: Other names for the fields, such as `{"text": "body"}`.
        skip_bad: Skip and count bad records, rather than stop at the first.
        eod_id: Taken off the end of documents that come as ids. It divides a flat token file into documents.
        dtype: The type of the ids in a flat token file that does not state it.
        overwrite: Replace another corpus in `out`, once the new one is whole.
        workers: How many threads or processes. By default, one for each core.
        processes: Use processes, which suit a slow filter and need the `if __name__ == "__main__"` guard.
            None uses them when the input is large enough to repay their start.
        scheduler: The address of a Dask scheduler, whose workers then tokenize.
        progress: Called after each chunk.

    >>> _ = Path("news.txt").write_text("It rained.\\nIt stopped.\\n")
    >>> corpus = prepare("news.txt", "news")
    >>> len(corpus), len(corpus.tokens), corpus.origin(1)
    (2, 21, 'news.txt, line 2')
    """
    size = pools.cores() if workers is None else checks.integer("workers", workers, 1, 1024)
    filter_ = identify_filter(keep, keep_version)
    if scheduler is not None and (workers is not None or processes):
        raise ValueError("with a scheduler the cluster's workers tokenize; leave out workers and processes")
    if (target := as_path(out)).exists() and not target.is_dir():
        raise NotADirectoryError(f"out must be a folder, but {target} is a file")
    checks.flag("overwrite", overwrite)
    eod_id = None if eod_id is None else checks.integer("eod_id", eod_id)
    loaded = None if tokenizer is None else load_tokenizer(tokenizer)
    inputs = find_sources(files, target, shards=eod_id is not None or dtype is not None)
    with ThreadPoolExecutor(size) as executor:
        sources = list(executor.map(lambda part: ScannedInput.scan(part, eod_id, dtype), inputs))
    if dtype is not None and all(source.corpus is None for source in sources):
        raise ValueError("dtype is for flat token files (.bin or .npy), but there is none among the sources")
    kinds = ((source, source.holds_ids(InputOptions(None, None, columns, encoding, eod_id))) for source in sources)
    first, holds_ids = next((kind for kind in kinds if kind[1] is not None), (sources[0], False))
    if loaded is None and not holds_ids:
        loaded = load_tokenizer()
    if keep and loaded is None:
        raise ValueError(f"{sources[0].input} holds ids, so a filter needs the tokenizer that made them")
    entry = tokenizer_entry(loaded, sources)
    options = InputOptions(loaded, entry, columns, encoding, eod_id)
    encoder = RunEncoder(loaded, keep, "<u2" if entry and entry["size"] + APPENDED_IDS <= 2**16 else "<i4")
    ids = special_ids(vocabulary_of(entry)) if callable(special_ids) else special_ids
    if not isinstance(ids, dict | None):
        raise TypeError(f"special_ids must be a dict, such as config.ids.as_dict(), got {ids!r:.80}")
    names = short_names(sources)
    hashes = [(name, source.sha256) for name, source in zip(names, sources, strict=True)]
    job = Job(options, ids, filter_, hashes, masks=bool(holds_ids) and first.corpus is None)

    def start_pool() -> contextlib.AbstractContextManager[pools.WorkerPool]:
        if scheduler is not None:
            return pools.cluster(encoder, scheduler)
        large = size > 1 and sum(source.size for source in sources) > _MANY_BYTES
        return (pools.processes if processes or (processes is None and large) else pools.threads)(encoder, size)

    def all_chunks() -> Generator[Chunk, None, None]:
        with start_pool() as pool, contextlib.closing(_chunks(sources, options, bad, 0, 0)) as chunks:
            yield from (future.result() for _, future in pool.in_order(chunks))

    def write(folder: Path, old: Manifest | None) -> None:
        with start_pool() as pool, CorpusWriter(folder, job.keys, bad.skip, encoder.dtype, old, job.trusted) as writer:
            _write(sources, options, bad, pool, writer, progress)
            if not writer.state.documents:
                writer.discard()
                counts = ", ".join(f"{count} {cause}" for cause, count in writer.state.dropped.items())
                raise ValueError(
                    f"no document is left of {', '.join(names[:3])}{', ...' * (len(names) > 3)} ({counts})"
                )
            entries = [
                {"name": name, "sha256": sha256, **done}
                for (name, sha256), done in zip(job.sources, writer.state.done, strict=True)
            ]
            writer.publish(sources=entries, special_ids=ids, tokenizer=entry)

    with skipping(skip_bad) as bad, _folder_of(out, overwrite) as folder, locked(folder):
        if (old := finished(folder)) and not overwrite:
            job.accept(folder, old, bad.skip, all_chunks, str(target))
        else:
            write(folder, old)
    return Corpus.open(out, loaded)


@contextlib.contextmanager
def _folder_of(out: str | os.PathLike, overwrite: bool) -> Iterator[Path]:
    """Give the local folder to work in: for a URL, the copy of a corpus that is to stay, or else one to upload."""
    if is_url(out) and not overwrite and Corpus.is_at(out):
        yield local_copy(out)
        return
    with output_folder(out, overwrite, stale=["tokens.mask"]) as folder, explaining_a_full_disk(folder):
        folder.mkdir(parents=True, exist_ok=True)
        yield folder


def _chunks(
    sources: list[ScannedInput], options: InputOptions, bad: BadRecords, first: int, skip: int
) -> Generator[tuple[_ChunkEnd, ChunkInput], None, None]:
    """Cut the sources into chunks, from the document after the first `skip` of source number `first`."""
    for number in range(first, len(sources)):
        before, load = bad.count, 0
        chunk: list[RawDocument] = []
        for run in sources[number].runs(options, bad):
            if isinstance(run, TextRun) and not skip:
                if chunk:
                    yield _ChunkEnd(number, run.line, None), chunk
                yield from ((_ChunkEnd(number, part.line, None), part) for part in run.cut(CHUNK))
                chunk, load = [], 0
                continue
            documents = iter(run)
            skip -= sum(1 for _ in itertools.islice(documents, skip))
            for document in documents:
                chunk.append(document)
                load += len(document.text) + len(document.prompt) + _DOCUMENT_COST
                if load >= CHUNK:
                    yield _ChunkEnd(number, document.line, None), chunk
                    chunk, load = [], 0
        yield _ChunkEnd(number, 0, bad.count - before), chunk


def _write(
    sources: list[ScannedInput],
    options: InputOptions,
    bad: BadRecords,
    pool: pools.WorkerPool,
    writer: CorpusWriter,
    progress: Callable[[PrepareProgress], None] | None,
) -> None:
    state = writer.state
    offsets = [0, *itertools.accumulate(source.size for source in sources)]
    with contextlib.closing(_chunks(sources, options, bad, len(state.done), state.read)) as chunks:
        for end, future in pool.in_order(chunks):
            source = sources[end.source]
            try:
                writer.append(future.result())
            except UnbrokenText as error:  # so long a text is the last of its chunk
                raise BadRecord(source.input.name, end.line, str(error), source.unit) from None
            share = min(end.line / source.lines, 1) if source.lines else 0
            if end.bad is not None:
                writer.end_source(source.unit, end.bad)
                share = 1
            if progress:
                done = offsets[end.source] + share * source.size
                progress(PrepareProgress(done / max(offsets[-1], 1), state.documents, state.tokens))
