"""Work that is repeated in the background, for as long as somebody is looking."""

import sqlite3
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from jobferry.dispatch.workspace import Workspace
from jobferry.journal.browsing import forbid_writes
from jobferry.journal.database import explaining_faults
from jobferry.model.errors import JobferryError

EXPECTED_ERRORS = (JobferryError, OSError, sqlite3.Error)
_REST_PER_WORK = 3
_LONGEST_REST_S = 15


@contextmanager
def opened(writing: bool = False) -> Iterator[Workspace]:
    """A workspace for this thread, with the settings as they are now."""
    workspace = Workspace()
    with closing(workspace.journal), explaining_faults(workspace.journal.path):
        if not writing:
            forbid_writes(workspace.journal)
        yield workspace


class Rounds:
    """Runs `work` in a thread of its own when asked, resting in between. A slow or failed round earns more rest."""

    def __init__(self, work: Callable[[], None], rest_s: float) -> None:
        self.fault: str | None = None
        self._work, self._rest_s = work, rest_s
        self._wanted = threading.Event()
        # A daemon, so that Ctrl-C need not wait for a silent cluster.
        threading.Thread(target=self._run, daemon=True).start()

    def ask(self) -> None:
        self._wanted.set()

    def _run(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            began = time.monotonic()
            try:
                self._work()
                self.fault = None
            except Exception as error:
                if not isinstance(error, EXPECTED_ERRORS) and self.fault != str(error):
                    traceback.print_exc()
                self.fault = str(error) or repr(error)
            earned_s = _LONGEST_REST_S if self.fault else _REST_PER_WORK * (time.monotonic() - began)
            time.sleep(max(self._rest_s, min(_LONGEST_REST_S, earned_s)))
