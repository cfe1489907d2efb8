"""Tells whether a list of strings holds paths or texts, so that a misspelt path never becomes a document."""

import difflib
import glob
import os
import re
import reprlib
from collections.abc import Sequence
from pathlib import Path

from glmjax.host.files.paths import COMPRESSED, named_format
from glmjax.host.files.remote import URL

AS_RECORDS = 'pass texts as records, such as {"text": ...}'
_PROSE = re.compile(r"\s|[，。！？；]|\w[.!?]\Z")
_ROOTED = re.compile(r"(~|\.{0,2}|[A-Za-z]:)[/\\]\w")
_PATH_ENDING = re.compile(r"\w(\.[A-Za-z]\w{0,4}|[/\\][\w*?-]*)\Z")
_LONGEST_PATH = 1024


def _resembles_a_file(string: str) -> bool:
    """Say whether `string` lies in a folder that exists, or is nearly the name of something in the working folder."""
    first, *more = re.split(r"[/\\]", string, maxsplit=1)
    if more and first.strip(".") and os.path.isdir(first):
        return True
    return len(first) < 100 and bool(difflib.get_close_matches(first, os.listdir(), 1, 0.85))


def looks_like_path(string: str) -> bool:
    """Say whether a string names something that exists, is spelt like a path, or nearly names a file."""
    if not (string := string.strip()) or len(string) > _LONGEST_PATH or not string.isprintable():
        return False
    if URL.match(string):
        return " " not in string or bool(named_format(Path(string)))
    if os.path.lexists(string) or _ROOTED.match(string) or named_format(Path(string)) or COMPRESSED.search(string):
        return True
    if string.count(" ") < 4 and (_PATH_ENDING.search(string) or next(glob.iglob(string), None)):
        return True
    return " " in string and _resembles_a_file(string)


def are_texts(strings: Sequence[str]) -> bool:
    """Say whether strings are texts: some are prose, and none looks like a path.

    Single words may be folders, so they count as paths unless there is prose among them. A mixture is refused.

    >>> are_texts(["It rained.", "Yes"]), are_texts(["wiki", "books"]), are_texts(["my data.jsonl"])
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
