"""`ngsub` on generated `+` requests, for a real Slurm cluster over ssh. Whole processes are timed.

Run it from the checkout: python -m benchmarks.ngsub
It needs Slurm, sshd and GNU time. benchmarks.arc has ngsub beside arcsub.
"""

import shlex
import subprocess
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.sweeps import fresh, slurm
from benchmarks.timing import JOBFERRY, measured, report, run_parts
from benchmarks.transfers import reached

NGSUB = JOBFERRY.with_name("ngsub")
MODES = {"`-dumpxrsl`": ["-dumpxrsl"], "`-dryrun`": ["-dryrun"], "Handing over": []}
MOST_JOBS_FOR_SBATCH = 1000


def generated(count, minutes=(5, 10, 30, 60), memory_mb=(100, 250, 500)):
    """Each job has its own name and argument, and asks for a random number of CPUs, time and memory."""
    random = Random(count)
    return [
        (f"job{number}", random.getrandbits(40), *map(random.choice, ((1, 2), minutes, memory_mb)))
        for number in range(count)
    ]


def timed(bed, how, text, command, queued):
    """Seconds and peak megabytes. The text is in a file, which is the command's last argument."""
    with fresh(bed, *how) as options:
        path = Path(options["cwd"], "jobs")
        path.write_text(text)
        figures = measured(*command, path, stdin=subprocess.DEVNULL, **options)
        assert bed.clusters["bench"].run("squeue", "-h", "-r", "-t", "PD", "-o", "%t").count("PD") == queued
        return figures


def compare(bed, route, title, jobs, rounds):
    """Prints a row, and returns its median seconds."""
    how, ssh = route
    request = "+" + "".join(
        f'(&(executable="/bin/echo")(arguments="--seed" "{seed}")(jobname="{name}")(stdout="out")'
        f'(count={cpus})(walltime="{minutes} minutes")(memory={memory_mb}))\n'
        for name, seed, cpus, minutes, memory_mb in jobs
    )
    timers = [partial(timed, bed, how, request, [NGSUB, *flags], 0 if flags else len(jobs)) for flags in MODES.values()]
    if len(jobs) <= MOST_JOBS_FOR_SBATCH:
        loop = "".join(
            f"sbatch -J {name} -n {cpus} -t {minutes} --mem-per-cpu {memory_mb} --wrap '/bin/echo --seed {seed}'\n"
            for name, seed, cpus, minutes, memory_mb in jobs
        )
        timers.append(partial(timed, bed, how, loop, [*shlex.split(ssh), "sh", "-e"], len(jobs)))
    turns = [[timer() for timer in timers] for _ in range(rounds)]
    row = [sorted(column)[rounds // 2] for column in zip(*turns, strict=True)]
    cells = [f"{took_s:.2f} s, {peak_mb:.0f} MB" for took_s, peak_mb in row]
    cells += [f"{row[-1][0] / row[-2][0]:.2f}"] if len(row) > len(MODES) else ["", ""]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)
    return [took_s for took_s, _ in row]


def sizes():
    print(f"| Jobs | {' | '.join(MODES)} | `sbatch` in a loop | Ratio |\n{'|---' * 6}|")
    with slurm(occupied=True) as bed, reached(bed, 0) as near, reached(bed, round_trip_ms=50) as far:
        compare(bed, near, "1", generated(1), rounds=5)
        compare(bed, near, "1,000", generated(1000), rounds=3)
        compare(bed, far, "1,000, 50 ms away", generated(1000), rounds=1)
        compare(bed, near, "1,000, all unlike", generated(1000, range(1, 61), range(100, 1000)), rounds=1)
        smaller, larger = (compare(bed, near, f"{count:,}", generated(count), rounds=1) for count in (10_000, 100_000))
    for mode, smaller_s, larger_s in zip(MODES, smaller, larger, strict=True):
        report(f"{mode}, ten times the jobs", larger_s / smaller_s, at_most=12)


if __name__ == "__main__":
    run_parts(sizes)
