"""Writes a file or a folder so that a crash leaves the old one or the new one, and never a part."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def naming_errors(path: object) -> Iterator[None]:
    """Make an error of the disk name `path`. Reads, writes and syncs raise theirs without a file's name."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def sync(file: IO[bytes]) -> None:
    """Return once all that was written is on the disk."""
    file.flush()
    os.fsync(file.fileno())


@contextlib.contextmanager
def drafting(path: Path, *, locked: bool = False) -> Iterator[Path]:
    """Give a path at which to make a file, or a folder of files. Move that to `path` once all of it is on the disk.

    Args:
        locked: Whether the caller keeps other writers out. The draft then has a fixed name, so that the next run
            overwrites what a killed one left.
    """
    draft = path.with_name(f"{path.name}.draft" if locked else f".{path.name:.50}.{uuid.uuid4().hex[:8]}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with naming_errors(path):
            yield draft
            for part in draft.iterdir() if draft.is_dir() else [draft]:
                with part.open("r+b") as file:
                    sync(file)
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # not every system can open or sync a folder
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path, *, locked: bool = False) -> Iterator[IO[bytes]]:
    """Give an open file that appears at `path` whole or not at all."""
    with drafting(path, locked=locked) as draft, draft.open("wb") as file:
        yield file
