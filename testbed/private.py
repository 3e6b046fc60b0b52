"""What the single servers of the test bed have in common."""

import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from testbed.daemons import SEARCH_PATH, Daemons

# Put before a command, which may then mount what it likes, unseen by any other process.
PRIVATE_MOUNTS = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.getuid() else [])]


def can_mount_privately() -> bool:
    trial = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "trial", tempfile.gettempdir()]
    return bool(shutil.which("unshare")) and subprocess.run(trial, capture_output=True).returncode == 0


class PrivateServer(ABC):
    """Use it in a `with` block. Its daemons and its folder go at the end, or as soon as it fails to start."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="jfserver", dir="/tmp"))
        self.environment = {"PATH": SEARCH_PATH}
        self.daemons = Daemons(self.folder, self.environment)

    @abstractmethod
    def _start(self) -> None:
        """Returns when the server is ready."""

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.daemons.stop_all()
        shutil.rmtree(self.folder, ignore_errors=True)
