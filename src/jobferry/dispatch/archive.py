"""Folders for jf_unpack, as one tar stream. Each ends with a file `last`, so a stream that was cut is noticed."""

import io
import os
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO


class Archive:
    def __init__(self, stream: BinaryIO) -> None:
        # GNU's format carries any bytes as a name, whatever the locale at the other end.
        self._tar = tarfile.TarFile(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT, copybufsize=2**18)
        self._top = ""

    def close(self) -> None:
        self._tar.close()

    @contextmanager
    def top_folder(self, name: str, inner: Iterable[str] = ()) -> Iterator[None]:
        """The names given within are relative to it."""
        self._top = name
        for folder in ("", *inner):
            self.folder(folder)
        yield
        self.file("last", b"")

    def _member(self, name: str, kind: bytes, mode: int) -> tarfile.TarInfo:
        member = tarfile.TarInfo(f"{self._top}/{name}")
        member.type, member.mode = kind, mode
        return member

    def folder(self, name: str) -> None:
        self._tar.addfile(self._member(name, tarfile.DIRTYPE, 0o700))

    def link(self, name: str, target: str) -> None:
        member = self._member(name, tarfile.SYMTYPE, 0o700)
        member.linkname = target
        self._tar.addfile(member)

    def file(self, name: str, content: bytes | str, mode: int = 0o600) -> None:
        data = os.fsencode(content)
        member = self._member(name, tarfile.REGTYPE, mode)
        member.size = len(data)
        self._tar.addfile(member, io.BytesIO(data))
