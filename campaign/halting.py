"""The `jobferry` command, made to stop itself at a chosen step so that a fault can strike just there.

A step is the moment before or after a process is spawned, before a commit to SQLite, or before a file is renamed into
place. It is named by the calls in `dispatch` that led to it.
"""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobferry.cli.main import main

START = "start"  # A step only for those who ask for it.
# A step in a loop counts as new the first and the second time, as there are two clusters.
_DISTINCT_TURNS = 2


@dataclass
class Halt:
    """At a step whose name has the pattern and is not among `passed`, after `skip` of those."""

    pattern: str = ""
    passed: Collection[str] = ()
    skip: int = 0


def _calls() -> list[str]:
    """The innermost first. Work in a thread counts as called from where the main thread waits for it."""
    threads = dict.fromkeys([threading.get_ident(), threading.main_thread().ident])
    tops = sys._current_frames()
    frames = [(frame.f_code, line) for thread in threads for frame, line in traceback.walk_stack(tops[thread])]
    return [f"{code.co_qualname}:{line}" for code, line in frames if "/jobferry/dispatch/" in code.co_filename]


class Steps:
    def __init__(self, halt: Halt, report: Path) -> None:
        self._pattern, self._passed, self._to_skip, self._report = halt.pattern, halt.passed, halt.skip, report
        self._turns: Counter[str] = Counter()
        self._lock = threading.Lock()

    def reach(self, kind: str) -> None:
        calls = _calls()
        place = " < ".join([kind, *calls])
        with self._lock:
            self._turns[place] += 1
            name = f"{place} #{min(self._turns[place], _DISTINCT_TURNS)}"
            if (calls or self._pattern == kind) and name not in self._passed and re.search(self._pattern, name):
                self._to_skip -= 1
                if self._to_skip == -1:
                    self._report.write_text(name)
                    signal.raise_signal(signal.SIGSTOP)


def watch(steps: Steps) -> None:
    spawn, connect = subprocess.Popen.__init__, sqlite3.connect

    def watched_spawn(*arguments: Any, **options: Any) -> None:
        steps.reach("before spawn")
        spawn(*arguments, **options)
        steps.reach("after spawn")

    def watched_connect(*arguments: Any, **options: Any) -> sqlite3.Connection:
        def trace(statement: str) -> None:
            if statement == "COMMIT" or not (db.in_transaction or statement.startswith(("SELECT", "PRAGMA", "BEGIN"))):
                steps.reach("before commit")

        db = connect(*arguments, **options)
        db.set_trace_callback(trace)
        return db

    subprocess.Popen.__init__, sqlite3.connect = watched_spawn, watched_connect
    sys.addaudithook(lambda event, _: event == "os.rename" and steps.reach("before rename"))


def run(arguments: list[str], folder: Path, environment: dict[str, str], records: Path, halt: Halt | None) -> None:
    """The body of a process of its own. Its streams, and the name of the step at which it stops, go to `records`."""
    os.chdir(folder)
    os.environ.update(environment)
    tempfile.tempdir = None
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(os.open(records / name, os.O_WRONLY | os.O_APPEND), descriptor)
    if halt:
        watch(steps := Steps(halt, records / "step"))
        steps.reach(START)
    main(arguments, "jobferry")
