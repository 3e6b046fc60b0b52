"""Local inputs as they were at submission, so that every attempt gets the same bytes.

Small files are copied aside. Of a large one only the digest is kept, and it is refused once it has changed.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from typing import BinaryIO

from jobferry.dispatch.inputs import bundles
from jobferry.dispatch.inputs.snapshots import File, Snapshot, Snapshots, identity_of
from jobferry.dispatch.inputs.walking import Walk
from jobferry.folders import state_folder
from jobferry.journal.contents import Contents, version_of
from jobferry.model.errors import InputError, JobferryError
from jobferry.model.job import Input, Job, Source
from jobferry.model.units import and_more

LARGEST_COPY_BYTES = 16 * 2**20
MOST_COPIED_BYTES = 512 * 2**20


class ChangedInputError(JobferryError):
    def __init__(self, snapshot: Snapshot, file: File) -> None:
        path = os.fsdecode(snapshot.path_of(file))
        super().__init__(f"the input {path} has changed or gone since the job was submitted")
        self.snapshot = snapshot


def freeze(jobs: Iterable[Job], tell: Callable[[str], None], copy: bool = True) -> Snapshots:
    wanted = {
        identity_of(form, entry): entry
        for job in jobs
        for form in job.forms
        for entry in form.inputs
        if entry.source is Source.LOCAL
    }
    if not wanted:
        return Snapshots([])
    with Contents(state_folder()) as contents:
        freezer = _Freezer(contents, copy, tell)
        return Snapshots([freezer.snapshot(entry, *identity) for identity, entry in wanted.items()])


class _Freezer:
    def __init__(self, contents: Contents, copy: bool, tell: Callable[[str], None]) -> None:
        self._contents, self._copy, self._tell = contents, copy, tell
        self._room_bytes = MOST_COPIED_BYTES

    def snapshot(self, entry: Input, location: bytes, excludes: tuple[str, ...], program: bool) -> Snapshot:
        snapshot = Snapshot(location, excludes, program, [], [])
        try:
            if os.path.isdir(location):  # noqa: PTH112 - bytes
                self._add_folder(snapshot, entry)
            else:
                snapshot.files.append(self._loose(location, b"", program))
        except OSError as error:
            name = os.fsdecode(error.filename or location)
            raise InputError(f"cannot read {name}: {error.strerror}", entry.origin) from None
        return snapshot

    def _add_folder(self, snapshot: Snapshot, entry: Input) -> None:
        walk, top, seen_at_ns = Walk(entry, snapshot.excludes), snapshot.location + b"/", time.time_ns()
        found = {name: os.stat(top + name) for name in map(os.fsencode, walk.files())}  # noqa: PTH116 - bytes
        snapshot.folders.extend(walk.folders)
        tiny = [name for name, file in found.items() if file.st_size <= bundles.LARGEST_MEMBER_BYTES]
        for names in bundles.divide(tiny) if len(tiny) >= bundles.FEWEST_BUNDLED else ():
            self._add_bundle(snapshot, {name: found[name] for name in names}, seen_at_ns)
        bundled = {file.path for file in snapshot.files}
        snapshot.files.extend(self._loose(top + name, name, False) for name in found if name not in bundled)
        if left_out := walk.left_out:
            self._tell(f"Left out of the input '{entry.name}': {and_more(', '.join(left_out[:8]), len(left_out[8:]))}.")

    def _add_bundle(self, snapshot: Snapshot, found: dict[bytes, os.stat_result], seen_at_ns: int) -> None:
        """Does nothing if there is no room to copy it aside, or if a file is not of the size that it seemed."""
        members = [bundles.Member(name, file.st_size, _is_executable(file)) for name, file in found.items()]
        headers, offsets, size = bundles.lay_out(members)
        if size > self._room_bytes:
            return
        top = snapshot.location + b"/"
        place, version = top + members[0].name + b"\0bundle", version_of(*found.values(), names=found)
        digest = self._contents.known_digest(place, version)
        if not digest or self._must_copy(digest):
            contents = [_read(top + member.name, member.size + 1) for member in members]
            if any(len(content) != member.size for content, member in zip(contents, members, strict=True)):
                return
            earlier = self._contents.last_digest(place)
            digest = self._take(bundles.join(headers, contents))
            if self._copy:  # Or a mere plan would hide the forerunner.
                self._contents.remember(place, version, digest, seen_at_ns)
            if earlier and earlier != digest:
                snapshot.forerunners[digest] = earlier
        self._room_bytes -= size
        snapshot.bundles.append(File(b"", size, False, digest))
        snapshot.files.extend(File(*member, digest, at) for member, at in zip(members, offsets, strict=True))

    def _loose(self, path: bytes, name: bytes, program: bool) -> File:
        seen_at_ns, found = time.time_ns(), os.stat(path)  # noqa: PTH116 - bytes
        size, digest = found.st_size, self._contents.known_digest(path, version := version_of(found))
        small = size <= min(LARGEST_COPY_BYTES, self._room_bytes)
        if not digest or (small and self._must_copy(digest)):
            with open(path, "rb") as file:  # noqa: PTH123
                if small:
                    size = len(content := file.read())
                    digest = self._take(content)
                    self._contents.remember(path, version, digest, seen_at_ns)
                else:
                    digest = _digest_of(file, path, self._contents)
        self._room_bytes -= size * small
        return File(name, size, program or _is_executable(found), digest)

    def _must_copy(self, digest: str) -> bool:
        return self._copy and not self._contents.holds(digest)

    def _take(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if self._copy:
            self._contents.add(digest, content)
        return digest


def _is_executable(file: os.stat_result) -> bool:
    return bool(file.st_mode & stat.S_IXUSR)


def _read(path: bytes, most_bytes: int) -> bytes:
    """A file object would cost more than the reading."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, most_bytes)
    finally:
        os.close(descriptor)


def _digest_of(file: BufferedReader, path: bytes, contents: Contents) -> str:
    """Of an open file, which is read only if it has changed since it was last seen."""
    seen_at_ns, version = time.time_ns(), version_of(os.fstat(file.fileno()))
    if not (digest := contents.known_digest(path, version)):
        contents.commit()  # Hashing may take minutes, and others may want to write.
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        contents.remember(path, version, digest, seen_at_ns)
    return digest


@contextmanager
def open_frozen(snapshot: Snapshot, file: File, contents: Contents) -> Iterator[BinaryIO]:
    """The file as it was at submission. Raises ChangedInputError, also if it changes while it is being read."""
    if (content := contents.content(file.digest)) is not None:
        yield BytesIO(content if file.offset is None else content[file.offset : file.offset + file.size])
        return
    path = snapshot.path_of(file)
    try:
        source = open(path, "rb")  # noqa: PTH123, SIM115
    except OSError:
        raise ChangedInputError(snapshot, file) from None
    with source:
        before = version_of(os.fstat(source.fileno()))
        if _digest_of(source, path, contents) != file.digest:
            raise ChangedInputError(snapshot, file)
        contents.commit()
        source.seek(0)
        yield source
        if version_of(os.fstat(source.fileno())) != before:
            raise ChangedInputError(snapshot, file)
