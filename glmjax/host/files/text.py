"""Decodes a text file in one pass, so that pipes work too, and keeps its first block to detect the format."""

import codecs
import io
import re
from collections.abc import Iterator

from glmjax.host.files.paths import ByteStream
from glmjax.host.files.records import BadRecord

MAX_RECORD = 2**27
"""Characters in one record or line."""
BLOCK = 2**18
LINE_COST = 64
"""About the bytes that Python needs to hold a line, so that a record of many short lines is limited too."""

# No decoder yields a lone surrogate, so this one can stand for undecodable bytes until their line is known.
# No built-in handler will do: "surrogateescape" raises on damaged UTF-16, and "replace" writes a valid character.
_UNDECODABLE = "\udc80"
codecs.register_error("glmjax-mark", lambda error: (_UNDECODABLE, error.end))

# Tabs, line ends, page breaks, a terminal's colours and DOS's end-of-file mark do occur in text.
_CONTROLS = re.compile("[\0-\x08\x0e-\x19\x1c-\x1f]+")
_SAMPLE = 2**12
_ADVICE = (
    "Save the file as UTF-8, or name its encoding (such as gb18030, utf-16 or cp1252) with --encoding, "
    "or encoding= in Python"
)


def _is_dense(block: str) -> bool:
    """Say whether control characters lie all over a block: a tenth of random bytes are, and few of damaged text."""
    return _CONTROLS.subn("", block)[1] > max(3, len(block) // 50)


def _begins_as_binary(head: str) -> bool:
    """Recognize the binary files that are mostly text or zeros, such as archives and pickles, by their start."""
    start = head[:_SAMPLE]
    line = start.partition("\n")[0]
    if "\0" in line or _UNDECODABLE in line:
        marked = line.startswith(_UNDECODABLE) and "\0" in start  # as by UTF-16's byte order mark
        if marked or len(_CONTROLS.findall(line)) > 1 or not start.strip("\0"):
            return True
    return start.startswith("%PDF-") or (len(set("".join(_CONTROLS.findall(start)))) > 4 and _is_dense(start))


class TextFile:
    """A text file with every kind of line end turned into a line feed. A binary file is refused, and cannot be skipped.

    Attributes:
        head: The first block, from which the format is detected.
        has_bad_text: Whether any undecodable byte or NUL has been read. Until then, readers can skip `fault`.
    """

    def __init__(self, path: str, stream: ByteStream, encoding: str) -> None:
        self.path, self.encoding, self.has_bad_text = path, encoding, False
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            self._stream = io.TextIOWrapper(stream, codec, "glmjax-mark")
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; usual ones are utf-8, gb18030 and utf-16") from None
        self.head = self.read(BLOCK)
        if _begins_as_binary(self.head):
            raise self._binary()

    def close(self) -> None:
        """Close the file."""
        self._stream.close()

    def read(self, size: int) -> str:
        """Return the next characters after `head`, or nothing at the end."""
        block = self._stream.read(size)
        if _UNDECODABLE in block or "\0" in block:
            self.has_bad_text = True
            if _is_dense(block):
                raise self._binary()
        return block

    def _binary(self) -> ValueError:
        return ValueError(f"{self.path} is not {self.encoding} text, but binary data or another encoding. {_ADVICE}")

    def lines(self) -> Iterator[str]:
        """Yield every line, those of `head` too, without its end."""
        unfinished: list[str] = []
        block, size, count = self.head, 0, 0
        while block:
            *lines, rest = block.split("\n")
            if size + len(lines[0] if lines else rest) > MAX_RECORD:
                raise self.too_long(count + 1)
            if lines:
                lines[0] = "".join([*unfinished, lines[0]])
                unfinished, size = [], 0
                count += len(lines)
                yield from lines
            unfinished.append(rest)
            size += len(rest)
            block = self.read(BLOCK)
        if size:
            yield "".join(unfinished)

    def fault(self, text: str) -> str | None:
        """Say why a part of this file is not text, if it is not."""
        if self.has_bad_text and (_UNDECODABLE in text or "\0" in text):
            hint = "" if _UNDECODABLE in text else ": it holds a NUL character"
            return f"this is not {self.encoding} text{hint}. {_ADVICE}"
        return None

    def too_long(self, line: int) -> BadRecord:
        """Return the error for a record past the limit."""
        return BadRecord(self.path, line, f"a record may hold {MAX_RECORD:,} characters at most; split this one")
