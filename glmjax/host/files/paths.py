"""Finds and opens data files."""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
ByteStream = io.BufferedReader | gzip.GzipFile

_NAMES = {
    "json": r"\.json",
    "jsonl": r"\.(jsonl|ndjson|jsonlines)",
    "csv": r"\.csv",
    "tsv": r"\.(tsv|tab)",
    "parquet": r"\.(parquet|pq)",
    "text": r"\.txt",
    "tfrecord": r"\.tf_?rec(ords?)?([-_.]?[0-9]+(-of-[0-9]+)?)?",
    "mindrecord": r"mindrecord[0-9]*",
}
FORMATS = tuple(_NAMES)
_NAME = re.compile("(?:" + "|".join(f"(?P<{kind}>{name})" for kind, name in _NAMES.items()) + r")(\.gz)?\Z", re.I)
_MINDRECORD = re.compile(r"mindrecord([0-9]*)\Z")
_OTHER_COMPRESSION = (".zst", ".zstd", ".xz", ".bz2", ".lz4", ".zip", ".7z")
_NOT_DATA = re.compile(r"(readme|licen[cs]e|dataset_infos?)\.(txt|json)", re.I)
"""Files that come with public data sets, and are not data."""


def natural_order(name: str) -> tuple[list[int | str], str]:
    """Return a sort key under which part2 comes before part10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name))], name


def as_paths(paths: Paths) -> list[Path]:
    """Return one path or several as a list."""
    listed = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not listed:
        raise ValueError("the list of files is empty")
    return listed


def is_pipe(path: Path) -> bool:
    """Say whether `path` can be read only once, so that looking at its start would lose that."""
    return path.exists() and not (path.is_file() or path.is_dir())


def named_format(path: Path) -> str | None:
    """Return the format that a file's name suggests."""
    match = _NAME.search(path.name)
    return next(kind for kind in FORMATS if match[kind]) if match else None


def mindrecords_in(folder: Path, nested: bool = False) -> list[Path]:
    """Return a folder's MindRecord files in PanGu's order: by the number after "mindrecord", then by name.

    With `nested`, in ChatGLM's: those of subfolders too, sorted as strings.
    """
    paths = folder.rglob("*") if nested else folder.iterdir()
    numbers = {path: match[1] for path in paths if (match := _MINDRECORD.search(path.name)) and not path.is_dir()}
    files = [path for path in numbers if not path.name.startswith(".")]
    if nested:
        return sorted(files, key=str)
    return sorted(files, key=lambda path: (int(numbers[path] or -1), natural_order(path.name)))


def is_mindrecord(source: Paths) -> bool:
    """Say whether `source` names MindRecord files, or folders with some below them."""
    return all(
        mindrecords_in(path, True) if path.is_dir() else _MINDRECORD.search(path.name) for path in as_paths(source)
    )


def _is_lazy(folder: Path) -> bool:
    return folder.suffix == ".lazy" or (folder / "text.len.pkl").is_file()


def _check_archives(files: set[Path], paths: list[Path]) -> None:
    """Refuse a folder whose compressed data would be read twice, or not at all."""
    for path in sorted(paths):
        unpacked, suffix = path.with_suffix(""), path.suffix.lower()
        if suffix == ".gz" and unpacked in files:
            raise ValueError(f"{path} lies beside {unpacked.name}, which may be its copy; move one, or name the files")
        if suffix in _OTHER_COMPRESSION and named_format(unpacked) and unpacked not in files:
            raise ValueError(f"{path} is compressed, but not with gzip; unpack it, or name the files to read")


def _below(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    if _is_lazy(folder):
        return [folder]
    if (real := folder.resolve()) in above:  # a link back to a parent
        return []
    if mindrecords := mindrecords_in(folder):
        return mindrecords
    paths = [path for path in folder.iterdir() if not (path.name.startswith(".") or _NOT_DATA.fullmatch(path.name))]
    files = {path for path in paths if not path.is_dir() and named_format(path)}
    _check_archives(files, [path for path in paths if not path.is_dir()])
    # GLM keeps x.lazy and x.scatter beside x.json as caches of it. Reading more than one would repeat the text.
    cached = {path.with_suffix(cache) for path in files for cache in (".lazy", ".scatter")}
    cached |= {path.with_suffix(".scatter") for path in paths if path.suffix == ".lazy"}
    found = []
    for path in sorted(paths, key=lambda path: natural_order(path.name)):
        if path in files:
            found.append(path)
        elif path.is_dir() and path not in cached:
            found += _below(path, above | {real})
    return found


def data_files(paths: Paths) -> list[Path]:
    """Return the files and `.lazy` folders that `paths` name. A folder stands for those below it, in natural order."""
    files = []
    for path in as_paths(paths):
        if not path.exists():
            raise FileNotFoundError(f"there is no file or folder {path}")
        if not (found := _below(path) if path.is_dir() else [path]):
            raise ValueError(f"{path} holds no data file, such as .jsonl, .csv, .parquet or .txt; name the files")
        files += found
    return files


def is_gzip(file: io.BufferedReader) -> bool:
    """Say whether a file is gzipped, without consuming any of it."""
    return file.peek(2).startswith(b"\x1f\x8b")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[ByteStream]:
    """Open a file for its bytes, gzipped or not."""
    try:
        with open(path, "rb") as file, gzip.GzipFile(fileobj=file) if is_gzip(file) else file as stream:
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is a cut or damaged gzip file ({error}); copy it again") from None
