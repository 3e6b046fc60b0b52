"""Start-up time, and reading xRSL beside ARC's parser.

Run it from the checkout: python -m benchmarks.broker [startup] [xrsl]
`xrsl` needs Debian's python3-nordugrid-arc and nordugrid-arc-plugins-needed, and some minutes for ARC.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import JOBFERRY, home_in, medians, report, run_parts, seconds

ARC_PARSER = """
import arc, sys
jobs = arc.JobDescriptionList()
assert arc.JobDescription.Parse(open(sys.argv[1]).read(), jobs) and len(jobs) == int(sys.argv[2])
"""
OUR_READER = """
import gc, pathlib, sys
from jobferry.describe.read import describe
gc.set_threshold(1_000_000)  # As the commands do.
assert len(describe([pathlib.Path(sys.argv[1])], {}).jobs) == int(sys.argv[2])
"""


def startup():
    with tempfile.TemporaryDirectory() as folder:
        options = {"env": home_in(folder), "cwd": folder, "stderr": subprocess.DEVNULL}
        for _ in range(5):
            seconds(JOBFERRY, "run", "--", "true", **options)
        ours = [(JOBFERRY, "--help"), (JOBFERRY, "status"), (JOBFERRY, "status", "5")]
        click_s, *ours_s = medians([(sys.executable, "-c", "import click"), *ours], 30, **options)
    for command, took_s in zip(ours, ours_s, strict=True):
        what = f"jobferry {' '.join(command[1:])}, {took_s * 1000:.0f} ms over {click_s * 1000:.0f} ms for import click"
        report(what, took_s / click_s, at_most=2.5)


def request(folder, jobs):
    path = Path(folder, f"{jobs}.xrsl")
    path.write_text(
        "+"
        + "".join(
            f'(&(executable="run.sh")(arguments="--seed" "{number}")(jobname="job-{number}")'
            f'(inputfiles=("data" "")("table" "https://example.org/{number}"))(outputfiles=("result" ""))'
            f'(stdout="out")(cputime="10 minutes")(memory="{500 + number % 7}"))\n'
            for number in range(jobs)
        )
    )
    return path


def xrsl():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("run.sh", "data"):
            Path(folder, name).touch()
        small, large = (request(folder, jobs) for jobs in (10_000, 40_000))
        reader = (sys.executable, "-c", OUR_READER)
        commands = [(*reader, small, 10_000), (*reader, large, 40_000), (JOBFERRY, "check", "--json", small)]
        small_s, large_s, check_s = medians(commands, 5, cwd=folder)
        report(f"40,000 jobs in {large_s:.2f} s over 10,000 in {small_s:.2f} s", large_s / small_s, at_most=4.6)
        arc_s = seconds("/usr/bin/python3", "-c", ARC_PARSER, small, 10_000, cwd=folder)
        report(f"ARC's parser, {arc_s:.1f} s, over ours, {small_s:.2f} s", arc_s / small_s, at_least=50)
        print(f"The same over all of `jobferry check --json`, {check_s:.2f} s: {arc_s / check_s:.1f}")


if __name__ == "__main__":
    run_parts(startup, xrsl)
