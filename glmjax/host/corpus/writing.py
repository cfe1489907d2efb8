"""Writes a corpus so that a crash at any point loses little work and harms nothing.

The arrays grow under a prefix that no other file in the folder has. `unfinished.json` says how much of them is
safely on disk. One rename, of the manifest, then switches the folder from the old corpus or none to the new one.
"""

import contextlib
import copy
import dataclasses
import errno
import itertools
import json
import os
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from glmjax.host.atomic import naming_errors, replacing, sync
from glmjax.host.corpus import megatron
from glmjax.host.corpus.arrays import blocks, mapped
from glmjax.host.corpus.chunks import Chunk
from glmjax.host.corpus.manifest import ARRAYS, NAME, UNFINISHED, Manifest, TokenizerEntry, hash_file
from glmjax.host.corpus.prepared import PreparedFiles

SAVE_SECONDS = 5.0


@dataclasses.dataclass
class Checkpoint:
    """How far a run of `prepare` has come. `unfinished.json` stores these fields by name.

    Attributes:
        key: A hash of the options and of every source that has been touched.
        replaces: The prefix of the corpus that this one is to replace.
        done: For each finished source, how many documents it gave, and what its line numbers count.
        earlier: The documents of all finished sources.
        read: How many documents of the next source have been dealt with.
        crcs: By suffix, the CRC-32 of what has been written, so that damaged work is not resumed. None if unknown.
    """

    key: str
    prefix: str
    replaces: str | None
    done: list[dict[str, int | str]] = dataclasses.field(default_factory=list)
    earlier: int = 0
    read: int = 0
    documents: int = 0
    tokens: int = 0
    masked: bool = False
    dropped: dict[str, int] = dataclasses.field(default_factory=lambda: {"filtered": 0, "empty": 0, "bad": 0})
    crcs: dict[str, int] | None = None


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second writer out. The system lifts the lock when a process dies."""
    if os.name != "posix":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(f"another prepare is writing to {folder}; wait for it, or stop it") from None
        except OSError:
            pass  # some network file systems have no locks
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def explaining_a_full_disk(folder: Path) -> Iterator[None]:
    """Add the remedy to the error of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = f"{error.strerror}: {error.filename or folder}. Make room, then run the same command again to resume"
        raise OSError(error.errno, advice) from error


def _remove(folder: Path, prefix: str) -> None:
    for suffix in ("idx", "idx.draft", "sums", "sums.draft", *ARRAYS):
        (folder / f"{Path(prefix).name}.{suffix}").unlink(missing_ok=True)


def _saved_states(folder: Path) -> list[Checkpoint]:
    """Return the latest checkpoint and the one at the start of its source, or [] if no run is unfinished."""
    try:
        return [Checkpoint(**fields) for fields in json.loads((folder / UNFINISHED).read_bytes())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder / UNFINISHED} is not a record of this glmjax's work; remove it") from error


def _clean_up(folder: Path, manifest: Manifest) -> None:
    """Remove what the job that wrote `manifest` no longer needs."""
    if (saved := _saved_states(folder)) and saved[0].prefix == manifest.prefix:
        if saved[0].replaces:
            _remove(folder, saved[0].replaces)
        (folder / UNFINISHED).unlink()


def finished(folder: Path) -> Manifest | None:
    """Return the manifest of the corpus in a locked folder, if there is one."""
    if not (folder / NAME).exists():
        return None
    manifest = Manifest.read(folder)
    _clean_up(folder, manifest)
    return manifest


