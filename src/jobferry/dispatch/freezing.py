"""Local inputs as they were at submission, so that every attempt gets the same bytes.

Each file is known by its digest. Small ones are also copied aside.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from io import BufferedReader
from pathlib import Path

import msgspec
from msgspec import Struct

from jobferry.folders import state_folder
from jobferry.journal.contents import Contents
from jobferry.model.errors import InputError
from jobferry.model.job import Input, Job, Source
from jobferry.model.units import and_more

LARGEST_COPY_BYTES = 16 * 2**20
MOST_COPIED_BYTES = 512 * 2**20
RESULTS_FOLDER = "jobferry-out"


class File(Struct, frozen=True, array_like=True, gc=False):
    path: bytes  # Inside the input; empty where the input is this file.
    size: int
    executable: bool
    digest: str

    @property
    def key(self) -> str:
        """Its name in a cluster's cache."""
        return self.digest + "x" * self.executable


class Snapshot(Struct, frozen=True):
    location: bytes
    excludes: tuple[str, ...]
    program: bool  # It is to be executable, whatever its mode here.
    folders: tuple[bytes, ...]  # Empty for a single file; else starts with b"", the input itself.
    files: tuple[File, ...]

    def path_of(self, file: File) -> bytes:
        return os.path.join(self.location, file.path) if file.path else self.location  # noqa: PTH118 - bytes


def is_program(job: Job, entry: Input) -> bool:
    return entry.executable or entry.name == job.command[0]


def _identity(job: Job, entry: Input) -> tuple[bytes, tuple[str, ...], bool]:
    return os.fsencode(entry.location), job.excludes, is_program(job, entry)


class Snapshots:
    """Those of one submission."""

    def __init__(self, snapshots: list[Snapshot]) -> None:
        self.all = snapshots
        self._numbers = {(each.location, each.excludes, each.program): n for n, each in enumerate(snapshots)}

    @classmethod
    def decode(cls, stored: Iterable[bytes]) -> "Snapshots":
        return cls([msgspec.msgpack.decode(body, type=Snapshot) for body in stored])

    def encode(self) -> list[bytes]:
        return [msgspec.msgpack.encode(snapshot) for snapshot in self.all]

    def number_of(self, job: Job, entry: Input) -> int:
        return self._numbers[_identity(job, entry)]

    def used_by(self, job: Job) -> list[int]:
        return [self.number_of(job, entry) for entry in job.inputs if entry.source is Source.LOCAL]


def digest_of(file: BufferedReader, path: bytes, contents: Contents) -> str:
    """Of an open file, which is read only if it has changed since it was last seen."""
    read_at_ns, found = time.time_ns(), os.fstat(file.fileno())
    if not (digest := contents.known_digest(path, found)):
        contents.commit()  # Hashing may take minutes, and others may want to write.
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        contents.remember(path, found, digest, read_at_ns)
    return digest


def freeze(jobs: Iterable[Job], tell: Callable[[str], None], copy: bool = True) -> Snapshots:
    wanted = {
        _identity(form, entry): entry
        for job in jobs
        for form in job.forms
        for entry in form.inputs
        if entry.source is Source.LOCAL
    }
    if not wanted:
        return Snapshots([])
    with Contents(state_folder()) as contents:
        reader = _Reader(contents, MOST_COPIED_BYTES if copy else -1)
        return Snapshots([_snapshot(entry, *identity, reader, tell) for identity, entry in wanted.items()])


class _Reader:
    def __init__(self, contents: Contents, room_bytes: int) -> None:
        self._contents, self._room_bytes = contents, room_bytes

    def file(self, path: bytes, name: bytes, program: bool) -> File:
        read_at_ns, found = time.time_ns(), os.stat(path)  # noqa: PTH116 - bytes
        size, digest = found.st_size, self._contents.known_digest(path, found)
        small = size <= min(LARGEST_COPY_BYTES, self._room_bytes)
        if not digest or (small and not self._contents.holds(digest)):
            with open(path, "rb") as file:  # noqa: PTH123
                if small:
                    content = file.read()
                    size, digest = len(content), hashlib.sha256(content).hexdigest()
                    self._contents.add(digest, content)
                    self._contents.remember(path, found, digest, read_at_ns)
                else:
                    digest = digest_of(file, path, self._contents)
        self._room_bytes -= size * small
        return File(name, size, program or bool(found.st_mode & stat.S_IXUSR), digest)


def _snapshot(
    entry: Input,
    location: bytes,
    excludes: tuple[str, ...],
    program: bool,
    reader: _Reader,
    tell: Callable[[str], None],
) -> Snapshot:
    walk = _Walk(entry, excludes)
    try:
        if Path(entry.location).is_dir():
            names = [os.fsencode(name) for name in walk.files("", frozenset())]
            files = tuple(reader.file(location + b"/" + name, name, False) for name in names)
        else:
            files = (reader.file(location, b"", program),)
    except OSError as error:
        raise InputError(
            f"cannot read {os.fsdecode(error.filename or location)}: {error.strerror}", entry.origin
        ) from None
    if walk.left_out:
        tell(f"Left out of the input '{entry.name}': {and_more(', '.join(walk.left_out[:8]), len(walk.left_out[8:]))}.")
    return Snapshot(location, excludes, program, tuple(walk.folders), files)


class _Walk:
    def __init__(self, entry: Input, excludes: tuple[str, ...]) -> None:
        self._entry, self._excludes = entry, excludes
        self._top = Path(entry.location)
        self.folders: list[bytes] = []
        self.left_out: list[str] = []

    def files(self, folder: str, above: frozenset[tuple[int, int]]) -> Iterator[str]:
        """Links are followed, since their targets would be missing on the cluster."""
        found = (self._top / folder).stat()
        if (identity := (found.st_dev, found.st_ino)) in above:
            self.left_out.append(f"{folder} (a link to a folder above it)")
            return
        self.folders.append(os.fsencode(folder))
        for child in sorted(os.scandir(self._top / folder), key=lambda child: child.name):
            name = f"{folder}/{child.name}" if folder else child.name
            if self._excluded(name, child.name):
                continue
            if child.name == ".git" or (child.is_dir() and _is_clutter(Path(child.path))):
                self.left_out.append(name)
            elif child.is_dir():
                yield from self.files(name, above | {identity})
            elif child.is_file():
                yield name
            else:
                self.left_out.append(f"{name} (not a file)")

    def _excluded(self, name: str, last_part: str) -> bool:
        spellings = (name, last_part, f"{self._entry.name}/{name}")
        patterns = (pattern.removeprefix("./").rstrip("/") for pattern in self._excludes)
        return any(fnmatchcase(spelling, pattern) for pattern in patterns for spelling in spellings)


def _is_clutter(folder: Path) -> bool:
    return (
        folder.name == RESULTS_FOLDER
        or os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110 - Path.exists raises where it may not look
        or os.path.isdir(folder / "conda-meta")  # noqa: PTH112
        or folder.resolve() == state_folder().resolve()
    )
