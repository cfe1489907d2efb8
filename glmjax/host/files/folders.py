"""Finds the data below folders and globs, each file once, and accounts for all else that lies there."""

import functools
import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from glmjax.host.files.paths import (
    COMPRESSED,
    Paths,
    as_paths,
    entries_of,
    is_glob,
    matches,
)
from glmjax.host.files.remote import AnyPath, RemotePath
from glmjax.host.files.roles import ARCHIVE, FileRole, caches_among, is_mindrecord_file, mindrecord_order, roles_of
from glmjax.host.files.splits import METADATA, likeliest, named_splits, saved_splits, several_splits
from glmjax.host.files.streams import opened

Claim = Callable[[Path, bool], Literal["take", "leave", "ignore"] | None]
"""Is asked first about each local path, with whether the user named it (or a glob did), or it lies in a folder.

"take" makes it one input, even if it is a folder or only a prefix. "leave" leaves it out and names it, "ignore"
leaves it out in silence, and None lets the usual rules decide.
"""
_SHOWN = 8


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


class FileSearch:
    """One search for data files, over any number of paths.

    Attributes:
        found: The files and `.lazy` folders to read.
        left_out: What is surely no data, each with the reason.
        repeats: What is read under an earlier name, each with that name.
        doubtful: What is not read, and may be data.
    """

    def __init__(self, claim: Claim | None = None) -> None:
        self.claim = claim
        self.found: list[AnyPath] = []
        self.left_out: list[tuple[AnyPath, str]] = []
        self.repeats: list[tuple[AnyPath, AnyPath]] = []
        self.doubtful: list[AnyPath] = []
        self._seen: dict[Hashable, AnyPath] = {}
        self._above: list[Hashable] = []
        self._real_folder = functools.cache(os.path.realpath)

    def files(self, path: AnyPath) -> list[AnyPath]:
        """Return the files and `.lazy` folders that `path` stands for, without those that were found before."""
        found, left_out, data = len(self.found), len(self.left_out), self._data_met()
        if self._claimed(path, named=True):
            return self.found[found:]
        if is_glob(path):
            self._glob(path)
        elif path.exists():
            self.take(path)
        else:
            raise FileNotFoundError(f"there is no file or folder {path}")
        if self._data_met() == data:
            others = _listing([other.name for other, _ in self.left_out[left_out:]])
            raise ValueError(
                f"{path} holds no data file, such as .jsonl, .csv, .parquet or .txt; name the files"
                + (f". It has {others}" if others else "")
            )
        return self.found[found:]

    def take(self, path: AnyPath) -> None:
        """Add a file, or the data in a folder."""
        if (key := self._identity(path)) not in self._above and self._is_new(path, key):  # a link may lead back up
            self._above.append(key)
            self._folder(path) if path.is_dir() else self.found.append(path)
            self._above.pop()

    def report(self) -> None:
        """Refuse what may be data, and name the rest of what is left out."""
        if doubtful := [str(path) for path in self.doubtful if self._identity(path) not in self._seen]:
            raise ValueError(
                f"{_listing(doubtful)} may be data, but would not be read with the rest of the folder. Unpack or move "
                "what does not belong there, or name the files to read, as with the glob 'FOLDER/*.jsonl'"
            )
        notes = [f"{path} ({why})" for path, why in self.left_out if self._identity(path) not in self._seen]
        notes += [f"{path} (already read{f' as {first}' * (first != path)})" for path, first in self.repeats]
        if notes:
            warnings.warn(f"left out: {_listing(list(dict.fromkeys(notes)))}", stacklevel=4)

    def _identity(self, path: AnyPath) -> Hashable:
        """Return what all links to a file share."""
        if isinstance(path, RemotePath):
            return path.system, path.path
        if not os.path.isfile(path):
            return os.path.realpath(path)
        # Some network file systems repeat their inode numbers, so those count only where there are hard links.
        if (status := path.stat()).st_ino and status.st_nlink > 1:
            return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        folder, name = os.path.split(path)
        return os.path.realpath(path) if os.path.islink(path) else os.path.join(self._real_folder(folder), name)

    def _data_met(self) -> int:
        return len(self.found) + len(self.repeats) + len(self.doubtful)

    def _is_new(self, path: AnyPath, key: Hashable) -> bool:
        if key in self._seen:
            self.repeats.append((path, self._seen[key]))
            return False
        self._seen[key] = path
        return True

    def _claimed(self, path: AnyPath, named: bool) -> bool:
        verdict = self.claim(path, named) if self.claim and isinstance(path, Path) else None
        if verdict == "take" and self._is_new(path, self._identity(path)):
            self.found.append(path)
        elif verdict == "leave":
            self.left_out.append((path, "not a data file"))
        return verdict is not None

    def _glob(self, pattern: AnyPath) -> None:
        roles = roles_of(matches(pattern))
        if not pattern.name.endswith("*"):  # a pattern that spells out its ending asks for such files
            asked_for = {FileRole.COMPANION: FileRole.NOT_DATA, None: None}
            roles = {path: asked_for.get(role, FileRole.DATA) for path, role in roles.items()}
        self._entries({path: role for path, role in roles.items() if path.parent not in roles}, named=True)

    def _folder(self, folder: AnyPath) -> None:
        entries = entries_of(folder)
        if folder.name.endswith(".lazy") or "text.len.pkl" in entries:
            self.found.append(folder)
        elif splits := saved_splits(folder, entries):
            if len(splits) > 1:
                raise several_splits(folder, splits, f"'{splits[likeliest(splits)].pattern}'")
            ((paths, _),) = splits.values()
            self._only(paths, [path for name, path in entries.items() if not METADATA.fullmatch(name)])
        elif records := [name for name, path in entries.items() if is_mindrecord_file(path)]:
            self._only([entries[name] for name in sorted(records, key=mindrecord_order)], entries.values())
        else:
            roles = roles_of(entries.values())
            named = named_splits(path for path, role in roles.items() if role in (FileRole.DATA, None))
            if "train" in named and len(named) > 1:
                raise several_splits(folder, named, f"'{named['train'][0]}', or all by the glob '{folder / '*'}'")
            self._entries(roles)

    def _only(self, paths: list[AnyPath], entries: Iterable[AnyPath]) -> None:
        """Take the parts of one data set. Other data beside them may be their source, or may be more."""
        for path in paths:
            self.take(path)
        taken, others = set(paths), FileSearch(self.claim)
        others._entries(roles_of(path for path in entries if path not in taken))
        self.left_out += others.left_out
        self.doubtful += others.found + others.doubtful

    def _entries(self, roles: Mapping[AnyPath, FileRole | None], named: bool = False) -> None:
        """Go through a folder's entries, or a glob's matches."""
        names, caches = set(map(str, roles)), caches_among(roles)
        unpacked: dict[str, AnyPath] = {}
        for path, role in roles.items():
            if role is FileRole.COMPANION or self._claimed(path, named):
                continue
            if role is None and str(path) in caches:
                self.left_out.append((path, "GLM's cache of a file beside it"))
            elif role is FileRole.NOT_DATA:
                self.left_out.append((path, "not data"))
            elif role is FileRole.UNKNOWN and ARCHIVE.search(path.name) and ARCHIVE.sub("", str(path)) in names:
                self.left_out.append((path, "unpacked beside it"))
            elif role is FileRole.UNKNOWN:
                self.doubtful.append(path)
            elif not path.exists():
                raise FileNotFoundError(f"{path} is a link to something that is missing")
            elif role is None or (twin := unpacked.setdefault(COMPRESSED.sub("", str(path)), path)) is path:
                self.take(path)
            elif _same_content(twin, path):
                self.repeats.append((path, twin))
            else:
                raise ValueError(f"{path} lies beside {twin.name}, and may be its copy; move one, or name the files")


def data_among(entries: Iterable[AnyPath]) -> list[AnyPath]:
    """Return the data files that some of a folder's entries stand for, as if the folder held no others."""
    search = FileSearch()
    search._entries(roles_of(entries))
    search.report()
    return search.found


def data_files(paths: Paths) -> list[Path]:
    """List the local data files that `paths` stand for. Unlike `find_inputs`, it says nothing of the other files."""
    search = FileSearch()
    return [file for path in as_paths(paths) for file in search.files(path) if isinstance(file, Path)]