class CorpusWriter(contextlib.ExitStack):
    """Appends chunks to the corpus in a folder, from where the same work last stopped.

    Args:
        keys: Entry n is a hash of the options and of the first n sources. Mending one source
            thus keeps the work on those before it.
        trusted: How many of the keys tell their work from any other, so that it can be resumed. By default, all.
        skips: Whether bad records may be skipped.
    """

    def __init__(
        self,
        folder: Path,
        keys: list[str],
        skips: bool,
        dtype: str,
        replaces: Manifest | None,
        trusted: int | None = None,
    ) -> None:
        super().__init__()
        self._folder, self._keys, self._dtype = folder, keys, np.dtype(dtype)
        self._files: dict[str, IO[bytes]] = {}
        saved = _saved_states(folder)
        same = [state for state in saved if state.key in keys[:trusted] and (skips or not state.dropped["bad"])]
        usable = list(filter(self._is_on_disk, same))
        if not usable:
            if saved:
                _remove(folder, saved[0].prefix)
            old = replaces.prefix if replaces else None
            names = itertools.chain(["tokens"], (f"tokens-{number}" for number in itertools.count(2)))
            prefix = next(name for name in names if name != old and not any(folder.glob(f"{name}.*")))
            usable = [Checkpoint(keys[0], prefix, old, crcs={"starts": zlib.crc32(bytes(8))})]
        self.state, self._source_start = usable[0], copy.deepcopy(usable[-1])

    def __enter__(self) -> "CorpusWriter":
        self._save()  # first, so that no file is ever left without a record of it
        for suffix in ("idx", "sums"):
            self._path(suffix).unlink(missing_ok=True)
        with contextlib.ExitStack() as opened:
            for suffix, size in self._sizes(self.state).items():
                file = self._files[suffix] = self._path(suffix).open("ab")
                opened.callback(naming_errors(file.name)(file.close))
                with naming_errors(file.name):
                    file.truncate(size)  # which also writes the first start, 0
            self.push(opened.pop_all())
        return self

    def append(self, chunk: Chunk) -> None:
        """Add the next documents of the current source."""
        state = self.state
        if chunk.loss_mask is not None and not state.masked and not chunk.loss_mask.all():
            for start, stop in blocks(state.tokens):
                self._write("mask", np.ones(stop - start, np.uint8))
            state.masked = True
        if state.masked:
            self._write("mask", np.ones(len(chunk.tokens), np.uint8) if chunk.loss_mask is None else chunk.loss_mask)
        self._write("bin", chunk.tokens)
        self._write("starts", (state.tokens + chunk.lengths.cumsum()).astype("<i8"))
        self._write("lines", chunk.lines)
        state.key = self._keys[len(state.done) + 1]
        state.tokens += len(chunk.tokens)
        state.documents += len(chunk.lines)
        state.read += len(chunk.lines) + chunk.filtered + chunk.empty
        state.dropped["filtered"] += chunk.filtered
        state.dropped["empty"] += chunk.empty
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self._save()

    def end_source(self, unit: str, bad: int) -> None:
        """Move on to the next source, counting the bad records that were skipped in this one."""
        self.state.done.append({"documents": self.state.documents - self.state.earlier, "unit": unit})
        self.state.earlier = self.state.documents
        self.state.read = 0
        self.state.dropped["bad"] += bad
        self._source_start = dataclasses.replace(self.state, done=[*self.state.done], dropped={**self.state.dropped})

    def publish(
        self,
        sources: list[dict[str, int | str | None]],
        special_ids: Mapping[str, object] | None,
        tokenizer: TokenizerEntry | None,
    ) -> None:
        """Write the index and then the manifest, with these further fields."""
        state = self.state
        self._save()
        self.close()
        with replacing(self._path("idx"), locked=True) as file:
            megatron.write_index(file, mapped(self._path("starts"), "<i8", state.documents + 1), self._dtype)
        if not state.masked:
            self._path("mask").unlink()
        manifest = Manifest(
            prefix=state.prefix,
            dtype=self._dtype.name,
            documents=state.documents,
            tokens=state.tokens,
            sha256={suffix: hash_file(path) for suffix in ("idx", *ARRAYS) if (path := self._path(suffix)).exists()},
            job=state.key,
            dropped=state.dropped,
            sources=sources,
            special_ids=special_ids,
            tokenizer=tokenizer,
        )
        PreparedFiles(self._folder, manifest).write_sums()
        with replacing(self._folder / NAME, locked=True) as file:
            file.write(manifest.to_json().encode())
        _clean_up(self._folder, manifest)

    def discard(self) -> None:
        """Remove the work, which can never be finished."""
        self.close()
        _remove(self._folder, self.state.prefix)
        (self._folder / UNFINISHED).unlink()

    def _path(self, suffix: str) -> Path:
        return self._folder / f"{self.state.prefix}.{suffix}"

    def _sizes(self, state: Checkpoint) -> dict[str, int]:
        sizes = (self._dtype.itemsize * state.tokens, 8 * state.documents + 8, 8 * state.documents)
        return dict(zip(ARRAYS, (*sizes, state.tokens * state.masked), strict=True))

    def _write(self, suffix: str, values: np.ndarray) -> None:
        with naming_errors(self._files[suffix].name):
            self._files[suffix].write(values.data)
        if (crcs := self.state.crcs) is not None:  # a new dict, since the source's start shares the old one
            self.state.crcs = crcs | {suffix: zlib.crc32(values.data, crcs.get(suffix, 0))}

    def _is_on_disk(self, state: Checkpoint) -> bool:
        for suffix, size in self._sizes(state).items():
            path = self._folder / f"{state.prefix}.{suffix}"
            if size and not (path.exists() and path.stat().st_size >= size):
                return False
            if size and state.crcs and zlib.crc32(mapped(path, np.uint8)[:size].data) != state.crcs.get(suffix):
                return False
        return True

    def _save(self) -> None:
        for suffix, file in self._files.items():
            with naming_errors(self._path(suffix)):
                sync(file)
        with replacing(self._folder / UNFINISHED, locked=True) as file:
            file.write(json.dumps([vars(self.state), vars(self._source_start)]).encode())
        self._saved_at = time.monotonic()
