"""Each command and the Python API at several sizes, and beside a journal that holds a million jobs already.

Run it from the checkout: python -m benchmarks.interfaces [sizes] [crowded] [own_inputs]
It needs Slurm, sshd and GNU time. The jobs are real: `sizes` runs 112,001 of them.
"""

import sys
from pathlib import Path

from benchmarks.sweeps import fresh, slurm
from benchmarks.timing import JOBFERRY, measured, report, run_parts, seconds
from benchmarks.transfers import reached, small_files

SIZES = (1, 1000, 10_000, 100_000)
API = """
import sys, jobferry
jobs = jobferry.submit(jobferry.job(["echo", "{n}"], each={"n": range(int(sys.argv[1]))}, time="1m"))
assert jobs.cancel() and sum(job.state == "cancelled" for job in jobs) == len(jobs)
"""
API_RESULTS = """
import sys, jobferry
results = jobferry.reopen(sys.argv[1]).results(to="from-python")
assert all(result.stdout == result.parameters["n"] + "\\n" for result in results)
"""


def life_of_a_sweep(bed, jobs, options, submission=1):
    """Seconds and peak megabytes, by step. The cluster is full until `wait`."""
    cluster, figures = bed.clusters["bench"], {}
    sweep = ("--each", f"n=1..{jobs}", "--time", "1m", "--", "echo", "{n}")

    def step(name, *arguments):
        figures[name] = measured(JOBFERRY, *name.split(), *arguments, **options)

    cluster.occupy()
    for name in ("check --json", "plan --json", "submit"):
        step(name, *sweep)
    step("status", submission)
    figures["API: submit, cancel, list"] = measured(sys.executable, "-c", API, jobs, **options)
    step("retry --cancelled", submission + 1)
    step("cancel", submission + 1)
    cluster.run("scancel", "--name", "wrap")
    for name in ("wait", "status --json", "fetch"):
        step(name, submission)
    figures["API: results"] = measured(sys.executable, "-c", API_RESULTS, submission, **options)
    step("logs", f"{submission}.{jobs}")
    assert Path(options["cwd"], f"jobferry-out/{submission}/{jobs}/stdout").read_text() == f"{jobs}\n"
    step("clean", submission)
    step("clusters")
    step("replicas")
    step("completion bash")
    return figures


def print_table(columns):
    print(f"{'':28}" + "".join(f"{title:>20}" for title in columns))
    for step in next(iter(columns.values())):
        cells = (f"{figures[step][0]:.2f} s {figures[step][1]:4.0f} MB" for figures in columns.values())
        print(f"{step:28}" + "".join(f"{cell:>20}" for cell in cells))


def sizes():
    columns = {}
    with slurm(occupied=False) as bed:
        for jobs in SIZES:
            with fresh(bed, "-F", bed.ssh_config) as options:
                columns[f"{jobs:,} jobs"] = life_of_a_sweep(bed, jobs, options)
        with reached(bed, round_trip_ms=50) as (how, _), fresh(bed, *how) as options:
            far = life_of_a_sweep(bed, 1000, options)
    print_table(columns | {"1,000, 50 ms away": far})
    *_, smaller, larger = columns.values()
    for step in larger:
        report(f"{step}, ten times the jobs", larger[step][0] / smaller[step][0], at_most=12)


def crowded():
    with slurm(occupied=False) as bed, fresh(bed, "-F", bed.ssh_config) as options:
        alone = life_of_a_sweep(bed, 1000, options)
        bed.clusters["bench"].occupy()
        seconds(JOBFERRY, "submit", "--each", "n=1..1000000", "--", "echo", "{n}", **options)
        seconds(JOBFERRY, "cancel", 3, **options)
        bed.clusters["bench"].cancel_all()
        print_table({"1,000 jobs": alone, "after a million": life_of_a_sweep(bed, 1000, options, submission=4)})
        print("status of all submissions: {:.2f} s {:.0f} MB".format(*measured(JOBFERRY, "status", **options)))


def own_inputs():
    """A job for each small file."""
    figures = []
    with slurm(occupied=True) as bed:
        for files in (5000, 50_000):
            with fresh(bed, "-F", bed.ssh_config) as options:
                small_files(Path(options["cwd"], "data"), files)
                figures.append(seconds(JOBFERRY, "submit", "--each", "file=data/*/*", "--", "wc", "{file}", **options))
    report(f"a job for each of 50,000 files, {figures[1]:.2f} s over a tenth's", figures[1] / figures[0], at_most=12)


if __name__ == "__main__":
    run_parts(sizes, crowded, own_inputs)
