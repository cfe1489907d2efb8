"""Finds the inputs of `prepare`. Unlike other readers, it takes stored corpora, and may write among its input."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from glmjax.host.corpus import locating
from glmjax.host.corpus.manifest import NAME, UNFINISHED, Manifest
from glmjax.host.files import Input, Source, find_inputs, is_url
from glmjax.host.files.inputs import FileInput
from glmjax.host.files.remote import AnyPath, as_path
from glmjax.host.files.roles import FileRole, role_of

_Verdict = Literal["take", "leave", "ignore"] | None


def _data_below(folder: AnyPath, nested: bool = True) -> Iterator[AnyPath]:
    """Yield the data files that are no part of a corpus. Links to folders count as data, and are not followed."""
    for path in folder.iterdir():
        if not path.is_dir():
            if role_of(path) is FileRole.DATA and not locating.is_prepared_file(path):
                yield path
        elif nested and role_of(path) is not FileRole.COMPANION:
            yield from [path] if isinstance(path, Path) and path.is_symlink() else _data_below(path)


def _refuse_both(folder: AnyPath) -> None:
    if data := next(_data_below(folder), None):
        raise ValueError(
            f"{folder} holds both a corpus and data files such as {data.name}. Name the files to read, as with the "
            f"glob '{folder}/*{os.path.splitext(data.name)[1]}', or else the corpus's .idx file"
        )


def _lies_by_its_sources(manifest: Path) -> bool:
    """Say whether a corpus was made of files in a folder above it, so that leaving it out loses nothing."""
    with contextlib.suppress(ValueError):
        name = Manifest.read(manifest.parent).sources[0]["name"]
        return any((folder / name).exists() for folder in manifest.absolute().parents)
    return False


class _Claims:
    """Decides about the paths that are corpora or their parts.

    Args:
        out: The folder that is written to.
        shards: Whether flat token files in a folder are input.
    """

    def __init__(self, out: AnyPath, shards: bool) -> None:
        self._out, self._shards = out.resolve() if isinstance(out, Path) else None, shards
        self._taken: dict[Path, Path] = {}
        self._has_text: dict[Path, bool] = {}

    def __call__(self, path: Path, named: bool) -> _Verdict:
        own = path.parent.resolve() == self._out
        if locating.is_prepared_file(path) or (own and path.name.removesuffix(".draft") in (NAME, UNFINISHED)):
            if not named:
                return "leave" if path.name == NAME and not (own or _lies_by_its_sources(path)) else "ignore"
            if own and any(_data_below(path.parent)):
                raise ValueError(f"{path} is part of the corpus in {path.parent}; name the folder, or only the data")
            return self._once(path)
        if path.is_dir():
            return self._folder(path) if named else None
        if not locating.is_corpus(path) or (path.is_file() and path.suffix not in (".npy", ".bin", ".idx")):
            return None
        if named:
            return self._once(path)
        if path.parent not in self._has_text:
            self._has_text[path.parent] = any(_data_below(path.parent, nested=False))
        # Beside text, ids may be made of it. The usual rules then refuse them as doubtful.
        wanted = (self._shards or not locating.is_flat(path)) and not self._has_text[path.parent]
        return self._once(path) if wanted else None

    def _folder(self, folder: Path) -> _Verdict:
        if not locating.is_corpus(folder):
            return None
        prepared = any(map(locating.is_prepared_file, folder.iterdir())) or (folder / UNFINISHED).exists()
        if not prepared and len(list(folder.glob("*.idx"))) != 1:  # several pairs, or another program's manifest
            return None
        if folder.resolve() == self._out and (any(_data_below(folder)) or any(map(locating.is_flat, folder.iterdir()))):
            return None
        _refuse_both(folder)
        return self._once(folder)

    def _once(self, path: Path) -> _Verdict:
        """Take a corpus under the first of its names, since a glob matches each of its files."""
        found, _ = locating.locate(path)
        return "take" if self._taken.setdefault(found.resolve(), path) == path else "ignore"


def _corpora_as_files(source: Source) -> Source:
    """Make one input of each URL that names a corpus. A list that may hold texts is left as it is."""
    items = source if isinstance(source, list | tuple) else [source]
    strings = (item for item in items if not isinstance(item, os.PathLike))
    if not all(isinstance(item, str) and (len(item.split()) == 1 or os.path.exists(item)) for item in strings):
        return source
    found: list[object] = list(items)
    for number, item in enumerate(items):
        if isinstance(item, str) and is_url(item) and locating.is_corpus(remote := as_path(item)):
            if remote.is_dir():
                _refuse_both(remote)
            found[number] = FileInput(remote)
    return found if any(isinstance(item, FileInput) for item in found) else source


def find_sources(source: Source, out: AnyPath, shards: bool) -> list[Input]:
    """List the inputs. The corpus in `out`, and any other that lies in a folder of data files, is no part of them."""
    return find_inputs(_corpora_as_files(source), _Claims(out, shards))
