"""What a path says: which files it matches, their order, and their format."""

import glob
import gzip
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from glmjax.host.files.remote import AnyPath, RemotePath, as_path

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
ByteStream = io.BufferedReader | gzip.GzipFile

_NAMES = {
    "json": r"\.json",
    "jsonl": r"\.(jsonl|ndjson|jsonlines)",
    "csv": r"\.csv",
    "tsv": r"\.(tsv|tab)",
    "parquet": r"\.(parquet|pq)",
    "arrow": r"\.(arrows?|feather|ipc)",
    "text": r"\.(txt|text|md|markdown|rst)",
    "tfrecord": r"\.tf_?rec(ords?)?",
    "mindrecord": r"mindrecord(?=[0-9]*\Z)",
}
FORMATS = tuple(_NAMES)
COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|xz|bz2)\Z", re.I)
NUMBERED = r"([-_.]?[0-9]+(-of-[0-9]+|(-[0-9]+)+)?)?"
"""What shards and rotated logs add to a name."""
_NAME = re.compile("(?:" + "|".join(f"(?P<{kind}>{name})" for kind, name in _NAMES.items()) + rf"){NUMBERED}\Z", re.I)


def natural_order(name: str) -> tuple[list[int | str], str]:
    """Return a sort key under which part2 comes before part10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name))], name


def as_paths(paths: Paths) -> list[Path]:
    """Return one local path or several as a list."""
    listed = []
    for each in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if isinstance(path := as_path(each), RemotePath):
            raise ValueError(f"{path} is used in place, so it must be on a local disk; give a local path")
        listed.append(path)
    if not listed:
        raise ValueError("the list of files is empty")
    return listed


def is_glob(path: AnyPath) -> bool:
    """Say whether `path` is a pattern. A file whose own name holds `*`, `?` or `[` is none."""
    return bool(re.search(r"[*?[]", str(path))) and not path.exists()


def matches(pattern: AnyPath) -> list[AnyPath]:
    """Return what a glob matches, in natural order. `**` stands for any depth, and no wildcard for a hidden name."""
    if isinstance(pattern, RemotePath):
        hidden = pattern.path.count("/.")
        found: list[AnyPath] = [path for path in pattern.matches() if path.path.count("/.") <= hidden]
    else:
        found = [Path(path) for path in glob.glob(str(pattern), recursive=True)]
    if not found:
        raise FileNotFoundError(f"there is no file or folder {pattern}, and none matches it as a glob")
    return sorted(found, key=lambda path: [natural_order(part) for part in re.split(r"[/\\]", str(path))])


def entries_of(folder: AnyPath) -> dict[str, AnyPath]:
    """Return what a folder holds by name, in natural order."""
    entries: dict[str, AnyPath] = {path.name: path for path in folder.iterdir()}
    return {name: entries[name] for name in sorted(entries, key=natural_order)}


def is_pipe(path: AnyPath) -> bool:
    """Say whether `path` can be read only once, so that looking at its start would lose that."""
    return isinstance(path, Path) and not (path.is_file() or path.is_dir()) and path.exists()


def size_of(file: AnyPath) -> int:
    """Return a file's bytes."""
    return file.size() if isinstance(file, RemotePath) else file.stat().st_size


def named_format(path: AnyPath) -> str | None:
    """Return the format that a file's name suggests.

    >>> named_format(Path("train.jsonl.1.zst")), named_format(Path("wiki_00"))
    ('jsonl', None)
    """
    match = _NAME.search(COMPRESSED.sub("", path.name))
    return next(kind for kind in FORMATS if match[kind]) if match else None
