"""Running the user's commands, to their end or up to a chosen step."""

import contextlib
import json
import multiprocessing
import os
import signal
import tempfile
import threading
from pathlib import Path

from campaign import halting
from campaign.halting import Halt
from testbed.daemons import until

_LONGEST_COMMAND_S = 400

# Each command is forked from a process that has done the imports, which would take half of the campaign's time.
_FORKS = multiprocessing.get_context("forkserver")
_LATE_IMPORTS = (
    "dispatch.following.steering",
    "dispatch.results.fetching",
    "cli.watching",
    "batch.slurm.control",
    "batch.slurm.survey",
)
_FORKS.set_forkserver_preload([halting.__name__, *(f"jobferry.{name}" for name in _LATE_IMPORTS)])
_REAPING = threading.Lock()  # Starting a process asks after all the others, which is not safe from two threads.


class Command:
    """Its streams are files in `records`, which is on no disk that gets filled."""

    def __init__(self, arguments: list[str], folder: Path, environment: dict, records: Path, halt: Halt | None) -> None:
        self._records = Path(tempfile.mkdtemp(prefix=f"{len(list(records.iterdir())):03}-", dir=records))
        (self._records / "arguments").write_text(" ".join(arguments))
        for stream in ("stdout", "stderr"):
            (self._records / stream).touch()
        self._process = _FORKS.Process(target=halting.run, args=(arguments, folder, environment, self._records, halt))
        with _REAPING:
            self._process.start()

    def _status(self) -> int | None:
        with _REAPING:
            return self._process.exitcode

    def _is_stopped(self) -> bool:
        try:
            return Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(") ")[2].startswith("T")
        except OSError:
            return False

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self._status() is None:
                os.kill(self._process.pid, number)

    def halted(self) -> str | None:
        """Waits for the step, and returns its name. None if the command ended without reaching it."""
        until(lambda: self._status() is not None or self._is_stopped(), "a command's step", _LONGEST_COMMAND_S)
        return (self._records / "step").read_text() if self._status() is None else None

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> bool:
        """True if it died of that."""
        self._signal(signal.SIGKILL)
        return self.finish() == -signal.SIGKILL

    def finish(self) -> int:
        self.resume()
        until(lambda: self._status() is not None, "a command to end", _LONGEST_COMMAND_S)
        return self._status()

    @property
    def messages(self) -> str:
        return (self._records / "stderr").read_text(errors="replace")

    @property
    def output(self) -> str:
        return (self._records / "stdout").read_text(errors="replace")

    def json(self) -> list | dict:
        self.finish()
        if not self.output:
            raise RuntimeError(f"`{(self._records / 'arguments').read_text()}` gave no answer: {self.messages}")
        return json.loads(self.output)
