"""The cache of inputs on one cluster: each file once, named by its content.

An entry is BATCH/KEY. It counts only while it is no newer than BATCH/complete, which is written
last, so an entry that was changed, purged or never finished is simply sent again.
"""

import hashlib
import io
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from jobferry.batch.base import Result
from jobferry.dispatch.archive import Archive
from jobferry.dispatch.freezing import File, Snapshot, digest_of
from jobferry.folders import locked, state_folder
from jobferry.journal.contents import Contents, signature
from jobferry.model.errors import ClusterError, JobferryError
from jobferry.model.tokens import new_token
from jobferry.model.units import format_bytes
from jobferry.sites.site import Site

SMALLEST_LINKED_BYTES = 2**20
_LARGEST_BATCHED_BYTES = 8 * 2**20
_BATCH_BYTES = 16 * 2**20
_BLOCK_BYTES = 2**18
_COARSE_CLOCK_S = 0.02  # A file's time may lag by a tick.
_KEY = r"[0-9a-f]{64}x?"
_ENTRY = re.compile(rf"^[0-9a-f]{{16}}/({_KEY})$", re.MULTILINE)
_PARTIAL = re.compile(rf"^ *(\d+) partial/(({_KEY})\.[0-9a-f]{{16}})$", re.MULTILINE)

Wanted = tuple[Snapshot, File]


class ChangedInputError(JobferryError):
    def __init__(self, snapshot: Snapshot, file: File) -> None:
        path = os.fsdecode(snapshot.path_of(file))
        super().__init__(f"the input {path} has changed or gone since the job was submitted")
        self.snapshot = snapshot


class UnpackError(ClusterError):
    """The cluster answered, but could not store the files."""


def require_stored(result: Result) -> str:
    if result.status is None:
        raise ClusterError(f"the upload broke off: {result.complaint}")
    if result.status:
        raise UnpackError(f"cannot write to its work folder: {result.complaint[:300]}")
    return result.stdout


def _mode(file: File) -> int:
    """What is linked is read-only."""
    return (0o400 if file.size >= SMALLEST_LINKED_BYTES else 0o600) | (0o100 if file.executable else 0)


def cache_name(journal_token: str) -> str:
    """One for each journal, which can therefore tell what is in use."""
    return f"cache-{journal_token}"


def cache_folder(workdir: str, journal_token: str) -> str:
    return f"{workdir}/{cache_name(journal_token)}"


