"""Writing one job's results on this machine, without ever overwriting the user's own work.

Paths are bytes and the calls are those of `os`, since a sweep brings back tens of thousands of small files.
"""

import contextlib
import hashlib
import io
import os
import re
import shutil
import stat
from collections.abc import Callable
from itertools import count
from typing import IO

from jobferry.journal.files import Fetched, FetchedFile

_BLOCK_BYTES = 2**18
_PART = re.compile(rb"\.jobferry-(\d{1,9})(-\d+)?\.part")
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_draft_numbers = count()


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


def drop_abandoned_parts(folder: bytes) -> None:
    """Those of a fetch that was killed."""
    for part in filter(None, map(_PART.fullmatch, os.listdir(folder))):
        with contextlib.suppress(OSError):
            try:
                os.kill(int(part[1]), 0)
            except ProcessLookupError:
                path = b"%s/%s" % (folder, part[0])
                (shutil.rmtree if part[2] else os.unlink)(path)


def is_safe_here(known: Fetched, attempt: int) -> bool:
    """Whether the content of each fetched file is still here, under some name."""
    wanted, present = set(), set()
    for path, file in known.items():
        if file.attempt == attempt:
            wanted.add(file.digest)
            if _digest_of(path, file) == file.digest:
                present.add(file.digest)
    return present == wanted


def _mode(executable: bool) -> int:
    return 0o777 if executable else 0o666


class _Draft:
    """A new folder that is filled under a hidden name, which spares each file in it a hidden name of its own."""

    def __init__(self, folder: bytes) -> None:
        self.prefix = folder + b"/"
        self.hidden = b"%s/.jobferry-%d-%d.part/" % (os.path.dirname(folder), os.getpid(), next(_draft_numbers))
        self.files: Fetched = {}  # By the paths that they will have.
        self._made = {b""}
        os.makedirs(self.hidden)

    def add(self, path: bytes, content: bytes, mode: int, attempt: int) -> None:
        name = path.removeprefix(self.prefix)
        if (folder := name.rpartition(b"/")[0]) not in self._made:
            os.makedirs(self.hidden + folder, exist_ok=True)
            self._made.add(folder)
        descriptor = os.open(self.hidden + name, _NEW_FILE, mode)
        try:
            try:
                rest = content
                while rest := rest[os.write(descriptor, rest) :]:
                    pass
                mtime_ns = os.fstat(descriptor).st_mtime_ns
            finally:
                os.close(descriptor)
        except OSError:
            os.unlink(self.hidden + name)
            raise
        self.files[path] = FetchedFile(attempt, hashlib.sha256(content).digest(), len(content), mtime_ns)


class Destination:
    """`known` is every file that was fetched for the job before, wherever to; it is kept up to date."""

    def __init__(self, folder: str, attempt: int, known: Fetched, tell: Callable[[str], None]) -> None:
        self.folder, self.known = folder, known
        self.files = self.bytes = 0
        self._attempt, self._tell = attempt, tell
        self._prefix = os.fsencode(folder) + b"/"
        self._made: set[bytes] = set()
        self._draft: _Draft | None = None

    def _ours(self, current: bool) -> list[bytes]:
        return [
            path
            for path, file in self.known.items()
            if (file.attempt == self._attempt) == current and path.startswith(self._prefix)
        ]

    def has_all_it_had(self) -> bool:
        if not (paths := self._ours(current=True)):
            return False
        # Another folder may have been given more than this one.
        ever = {path for path, file in self.known.items() if file.attempt == self._attempt}
        here, anywhere = ({(os.path.basename(p), self.known[p].digest) for p in some} for some in (paths, ever))
        return here == anywhere and all(_digest_of(path, self.known[path]) == self.known[path].digest for path in paths)

    def drop_earlier_attempts(self) -> None:
        """A file left from a failed attempt could be taken for a result of this one."""
        for path in self._ours(current=False):
            if _digest_of(path) == self.known.pop(path).digest:
                os.unlink(path)

    def make_folder(self, name: str) -> None:
        self.settle()
        self._make(self._prefix + os.fsencode(name))

    def _make(self, folder: bytes) -> None:
        if folder not in self._made:
            try:
                os.makedirs(folder)
            except FileExistsError:
                drop_abandoned_parts(folder)
            self._made.add(folder)

    def write(self, name: str, content: IO[bytes], executable: bool = False) -> bytes:
        """Returns the file that now has the content. No file is ever seen half written."""
        self.settle()
        return self._write(self._prefix + os.fsencode(name), content, _mode(executable))

    def write_soon(self, name: str, content: bytes, executable: bool = False) -> bytes:
        """As `write`, but the file may not be in its place before `settle`."""
        path = self._prefix + os.fsencode(name)
        if not (self._draft and path.startswith(self._draft.prefix)):
            self.settle()
            if (folder := os.path.dirname(path)) not in self._made and not os.path.lexists(folder):
                if folder.startswith(self._prefix):  # The submission's folder is too large to look through each time.
                    self._make(os.path.dirname(folder))
                self._draft = _Draft(folder)
        if self._draft:
            try:
                self._draft.add(path, content, _mode(executable), self._attempt)
            except FileExistsError:  # Where names ignore case.
                pass
            else:
                return path
        return self.write(name, io.BytesIO(content), executable)

    def settle(self) -> None:
        draft, self._draft = self._draft, None
        if not draft:
            return
        try:
            os.rename(draft.hidden, draft.prefix)
        except OSError:
            self._merge(draft)
        else:
            self._made.add(draft.prefix[:-1])
            self.known.update(draft.files)
            self.files += len(draft.files)
            self.bytes += sum(file.size for file in draft.files.values())

    def _merge(self, draft: _Draft) -> None:
        """Into a folder that somebody has made meanwhile."""
        try:
            for path in draft.files:
                with open(draft.hidden + path.removeprefix(draft.prefix), "rb") as file:
                    self._write(path, file, _mode(bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR)))
        finally:
            shutil.rmtree(draft.hidden)

    def _write(self, path: bytes, content: IO[bytes], mode: int) -> bytes:
        folder = os.path.dirname(path)
        self._make(folder)
        block = content.read(_BLOCK_BYTES)
        digest = hashlib.sha256(block)
        if not block:
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, _NEW_FILE, mode))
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
