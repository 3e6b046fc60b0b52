"""The system's OpenSSH, with one shared connection for each cluster."""

import os
import re
import shlex
import socket
import stat
import subprocess
import time
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from jobferry.batch.base import Command
from jobferry.folders import locked, state_folder
from jobferry.model.errors import ClusterError
from jobferry.sites.process import Process
from jobferry.sites.settings import ClusterSettings

NEEDS_LOGIN = "needs login"
_SSH_FAILED = 255
_NO_COMMANDS = re.compile(r"^(stdinnull yes|sessiontype none|forkafterauthentication yes)$", re.MULTILINE)
_KEEP_AFTER_USE = "10m"
_KEEP_AFTER_LOGIN = "12h"


def _socket_folder() -> Path:
    """Not under the home: a socket's path must be short, and NFS cannot hold one."""
    folder = Path(f"/tmp/jobferry-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise ClusterError(f"{folder} must be a folder that is yours alone, as it holds ssh connections")
    return folder


class Ssh:
    def __init__(self, settings: ClusterSettings, destination: str) -> None:
        self._settings = settings
        self._destination = destination
        self._unshared = False  # As the user's ssh_options may have it.

    def __str__(self) -> str:
        return self._settings.name

    @cached_property
    def _socket(self) -> Path:
        identity = repr((str(state_folder()), self._destination, self._settings.ssh_options))
        return _socket_folder() / sha256(identity.encode()).hexdigest()[:20]

    @cached_property
    def _sharing(self) -> list[str]:
        """A connection that the user's own configuration shares is used as it is, with its one-time code."""
        if not self._socket.exists() and re.search(r"^controlpath (?!none$)", self._configuration(), re.MULTILINE):
            return []
        return ["-o", f"ControlPath={self._socket}"]

    def _configuration(self) -> str:
        return self._run("-G", *self._settings.ssh_options, capture=True).stdout

    def _is_connected(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            return probe.connect_ex(str(self._socket)) == 0

    def _connect(self) -> None:
        """Commands that start together would each make a connection, and sshd drops such a burst."""
        if not self._sharing or self._unshared or self._is_connected():
            return
        timeout_s = self._settings.timeout
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            with locked(self._socket.parent, self._socket.name, wait=False) as granted:
                if granted:
                    if not self._is_connected():
                        self._open()
                    return
            time.sleep(0.02)
        raise ClusterError(f"no answer in {timeout_s:g} s")

    def _open(self) -> None:
        with Process(self._command(["true"]), b"", self._settings.timeout) as process:
            try:
                while process.read(4096):
                    pass
                failed = process.finish() == _SSH_FAILED
            except TimeoutError:
                failed = True
            if failed:
                complaint = self.explain(process.stderr().decode(errors="replace").strip())
                raise ClusterError(complaint or f"no answer in {self._settings.timeout:g} s")
        self._unshared = not self._is_connected()

    def _run(self, *options: str, remote: Command = (), capture: bool = False) -> subprocess.CompletedProcess[str]:
        try:
            command = ["ssh", *options, "--", self._destination, *remote]
            return subprocess.run(command, capture_output=capture, text=True, errors="replace", check=False)
        except OSError as error:
            raise ClusterError(f"cannot run ssh: {error.strerror}") from None

    def _options(self, keep: str) -> list[str]:
        # ssh takes the first value it is given, so the user's own come first.
        ours = {
            "ControlMaster": "auto",
            "ControlPersist": keep,
            "ConnectTimeout": self._settings.timeout,
            "ServerAliveInterval": 15,
            "RemoteCommand": "none",
            "ClearAllForwardings": "yes",
            "ForwardAgent": "no",
            "ForwardX11": "no",
        }
        listed = (part for name, value in ours.items() for part in ("-o", f"{name}={value}"))
        return [*self._settings.ssh_options, "-T", *self._sharing, *listed]

    def command(self, remote: Command) -> Command:
        """Opens the shared connection if need be, and raises ClusterError if it cannot."""
        self._connect()
        return self._command(remote)

    def _command(self, remote: Command) -> Command:
        # With LogLevel QUIET, which users set to hide banners, ssh would not say why it failed.
        options = ["-o", "BatchMode=yes", *self._options(_KEEP_AFTER_USE), "-o", "LogLevel=ERROR"]
        return ["ssh", *options, "--", self._destination, shlex.join(remote)]

    def explain(self, complaint: str) -> str:
        if not complaint and (setting := _NO_COMMANDS.search(self._configuration())):
            return f"its ssh configuration has `{setting[0]}`, so it takes no commands; use another alias"
        last_line = complaint.rpartition("\n")[2].strip()
        if re.search(r"Permission denied \(|Host key verification failed|Too many authentication", complaint):
            return f"{NEEDS_LOGIN} ({last_line.rstrip('.')}); run: jobferry clusters login {self._settings.name}"
        return last_line

    def login(self, may_prompt: bool = True) -> None:
        """Open the shared connection, letting ssh ask for passwords and codes on the terminal."""
        silent = not may_prompt and "SSH_ASKPASS_REQUIRE" not in os.environ
        options = [*(["-o", "BatchMode=yes"] if silent else []), *self._options(_KEEP_AFTER_LOGIN)]
        if self._run("-n", *options, remote=["true"]).returncode:
            raise ClusterError(f"could not log in to {self._settings.name}" + ("; try on a terminal" if silent else ""))

    def logout(self) -> None:
        if self._sharing:
            self._run(*self._settings.ssh_options, *self._sharing, "-O", "exit", capture=True)
