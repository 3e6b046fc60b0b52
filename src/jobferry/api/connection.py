"""What the objects of one client share: where messages go, and a workspace for each thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jobferry import folders
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.database import explaining_faults, journal_path


def _log(message: str) -> None:
    import logging

    logging.getLogger("jobferry").warning("%s", message)


class Connection:
    def __init__(self, tell: Callable[[str], None] | None, progress: Callable[[str], None] | None) -> None:
        self._tell, self._progress = tell or _log, progress or (lambda line: None)
        self._of_thread = threading.local()

    @property
    def workspace(self) -> Workspace:
        """An SQLite connection serves one thread."""
        if not hasattr(self._of_thread, "workspace"):
            self._of_thread.workspace = Workspace(self._tell, self._progress)
        workspace: Workspace = self._of_thread.workspace
        return workspace

    @contextmanager
    def working(self) -> Iterator[Workspace]:
        with explaining_faults(journal_path(folders.state_folder())):
            yield self.workspace
