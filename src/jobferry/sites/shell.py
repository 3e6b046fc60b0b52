"""Running commands on a cluster, through `sh` on this machine or behind ssh.

Scripts travel on standard input, so the login shell never reads them, and each command's output is
framed by a random mark, so banners and chatty start-up files change nothing.
"""

import contextlib
import io
import logging
import os
import re
import shlex
from collections.abc import Callable, Sequence
from typing import BinaryIO, Protocol

from jobferry.batch.base import Command, Result
from jobferry.model.errors import ClusterError
from jobferry.model.tokens import new_token
from jobferry.sites.process import Process

DEFAULT_TIMEOUT_S = 30
_BUFFER_BYTES = 2**18
_LONGEST_LOGGED = 2000
_log = logging.getLogger("jobferry.remote")


class Route(Protocol):
    def command(self, remote: Command) -> Command: ...

    def explain(self, complaint: str) -> str:
        """Why the shell was never reached."""


class ThisMachine:
    def __str__(self) -> str:
        return "here"

    def command(self, remote: Command) -> Command:
        return remote

    def explain(self, complaint: str) -> str:
        return complaint


class Shell:
    """`functions` is sh text that defines further commands."""

    def __init__(
        self,
        route: Route | None = None,
        bin_path: str | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        functions: str = "",
    ) -> None:
        self._route = route or ThisMachine()
        self._timeout_s = timeout_s
        self._preamble = (f"PATH={shlex.quote(bin_path)}:$PATH; export PATH\n" if bin_path else "") + functions

    def run(self, command: Command) -> Result:
        return self.run_all([command])[0]

    def run_all(
        self, commands: Sequence[Command], patient: bool = False, timeout_s: float | None = None
    ) -> list[Result]:
        """Run in order, in one round trip. Raises ClusterError if none began.

        There is one deadline for all or, with `patient`, one for each silence.
        """
        mark, script = self._script(commands, "</dev/null")
        chunks = []
        with Process(self._route.command(["sh"]), script, timeout_s or self._timeout_s, patient) as process:
            with contextlib.suppress(TimeoutError):
                while chunk := process.read(_BUFFER_BYTES):
                    chunks.append(chunk)
                process.finish()  # Messages may arrive after the output has ended.
            return self._results(mark, len(commands), b"".join(chunks), process.stderr())

    def upload(self, command: Command, write: Callable[[BinaryIO], None], busy_s: float = 0) -> Result:
        """Run a command on what `write` writes. The deadline is for a stall; it may then be busy for `busy_s` more."""
        mark, script = self._script([command], "")
        # dd, unlike sh itself, reads no further than the script.
        reader = ["sh", "-c", f'eval "$(dd bs=1 count={len(script)} 2>/dev/null)"']
        with Process(self._route.command(reader), None, self._timeout_s, patient=True) as process:
            stream = io.BufferedWriter(process, _BUFFER_BYTES)
            with contextlib.suppress(TimeoutError):
                with contextlib.suppress(BrokenPipeError):
                    stream.write(script)
                    write(stream)
                    stream.flush()
                process.finish(busy_s)
            return self._results(mark, 1, process.stdout(), process.stderr())[0]

    def download(self, command: Command, read: Callable[[BinaryIO], None]) -> Result:
        """Give a command's output to `read`. The result holds only its status and messages."""
        mark, script = self._script([command], "</dev/null")
        opening, begun = f"{mark}<\n".encode(), False
        with Process(self._route.command(["sh"]), script, self._timeout_s, patient=True) as process:
            stream = io.BufferedReader(process, _BUFFER_BYTES)
            with contextlib.suppress(TimeoutError):
                if begun := opening in stream:
                    read(stream)
                while stream.read1():
                    pass
                process.finish()
            ending = opening + process.last_read.replace(opening, b"") if begun else b""
            [result] = self._results(mark, 1, ending, process.stderr())
        return Result(result.status, stderr=result.stderr)

    def _script(self, commands: Sequence[Command], redirection: str) -> tuple[str, bytes]:
        mark = new_token()
        for command in commands if _log.isEnabledFor(logging.DEBUG) else ():
            _log.debug("%s$ %.*s", self._route, _LONGEST_LOGGED, shlex.join(command))
        lines = [
            # In braces, so that sh runs nothing of a script that was cut short.
            "{",
            self._preamble,
            f"framed() {{ printf '\\n{mark}<\\n'; printf '\\n{mark}<\\n' >&2; (\"$@\") {redirection}",
            f"printf '\\n{mark}>%s\\n' $?; }}",
            *(f"framed {shlex.join(command)}" for command in commands),
            f"printf '\\n{mark}<\\n' >&2",
            "}\n",
        ]
        return mark, os.fsencode("\n".join(lines))

    def _results(self, mark: str, count: int, stdout: bytes, stderr: bytes) -> list[Result]:
        outputs = os.fsdecode(stdout).split(f"{mark}<\n")[1:]
        noise, *complaints = stderr.decode(errors="replace").split(f"\n{mark}<\n")
        if not outputs:
            raise ClusterError(self._route.explain(noise.strip()) or f"no answer in {self._timeout_s:g} s")
        results = []
        for index in range(count):
            output, _, ending = (outputs[index] if index < len(outputs) else "").partition(f"\n{mark}>")
            status = re.match(r"(\d+)\n", ending)
            complaint = complaints[index] if index < len(complaints) else ""
            results.append(result := Result(int(status[1]) if status else None, output, complaint))
            if result.status != 0:
                _log.debug("%s: command %d of %d failed: %s", self._route, index + 1, count, result.complaint)
        return results
