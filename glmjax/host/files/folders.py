"""Finds the data below folders and globs, each file once, and accounts for all else that lies there."""

import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from glmjax.host.files.paths import (
    COMPRESSED,
    Paths,
    as_paths,
    entries_of,
    is_glob,
    is_pipe,
    matches,
    named_format,
    natural_order,
)
from glmjax.host.files.remote import AnyPath, RemotePath
from glmjax.host.files.roles import ARCHIVE, COMPANION, FileRole, role_of
from glmjax.host.files.splits import METADATA, likeliest, saved_splits, several_splits
from glmjax.host.files.streams import opened

Claim = Callable[[Path, bool], Literal["take", "leave", "ignore"] | None]
"""Is asked first about each local path, with whether the user named it (or a glob did), or it lies in a folder.

"take" makes it one input, even if it is a folder or only a prefix. "leave" leaves it out and names it, "ignore"
leaves it out in silence, and None lets the usual rules decide.
"""
_SHOWN = 8


def _identity(path: AnyPath) -> Hashable:
    """Return what all links to a file share."""
    if isinstance(path, RemotePath):
        return path.system, path.path
    status = path.stat() if path.exists() else None
    # Some network file systems repeat their inode numbers, so size and time must agree too.
    if status and status.st_ino and status.st_nlink > 1 and path.is_file():
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return os.path.realpath(path)


def _same_content(first: AnyPath, second: AnyPath) -> bool:
    def blocks(path: AnyPath) -> Iterable[bytes]:
        with opened(path) as stream:
            while block := stream.read(2**20):
                yield block
        yield b""

    return all(one == other for one, other in zip(blocks(first), blocks(second), strict=False))


def _listing(names: Sequence[str]) -> str:
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in names[:_SHOWN])
    return shown + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")


def mindrecord_order(name: str) -> tuple[int, tuple[list[int | str], str]]:
    """Return PanGu's sort key: the number after "mindrecord", then the name."""
    return int(name.lower().rpartition("mindrecord")[2] or -1), natural_order(name)


def is_mindrecord_file(path: AnyPath) -> bool:
    """Say whether `path` has the name of a MindRecord file."""
    plain = not (path.name.startswith(".") or COMPRESSED.search(path.name))
    return plain and named_format(path) == "mindrecord" and not path.is_dir()


