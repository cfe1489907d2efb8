"""Finds the corpus that a path names: a prepared folder, a Megatron pair or a flat token file."""

from pathlib import Path
from typing import Literal

from glmjax.host.corpus import flat
from glmjax.host.corpus.manifest import ARRAYS, NAME, UNFINISHED
from glmjax.host.files import local_copy
from glmjax.host.files.remote import AnyPath, RemotePath


def _indexes(path: Path) -> list[Path]:
    """List the .idx files that `path` may mean: as a pair's prefix, as one of its files, or as its folder."""
    prefix = path.with_suffix("") if path.suffix in (".bin", ".idx") and path.is_file() else path
    index = Path(f"{prefix}.idx")
    return [index] if index.is_file() else list(path.glob("*.idx"))


def is_prepared_file(file: AnyPath) -> bool:
    """Say whether a file is part of a prepared corpus. Its JSON and its `.bin` would otherwise pass for data."""
    stem, _, suffix = (name := file.name.removesuffix(".draft")).rpartition(".")
    if name in (NAME, UNFINISHED):
        return file.is_file() and any(path.name.endswith(".starts") for path in file.parent.iterdir())
    return suffix in ("idx", "sums", *ARRAYS) and file.is_file() and (file.parent / f"{stem}.starts").is_file()


def is_flat(path: Path) -> bool:
    """Say whether `path` is a flat token file: one that no index and no prepared corpus claims."""
    claimed = path.suffix == ".bin" and any(path.with_suffix(suffix).exists() for suffix in (".idx", ".starts"))
    return path.suffix in flat.SUFFIXES and path.is_file() and not claimed


def _is_remote_corpus(path: RemotePath) -> bool:
    if path.is_dir():
        names = {entry.name for entry in path.iterdir()}
        return any(name.endswith(".idx") and f"{name.removesuffix('.idx')}.bin" in names for name in names)
    if path.is_file():
        return path.name.endswith((*flat.SUFFIXES, ".idx")) or is_prepared_file(path)
    return (path.parent / f"{path.name}.idx").is_file()


def is_corpus(path: AnyPath) -> bool:
    """Say whether `path` is a corpus, finished or not, a Megatron pair or a flat token file."""
    if isinstance(path, RemotePath):
        return _is_remote_corpus(path)
    if is_flat(path) or is_prepared_file(path):
        return True
    pairs = (index.with_suffix(".bin").is_file() for index in _indexes(path))  # TFRecord has .idx files too
    return (path / NAME).is_file() or (path / UNFINISHED).is_file() or any(pairs)


def on_disk(path: AnyPath) -> Path:
    """Return a local path as it is, and for a URL the copy of the whole corpus that it names."""
    if isinstance(path, Path):
        return path
    part = is_prepared_file(path) or (not path.exists() and (path.parent / f"{path.name}.starts").is_file())
    return local_copy(path.parent if part else path)


def locate(path: Path) -> tuple[Path, Literal["prepared", "pair", "flat"]]:
    """Return a prepared corpus's folder, a plain pair's prefix or a flat file, and which of them it is."""
    if is_flat(path):
        return path, "flat"
    path = path.parent if is_prepared_file(path) else path
    indexes = _indexes(path)
    # Opened as a plain pair, a prepared corpus would lose its loss mask.
    ours = [index.parent for index in indexes if index.with_suffix(".starts").exists()]
    folder = ours[0] if ours else path
    if (folder / NAME).is_file():
        return folder, "prepared"
    if (folder / UNFINISHED).exists():
        raise ValueError(f"{folder} is not finished; run the same prepare command again to resume it")
    if ours:
        raise FileNotFoundError(f"{folder / NAME} is missing; copy the whole corpus again")
    if len(indexes) == 1:
        return indexes[0].with_suffix(""), "pair"
    if not path.exists():
        raise FileNotFoundError(f"there is no corpus at {path}")
    remedy = "name one of its .idx files" if indexes else f"make one with: glmjax prepare {path} --out DIR"
    raise ValueError(f"{path} is not a corpus; {remedy}")
