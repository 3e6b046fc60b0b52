"""Parcels and inputs as one tar stream. Each folder ends with a file `complete`."""

import hashlib
import io
import os
import tarfile
from collections.abc import Mapping
from typing import BinaryIO

from jobferry.dispatch.freezing import ChangedInputError, File, Snapshot, Snapshots

_PARCEL_FOLDERS = ("tickets", "specs", "claims", "revoked", "cancel", "jobs", "logs", "pulses")
_BLOCK_BYTES = 2**18


class _Digesting:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.digest = hashlib.sha256()

    def read(self, size: int = -1, /) -> bytes:
        """A file that has shrunk is padded, and fails on its digest."""
        data = self._file.read(size)
        self.digest.update(data)
        return data.ljust(size, b"\0")


class Archive:
    def __init__(self, stream: BinaryIO) -> None:
        # GNU's format carries any bytes as a name, whatever the locale at the other end.
        self._tar = tarfile.TarFile(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT, copybufsize=_BLOCK_BYTES)

    def close(self) -> None:
        self._tar.close()

    def _folder(self, name: str) -> None:
        member = tarfile.TarInfo(name)
        member.type, member.mode = tarfile.DIRTYPE, 0o700
        self._tar.addfile(member)

    def _file(self, name: str, size: int, content: BinaryIO | _Digesting, executable: bool = False) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode = size, 0o700 if executable else 0o600
        self._tar.addfile(member, content)

    def _text(self, name: str, text: str) -> None:
        content = os.fsencode(text)
        self._file(name, len(content), io.BytesIO(content))

    def add_parcel(self, token: str, scripts: Mapping[str, str], specs: list[str]) -> None:
        for folder in ("", *_PARCEL_FOLDERS):
            self._folder(f"{token}/{folder}")
        for name, text in scripts.items():
            self._text(f"{token}/{name}", text)
        for ticket, spec in enumerate(specs):
            self._text(f"{token}/specs/{ticket}", spec)
            self._text(f"{token}/tickets/{ticket}", "")
        self._text(f"{token}/complete", "")

    def add_inputs(self, folder: str, snapshots: Snapshots, numbers: list[int]) -> None:
        """Raises ChangedInputError before `complete` is written, so no changed file is ever used."""
        self._folder(folder)
        for number in numbers:
            snapshot = snapshots.all[number]
            for path in snapshot.folders:
                self._folder(f"{folder}/{number}/{os.fsdecode(path)}")
            for file in snapshot.files:
                self._input(f"{folder}/{number}/{os.fsdecode(file.path)}".rstrip("/"), snapshots, snapshot, file)
        self._text(f"{folder}/complete", "")

    def _input(self, name: str, snapshots: Snapshots, snapshot: Snapshot, file: File) -> None:
        try:
            source = (snapshot.path_of(file) if file.offset is None else snapshots.pack).open("rb")
        except OSError:
            raise ChangedInputError(snapshot, file) from None
        with source:
            if file.offset is not None:
                source.seek(file.offset)
                self._file(name, file.size, source, file.executable)
                return
            if os.fstat(source.fileno()).st_size == file.size:
                self._file(name, file.size, reader := _Digesting(source), file.executable)
                if reader.digest.hexdigest() == file.digest:
                    return
            raise ChangedInputError(snapshot, file)
