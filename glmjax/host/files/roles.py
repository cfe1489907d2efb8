"""Tells from its name what a file in a folder is: data, its companion, something else, or unknown."""

import enum
import os
import re
from collections.abc import Iterable, Mapping

from glmjax.host.files.paths import COMPRESSED, NUMBERED, is_pipe, named_format, natural_order
from glmjax.host.files.remote import AnyPath

_TOOLS = re.compile(r"\..*|__MACOSX|__pycache__")
_COMPANION = re.compile(
    rf"{_TOOLS.pattern}|_SUCCESS|_(started|committed)_\d+|_(common_)?metadata|Thumbs\.db|desktop\.ini"
    r"|dataset_infos?\.(json|txt)"
    r"|readme(\.(txt|json)|([-_.]\w+)?\.(md|markdown|rst))?|licen[cs]e(\.(txt|json|md|rst))?"
    r"|(copying|notice|citation)(\.(md|cff|bib))?|(md5|sha\d+)sums?(\.txt)?|.*\.(crc|md5|sha\d+)"
    r"|.*mindrecord\d*\.db|.*\.tf_?rec.*\.(idx|index)|.*\.tfindex",
    re.I,
)
_NOT_DATA = re.compile(
    r".*\.(py|pyc|ipynb|sh|bat|ya?ml|toml|ini|cfg|lock|log|out|err"  # programs, their settings and logs
    r"|png|jpe?g|gif|svg|webp|ico|wav|mp3|flac|mp4"
    r"|model|vocab|safetensors|ckpt|idx|index|bak|orig|swp)|.*~"
    r"|(vocab|merges|requirements)\.txt|(vocab|tokenizer|tokenizer_config|special_tokens_map)\.json"
    r"|(changelog|contributing|authors|version|makefile|dockerfile)(\.(md|rst))?"
    r"|(?-i:COPYING|NOTICE|CHANGES|CHANGELOG|AUTHORS)(\.(txt|md|rst))?"
    r"|(?-i:LICEN[CS]E|README)[-_]([\w-]+|.*\.(txt|md))",
    re.I,
)
_NO_SUFFIX = re.compile(rf"[^.]*(\.[0-9]+)*{NUMBERED}")
ARCHIVE = re.compile(r"\.(zip|7z|rar|lz4|tar|tgz|tar\.\w+)\Z", re.I)


class FileRole(enum.Enum):
    """What a file in a folder is. A companion, such as a README, is left out without a word."""

    DATA = enum.auto()
    COMPANION = enum.auto()
    NOT_DATA = enum.auto()
    UNKNOWN = enum.auto()


def role_of(file: AnyPath) -> FileRole:
    """Return what a file is. One without a suffix is data, as wikiextractor's, Hadoop's and `split`'s are.

    >>> from pathlib import Path
    >>> [role_of(Path(name)).name for name in ("part-00000.gz", "README.md", "clean.py", "books.zip")]
    ['DATA', 'COMPANION', 'NOT_DATA', 'UNKNOWN']
    """
    if _COMPANION.fullmatch(file.name):
        return FileRole.COMPANION
    if _NOT_DATA.fullmatch(name := COMPRESSED.sub("", file.name)):
        return FileRole.NOT_DATA
    if named_format(file):
        return FileRole.DATA
    if is_pipe(file):  # reading it could wait for ever
        return FileRole.NOT_DATA
    return FileRole.DATA if _NO_SUFFIX.fullmatch(name) else FileRole.UNKNOWN


def roles_of(paths: Iterable[AnyPath]) -> dict[AnyPath, FileRole | None]:
    """Return each path's role, which is None for a folder that may hold data."""
    return {path: None if path.is_dir() and not _TOOLS.fullmatch(path.name) else role_of(path) for path in paths}


def caches_among(roles: Mapping[AnyPath, FileRole | None]) -> set[str]:
    """GLM keeps x.lazy and x.scatter beside x.json as caches of it. Reading more than one would repeat the text."""
    stems = {os.path.splitext(str(path))[0] for path, role in roles.items() if role is FileRole.DATA}
    lazy = {str(path).removesuffix(".lazy") for path in roles if path.name.endswith(".lazy")}
    return {stem + ".lazy" for stem in stems} | {stem + ".scatter" for stem in stems | lazy}


def mindrecord_order(name: str) -> tuple[int, tuple[list[int | str], str]]:
    """Return PanGu's sort key: the number after "mindrecord", then the name."""
    return int(name.lower().rpartition("mindrecord")[2] or -1), natural_order(name)


def is_mindrecord_file(path: AnyPath) -> bool:
    """Say whether `path` has the name of a MindRecord file."""
    plain = not (path.name.startswith(".") or COMPRESSED.search(path.name))
    return plain and named_format(path) == "mindrecord" and not path.is_dir()
