"""Looking for a secret where it must not be."""

import contextlib
import os
import secrets
import threading
from pathlib import Path

import pytest

SECRET = secrets.token_hex(12)


@contextlib.contextmanager
def process_list():
    """The command lines seen meanwhile, of this machine and so of the test bed's clusters too."""
    if not Path("/proc/self/cmdline").exists():
        pytest.skip("there is no /proc to watch")
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.02):
            for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
                with contextlib.suppress(OSError):
                    seen.add(Path("/proc", pid, "cmdline").read_bytes().decode(errors="replace"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def holding(secret, texts):
    return [text for text in texts if secret in text]


def told_of(user, *commands):
    """All that these commands print."""
    runs = [user(*command.split(), status=None) for command in commands]
    return [run.stdout + run.stderr for run in runs]
