"""Where configuration, state and results are kept."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jobferry.model.errors import JobferryError

RESULTS_FOLDER = "jobferry-out"


def _folder(kind: str) -> Path:
    if home := os.environ.get("JOBFERRY_HOME"):
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_config_path("jobferry") if kind == "config" else platformdirs.user_data_path("jobferry")


def clusters_file() -> Path:
    return _folder("config") / "clusters.toml"


def state_folder() -> Path:
    return _folder("state")


def private_folder(path: Path) -> Path:
    """Make a folder that only its owner can enter, if it is not there."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise JobferryError(f"cannot make {path}: {error.strerror}") from None
    return path


@contextmanager
def locked(folder: Path, name: str, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Whether the named lock was granted. It dies with its holder."""
    descriptor = os.open(private_folder(folder / "locks") / name, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            granted = True
        except BlockingIOError:
            granted = False
        yield granted
    finally:
        os.close(descriptor)
