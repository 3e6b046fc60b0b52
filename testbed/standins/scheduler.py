"""A first-come scheduler for one machine, in a thread, with commands that reach it over a Unix socket."""

import contextlib
import json
import os
import signal
import socketserver
import subprocess
import sys
import threading
import time
from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from testbed.daemons import descendants
from testbed.private import PrivateServer

_KILL_DELAY_S = 2
_CLIENT = """\
#!{python} -IS
import json, os, socket, sys
command = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
call = [command, os.getcwd(), dict(os.environ), sys.stdin.read() if command[0] == "bsub" else ""]
with socket.socket(socket.AF_UNIX) as server:
    server.connect({socket!r})
    server.sendall(json.dumps(call).encode() + b"\\n")
    status, stdout, stderr = json.load(server.makefile())
sys.stdout.write(stdout)
sys.stderr.write(stderr)
sys.exit(status)
"""


class CommandError(Exception):
    def __init__(self, status: int, stderr: str, stdout: str = "") -> None:
        self.answer = status, stdout, stderr


@dataclass
class Call:
    command: list[str]
    folder: str = "/"
    environment: dict[str, str] = field(default_factory=dict)
    stdin: str = ""


@dataclass
class Job:
    """A single job, or a member of an array."""

    number: int
    name: str
    index: int | None = None
    queue: str = ""
    slots: list[str] = field(default_factory=list)  # The host of each CPU.
    limit_s: int | None = None
    script: str = ""
    folder: str = "/"
    output: Path | None = None
    environment: dict[str, str] = field(default_factory=dict)
    at_once: int = 0  # Of its array; 0 is no limit.
    process: subprocess.Popen | None = None
    started_at: float | None = None
    stopped_at: float | None = None
    stopped_for: str | None = None  # "time", "memory" or "user".
    ended: bool = False

    @property
    def running(self) -> bool:
        return self.started_at is not None and not self.ended


class StandIn(PrivateServer):
    """Its two hosts, wn01 and wn02, are both this machine. `failures` makes a command answer with an error."""

    COMMANDS: tuple[str, ...]
    HOSTS = ("wn01", "wn02")
    CPUS_PER_HOST = 2

    def __init__(self) -> None:
        super().__init__()
        self.bin_path = self.folder / "bin"
        self.jobs: list[Job] = []
        self.calls: list[list[str]] = []
        self.failures: dict[str, CommandError] = {}
        self._server: socketserver.UnixStreamServer | None = None

    @abstractmethod
    def _stop_signal(self, job: Job) -> int: ...

    @abstractmethod
    def _variables(self, job: Job) -> dict[str, str]: ...

    @abstractmethod
    def _deliver(self, job: Job, printed: str) -> None: ...

    def answer(self, call: Call) -> tuple[int, str, str]:
        self.calls.append(call.command)
        try:
            if failure := self.failures.get(call.command[0]):
                raise failure
            return 0, getattr(self, call.command[0])(call), ""
        except CommandError as error:
            return error.answer

    def stop(self, job: Job, why: str) -> None:
        if not job.ended and not job.stopped_for:
            job.stopped_for, job.stopped_at, job.ended = why, time.monotonic(), not job.process
            self._signal(job, self._stop_signal(job))

    def used_cpus(self, host: str) -> int:
        return sum(job.slots.count(host) for job in self.jobs if job.running)

    def _start(self) -> None:
        stand_in = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                self.wfile.write(json.dumps(stand_in.answer(Call(*json.loads(self.rfile.readline())))).encode())

        self.bin_path.mkdir()
        for name in self.COMMANDS:
            (self.bin_path / name).write_text(_CLIENT.format(python=sys.executable, socket=f"{self.folder}/socket"))
            (self.bin_path / name).chmod(0o755)
        self._server = socketserver.UnixStreamServer(f"{self.folder}/socket", Handler)
        self._server.service_actions = self._schedule
        threading.Thread(target=self._server.serve_forever, args=(0.03,), daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        for job in self.jobs:
            if job.process and job.running:
                self._signal(job, signal.SIGKILL)
                job.process.wait()
        super().__exit__()

    def _schedule(self) -> None:
        for job in self.jobs:
            if job.process and job.running:
                self._watch(job, job.process)
            elif not job.ended and not job.running and job.script and self._place(job):
                self._launch(job)

    def _place(self, job: Job) -> bool:
        if 0 < job.at_once <= sum(other.running for other in self.jobs if other.number == job.number):
            return False
        for hosts in (self.HOSTS, self.HOSTS[::-1]):
            slots = [hosts[self.HOSTS.index(host)] for host in job.slots]
            if all(self.used_cpus(host) + slots.count(host) <= self.CPUS_PER_HOST for host in hosts):
                job.slots = slots
                return True
        return False

    def _spooled(self, job: Job, suffix: str) -> Path:
        return self.folder / f"{job.number}-{job.index}.{suffix}"

    def _launch(self, job: Job) -> None:
        self._spooled(job, "sh").write_text(job.script)
        with self._spooled(job, "out").open("w") as output:
            job.process = subprocess.Popen(
                # Tests that run in the background inherit an ignored SIGINT, which no script could trap.
                ["env", "--default-signal", "/bin/sh", self._spooled(job, "sh")],
                cwd=job.folder,
                env={"PATH": "/usr/bin:/bin", "HOME": str(self.folder)} | job.environment | self._variables(job),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        job.started_at = time.monotonic()

    def _watch(self, job: Job, process: subprocess.Popen) -> None:
        now = time.monotonic()
        if process.poll() is not None:
            with contextlib.suppress(FileNotFoundError):
                self._deliver(job, self._spooled(job, "out").read_text())
            job.ended = True
        elif job.stopped_at and now > job.stopped_at + _KILL_DELAY_S:
            self._signal(job, signal.SIGKILL)
        elif job.limit_s and now > job.started_at + job.limit_s:
            self.stop(job, "time")

    def _signal(self, job: Job, number: int) -> None:
        for pid in (job.process.pid, *descendants(job.process.pid)) if job.process else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
