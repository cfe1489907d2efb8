"""Writes a corpus so that a crash at any point loses little work and harms nothing.

The arrays grow under a prefix that no other file in the folder has. `unfinished.json` says how much of them is
safely on disk. One rename, of the manifest, then switches the folder from the old corpus or none to the new one.
"""

import contextlib
import copy
import dataclasses
import itertools
import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from glmjax.host.atomic import replacing, sync
from glmjax.host.corpus import megatron
from glmjax.host.corpus.arrays import blocks, mapped
from glmjax.host.corpus.chunks import Chunk
from glmjax.host.corpus.manifest import ARRAYS, NAME, UNFINISHED, Manifest, TokenizerEntry, hash_file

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


def _remove(folder: Path, prefix: str) -> None:
    for suffix in ("idx", "idx.draft", *ARRAYS):
        (folder / f"{Path(prefix).name}.{suffix}").unlink(missing_ok=True)


def _saved_states(folder: Path) -> list[Checkpoint]:
    """Return the latest checkpoint and the one at the start of its source, or [] if no run is unfinished."""
    try:
        return [Checkpoint(**fields) for fields in json.loads((folder / UNFINISHED).read_bytes())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder / UNFINISHED} is not a record of this glmjax's work; remove it") from error


def clean_up(folder: Path, manifest: Manifest) -> None:
    """Remove what the job that wrote `manifest` no longer needs."""
    if (saved := _saved_states(folder)) and saved[0].prefix == manifest.prefix:
        if saved[0].replaces:
            _remove(folder, saved[0].replaces)
        (folder / UNFINISHED).unlink()


class CorpusWriter(contextlib.ExitStack):
    """Appends chunks to the corpus in a folder, from where the same work last stopped.

    Args:
        keys: Entry n is a hash of the options and of the first n sources. Mending one source
            thus keeps the work on those before it.
        skips: Whether bad records may be skipped.
    """

    def __init__(self, folder: Path, keys: list[str], skips: bool, dtype: str, replaces: Manifest | None) -> None:
        super().__init__()
        self._folder, self._keys, self._dtype = folder, keys, np.dtype(dtype)
        self._files: dict[str, IO[bytes]] = {}
        saved = _saved_states(folder)
        usable = [s for s in saved if s.key in keys and (skips or not s.dropped["bad"]) and self._is_on_disk(s)]
        if not usable:
            if saved:
                _remove(folder, saved[0].prefix)
            old = replaces.prefix if replaces else None
            names = itertools.chain(["tokens"], (f"tokens-{number}" for number in itertools.count(2)))
            usable = [Checkpoint(keys[0], next(n for n in names if n != old and not any(folder.glob(f"{n}.*"))), old)]
        self.state, self._source_start = usable[0], copy.deepcopy(usable[-1])

    def __enter__(self) -> "CorpusWriter":
        self._save()  # first, so that no file is ever left without a record of it
        self._path("idx").unlink(missing_ok=True)
        with contextlib.ExitStack() as opened:
            for suffix, size in self._sizes(self.state).items():
                self._files[suffix] = opened.enter_context(self._path(suffix).open("ab"))
                self._files[suffix].truncate(size)  # which also writes the first start, 0
            self.push(opened.pop_all())
        return self

    def append(self, chunk: Chunk) -> None:
        """Add the next documents of the current source."""
        state, files = self.state, self._files
        if chunk.loss_mask is not None and not state.masked and not chunk.loss_mask.all():
            files["mask"].writelines(b"\1" * (stop - start) for start, stop in blocks(state.tokens))
            state.masked = True
        if state.masked:
            files["mask"].write(b"\1" * len(chunk.tokens) if chunk.loss_mask is None else chunk.loss_mask.data)
        files["bin"].write(chunk.tokens.data)
        files["starts"].write((state.tokens + chunk.lengths.cumsum()).astype("<i8").data)
        files["lines"].write(chunk.lines.data)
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
        sources: list[dict[str, int | str]],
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
        with replacing(self._folder / NAME, locked=True) as file:
            file.write(manifest.to_json().encode())
        clean_up(self._folder, manifest)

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

    def _is_on_disk(self, state: Checkpoint) -> bool:
        paths = {self._folder / f"{state.prefix}.{suffix}": size for suffix, size in self._sizes(state).items() if size}
        return all(path.exists() and path.stat().st_size >= size for path, size in paths.items())

    def _save(self) -> None:
        for file in self._files.values():
            sync(file)
        with replacing(self._folder / UNFINISHED, locked=True) as file:
            file.write(json.dumps([vars(self.state), vars(self._source_start)]).encode())
        self._saved_at = time.monotonic()
