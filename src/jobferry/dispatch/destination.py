"""Writing one job's results on this machine, without ever overwriting the user's own work."""

import hashlib
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import IO

from jobferry.journal.files import Fetched

_BLOCK_BYTES = 2**18


def _digest_of(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Destination:
    """`known` is every file that was fetched for the job before, wherever to; it is kept up to date."""

    def __init__(self, folder: Path, attempt: int, known: dict[Path, Fetched], tell: Callable[[str], None]) -> None:
        self.folder, self.known = folder, known
        self.files = self.bytes = 0
        self._attempt, self._tell = attempt, tell

    def _ours(self, current: bool) -> list[Path]:
        return [
            path
            for path, fetched in self.known.items()
            if (fetched.attempt == self._attempt) == current and path.is_relative_to(self.folder)
        ]

    def has_all_it_had(self) -> bool:
        paths = self._ours(current=True)
        return bool(paths) and all(map(os.path.lexists, paths))

    def drop_earlier_attempts(self) -> None:
        """A file left from a failed attempt could be taken for a result of this one."""
        for path in self._ours(current=False):
            if _digest_of(path) == self.known.pop(path).digest:
                path.unlink()

    def write(self, name: str, content: IO[bytes], executable: bool = False) -> Path:
        """Returns the file that now has the content. No file is ever seen half written."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".jobferry-{os.urandom(6).hex()}.part")
        digest = hashlib.sha256()
        try:
            with open(
                partial, "xb", opener=lambda file, flags: os.open(file, flags, 0o777 if executable else 0o666)
            ) as file:
                while block := content.read(_BLOCK_BYTES):
                    digest.update(block)
                    self.bytes += file.write(block)
            final = self._free_name(path, digest.hexdigest())
            partial.replace(final)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        if final != path:
            self._tell(f"{path} is not as jobferry left it, so it stays; the job's file is {final.name} beside it.")
        self.known[final] = Fetched(self._attempt, digest.hexdigest())
        self.files += 1
        return final

    def _free_name(self, path: Path, digest: str) -> Path:
        for number in count():
            choice = path.with_name(f"{path.name[:200]}.fetched-{number}") if number else path
            if not os.path.lexists(choice):
                return choice
            ours = self.known.get(choice)
            if _digest_of(choice) in (digest, ours.digest if ours else digest):
                return choice
        raise AssertionError
