"""Copies of small inputs by their digest, and the digests of files that were seen before.

They are kept apart from the journal, which should stay small.
"""

import hashlib
import os
import sqlite3
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, Self

from jobferry.folders import private_folder
from jobferry.journal.database import explaining_faults

# A file's times may not move if it is changed again within one tick of a coarse file system.
_SETTLED_NS = 2 * 10**9
_SCHEMA = """
    PRAGMA page_size = 16384;
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS content (digest TEXT PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS seen (path BLOB PRIMARY KEY, signature TEXT, digest TEXT) WITHOUT ROWID;
"""


class Version(NamedTuple):
    """What shows, without reading them, that some files have not changed."""

    signature: str
    changed_at_ns: int


def version_of(*found: os.stat_result, names: Iterable[bytes] = ()) -> Version:
    facts = [(file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in found]
    signature = hashlib.blake2b(f"{facts} {list(names)}".encode(), digest_size=16).hexdigest()
    return Version(signature, max(fact[3] for fact in facts))


class Contents:
    """Use it in a `with` block, in one thread. What was added is safe on disk once the block has ended."""

    def __init__(self, folder: Path) -> None:
        path = private_folder(folder) / "inputs.sqlite"
        path.touch(mode=0o600)
        self._last_read = "", b""  # A bundle is asked for once for each of its files.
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

    def known_digest(self, path: bytes, version: Version) -> str | None:
        query = "SELECT digest FROM seen WHERE path = ? AND signature = ?"
        row = self._db.execute(query, (path, version.signature)).fetchone()
        return row[0] if row else None

    def last_digest(self, path: bytes) -> str | None:
        row = self._db.execute("SELECT digest FROM seen WHERE path = ?", (path,)).fetchone()
        return row[0] if row else None

    def remember(self, path: bytes, version: Version, digest: str, seen_at_ns: int) -> None:
        settled = seen_at_ns - version.changed_at_ns > _SETTLED_NS
        row = (path, version.signature if settled else None, digest)
        self._db.execute("INSERT OR REPLACE INTO seen VALUES (?,?,?)", row)

    def holds(self, digest: str) -> bool:
        return self._db.execute("SELECT 1 FROM content WHERE digest = ?", (digest,)).fetchone() is not None

    def add(self, digest: str, content: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO content VALUES (?,?)", (digest, content))

    def content(self, digest: str) -> bytes | None:
        """None also for a copy that is damaged."""
        if digest != self._last_read[0]:
            row = self._db.execute("SELECT bytes FROM content WHERE digest = ?", (digest,)).fetchone()
            if not row or hashlib.sha256(row[0]).hexdigest() != digest:
                return None
            self._last_read = digest, row[0]
        return self._last_read[1]

    def keep_only(self, digests: Collection[str]) -> None:
        unused = [row for row in self._db.execute("SELECT digest FROM content").fetchall() if row[0] not in digests]
        self._db.executemany("DELETE FROM content WHERE digest = ?", unused)
