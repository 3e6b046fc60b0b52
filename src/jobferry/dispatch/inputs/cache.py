"""The cache of inputs on one cluster: each file once, named by its content.

An upload makes a batch of entries, BATCH/KEY. One counts only while it is no newer than BATCH/complete, which is
written last, so an entry that was changed, purged or never finished is simply sent again. Until then the batch is
in partial/.
"""

import re
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from jobferry.batch.base import Result
from jobferry.dispatch.inputs import bundles
from jobferry.dispatch.inputs.archive import Archive
from jobferry.dispatch.inputs.freezing import ChangedInputError, open_frozen
from jobferry.dispatch.inputs.snapshots import File, Snapshot
from jobferry.folders import locked, state_folder
from jobferry.journal.contents import Contents
from jobferry.model.errors import ClusterError
from jobferry.model.tokens import new_token
from jobferry.model.units import format_bytes
from jobferry.sites.site import Site

SMALLEST_LINKED_BYTES = 2**20
_BLOCK_BYTES = 2**18
_COARSE_CLOCK_S = 0.02  # A file's time may lag by a tick.
_SLOWEST_CHECK_BYTES_PER_S = 20 * 2**20
ENTRY = r"(([0-9a-f]{16})/([0-9a-f]{64}x?))"  # The whole, its batch and its key.
_WHOLE, _UNCHECKED = re.compile(rf"^{ENTRY}$", re.MULTILINE), re.compile(rf"^ *(\d+) partial/{ENTRY}$", re.MULTILINE)

Wanted = dict[str, tuple[Snapshot, File]]
"""By key."""


