"""Reading the tar stream of jf_pack, in GNU's format. tarfile takes longer for a header than `tar` for a file."""

import io
import tarfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from msgspec import Struct

from jobferry.dispatch.inputs.archive import BLOCK, byte_sum
from jobferry.model.errors import ClusterError

LARGEST_HELD_BYTES = 2**18
_LONG_TEXTS = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_ZEROS = bytes(BLOCK)


class Packed(Struct, gc=False):
    """A large file's content is a stream, which is good until the next member is asked for."""

    name: bytes
    kind: bytes
    executable: bool
    target: bytes
    size: int
    content: bytes | BinaryIO


def members(stream: BinaryIO) -> Iterator[Packed]:
    """Raises ClusterError for a stream that is cut or damaged."""
    long_texts: dict[bytes, bytes] = {}
    while (header := _read(stream, BLOCK)) != _ZEROS:
        mode, size = _numbers_in(header)
        kind, held = header[156:157], size <= LARGEST_HELD_BYTES
        content = _read(stream, size + -size % BLOCK)[:size] if held else io.BufferedReader(_Section(stream, size))
        if kind in _LONG_TEXTS and isinstance(content, bytes):
            long_texts[kind] = content
            continue
        name = long_texts.pop(tarfile.GNUTYPE_LONGNAME, header[:100]).partition(b"\0")[0]
        target = long_texts.pop(tarfile.GNUTYPE_LONGLINK, header[157:257]).partition(b"\0")[0]
        yield Packed(name.rstrip(b"/"), kind, bool(mode & 0o100), target, size, content)
        if not isinstance(content, bytes):
            while content.read(LARGEST_HELD_BYTES):
                pass
            _read(stream, -size % BLOCK)


def _read(stream: BinaryIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ClusterError("the download broke off")
    return data


def _numbers_in(header: bytes) -> tuple[int, int]:
    """The mode and the size."""
    try:
        mode, checksum = int(header[100:107], 8), int(header[148:154], 8)
        size = int.from_bytes(header[125:136]) if header[124] == 0x80 else int(header[124:135], 8)
        if size >= 0 and checksum == byte_sum(b"%b        %b" % (header[:148], header[156:])):
            return mode, size
    except ValueError:
        pass
    raise ClusterError("the download is damaged")


class _Section(io.RawIOBase):
    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(memoryview(buffer)[: self._left])  # type: ignore[attr-defined]
        if self._left and not count:
            raise ClusterError("the download broke off")
        self._left -= count
        return count
