"""Opening the journal, and its transactions and locks."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from jobferry.folders import locked, private_folder
from jobferry.model.errors import JobferryError

FORMAT_VERSION = 1
_BUSY_TIMEOUT_S = 120
_CACHE_KB = 256 * 1024


class Journal:
    """It keeps SQLite's rollback journal, as the write-ahead log is unsafe on NFS. Use it from one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = private_folder(folder)
        self.path = folder / "journal.sqlite"
        try:
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self.db = sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
            # A large transaction that spills from the cache writes its pages again and again.
            self.db.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
            self._prepare()
        except (OSError, sqlite3.Error) as error:
            raise JobferryError(f"cannot open the journal {self.path}: {error}. It was left as it is") from None

    def _version(self) -> int:
        return int(self.db.execute("PRAGMA user_version").fetchone()[0])

    def _prepare(self) -> None:
        if (version := self._version()) > FORMAT_VERSION:
            raise JobferryError(f"{self.path} was written by a newer jobferry (format {version}); upgrade to open it")
        if version == 0:
            with self.transaction():
                if self._version() == 0:
                    # Not executescript, which would end the transaction.
                    for statement in Path(__file__).with_name("schema.sql").read_text().split(";\n"):
                        self.db.execute(statement)
                    self.db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @property
    def token(self) -> str:
        return str(self.db.execute("SELECT token FROM identity").fetchone()[0])

    def close(self) -> None:
        self.db.close()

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
