"""A child process whose every read and write has a deadline."""

import contextlib
import io
import os
import selectors
import signal
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from typing import IO, Any

from jobferry.model.errors import ClusterError

_TAIL_BYTES = 100


class Process(io.RawIOBase):
    """Talks through one pipe: its input if `feed` is None, else its output. The other streams are files.

    With `patient`, each byte moved renews the deadline. A missed deadline raises TimeoutError.
    """

    def __init__(self, command: Sequence[str], feed: bytes | None, timeout_s: float, patient: bool = False) -> None:
        self._timeout_s, self._patient = timeout_s, patient
        self._deadline = time.monotonic() + timeout_s
        self._written = 0
        self.last_read = b""
        self._resources = contextlib.ExitStack()
        # A file, since an ssh master that stays behind would hold a pipe open.
        self._stderr = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._spare = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._spare.write(feed or b"")
        self._spare.seek(0)
        self._child: subprocess.Popen[bytes] | None = None
        try:
            self._child = child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if feed is None else self._spare,
                stdout=self._spare if feed is None else subprocess.PIPE,
                stderr=self._stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise ClusterError(f"cannot run {command[0]}: {error.strerror}") from None
        # Also at exit, as a command may end without the answer of a silent cluster.
        self._resources.callback(weakref.finalize(self, _stop, child))
        pipe: IO[bytes] | None = child.stdin or child.stdout
        assert pipe is not None
        self._pipe = self._resources.enter_context(pipe)
        os.set_blocking(pipe.fileno(), False)
        self._selector = self._resources.enter_context(selectors.DefaultSelector())
        self._selector.register(pipe, selectors.EVENT_WRITE if feed is None else selectors.EVENT_READ)

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def _await_pipe(self) -> None:
        if self._patient:
            self._deadline = time.monotonic() + self._timeout_s
        remaining_s = self._deadline - time.monotonic()
        if remaining_s <= 0 or not self._selector.select(remaining_s):
            raise TimeoutError

    def readinto(self, buffer: Any) -> int:
        self._await_pipe()
        count = os.readv(self._pipe.fileno(), [buffer])
        self.last_read = (self.last_read + bytes(buffer[max(0, count - _TAIL_BYTES) : count]))[-_TAIL_BYTES:]
        return count

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:
            self._await_pipe()
            rest = rest[os.write(self._pipe.fileno(), rest) :]
        self._written += len(data)
        return len(data)

    def finish(self, busy_s: float = 0) -> int:
        """Close the pipe and wait for the exit status."""
        assert self._child is not None
        self._pipe.close()
        # Given a timeout, Popen.wait would nap for up to 50 ms between looks.
        waiting = threading.Thread(target=self._child.wait, daemon=True)
        waiting.start()
        waiting.join(self._timeout_s + busy_s)
        if self._child.returncode is None:
            raise TimeoutError
        return self._child.returncode

    def stdout(self) -> bytes:
        return _content(self._spare)

    def stderr(self) -> bytes:
        return _content(self._stderr)

    def close(self) -> None:
        self._resources.close()
        super().close()


def _stop(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _content(file: IO[bytes]) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
