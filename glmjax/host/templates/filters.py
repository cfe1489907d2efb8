"""What `{field:filter}` in a template may do to a text."""

import functools
import re
import string
from collections.abc import Callable

_STRAIGHT = str.maketrans("“”‘’–", "\"\"''-")


@functools.lru_cache(maxsize=1)  # an article comes once for each question and pattern
def _tidy(text: str) -> str:
    text = re.sub(r"\s+", " ", text)
    for _ in range(3):  # a run of spaced dots closes up over several passes
        text = text.replace(" . ", ". ")
    return text


FILTERS: dict[str, Callable[[str], str]] = {
    "straight": lambda text: text if text.isascii() else text.translate(_STRAIGHT),
    "no_backslash": lambda text: text.replace("\\", " "),
    "no_escapes": lambda text: text.replace("\\n", " ").replace("\\", " "),
    "no_final_punctuation": lambda text: text.rstrip(string.punctuation),
    "no_final_space": str.rstrip,
    "lower_first": lambda text: text[:1].lower() + text[1:],
    "tidy": _tidy,
    "spaces": lambda text: text.replace("\u3000", " "),
    "no_x": lambda text: text.removeprefix("x="),
}
