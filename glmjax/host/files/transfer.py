"""Uploads folders that are built on a local disk, and downloads those that are read in place."""

import contextlib
import errno
import hashlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from glmjax.host.atomic import drafting
from glmjax.host.files.paths import size_of
from glmjax.host.files.remote import RemotePath, as_path

_MANIFEST = "manifest.json"


def is_url(path: str | os.PathLike[str]) -> bool:
    """Say whether `path` lies on another file system than the local one."""
    return isinstance(as_path(path), RemotePath)


def _present(target: RemotePath, overwrite: bool) -> dict[str, RemotePath]:
    """Return what a target folder holds, if it may be written to."""
    if target.is_file():
        raise NotADirectoryError(f"the output must be a folder, but {target} is a file")
    present = {path.name: path for path in target.iterdir()} if target.exists() else {}
    if present and not overwrite:
        raise FileExistsError(f"{target} already exists and is not empty; remove it, overwrite it or choose another")
    return present


def _upload(folder: Path, target: RemotePath, overwrite: bool, stale: Collection[str]) -> None:
    old = _present(target, overwrite)
    new = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    if _MANIFEST in old and old.keys() & set(new) != {_MANIFEST}:
        old[_MANIFEST].unlink()  # or it would vouch for a mixture of old and new files
    for name in sorted(new, key=_MANIFEST.__eq__):
        (target / name).upload(folder / name)
    for name, path in old.items():
        if name not in new and any(fnmatchcase(name, pattern) for pattern in stale):
            path.unlink()


@contextlib.contextmanager
def output_folder(out: str | os.PathLike[str], overwrite: bool = False, stale: Collection[str] = ()) -> Iterator[Path]:
    """Give the local path at which to build the folder `out`. A local `out` is given as it is, and nothing is checked.

    For a URL it is a path in a temporary folder, whose files are uploaded at the end, `manifest.json` last.
    Nothing is uploaded after an error.

    Args:
        overwrite: Whether the folder at the URL may hold files already.
        stale: Globs for the names of old files to remove once the new ones are there. All others stay.
    """
    if isinstance(target := as_path(out), Path):
        yield target
        return
    _present(target, overwrite)
    with tempfile.TemporaryDirectory(prefix="glmjax-", ignore_cleanup_errors=True) as scratch:
        yield (folder := Path(scratch, "out"))
        try:
            _upload(folder, target, overwrite, stale)
        except OSError as error:
            kept = folder.rename(Path(tempfile.mkdtemp(prefix="glmjax-"), target.name or "out"))
            raise type(error)(f"the upload failed ({error}); the finished folder is kept at {kept}") from None


def _downloads() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    folder = (base if base.is_absolute() else Path.home() / ".cache") / "glmjax"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder / "downloads"


def _namesakes(remote: RemotePath) -> list[RemotePath]:
    """Return the files that differ from a file or a prefix only in their suffix."""
    stem = posixpath.splitext(remote.name)[0] if remote.exists() else remote.name
    beside = remote.parent.iterdir() if remote.parent.is_dir() else [remote]
    return [file for file in beside if posixpath.splitext(file.name)[0] == stem]


def local_copy(path: str | os.PathLike[str] | RemotePath) -> Path:
    """Return a local path as it is. For a URL, return its copy in the user's cache, which is renewed if it changes.

    A folder comes with its files. A file or a prefix comes with those that differ only in their suffix, as a
    Megatron pair's do.
    """
    if isinstance(remote := as_path(path), Path):
        return remote
    whole = remote.is_dir()
    files = [file for file in (remote.iterdir() if whole else _namesakes(remote)) if file.is_file()]
    if not files:
        raise FileNotFoundError(f"there is no file at {remote}")
    versions = sorted(f"{file} {file.version()}" for file in files)
    versions += [file.read_bytes().hex() for file in files if file.name == _MANIFEST]
    copy = _downloads() / hashlib.sha256("\n".join(versions).encode()).hexdigest()[:32]
    if not copy.is_dir():
        _download(files, copy)
    return copy if whole else copy / remote.name


def _download(files: list[RemotePath], copy: Path) -> None:
    try:
        with drafting(copy) as draft:
            draft.mkdir()
            if (size := sum(map(size_of, files))) > shutil.disk_usage(draft).free:
                cause = f"no room for the {size:,} bytes of {files[0].parent}; set XDG_CACHE_HOME to a larger disk"
                raise OSError(errno.ENOSPC, cause, str(copy.parent))
            for file in files:
                file.download(draft / file.name)
    except OSError:
        if not copy.is_dir():  # otherwise another rank was quicker
            raise
