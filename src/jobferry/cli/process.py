"""This process itself: how it reads bytes, and what others can see of it."""

import contextlib
import gc
import os
import sys
from pathlib import Path


def use_utf8() -> None:
    """Starts afresh in a locale that is not UTF-8, where names and commands would reach a cluster as other bytes."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def collect_rarely() -> None:
    """Large requests make many objects and few cycles; the default setting spends a third of the time looking."""
    gc.set_threshold(1_000_000)


def hide_env_values() -> None:
    """Blanks the values of --env where `ps` reads them, as `run` may wait for days. Only Linux allows it."""
    if not any(word.startswith("--env") for word in sys.argv):
        return
    with contextlib.suppress(OSError, IndexError), Path("/proc/self/mem").open("r+b", buffering=0) as memory:
        words = Path("/proc/self/cmdline").read_bytes().split(b"\0")
        # The 48th field is the address of the arguments. The second, a name in brackets, may hold spaces.
        memory.seek(int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[45]))
        memory.write(b"\0".join(map(_blanked, [b"", *words], words)))


def _blanked(before: bytes, word: bytes) -> bytes:
    if before != b"--env" and not word.startswith(b"--env="):
        return word
    kept = word.find(b"=", 0 if before == b"--env" else len(b"--env=")) + 1
    return word[:kept].ljust(len(word), b"*") if kept else word
