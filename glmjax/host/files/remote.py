"""Files and folders at a URL, through fsspec, behind the few methods of `pathlib.Path` that the readers use."""

import contextlib
import dataclasses
import errno
import io
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from glmjax.core import checks

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from fsspec import AbstractFileSystem

URL = re.compile(r"(\w+::)*[a-z][a-z0-9+]+://", re.I)
_COLLAPSED_URL = re.compile(r"(\w+::)*[a-z][a-z0-9+]+:", re.I)
_SECRETS = re.compile(r"(?<=://)[^/@]*:[^/@]*@|\?[^/]*=.*")  # a password, or a signature in the query


@contextlib.contextmanager
def _naming(url: object) -> Iterator[None]:
    """Turn what a file system raises, which may be of any class, into an OSError that names the URL."""
    try:
        yield
    except Exception as error:
        number = errno.ENOENT if isinstance(error, FileNotFoundError) else getattr(error, "errno", None)
        cause = _SECRETS.sub("", f"{type(error).__name__}: {error}")
        raise OSError(number or errno.EIO, cause, str(url)) from None


class _RemoteFile(io.RawIOBase):
    """An open fsspec file in the form that `io.BufferedReader` takes."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.file, self.name = file, name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.file.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.file.seek(offset, whence)

    def tell(self) -> int:
        return self.file.tell()

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        with _naming(self.name):
            block = self.file.read(len(view))
        view[: len(block)] = block
        return len(block)

    def close(self) -> None:
        self.file.close()
        super().close()


@dataclasses.dataclass(frozen=True)
class RemotePath:
    """A path in an fsspec file system. It prints as its URL, without any password or signature.

    Attributes:
        root: What stands before `path` in the URL.
        kind: "file" or "directory" if a listing has told, which saves a request.
    """

    system: "AbstractFileSystem"
    path: str
    root: str
    kind: str | None = dataclasses.field(default=None, compare=False)

    def __str__(self) -> str:
        return _SECRETS.sub("", self.root + self.path.lstrip("/"))

    def __truediv__(self, name: str) -> "RemotePath":
        return self._at(posixpath.join(self.path, name))

    def _at(self, path: str, kind: str | None = None) -> "RemotePath":
        return RemotePath(self.system, path.rstrip("/"), self.root, kind if kind in ("file", "directory") else None)

    @property
    def name(self) -> str:
        return posixpath.basename(str(self))

    @property
    def parent(self) -> "RemotePath":
        return self._at(posixpath.dirname(self.path))

    def exists(self) -> bool:
        with _naming(self):
            return self.kind is not None or self.system.exists(self.path)

    def is_dir(self) -> bool:
        if self.kind or self.path.endswith("/"):  # a web server's listing is a file too
            return self.kind != "file"
        return self.exists() and not self.is_file()

    def is_file(self) -> bool:
        with _naming(self):
            return self.kind == "file" if self.kind else self.system.isfile(self.path)

    def iterdir(self) -> list["RemotePath"]:
        with _naming(self):
            self.system.invalidate_cache(self.path)
            entries = [self._at(entry["name"], entry["type"]) for entry in self.system.ls(self.path, detail=True)]
        return [entry for entry in entries if entry != self]  # object stores list a folder's own marker

    def matches(self) -> list["RemotePath"]:
        """Return the paths that this one matches as a glob."""
        with _naming(self):
            return [self._at(path, entry["type"]) for path, entry in self.system.glob(self.path, detail=True).items()]

    def size(self) -> int:
        with _naming(self):
            return self.system.size(self.path) or 0

    def version(self) -> str:
        """Return a hash that changes when the file does."""
        with _naming(self):
            return self.system.ukey(self.path)

    def open(self, mode: str = "rb") -> io.BufferedReader:
        with _naming(self):
            return io.BufferedReader(_RemoteFile(self.system.open(self.path, mode), str(self)), 2**18)

    def read_bytes(self) -> bytes:
        with _naming(self):
            return self.system.cat_file(self.path)

    def download(self, to: Path) -> None:
        with _naming(self):
            self.system.get_file(self.path, str(to))

    def upload(self, file: Path) -> None:
        with _naming(self):
            self.system.makedirs(self.parent.path, exist_ok=True)
            self.system.put_file(str(file), self.path)

    def unlink(self) -> None:
        with _naming(self):
            self.system.rm_file(self.path)


AnyPath = Path | RemotePath


def as_path(path: str | os.PathLike[str] | RemotePath) -> AnyPath:
    """Return a URL as a `RemotePath`, and anything else as a `Path`.

    >>> as_path(Path("s3://bucket/corpus"))
    Traceback (most recent call last):
    ValueError: s3:/... looks like a URL that has lost a slash, as it does in a Path; pass a string
    """
    if isinstance(path, RemotePath):
        return path
    if not URL.match(text := os.fspath(path)):
        local = Path(text).expanduser()
        if local.parts and _COLLAPSED_URL.fullmatch(local.parts[0]):
            raise ValueError(
                f"{local.parts[0]}/... looks like a URL that has lost a slash, as it does in a Path; pass a string"
            )
        return local
    if text.startswith("file://"):
        return Path(text.removeprefix("file://")).expanduser()
    system, inner = checks.extra("fsspec").url_to_fs(text)
    start = text.find(inner.lstrip("/"), 0 if URL.match(inner) else text.index("://") + 3)
    return RemotePath(system, inner, text[:start] if start >= 0 else text[: text.index("://") + 3])
