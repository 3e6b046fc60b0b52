"""`ngsub` on a generated `+` request, for a real Slurm cluster over ssh. Whole processes are timed.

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

NGSUB = JOBFERRY.with_name("ngsub")
ROUNDS_BY_JOBS = {1: 3, 1000: 3, 10_000: 1, 100_000: 1}
MOST_JOBS_FOR_SBATCH = 1000


def generated_jobs(count):
    """Each has its own name and arguments. Their requests are of 24 kinds, in random order."""
    random = Random(count)
    for number in range(count):
        needs = random.choice((1, 2)), random.choice((5, 10, 30, 60)), random.choice((100, 250, 500))
        yield f"job{number}", f"{random.getrandbits(40):x}", *needs


def write_request(path, count):
    jobs = (
        f'(&(executable="/bin/echo")(arguments="--seed" "{seed}")(jobname="{name}")(stdout="out")'
        f'(count={cpus})(walltime="{minutes} minutes")(memory={memory_mb}))\n'
        for name, seed, cpus, minutes, memory_mb in generated_jobs(count)
    )
    path.write_text("+" + "".join(jobs))
    return path


def waiting(bed):
    return bed.clusters["bench"].run("squeue", "-h", "-r", "-t", "PD", "-o", "%t").count("PD")


def ngsub(bed, count, *flags):
    with fresh(bed, "-F", bed.ssh_config) as options:
        request = write_request(Path(options["cwd"], "request.xrsl"), count)
        figures = measured(NGSUB, *flags, request, **options)
        assert waiting(bed) == (0 if flags else count)
        return figures


def sbatch_loop(bed, count):
    with fresh(bed, "-F", bed.ssh_config) as options:
        script = Path(options["cwd"], "submit.sh")
        script.write_text(
            "".join(
                f"sbatch -J {name} -n {cpus} -t {minutes} --mem-per-cpu {memory_mb} --wrap '/bin/echo --seed {seed}'\n"
                for name, seed, cpus, minutes, memory_mb in generated_jobs(count)
            )
        )
        remote = shlex.join(["sh", "-e", str(script)])
        figures = measured("ssh", "-F", bed.ssh_config, "bench", remote, stdin=subprocess.DEVNULL, **options)
        assert waiting(bed) == count
        return figures


def sizes():
    rows = {}
    print("| Jobs | `-dumpxrsl` | `-dryrun` | Handing over | `sbatch` in a loop | Times faster |\n" + "|---" * 6 + "|")
    with slurm(occupied=True) as bed:
        for count, rounds in ROUNDS_BY_JOBS.items():
            timers = [partial(ngsub, bed, count, *flags) for flags in (["-dumpxrsl"], ["-dryrun"], [])]
            timers += [partial(sbatch_loop, bed, count)] if count <= MOST_JOBS_FOR_SBATCH else []
            turns = [[timer() for timer in timers] for _ in range(rounds)]
            row = rows[count] = [sorted(column)[rounds // 2] for column in zip(*turns, strict=True)]
            cells = " | ".join(f"{took_s:.2f} s, {peak_mb:.0f} MB" for took_s, peak_mb in row)
            print(f"| {count:,} | {cells} | {f'{row[3][0] / row[2][0]:.1f}' if row[3:] else '|'} |", flush=True)
    report("1,000 jobs, sbatch in a loop over ngsub", rows[1000][3][0] / rows[1000][2][0], at_least=1)
    for what, smaller, larger in zip(
        ("-dumpxrsl", "-dryrun", "Handing over"), rows[10_000], rows[100_000], strict=True
    ):
        report(f"{what}, ten times the jobs", larger[0] / smaller[0], at_most=12)


if __name__ == "__main__":
    run_parts(sizes)
