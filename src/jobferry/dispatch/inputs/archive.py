"""Writing tar streams. The headers are made here, as tarfile takes longer for one than `tar` does for a whole file.

GNU's format carries any bytes as a name, whatever the locale at the other end.
"""

import os
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO
from zlib import adler32

BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
_NAME_BYTES = 100
_LARGEST_OCTAL_SIZE = 8**11 - 1
_MAGIC = tarfile.GNU_MAGIC.ljust(BLOCK - 257, b"\0")


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def byte_sum(block: bytes) -> int:
    """A header's checksum. Adler-32 keeps the same sum, exactly while there are under 257 bytes."""
    return (adler32(block[:256], 0) & 0xFFFF) + (adler32(block[256:], 0) & 0xFFFF)


def header(name: bytes, size: int, mode: int, kind: bytes = tarfile.REGTYPE, target: bytes = b"") -> bytes:
    """It has no owner and no time, so equal files give equal bytes."""
    before = b""
    if len(target) > _NAME_BYTES:
        before += _long_text(target, tarfile.GNUTYPE_LONGLINK)
    if len(name) > _NAME_BYTES:
        before += _long_text(name, tarfile.GNUTYPE_LONGNAME)
    length = b"%011o\0" % size if size <= _LARGEST_OCTAL_SIZE else b"\x80" + size.to_bytes(11)
    front = b"%b%07o\0%b%b00000000000\0" % (_field(name), mode, b"0000000\0" * 2, length)
    back = kind + _field(target) + _MAGIC
    return b"%b%b%06o\0 %b" % (before, front, byte_sum(front + b" " * 8 + back), back)


def _field(text: bytes) -> bytes:
    return text[:_NAME_BYTES].ljust(_NAME_BYTES, b"\0")


def _long_text(text: bytes, kind: bytes) -> bytes:
    return header(b"././@LongLink", len(text) + 1, 0, kind) + text + b"\0" + padding(len(text) + 1)


class Archive:
    """Folders for jf_unpack. Each ends with a file `last`, so a stream that was cut is noticed."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._top = ""

    def close(self) -> None:
        self._stream.write(END)

    @contextmanager
    def top_folder(self, name: str, inner: Iterable[str] = ()) -> Iterator[None]:
        """The names given within are relative to it."""
        self._top = name
        for folder in ("", *inner):
            self.folder(folder)
        yield
        self.file("last", b"")

    def _begin(self, name: str, size: int, mode: int, kind: bytes = tarfile.REGTYPE, target: str = "") -> None:
        self._stream.write(header(os.fsencode(f"{self._top}/{name}"), size, mode, kind, os.fsencode(target)))

    def folder(self, name: str) -> None:
        self._begin(name, 0, 0o700, tarfile.DIRTYPE)

    def link(self, name: str, target: str) -> None:
        self._begin(name, 0, 0o700, tarfile.SYMTYPE, target)

    def file(self, name: str, content: bytes | str, mode: int = 0o600) -> None:
        data = os.fsencode(content)
        self.file_from(name, [data], len(data), mode)

    def file_from(self, name: str, blocks: Iterable[bytes], size: int, mode: int) -> None:
        self._begin(name, size, mode)
        for block in blocks:
            self._stream.write(block)
        self._stream.write(padding(size))
