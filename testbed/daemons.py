"""Starting servers in the foreground, and stopping exactly those."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def missing(programs: Iterable[str]) -> list[str]:
    return [program for program in programs if not shutil.which(program, path=SEARCH_PATH)]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        # A closed connection lingers, so the kernel gives this port to nobody else; a server may still bind it.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.listen()
        with socket.create_connection(("127.0.0.1", port)):
            probe.accept()[0].close()
        return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition: Callable[[], object], what: str, timeout_s: float = 60, pause_s: float = 0.05) -> None:
    """A condition that is costly to ask, such as a whole command, is asked less often."""
    deadline = (asked_at := time.monotonic()) + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(max(pause_s, min(1, time.monotonic() - asked_at)))
        asked_at = time.monotonic()


def descendants(pid: int) -> list[int]:
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid="], text=True)
    pairs = [tuple(map(int, line.split())) for line in listing.splitlines()]
    found = [pid]
    for parent in found:
        found += [child for child, its_parent in pairs if its_parent == parent]
    return found[1:]


class Daemons:
    """Each one logs to NAME.log in the folder."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self._folder = folder
        self._environment = environment
        self._commands: dict[str, list[str]] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *arguments: object) -> None:
        self._commands[name] = [shutil.which(name, path=SEARCH_PATH) or name, *map(str, arguments)]
        self.resume(name)

    def resume(self, name: str) -> None:
        with (self._folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                self._commands[name],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self, name: str) -> None:
        process = self._processes.pop(name)
        children = descendants(process.pid)
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        process.wait()
        for child in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)

    @contextlib.contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        """It keeps its sockets, and answers nothing until the block ends."""
        self._processes[name].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes[name].send_signal(signal.SIGCONT)

    def stop_all(self) -> None:
        for name in reversed(list(self._processes)):
            self.stop(name)