class _Remnant(NamedTuple):
    """What an upload that broke off has left of one file."""

    batch: str
    size: int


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
    linked = file.size >= SMALLEST_LINKED_BYTES
    return (0o400 if linked else 0o600) | (0o100 if file.executable else 0)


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
        self._remnants: dict[str, _Remnant] = {}  # By key.
        self._due_bytes = 0
        self._looked_at = 0.0

    def look(self) -> None:
        asked_at = time.time()
        self.read(self._site.shell.run_all([["jf_cache_list", self.folder]], patient=True)[0].output(), asked_at)

    def read(self, listing: str, asked_at: float) -> None:
        self._looked_at, self.entries = asked_at, {}
        self._note_entries(listing)
        found = sorted(_UNCHECKED.findall(listing), key=lambda remnant: int(remnant[0]))
        self._remnants = {key: _Remnant(batch, int(size)) for size, _, batch, key in found}

    def _note_entries(self, listing: str) -> None:
        self.entries |= {key: entry for entry, _, key in _WHOLE.findall(listing)}

    def missing_bytes(self, snapshot: Snapshot) -> int:
        return sum(file.size for file in snapshot.cached if file.key not in self.entries)

    def _missing(self, snapshots: list[Snapshot]) -> Wanted:
        return {f.key: (snapshot, f) for snapshot in snapshots for f in snapshot.cached if f.key not in self.entries}

    def supply(self, snapshots: list[Snapshot]) -> None:
        """Send what it lacks. Raises ClusterError or ChangedInputError; what had arrived by then stays."""
        self.used |= bool(snapshots)
        if not self._missing(snapshots):
            return
        # One client at a time, or two would send the same file or take over each other's.
        with locked(state_folder(), f"upload-{self._site.name}"), Contents(state_folder()) as contents:
            stamp = state_folder() / "locks" / f"uploaded-{self._site.name}"
            if not self._looked_at or (stamp.exists() and stamp.stat().st_mtime > self._looked_at - _COARSE_CLOCK_S):
                self.look()
            try:
                self._send_missing(snapshots, contents)
            finally:
                stamp.touch()

    def _send_missing(self, snapshots: list[Snapshot], contents: Contents) -> None:
        missing = self._missing(snapshots)
        for batch in {self._remnants[key].batch for key in missing if key in self._remnants}:
            self._take_over(batch, missing, contents)
        # A patch fails if the bundle that it starts from has just been changed or purged.
        for patching in (True, False):
            if missing := {key: own for key, own in missing.items() if key not in self.entries}:
                self._send(missing, patching, contents)
        if missing.keys() - self.entries.keys():
            raise ClusterError("an upload did not arrive whole")

    def _take_over(self, batch: str, wanted: Wanted, contents: Contents) -> None:
        """Goes on with the file at which an upload broke off. The cluster then keeps those whose digests are right."""
        sizes = {key: remnant.size for key, remnant in self._remnants.items() if remnant.batch == batch}
        cut = next((key for key, size in sizes.items() if key in wanted and size < wanted[key][1].size), None)
        self._remnants = {key: remnant for key, remnant in self._remnants.items() if key not in sizes}
        rest_bytes = wanted[cut][1].size - sizes[cut] if cut else 0
        self._due_bytes = self.sent_bytes + rest_bytes

        def write(stream: BinaryIO) -> None:
            stream.writelines(self._blocks(*wanted[cut], contents, sizes[cut]) if cut else ())

        command = ["jf_cache_take_over", self.folder, batch, new_token()]
        command += [cut, f"{_mode(wanted[cut][1]):o}"] if cut else []
        result = self._site.shell.upload(command, write, _checking_s(sum(sizes.values()) + rest_bytes))
        if not result.status:  # It may have been purged since.
            self._note_entries(require_stored(result))

    def _send(self, wanted: Wanted, patching: bool, contents: Contents) -> None:
        batch = new_token()
        self._due_bytes = self.sent_bytes + sum(file.size for _, file in wanted.values())
        patchable = {key: own for key, own in wanted.items() if patching and self._forerunner(*own)}

        def write(stream: BinaryIO) -> None:
            archive = Archive(stream)
            with archive.top_folder(batch):
                patched = self._add_patches(archive, patchable, contents)
                for key, (snapshot, file) in wanted.items():
                    if key not in patched:
                        archive.file_from(key, self._blocks(snapshot, file, contents), file.size, _mode(file))
            archive.close()

        patching_s = _checking_s(sum(file.size for _, file in patchable.values())) if patchable else 0
        result = self._site.shell.upload(["jf_cache_store", self.folder, batch], write, patching_s)
        if result.status:  # Most likely the disk is full.
            self._site.shell.run_all([["jf_remove", f"{self.folder}/partial/{batch}"]], patient=True)
        self._note_entries(require_stored(result))

    def _forerunner(self, snapshot: Snapshot, file: File) -> str | None:
        return self.entries.get(snapshot.forerunners.get(file.digest, ""))

    def _add_patches(self, archive: Archive, wanted: Wanted, contents: Contents) -> set[str]:
        """Returns the bundles that the cluster is to put together, mostly from those that they replace."""
        ends: dict[str, list[int]] = {key: [] for key in wanted}
        for snapshot in {id(snapshot): snapshot for snapshot, _ in wanted.values()}.values():
            for file in snapshot.files:
                if file.offset is not None and file.digest in wanted and wanted[file.digest][0] is snapshot:
                    ends[file.digest].append(file.offset + file.size)
        patched, recipe = set(), []
        for key, (snapshot, file) in wanted.items():
            earlier, bundle = contents.content(snapshot.forerunners[key]), contents.content(key)
            if earlier and bundle and (patch := bundles.patch(earlier, bundle, ends[key])):
                pieces, sent = patch
                archive.file(f"patches/{key}", sent)
                sources = {True: f"patches/{key}", False: f"../../{self._forerunner(snapshot, file)}"}
                recipe += [f"{key} {sources[is_sent]} {start} {blocks}\n" for is_sent, start, blocks in pieces]
                patched.add(key)
                self._due_bytes -= file.size - len(sent)
                self._count(len(sent))
        if patched:
            archive.file("patches/recipe", "".join(recipe))
        return patched

    def _blocks(self, snapshot: Snapshot, file: File, contents: Contents, start: int = 0) -> Iterator[bytes]:
        """Never more or fewer bytes than the archive was promised."""
        with open_frozen(snapshot, file, contents) as source:
            source.seek(start)
            left = file.size - start
            while left and (block := source.read(min(left, _BLOCK_BYTES))):
                left -= len(block)
                yield block
                self._count(len(block))
        if left:
            raise ChangedInputError(snapshot, file)

    def _count(self, size: int) -> None:
        self.sent_bytes += size
        self._progress(
            f"Sending to {self._site.name}: {format_bytes(self.sent_bytes)} of {format_bytes(self._due_bytes)}"
        )


def _checking_s(size: int) -> float:
    return 60 + size / _SLOWEST_CHECK_BYTES_PER_S
