"""Copies of small inputs by their digest, and the digests of files that were seen before.

They are kept apart from the journal, which should stay small.
"""

import os
import sqlite3
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

from jobferry.folders import private_folder
from jobferry.journal.database import explaining_faults

# A file's times may not move if it is changed again within one tick of a coarse file system.
_SETTLED_NS = 2 * 10**9
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS content (digest TEXT PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS seen (path BLOB PRIMARY KEY, signature TEXT, digest TEXT) WITHOUT ROWID;
"""


def signature(found: os.stat_result) -> str:
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


class Contents:
    """Use it in a `with` block, in one thread. What was added is safe on disk once the block has ended."""

    def __init__(self, folder: Path) -> None:
        path = private_folder(folder) / "inputs.sqlite"
        path.touch(mode=0o600)
        with ExitStack() as opened:
            opened.enter_context(explaining_faults(path))
            self._db = opened.enter_context(closing(sqlite3.connect(path, timeout=120)))
            if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'seen'").fetchone():
                self._db.executescript(_SCHEMA)
            opened.callback(self._db.commit)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._opened.__exit__(*exception)

    def commit(self) -> None:
        self._db.commit()

    def known_digest(self, path: bytes, found: os.stat_result) -> str | None:
        query = "SELECT digest FROM seen WHERE path = ? AND signature = ?"
        row = self._db.execute(query, (path, signature(found))).fetchone()
        return row[0] if row else None

    def remember(self, path: bytes, found: os.stat_result, digest: str, read_at_ns: int) -> None:
        if read_at_ns - found.st_ctime_ns > _SETTLED_NS:
            self._db.execute("INSERT OR REPLACE INTO seen VALUES (?,?,?)", (path, signature(found), digest))

    def holds(self, digest: str) -> bool:
        return self._db.execute("SELECT 1 FROM content WHERE digest = ?", (digest,)).fetchone() is not None

    def add(self, digest: str, content: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO content VALUES (?,?)", (digest, content))

    def content(self, digest: str) -> bytes | None:
        row = self._db.execute("SELECT bytes FROM content WHERE digest = ?", (digest,)).fetchone()
        return row[0] if row else None

    def keep_only(self, digests: Collection[str]) -> None:
        unused = [row for row in self._db.execute("SELECT digest FROM content").fetchall() if row[0] not in digests]
        self._db.executemany("DELETE FROM content WHERE digest = ?", unused)
