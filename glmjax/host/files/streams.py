"""Opens a file for its bytes, and tells its compression and its binary format from the first of them."""

import contextlib
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import IO, TYPE_CHECKING, Protocol

from glmjax.core import checks
from glmjax.host.atomic import naming_errors
from glmjax.host.files.paths import ByteStream
from glmjax.host.files.remote import AnyPath

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = 2**17
_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<xz>\xfd7zXZ\0)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # a frame, or one to skip, with which pzstd begins
)
_BINARY_FORMAT = re.compile(rb"(?P<parquet>PAR1\x15)|(?P<arrow>ARROW1\0\0|\xff\xff\xff\xff)")


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


def _codec(compression: str) -> tuple[Callable[[], _Decompressor], type[Exception]]:
    """Return what makes a decompressor, and the error that it raises. Python may be built without any of them."""
    if compression == "bzip2":
        return import_module("bz2").BZ2Decompressor, OSError
    if compression == "xz":
        lzma = import_module("lzma")
        return lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError
    zstd = checks.extra("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd", "zstd")
    options = {zstd.DecompressionParameter.window_log_max: 31}  # public dumps are made with --long=31
    return lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError


class _Unpacked(io.RawIOBase):
    """The content of compressed streams that follow one another.

    `bz2.open` and `lzma.open` take a later stream whose start is damaged for the end of the file, in silence.
    """

    def __init__(self, file: io.BufferedReader, compression: str) -> None:
        self.file, (self.start, self.error) = file, _codec(compression)
        self.stream = self.start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, block = memoryview(buffer), b""
        while not block:
            packed = b""
            if self.stream.eof:
                packed = self.stream.unused_data
                while not (packed := packed.lstrip(b"\0")):  # streams may be padded
                    if not (packed := self.file.read(_BLOCK)):
                        return 0
                self.stream = self.start()
            elif self.stream.needs_input and not (packed := self.file.read(_BLOCK)):
                raise EOFError("it ends inside a stream")
            try:
                block = self.stream.decompress(packed, len(view))
            except self.error as error:
                raise EOFError(error) from None
        view[: len(block)] = block
        return len(block)


def _unpacked(file: io.BufferedReader, compression: str) -> ByteStream:
    if compression == "gzip":
        return gzip.GzipFile(fileobj=file)
    return io.BufferedReader(_Unpacked(file, compression), _BLOCK)


def masked_crc(crc: int) -> bytes:
    """Return a CRC-32C as TFRecord stores it."""
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def _begins_tfrecord(start: bytes) -> bool:
    """Say whether a length and its masked CRC-32C come first. The length alone may spell any magic number."""
    if start[5:8] != bytes(3):  # no record is that long
        return False
    crc = 0xFFFFFFFF
    for byte in start[:8]:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return start[8:12] == masked_crc(crc ^ 0xFFFFFFFF)


def compression_of(start: bytes) -> str | None:
    """Return the compression of a file that begins with `start`."""
    return mark.lastgroup if (mark := _COMPRESSION.match(start)) and not _begins_tfrecord(start) else None


def binary_format_of(start: bytes) -> str | None:
    """Return the format of a file that begins with `start`, if it is a binary one that says what it is."""
    if _begins_tfrecord(start):
        return "tfrecord"
    return mark.lastgroup if (mark := _BINARY_FORMAT.match(start)) else None


@contextlib.contextmanager
def opened(path: AnyPath) -> Iterator[ByteStream]:
    """Open a file for its bytes, compressed or not, whatever its name. Every error names it."""
    with naming_errors(path), path.open("rb") as file:
        if (compression := compression_of(file.peek(12))) is None:
            yield file
            return
        try:
            with _unpacked(file, compression) as stream:
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is a cut or damaged {compression} file ({error}); copy it again") from None


@contextlib.contextmanager
def seekable(stream: ByteStream) -> Iterator[IO[bytes]]:
    """Give the stream if it can be read in any order, and otherwise a temporary copy."""
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy
