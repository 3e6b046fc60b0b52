"""Opening the journal, and its transactions and locks."""

import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from jobferry.folders import locked, private_folder
from jobferry.journal.formats import FORMAT_VERSION, bring_up_to_date, version_of
from jobferry.model.errors import JournalError

T = TypeVar("T")
_BUSY_TIMEOUT_S = 120
_CACHE_KB = 256 * 1024
# A larger one would take too long to read at each command. Its damage shows when a damaged page is reached.
_LARGEST_CHECKED_BYTES = 4 * 2**20
_ADVICE = {
    sqlite3.SQLITE_FULL: "Free some space there; nothing was lost",
    sqlite3.SQLITE_IOERR: "Check the disk and your quota there; nothing was lost",
    sqlite3.SQLITE_BUSY: "Another command, perhaps a suspended one, holds it",
    sqlite3.SQLITE_READONLY: "Check the permissions of the file and its folder",
    sqlite3.SQLITE_CANTOPEN: "Check the permissions of the file and its folder, and the space there",
}
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _damaged(path: Path, cause: object) -> JournalError:
    return JournalError(
        f"{path} is damaged ({cause}), and was left as it is. Restore it from a backup, or salvage it with sqlite3's "
        "`.recover`. Moving it away starts afresh: jobs on clusters then go on, but are no longer followed"
    )


@contextmanager
def explaining_faults(path: Path) -> Iterator[None]:
    """Turns the faults of a database file into JournalError. Faults of the program pass."""
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _DAMAGE or "Could not decode" in str(error):
            raise _damaged(path, error) from None
        if code in _ADVICE:
            raise JournalError(f"cannot use {path}: {error}. {_ADVICE[code]}") from None
        raise


def journal_path(folder: Path) -> Path:
    return folder / "journal.sqlite"


class Journal:
    """It keeps SQLite's rollback journal, as the write-ahead log is unsafe on NFS. Use it from one thread."""

    def __init__(self, folder: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 24):
            raise JournalError(f"jobferry needs SQLite 3.24 or later, and this Python has {sqlite3.sqlite_version}")
        self.folder = private_folder(folder)
        self.path = journal_path(folder)
        with explaining_faults(self.path):
            if not self.path.exists():
                self._create()
            # The collector may close it from any thread.
            self.db = sqlite3.connect(self.path, _BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
            self.close = weakref.finalize(self, self.db.close)
            # A large transaction that spills from the cache writes its pages again and again.
            self.db.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
            self._check()

    def _create(self) -> None:
        """It appears whole, so a journal that is empty has been damaged."""
        with locked(self.folder, "journal"):
            if not self.path.exists():
                draft = self.path.with_suffix(".new")
                draft.touch(mode=0o600)
                with closing(sqlite3.connect(draft, isolation_level=None)) as db, db:
                    db.execute("BEGIN")
                    bring_up_to_date(db)
                draft.rename(self.path)

    def _check(self) -> None:
        version = version_of(self.db)
        if version > FORMAT_VERSION:
            raise JournalError(
                f"{self.path} was written by a newer jobferry (format {version}), and was left as it is; "
                "upgrade to open it"
            )
        if version < 1:
            raise _damaged(self.path, "it is empty, or not jobferry's")
        if version < FORMAT_VERSION or self.path.stat().st_size <= _LARGEST_CHECKED_BYTES:
            [(verdict,)] = self.db.execute("PRAGMA quick_check(1)")
            if verdict != "ok":
                raise _damaged(self.path, verdict.splitlines()[-1])
        if version < FORMAT_VERSION:
            with self.transaction():
                bring_up_to_date(self.db)

    def decoded(self, decode: Callable[..., Any], body: bytes, kind: type[T]) -> T:
        """A stored value, by one of msgspec's functions."""
        try:
            return cast(T, decode(body, type=kind))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise _damaged(self.path, error) from None

    @property
    def token(self) -> str:
        return str(self.db.execute("SELECT token FROM identity").fetchone()[0])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once, so what is read inside stays true."""
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def handing_over(self, submission: int, wait: bool = True) -> AbstractContextManager[bool]:
        """Whether this process may hand over the submission's jobs. The lock dies with its holder."""
        return locked(self.folder, str(submission), wait=wait)

    def using_inputs(self) -> AbstractContextManager[bool]:
        """Keeps stored and cached inputs from being freed, between finding one and recording its use."""
        return locked(self.folder, "inputs", shared=True)

    def freeing_inputs(self) -> AbstractContextManager[bool]:
        return locked(self.folder, "inputs")
