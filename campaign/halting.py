"""The `jobferry` command, which stops itself at a chosen step so that a fault can strike just there.

    python halting.py ORDER ARGUMENT...

A step is the moment before or after a process is spawned, before a commit to SQLite, or before a file is renamed into
place. It is named by the calls that led to it. ORDER is a JSON file, which gets the name of the step in its place.
"""

import json
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import traceback
from collections import Counter
from pathlib import Path
from typing import Any

# A step in a loop counts as new the first and the second time, as there are two clusters.
_DISTINCT_TURNS = 2


class Steps:
    def __init__(self, order: Path) -> None:
        self._order = order
        self._pattern, self._passed, self._to_skip = json.loads(order.read_text())
        self._turns: Counter[str] = Counter()
        self._lock = threading.Lock()

    def reach(self, kind: str) -> None:
        frames = [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe())]
        calls = [f"{code.co_qualname}:{line}" for code, line in frames if "/jobferry/dispatch/" in code.co_filename]
        place = " < ".join([kind, *calls])
        with self._lock:
            self._turns[place] += 1
            name = f"{place} #{min(self._turns[place], _DISTINCT_TURNS)}"
            if (calls or self._pattern == f"^{kind}") and name not in self._passed and re.search(self._pattern, name):
                self._to_skip -= 1
                if self._to_skip == -1:
                    self._order.write_text(name)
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


if __name__ == "__main__":
    watch(steps := Steps(Path(sys.argv.pop(1))))
    from jobferry.cli.main import main

    steps.reach("start")  # Only for those who ask for it by name.
    main()
