"""Timing whole processes, and holding the results against their targets."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

JOBFERRY = Path(sys.executable).with_name("jobferry")
missed = []


def seconds(*command, **options):
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True, **options)
    return time.perf_counter() - began


def medians(commands, rounds, **options):
    """The commands take turns, so that a busy moment hits them alike."""
    times = [[seconds(*command, **options) for command in commands] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def home_in(folder):
    return os.environ | {"JOBFERRY_HOME": str(Path(folder, "home"))}


def report(what, figure, *, at_least=None, at_most=None):
    met = figure >= at_least if at_least is not None else figure <= at_most
    target = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
    print(f"{what}: {figure:.2f} ({target}){'' if met else ' MISSED'}", flush=True)
    if not met:
        missed.append(what)


def run_parts(*parts):
    """Runs those named on the command line, or all. Exits with 1 if a target was missed."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
    sys.exit(bool(missed))