class FileSearch:
    """One search for data files, over any number of paths.

    Attributes:
        left_out: What is surely no data, or is read under another name, each with the reason.
        doubtful: What is not read, and may be data.
    """

    def __init__(self, claim: Claim | None = None) -> None:
        self.claim = claim
        self.left_out: dict[str, str] = {}
        self.doubtful: list[AnyPath] = []
        self._found: list[AnyPath] = []
        self._seen: dict[Hashable, AnyPath] = {}

    def files(self, path: AnyPath) -> list[AnyPath]:
        """Return the files and `.lazy` folders that `path` stands for, without those that were found before."""
        before = len(self._found), len(self.left_out), len(self.doubtful)
        if self._claimed(path, True):
            return self._found[before[0] :]
        seen_before = _identity(path) in self._seen
        if is_glob(path):
            # A pattern that spells out its ending asks for such files, whatever they are called.
            self._entries(matches(path), named=True, asked_for=not path.name.endswith("*"))
        elif not path.exists():
            raise FileNotFoundError(f"there is no file or folder {path}")
        elif path.is_dir():
            self._folder(path)
        else:
            self._take(path)
        repeated = seen_before or any("read" in reason for reason in list(self.left_out.values())[before[1] :])
        if len(self._found) == before[0] and len(self.doubtful) == before[2] and not repeated:
            others = f", only {_listing(left)}" if (left := list(self.left_out)[before[1] :]) else ""
            raise ValueError(f"{path} holds no data file, such as .jsonl, .csv, .parquet or .txt{others}")
        return self._found[before[0] :]

    def report(self) -> None:
        """Refuse what may be data, and name the rest of what is left out."""
        read = {str(path) for path in self._found}
        if doubtful := [str(path) for path in self.doubtful if _identity(path) not in self._seen]:
            raise ValueError(
                f"{_listing(doubtful)} may be data, but would not be read with the rest of the folder. Unpack or move "
                "what does not belong there, or name the files to read, as with the glob 'FOLDER/*.jsonl'"
            )
        notes = [f"{name} ({why})" for name, why in self.left_out.items() if name not in read or "read" in why]
        if notes:
            warnings.warn(f"left out: {_listing(notes)}", stacklevel=4)

    def _claimed(self, path: AnyPath, named: bool) -> bool:
        verdict = self.claim(path, named) if self.claim and isinstance(path, Path) else None
        if verdict == "take":
            self._take(path)
        elif verdict == "leave":
            self.left_out[str(path)] = "not data"
        return verdict is not None

    def _is_new(self, path: AnyPath) -> bool:
        if (key := _identity(path)) not in self._seen:
            self._seen[key] = path
            return True
        first = self._seen[key]
        self.left_out[str(path)] = "already read" + ("" if first == path else f" as {first}")
        return False

    def _take(self, path: AnyPath) -> None:
        if self._is_new(path):
            self._found.append(path)

    def _folder(self, folder: AnyPath, above: frozenset[Hashable] = frozenset()) -> None:
        entries = entries_of(folder)
        if folder.name.endswith(".lazy") or "text.len.pkl" in entries:
            self._take(folder)
        elif (key := _identity(folder)) in above:  # a link back to a parent
            return
        elif splits := saved_splits(folder, entries):
            if len(splits) > 1:
                raise several_splits(folder, splits, f"'{splits[likeliest(splits)].pattern}'")
            ((paths, _),) = splits.values()
            self._only(paths, [path for name, path in entries.items() if not METADATA.fullmatch(name)])
        elif records := [name for name, path in entries.items() if is_mindrecord_file(path)]:
            self._only([entries[name] for name in sorted(records, key=mindrecord_order)], entries.values())
        else:
            self._entries(list(entries.values()), above=above | {key})

    def _only(self, paths: list[AnyPath], entries: Iterable[AnyPath]) -> None:
        """Take the parts of one data set. Other data beside them may be their source, or may be more."""
        for path in paths:
            self._folder(path) if path.is_dir() else self._take(path)
        taken, others = set(paths), FileSearch(self.claim)
        others._entries([path for path in entries if path not in taken])
        self.left_out |= others.left_out
        self.doubtful += others._found + others.doubtful

    def _entries(
        self,
        paths: list[AnyPath],
        named: bool = False,
        asked_for: bool = False,
        above: frozenset[Hashable] = frozenset(),
    ) -> None:
        """Go through a folder's entries, or a glob's matches."""
        roles = {path: role_of(path) for path in paths if not path.is_dir()}
        if asked_for:
            roles = {
                path: FileRole.NOT_DATA if role is FileRole.COMPANION else FileRole.DATA for path, role in roles.items()
            }
        names = {str(path) for path in paths}
        # GLM keeps x.lazy and x.scatter beside x.json as caches of it. Reading more than one would repeat the text.
        stems = {os.path.splitext(str(path))[0] for path, role in roles.items() if role is FileRole.DATA}
        caches = {stem + cache for stem in stems for cache in (".lazy", ".scatter")}
        caches |= {name.removesuffix(".lazy") + ".scatter" for name in names if name.endswith(".lazy")}
        unpacked: dict[str, AnyPath] = {}
        for path in paths:
            name, role = str(path), roles.get(path)
            if role is FileRole.COMPANION or (role is None and not named and COMPANION.fullmatch(path.name)):
                continue
            if self._claimed(path, named):
                continue
            if role is None and name in caches:
                self.left_out[name] = "GLM's cache of a file beside it"
            elif role is None:
                self._folder(path, above)
            elif role is FileRole.NOT_DATA:
                self.left_out[name] = "not data"
            elif role is FileRole.UNKNOWN and ARCHIVE.search(name) and ARCHIVE.sub("", name) in names:
                self.left_out[name] = "unpacked beside it"
            elif role is FileRole.UNKNOWN:
                self.doubtful.append(path)
            elif isinstance(path, Path) and not path.exists():
                raise FileNotFoundError(f"{path} is a link to {os.readlink(path)}, which is missing")
            elif (twin := unpacked.setdefault(COMPRESSED.sub("", name), path)) is path:
                self._take(path)
            elif not (is_pipe(path) or is_pipe(twin)) and _same_content(twin, path):
                self.left_out[name] = f"already read as {twin}"
            else:
                raise ValueError(
                    f"{path} lies beside {twin.name}, which may be its copy but differs; move one, or name the files"
                )


def data_files(paths: Paths) -> list[Path]:
    """List the local data files that `paths` stand for. Unlike `find_inputs`, it says nothing of the other files."""
    search = FileSearch()
    return [file for path in as_paths(paths) for file in search.files(path) if isinstance(file, Path)]