class Cache:
    """It touches no journal."""

    def __init__(self, site: Site, folder: str, progress: Callable[[str], None] = lambda line: None) -> None:
        self.folder = folder
        self.entries: dict[str, str] = {}  # By key.
        self.sent_bytes = 0
        self.used = False
        self._site, self._progress = site, progress
        self._partials: dict[str, tuple[str, int]] = {}
        self._due_bytes = 0
        self._looked_at = 0.0

    def look(self) -> None:
        asked_at = time.time()
        self.read(self._site.shell.run_all([["jf_cache_list", self.folder]], patient=True)[0].output(), asked_at)

    def read(self, listing: str, asked_at: float) -> None:
        self._looked_at = asked_at
        self.entries = {entry[1]: entry[0] for entry in _ENTRY.finditer(listing)}
        self._partials = {key: (name, int(size)) for size, name, key in _PARTIAL.findall(listing)}

    def missing_bytes(self, snapshot: Snapshot) -> int:
        return sum(file.size for file in snapshot.files if file.key not in self.entries)

    def supply(self, snapshots: list[Snapshot]) -> None:
        """Send what it lacks. Raises ClusterError or ChangedInputError; what had arrived by then stays."""
        self.used |= bool(snapshots)
        if not any(map(self._lacks, snapshots)):
            return
        # One client at a time, or two would send the same file or take over each other's.
        with locked(state_folder(), f"upload-{self._site.name}"):
            stamp = state_folder() / "locks" / f"uploaded-{self._site.name}"
            if not self._looked_at or (stamp.exists() and stamp.stat().st_mtime > self._looked_at - _COARSE_CLOCK_S):
                self.look()
            try:
                self._send_missing(snapshots)
            finally:
                stamp.touch()

    def _lacks(self, snapshot: Snapshot) -> bool:
        return any(file.key not in self.entries for file in snapshot.files)

    def _send_missing(self, snapshots: list[Snapshot]) -> None:
        missing = {f.key: (snapshot, f) for snapshot in snapshots for f in snapshot.files if f.key not in self.entries}
        self._due_bytes = self.sent_bytes + sum(file.size for _, file in missing.values())
        with Contents(state_folder()) as contents:
            batch: list[Wanted] = []
            batch_bytes = 0
            for wanted in missing.values():
                if wanted[1].size > _LARGEST_BATCHED_BYTES:
                    self._send_alone(wanted, contents)
                    continue
                batch.append(wanted)
                if (batch_bytes := batch_bytes + wanted[1].size) >= _BATCH_BYTES:
                    self._send_batch(batch, contents)
                    batch, batch_bytes = [], 0
            if batch:
                self._send_batch(batch, contents)

    def _count(self, size: int) -> None:
        self.sent_bytes += size
        self._progress(
            f"Sending to {self._site.name}: {format_bytes(self.sent_bytes)} of {format_bytes(self._due_bytes)}"
        )

    def _send_batch(self, batch: list[Wanted], contents: Contents) -> None:
        name = new_token()

        def write(stream: BinaryIO) -> None:
            archive = Archive(stream)
            with archive.top_folder(name):
                for snapshot, file in batch:
                    with open_frozen(snapshot, file, contents) as source:
                        content = source.read()
                    if hashlib.sha256(content).hexdigest() != file.digest:
                        raise ChangedInputError(snapshot, file)
                    archive.file(file.key, content, _mode(file))
            archive.close()

        require_stored(self._site.shell.upload(["jf_unpack", self.folder, name], write))
        self.entries |= {file.key: f"{name}/{file.key}" for _, file in batch}
        self._count(sum(file.size for _, file in batch))

    def _send_alone(self, wanted: Wanted, contents: Contents) -> None:
        """Goes on from where an earlier upload broke off. The cluster then checks the digest of the whole."""
        file, shell = wanted[1], self._site.shell
        earlier, offset = self._partials.pop(file.key, ("", 0))
        name, entry = f"{file.key}.{new_token()}", f"{new_token()}/{file.key}"

        def write(stream: BinaryIO) -> None:
            with open_frozen(*wanted, contents) as source:
                source.seek(offset)
                while block := source.read(_BLOCK_BYTES):
                    self._count(stream.write(block))

        self._due_bytes -= offset
        appended = shell.upload(["jf_append", self.folder, name, earlier], write)
        if not (earlier and appended.status):  # The earlier upload may have been purged since.
            require_stored(appended)
            check = [file.digest] if earlier else []
            commit = ["jf_commit", self.folder, name, entry, f"{_mode(file):o}", str(file.size), *check]
            if "wrong" not in require_stored(shell.run_all([commit], timeout_s=_checking_s(file))[0]):
                self.entries[file.key] = entry
                return
        if not earlier:
            raise ClusterError("an upload did not arrive whole")
        self._due_bytes += file.size
        self._send_alone(wanted, contents)


def _checking_s(file: File) -> float:
    slowest_bytes_per_s = 20 * 2**20
    return 60 + file.size / slowest_bytes_per_s


@contextmanager
def open_frozen(snapshot: Snapshot, file: File, contents: Contents) -> Iterator[BinaryIO]:
    """The file as it was at submission. Raises ChangedInputError, also if it changes while it is being read."""
    if (content := contents.content(file.digest)) is not None:
        yield io.BytesIO(content)
        return
    path = snapshot.path_of(file)
    try:
        source = open(path, "rb")  # noqa: PTH123, SIM115
    except OSError:
        raise ChangedInputError(snapshot, file) from None
    with source:
        before = signature(os.fstat(source.fileno()))
        if digest_of(source, path, contents) != file.digest:
            raise ChangedInputError(snapshot, file)
        contents.commit()
        source.seek(0)
        yield source
        if signature(os.fstat(source.fileno())) != before:
            raise ChangedInputError(snapshot, file)
