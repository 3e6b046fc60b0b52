"""Running the user's commands, to their end or up to a chosen step."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from testbed.daemons import until

_LONGEST_COMMAND_S = 400


@dataclass
class Halt:
    """At a step whose name has the pattern and is not among `passed`, after `skip` of those."""

    pattern: str = ""
    passed: Collection[str] = ()
    skip: int = 0


class Command:
    """Its streams are files in `records`, which is on no disk that gets filled."""

    def __init__(self, arguments: list[str], folder: Path, environment: dict, records: Path, halt: Halt | None) -> None:
        self._records = Path(tempfile.mkdtemp(prefix=f"{len(list(records.iterdir())):03}-", dir=records))
        (self._records / "arguments").write_text(" ".join(arguments))
        program = ["-m", "jobferry"]
        if halt:
            (self._records / "step").write_text(json.dumps([halt.pattern, list(halt.passed), halt.skip]))
            program = ["-P", str(Path(__file__).with_name("halting.py")), str(self._records / "step")]
        with (self._records / "stdout").open("w") as stdout, (self._records / "stderr").open("w") as stderr:
            self._process = subprocess.Popen(
                [sys.executable, *program, *arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

    def halted(self) -> str | None:
        """Waits for the step, and returns its name. None if the command ended without reaching it."""

        def change() -> os.waitid_result | None:
            return os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | os.WNOHANG)

        until(change, "a command to reach its step", _LONGEST_COMMAND_S)
        return (self._records / "step").read_text() if change().si_code == os.CLD_STOPPED else None

    def resume(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def kill(self) -> bool:
        """True if it died of that."""
        self._process.kill()
        return self._process.wait() == -signal.SIGKILL

    def finish(self) -> int:
        self.resume()
        return self._process.wait(_LONGEST_COMMAND_S)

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
