"""Writing one job's results on this machine, without ever overwriting the user's own work.

Paths are bytes and the calls are those of `os`, since a sweep brings back tens of thousands of small files.
"""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Callable
from itertools import count
from typing import IO

from jobferry.journal.files import Fetched, FetchedFile

_BLOCK_BYTES = 2**18
_PART = re.compile(rb"\.jobferry-(\d{1,9})\.part")


def _digest_of(path: bytes, recorded: FetchedFile | None = None) -> bytes | None:
    """None unless it is a plain file. One that is as it was recorded is not read."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    if not stat.S_ISREG(found.st_mode):
        return None
    if recorded and (recorded.size, recorded.mtime_ns) == (found.st_size, found.st_mtime_ns):
        return recorded.digest
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _drop_abandoned_parts(folder: bytes) -> None:
    """Those of a fetch that was killed."""
    for part in filter(None, map(_PART.fullmatch, os.listdir(folder))):
        with contextlib.suppress(OSError):
            try:
                os.kill(int(part[1]), 0)
            except ProcessLookupError:
                os.unlink(b"%s/%s" % (folder, part[0]))


def is_safe_here(known: Fetched, attempt: int) -> bool:
    """Whether the content of each fetched file is still here, under some name."""
    wanted, present = set(), set()
    for path, file in known.items():
        if file.attempt == attempt:
            wanted.add(file.digest)
            if _digest_of(path, file) == file.digest:
                present.add(file.digest)
    return present == wanted


class Destination:
    """`known` is every file that was fetched for the job before, wherever to; it is kept up to date."""

    def __init__(self, folder: str, attempt: int, known: Fetched, tell: Callable[[str], None]) -> None:
        self.folder, self.known = folder, known
        self.files = self.bytes = 0
        self._attempt, self._tell = attempt, tell
        self._prefix = os.fsencode(folder) + b"/"
        self._made: set[bytes] = set()

    def _ours(self, current: bool) -> list[bytes]:
        return [
            path
            for path, file in self.known.items()
            if (file.attempt == self._attempt) == current and path.startswith(self._prefix)
        ]

    def has_all_it_had(self) -> bool:
        paths = self._ours(current=True)
        # Another folder may have been given more than this one.
        ever = {path for path, file in self.known.items() if file.attempt == self._attempt}
        here, anywhere = ({(os.path.basename(p), self.known[p].digest) for p in some} for some in (paths, ever))
        return (
            bool(paths)
            and here == anywhere
            and all(_digest_of(path, self.known[path]) == self.known[path].digest for path in paths)
        )

    def drop_earlier_attempts(self) -> None:
        """A file left from a failed attempt could be taken for a result of this one."""
        for path in self._ours(current=False):
            if _digest_of(path) == self.known.pop(path).digest:
                os.unlink(path)

    def make_folder(self, name: str) -> None:
        self._make(self._prefix + os.fsencode(name))

    def _make(self, folder: bytes) -> None:
        if folder not in self._made:
            try:
                os.makedirs(folder)
            except FileExistsError:
                _drop_abandoned_parts(folder)
            self._made.add(folder)

    def write(self, name: str, content: IO[bytes], executable: bool = False) -> bytes:
        """Returns the file that now has the content. No file is ever seen half written."""
        path = self._prefix + os.fsencode(name)
        folder = os.path.dirname(path)
        self._make(folder)
        block, mode = content.read(_BLOCK_BYTES), 0o777 if executable else 0o666
        digest = hashlib.sha256(block)
        if not block:
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
                return self._note(path, digest.digest())
        partial = b"%s/.jobferry-%d.part" % (folder, os.getpid())
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode)
        try:
            with open(descriptor, "wb", _BLOCK_BYTES // 64) as file:
                self.bytes += file.write(block)
                while block := content.read(_BLOCK_BYTES):
                    digest.update(block)
                    self.bytes += file.write(block)
            final = self._free_name(path, digest.digest())
            os.replace(partial, final)
        except BaseException:
            os.unlink(partial)
            raise
        if final != path:
            self.known.pop(path, None)
            theirs, ours = os.fsdecode(path), os.fsdecode(os.path.basename(final))
            self._tell(f"{theirs} is not as jobferry left it, so it stays; the job's file is {ours} beside it.")
        return self._note(final, digest.digest())

    def _note(self, path: bytes, digest: bytes) -> bytes:
        written = os.stat(path)
        self.known[path] = FetchedFile(self._attempt, digest, written.st_size, written.st_mtime_ns)
        self.files += 1
        return path

    def _free_name(self, path: bytes, digest: bytes) -> bytes:
        folder, name = os.path.split(path)
        for number in count():
            choice = b"%s/%s.fetched-%d" % (folder, name[:200], number) if number else path
            ours = self.known.get(choice)
            if not os.path.lexists(choice) or _digest_of(choice) in (digest, ours.digest if ours else digest):
                return choice
        raise AssertionError
