"""Finds the MindRecord files of a source, in the order in which the originals read them."""

import os
import re
from pathlib import Path

from glmjax.core import checks
from glmjax.host.files.folders import FileSearch
from glmjax.host.files.inputs import FileInput
from glmjax.host.files.mindrecord_file import MindRecordFile
from glmjax.host.files.paths import Paths, as_paths, entries_of, is_glob, matches
from glmjax.host.files.remote import AnyPath, as_path
from glmjax.host.files.roles import FileRole, is_mindrecord_file, mindrecord_order, roles_of
from glmjax.host.files.sources import are_records
from glmjax.host.files.transfer import local_copy


def mindrecords_in(folder: Path, nested: bool = False) -> list[Path]:
    """Return a folder's MindRecord files in PanGu's order: by the number after "mindrecord", then by name.

    With `nested`, in ChatGLM's: those of subfolders too, sorted as strings.
    """
    files = filter(is_mindrecord_file, folder.rglob("*") if nested else folder.iterdir())
    return sorted(files, key=str) if nested else sorted(files, key=lambda path: mindrecord_order(path.name))


def _files_below(folder: AnyPath) -> dict[AnyPath, FileRole]:
    """Return the files below a folder, without companions. Like `rglob`, it follows no link to a folder."""
    files: dict[AnyPath, FileRole] = {}
    for path, role in roles_of(entries_of(folder).values()).items():
        if role is None and not (isinstance(path, Path) and path.is_symlink()):
            files |= _files_below(path)
        elif role not in (None, FileRole.COMPANION):
            files[path] = role
    return files


def _names_mindrecord(part: object) -> bool:
    if isinstance(part, FileInput):
        return is_mindrecord_file(part.location)
    if not isinstance(part, str | os.PathLike):
        return False
    if not (path := as_path(part)).is_dir():
        return bool(re.search(r"mindrecord([0-9]*|\*)\Z", path.name))
    data = [file for file, role in _files_below(path).items() if role is not FileRole.NOT_DATA]
    return bool(data) and all(map(is_mindrecord_file, data))


def is_mindrecord(source: object) -> bool:
    """Say whether `source` names MindRecord files, or folders whose only data they are. It uses up no iterator."""
    parts = list(source) if isinstance(source, list | tuple | set) else [source]
    return bool(parts) and not are_records(parts) and all(map(_names_mindrecord, parts))


def _local_paths(source: Paths) -> list[Path]:
    """Return the paths of a source, with its globs expanded and what lies at a URL downloaded."""
    paths: list[AnyPath] = []
    for part in [source] if isinstance(source, str | os.PathLike | FileInput) else source:
        path = part.location if isinstance(part, FileInput) else as_path(part)
        roles = roles_of(matches(path)) if is_glob(path) else {path: None}
        paths += [match for match, role in roles.items() if role is not FileRole.COMPANION]
    return as_paths(map(local_copy, paths))


def mindrecord_files(source: Paths, data_start_index: int = 0, nested: bool = False) -> list[Path]:
    """Return the files of a source in reading order, each once, without the first `data_start_index`.

    As in MindSpore, one file stands for all the shards written with it, and a list for just those
    files, in its order. For a folder's order and `nested`, see `mindrecords_in`.
    """
    paths, search = _local_paths(source), FileSearch()
    alone = isinstance(source, str | os.PathLike) and not is_glob(as_path(source))
    for path in paths:
        if path.is_dir():
            if not (files := mindrecords_in(path, nested)):
                raise ValueError(f"{path} holds no file whose name ends in mindrecord, or in that and a number")
            search.left_out += [(file, "not among the folder's MindRecord files") for file in _files_below(path)]
        elif alone and path.name in (shards := MindRecordFile(path).shards):
            files = [path.with_name(name) for name in shards]
            if missing := [file for file in files if not file.is_file()]:
                raise FileNotFoundError(
                    f"{path} was written with {missing[0]}, which is missing; to read part of a set, give its folder"
                )
        else:
            files = [path]
        for file in files:
            search.take(file)
    search.report()
    files = [file for file in search.found if isinstance(file, Path)]
    first = checks.integer(f"data_start_index, among {len(files)} files,", data_start_index, high=len(files) - 1)
    return files[first:]
