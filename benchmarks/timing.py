"""Timing whole processes, and holding the results against their targets."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

JOBFERRY = Path(sys.executable).with_name("jobferry")
missed = []
peaks_mb = {}  # Since the last report.


def measured(*command, **options):
    """Seconds, and the peak megabytes of its largest process. GNU time, unlike wait4, leaves out our own memory."""
    with tempfile.NamedTemporaryFile("r") as peak:
        began = time.perf_counter()
        timed = ["time", "-f", "%M", "-o", peak.name, *map(str, command)]
        subprocess.run(timed, stdout=subprocess.DEVNULL, check=True, **options)
        took_s, peak_mb = time.perf_counter() - began, int(peak.read()) / 1024
    side = "jobferry" if Path(command[0]).name in ("jobferry", "ngsub") else "others"
    peaks_mb[side] = max(peak_mb, peaks_mb.get(side, 0))
    return took_s, peak_mb


def seconds(*command, **options):
    return measured(*command, **options)[0]


def in_turns(*timers, rounds):
    """The median of each. They take turns, so that a busy moment hits them alike."""
    times = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def medians(commands, rounds, **options):
    return in_turns(*(partial(seconds, *command, **options) for command in commands), rounds=rounds)


def home_in(folder):
    return os.environ | {"JOBFERRY_HOME": str(Path(folder, "home"))}


def report(what, figure, *, at_least=None, at_most=None):
    met = figure >= at_least if at_least is not None else figure <= at_most
    target = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
    memory = "".join(f"; {side} {peak_mb:.0f} MB" for side, peak_mb in sorted(peaks_mb.items()))
    print(f"{what}: {figure:.2f} ({target}){'' if met else ' MISSED'}{memory}", flush=True)
    peaks_mb.clear()
    if not met:
        missed.append(what)


def run_parts(*parts):
    """Runs those named on the command line, or all. Exits with 1 if a target was missed."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
    sys.exit(bool(missed))
