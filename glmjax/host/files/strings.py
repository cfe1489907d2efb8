"""Tells whether a list of strings holds paths or texts, so that a misspelt path never becomes a document."""

import os
import re
import reprlib
from collections.abc import Sequence
from pathlib import Path

from glmjax.host.files.paths import COMPRESSED, named_format
from glmjax.host.files.remote import URL

AS_RECORDS = 'pass texts as records, such as {"text": ...}'
_PROSE = re.compile(r"[\n，。！？；]|\w[.!?]\Z|(\s+\S+){4}")
_ROOTED = re.compile(r"(~|\.{0,2}|[A-Za-z]:)[/\\]\w")
_GLOB_ENDING = re.compile(r"/[\w-]*[*?]\Z")
_LONGEST_PATH = 1024


def looks_like_path(string: str) -> bool:
    """Say whether a string names something that exists, or is spelt like a path."""
    if not (string := string.strip()).strip("./") or len(string) > _LONGEST_PATH or not string.isprintable():
        return False
    if URL.match(string):
        return " " not in string or bool(named_format(Path(string)))
    if os.path.lexists(string) or _ROOTED.match(string) or named_format(Path(string)) or COMPRESSED.search(string):
        return True
    folder, slash, _ = string.partition("/")
    return bool(slash and folder.strip(".") and (os.path.isdir(folder) or _GLOB_ENDING.search(string)))


def are_texts(strings: Sequence[str]) -> bool:
    """Say whether strings are texts: some are prose, and none looks like a path.

    Prose has a sentence's end, a line break or five words. Fewer may name a folder. A mixture is refused.

    >>> are_texts(["It rained.", "Yes"]), are_texts(["wiki", "corpus v2"]), are_texts(["my data.jsonl"])
    (True, False, False)
    """
    paths = {string: looks_like_path(string) for string in strings}
    path = next((string for string in paths if paths[string]), None)
    text = next((s for s in paths if not paths[s] and (len(s) > _LONGEST_PATH or _PROSE.search(s.strip()))), None)
    if path is not None and text is not None:
        raise ValueError(
            f"{reprlib.repr(path)} looks like a path, but {reprlib.repr(text)} names no file and looks like a text. "
            f"Correct the path, or {AS_RECORDS}"
        )
    return text is not None
