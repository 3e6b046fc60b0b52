"""Local inputs as they were at submission, so that every attempt gets the same bytes.

Small files are copied into one pack beside the journal. Of a large file only the digest is kept.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from jobferry.folders import private_folder, state_folder
from jobferry.model.errors import InputError, JobferryError
from jobferry.model.job import Input, Job, Source
from jobferry.model.units import and_more

LARGEST_COPY_BYTES = 16 * 2**20
LARGEST_PACK_BYTES = 512 * 2**20
RESULTS_FOLDER = "jobferry-out"


class File(Struct, frozen=True, array_like=True, gc=False):
    path: bytes  # Inside the input; empty where the input is this file.
    size: int
    executable: bool
    offset: int | None = None  # In the pack, if it was copied.
    digest: str | None = None


class Snapshot(Struct, frozen=True):
    location: bytes
    excludes: tuple[str, ...]
    folders: tuple[bytes, ...]  # Empty for a single file; else starts with b"", the input itself.
    files: tuple[File, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def path_of(self, file: File) -> Path:
        return Path(os.fsdecode(self.location), os.fsdecode(file.path))


class ChangedInputError(JobferryError):
    def __init__(self, snapshot: Snapshot, file: File) -> None:
        super().__init__(f"the input {snapshot.path_of(file)} has changed or gone since the job was submitted")
        self.snapshot = snapshot


def pack_path(token: str) -> Path:
    return state_folder() / "inputs" / token


class Snapshots:
    """Those of one submission."""

    def __init__(self, token: str, stored: Iterable[bytes]) -> None:
        self.pack = pack_path(token)
        self.all = [msgspec.msgpack.decode(body, type=Snapshot) for body in stored]
        self._numbers = {(snapshot.location, snapshot.excludes): n for n, snapshot in enumerate(self.all)}

    def number_of(self, job: Job, entry: Input) -> int:
        return self._numbers[os.fsencode(entry.location), job.excludes]

    def used_by(self, job: Job) -> list[int]:
        return [self.number_of(job, entry) for entry in job.inputs if entry.source is Source.LOCAL]


def freeze(jobs: Iterable[Job], token: str, tell: Callable[[str], None]) -> list[bytes]:
    """The snapshots to store. On an error nothing is left behind."""
    wanted = {
        (entry.location, form.excludes): entry
        for job in jobs
        for form in job.forms
        for entry in form.inputs
        if entry.source is Source.LOCAL
    }
    if not wanted:
        return []
    path = private_folder(pack_path(token).parent) / token
    try:
        with path.open("xb") as pack:
            snapshots = [_Freezer(entry, excludes, pack, tell).snapshot() for (_, excludes), entry in wanted.items()]
            pack.flush()
            os.fsync(pack.fileno())
    except BaseException as error:
        path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise JobferryError(f"cannot copy the inputs to {path.parent}: {error.strerror}") from None
        raise
    return [msgspec.msgpack.encode(snapshot) for snapshot in snapshots]


class _Freezer:
    def __init__(self, entry: Input, excludes: tuple[str, ...], pack: BinaryIO, tell: Callable[[str], None]) -> None:
        self._entry, self._excludes, self._pack, self._tell = entry, excludes, pack, tell
        self._top = Path(entry.location)
        self._folders: list[bytes] = []
        self._left_out: list[str] = []

    def snapshot(self) -> Snapshot:
        try:
            names = list(self._walk("", frozenset())) if self._top.is_dir() else [""]
        except OSError as error:
            raise self._unreadable(error) from None
        files = tuple(map(self._file, names))
        if self._left_out:
            listed = and_more(", ".join(self._left_out[:8]), len(self._left_out[8:]))
            self._tell(f"Left out of the input '{self._entry.name}': {listed}.")
        return Snapshot(os.fsencode(self._entry.location), self._excludes, tuple(self._folders), files)

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"cannot read {error.filename or self._top}: {error.strerror}", self._entry.origin)

    def _walk(self, folder: str, above: frozenset[tuple[int, int]]) -> Iterator[str]:
        """Links are followed, since their targets would be missing on the cluster."""
        found = (self._top / folder).stat()
        if (identity := (found.st_dev, found.st_ino)) in above:
            self._left_out.append(f"{folder} (a link to a folder above it)")
            return
        self._folders.append(os.fsencode(folder))
        for child in sorted(os.scandir(self._top / folder), key=lambda child: child.name):
            name = f"{folder}/{child.name}" if folder else child.name
            if self._excluded(name, child.name):
                continue
            if child.name == ".git" or (child.is_dir() and _is_clutter(Path(child.path))):
                self._left_out.append(name)
            elif child.is_dir():
                yield from self._walk(name, above | {identity})
            elif child.is_file():
                yield name
            else:
                self._left_out.append(f"{name} (not a file)")

    def _excluded(self, name: str, last_part: str) -> bool:
        spellings = (name, last_part, f"{self._entry.name}/{name}")
        patterns = (pattern.removeprefix("./").rstrip("/") for pattern in self._excludes)
        return any(fnmatchcase(spelling, pattern) for pattern in patterns for spelling in spellings)

    def _file(self, name: str) -> File:
        offset = self._pack.tell()
        try:
            with (self._top / name).open("rb") as file:
                found = os.fstat(file.fileno())
                executable = bool(found.st_mode & stat.S_IXUSR)
                if found.st_size > min(LARGEST_COPY_BYTES, LARGEST_PACK_BYTES - offset):
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                    return File(os.fsencode(name), file.tell(), executable, digest=digest)
                content = file.read()
        except OSError as error:
            raise self._unreadable(error) from None
        self._pack.write(content)
        return File(os.fsencode(name), len(content), executable, offset)


def _is_clutter(folder: Path) -> bool:
    return (
        folder.name == RESULTS_FOLDER
        or os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110 - Path.exists raises where it may not look
        or os.path.isdir(folder / "conda-meta")  # noqa: PTH112
        or folder.resolve() == state_folder().resolve()
    )
