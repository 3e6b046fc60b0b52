"""The dashboard at several sizes, and with a million jobs while another process keeps writing to the journal.

Run it from the checkout: python -m benchmarks.dashboard [sizes] [million]
It needs Slurm and sshd. The jobs are really submitted, to a full cluster; the ends of the first 700,000 are then
written straight into the journal, with start times spread over a day.
"""

import json
import os
import sqlite3
import statistics
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import urllib3

from benchmarks.sweeps import fresh, slurm
from benchmarks.timing import JOBFERRY, report, run_parts, seconds

JOBS = 1_000_000
ROUNDS = 20
PAGES = {
    "the overview": "/",
    "the submission": "/1",
    "its last page of jobs": f"/1?after={JOBS - 50}",
    "a state that no job has": "/1?state=cancelled",
    "one job": "/1.654321",
}
A_DAY_LATER = """
    UPDATE submission SET created_at = created_at - 86400;
    UPDATE parcel SET sent_at = sent_at - 86400;
    UPDATE job SET live = 0, state = 'succeeded', host = 'n1', runtime_s = 1 + number * 7919 % 600,
        started_at = (SELECT created_at FROM submission) + number * 0.12 WHERE number <= 700000;
    UPDATE job SET state = 'failed', cause = 'exit', detail = 'exit code ' || (1 + number % 7)
        WHERE number <= 700000 AND number % 100 = 0;
"""


def keep_writing(path, stop, waits):
    """Notes how long each write waited for its lock."""
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as journal:
        while not stop.wait(0.2):
            began = time.perf_counter()
            journal.execute("BEGIN EXCLUSIVE")
            waits.append(time.perf_counter() - began)
            journal.execute("UPDATE job SET moves = moves + 1 WHERE submission = 1 AND number = 1")
            journal.execute("COMMIT")


def cpu_s(server):
    ticks = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(options):
    """The process, and a function that gives the seconds that a page took, and its text."""
    with subprocess.Popen([JOBFERRY, "dashboard", "--json"], stdout=subprocess.PIPE, **options) as server:
        try:
            yield server, getter(server)
        finally:
            server.terminate()


def peak_mb(server):
    return int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def getter(server):
    address, token = json.loads(server.stdout.readline())["url"].split("/#token=")

    def get(path):
        asked = time.perf_counter()
        response = urllib3.request("GET", f"{address}/live{path}", headers={"Authorization": f"Bearer {token}"})
        assert response.status == 200, response.data
        return time.perf_counter() - asked, response.data.decode()

    return get


def measure(server, get, journal, began):
    get("/")
    report("from the start to the first page, s", time.perf_counter() - began, at_most=2)
    while "693,000 succeeded" not in get("/")[1]:
        time.sleep(0.2)
    report(
        f"from the start to all jobs counted, s ({cpu_s(server):.1f} of CPU)", time.perf_counter() - began, at_most=10
    )
    stop, waits, times = threading.Event(), [], {name: [] for name in PAGES}
    threading.Thread(target=keep_writing, args=(journal, stop, waits), daemon=True).start()
    for _ in range(ROUNDS):
        for name, path in PAGES.items():
            times[name].append(get(path)[0] * 1000)
        time.sleep(1)
    stop.set()
    for name, each in times.items():
        report(f"{name}, ms (slowest {max(each):.0f})", statistics.median(each), at_most=300)
    report(f"the longest wait of {len(waits)} writes, ms", max(waits) * 1000, at_most=500)


def million():
    with slurm(occupied=True) as bed, fresh(bed, "-F", bed.ssh_config) as options:
        seconds(JOBFERRY, "submit", "--each", f"n=1..{JOBS}", "--", "echo", "{n}", **options)
        journal = Path(options["env"]["JOBFERRY_HOME"], "journal.sqlite")
        with closing(sqlite3.connect(journal)) as connection:
            connection.executescript(A_DAY_LATER)
        began = time.perf_counter()
        with serving(options) as (server, get):
            measure(server, get, journal, began)
            report("peak memory, MB", peak_mb(server), at_most=1024)


def sizes():
    """The jobs are all waiting."""
    with slurm(occupied=True) as bed:
        for jobs in (1, 1000, 100_000):
            with fresh(bed, "-F", bed.ssh_config) as options:
                seconds(JOBFERRY, "submit", "--each", f"n=1..{jobs}", "--", "echo", "{n}", **options)
                began = time.perf_counter()
                with serving(options) as (server, get):
                    while f"{jobs:,} queued" not in get("/")[1]:
                        time.sleep(0.02)
                    report(f"{jobs:,} jobs, from the start to all counted, s", time.perf_counter() - began, at_most=2)
                    pages = (statistics.median(get(path)[0] for _ in range(ROUNDS)) for path in ("/", "/1", "/1.1"))
                    slowest_ms = max(pages) * 1000
                    report(f"{jobs:,} jobs, the slowest page, ms ({peak_mb(server):.0f} MB)", slowest_ms, at_most=300)


if __name__ == "__main__":
    run_parts(sizes, million)
