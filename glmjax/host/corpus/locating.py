"""Finds the corpus that a path names: a prepared folder, a Megatron pair or a flat token file."""

from pathlib import Path
from typing import Literal

from glmjax.host.corpus import flat
from glmjax.host.corpus.manifest import NAME, UNFINISHED


def _indexes(path: Path) -> list[Path]:
    """List the .idx files that `path` may mean: as a pair's prefix, as one of its files, or as its folder."""
    prefix = path.with_suffix("") if path.suffix in (".bin", ".idx") and path.is_file() else path
    index = Path(f"{prefix}.idx")
    return [index] if index.is_file() else list(path.glob("*.idx"))


def describes_corpus(file: Path) -> bool:
    """Say whether a file is a prepared corpus's own JSON, which would otherwise pass for data."""
    return file.name in (NAME, UNFINISHED) and any(file.parent.glob("*.starts"))


def is_flat(path: Path) -> bool:
    """Say whether `path` is a flat token file: one that no index and no prepared corpus claims."""
    claimed = path.suffix == ".bin" and any(path.with_suffix(suffix).exists() for suffix in (".idx", ".starts"))
    return path.suffix in flat.SUFFIXES and path.is_file() and not claimed


def is_corpus(path: Path) -> bool:
    """Say whether `path` is a corpus, finished or not, a Megatron pair or a flat token file."""
    if is_flat(path) or describes_corpus(path):
        return True
    pairs = (index.with_suffix(".bin").is_file() for index in _indexes(path))  # TFRecord has .idx files too
    return (path / NAME).is_file() or (path / UNFINISHED).is_file() or any(pairs)


def locate(path: Path) -> tuple[Path, Literal["prepared", "pair", "flat"]]:
    """Return a prepared corpus's folder, a plain pair's prefix or a flat file, and which of them it is."""
    if is_flat(path):
        return path, "flat"
    path = path.parent if describes_corpus(path) else path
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
