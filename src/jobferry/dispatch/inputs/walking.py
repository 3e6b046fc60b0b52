"""Which files of a local folder belong to an input."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from jobferry.folders import RESULTS_FOLDER, state_folder
from jobferry.model.job import Input


class Walk:
    def __init__(self, entry: Input, excludes: tuple[str, ...]) -> None:
        self._entry, self._top = entry, Path(entry.location)
        self._excludes = [pattern.removeprefix("./").rstrip("/") for pattern in excludes]
        self.folders: list[bytes] = []
        self.left_out: list[str] = []

    def files(self, folder: str = "", above: frozenset[tuple[int, int]] = frozenset()) -> Iterator[str]:
        """Links are followed, since their targets would be missing on the cluster."""
        found = (self._top / folder).stat()
        if (identity := (found.st_dev, found.st_ino)) in above:
            self.left_out.append(f"{folder} (a link to a folder above it)")
            return
        self.folders.append(os.fsencode(folder))
        for child in sorted(os.scandir(self._top / folder), key=lambda child: child.name):
            name = f"{folder}/{child.name}" if folder else child.name
            if self._excludes and self._excluded(name, child.name):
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
        return any(fnmatchcase(spelling, pattern) for pattern in self._excludes for spelling in spellings)


def _is_clutter(folder: Path) -> bool:
    return (
        folder.name == RESULTS_FOLDER
        or os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110 - Path.exists raises where it may not look
        or os.path.isdir(folder / "conda-meta")  # noqa: PTH112
        or folder.resolve() == state_folder().resolve()
    )
