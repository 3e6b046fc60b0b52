"""Sweeps, beside submitit, a loop of sbatch, HyperQueue and a Slurm array. Whole processes are timed.

Run it from the checkout: python -m benchmarks.sweeps [handover] [different] [local] [short] [million]
It needs Slurm, sshd and GNU time, and from PyPI submitit and hyperqueue.
"""

import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import JOBFERRY, home_in, in_turns, measured, report, run_parts, seconds
from testbed.slurm import USER, SlurmBed

QUIET = {"stderr": subprocess.DEVNULL}
SUBMITIT = """
import submitit
executor = submitit.SlurmExecutor("logs")
executor.update_parameters(time=1, partition="main")
for start in range(0, 10_000, 1000):
    executor.map_array(print, range(start, start + 1000))
"""
HYPERQUEUE = """
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
with LocalCluster(worker_config=WorkerConfig(cores=8)) as cluster:
    client, job = cluster.client(), Job()
    for number in range(10_000):
        job.program(["/bin/echo", str(number)], stdout=f"out/{number}.out", stderr=f"out/{number}.err")
    assert client.wait_for_jobs([client.submit(job)])
"""


@contextlib.contextmanager
def slurm(occupied):
    """An 8-CPU cluster. While it is occupied, no job starts and takes CPU from the client."""
    with SlurmBed() as bed:
        bed.start(bench={"cpus": 8, "extra": "MaxJobCount=200000"})
        if occupied:
            bed.clusters["bench"].occupy()
        yield bed


@contextlib.contextmanager
def fresh(bed=None, *how):
    """Options that run a command in an empty folder, for a user who has only that cluster."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": home_in(folder), **QUIET}
        if bed:
            options["env"]["SLURM_CONF"] = bed.clusters["bench"].environment["SLURM_CONF"]
            seconds(JOBFERRY, "clusters", "add", "bench", "--workdir", f"{folder}/work", *how, **options)
        yield options
        if bed:
            bed.clusters["bench"].run("scancel", "--user", USER, "--state", "PENDING")


def compare(what, ours, theirs, at_least, rounds=3):
    ours_s, theirs_s = in_turns(ours, theirs, rounds=rounds)
    report(f"{what}, {theirs_s:.2f} s over jobferry's {ours_s:.2f} s", theirs_s / ours_s, at_least=at_least)


def timed(bed, how, *command, check=None):
    with fresh(bed, *how) as options:
        took_s = seconds(*command, **options)
        if check:
            check(Path(options["cwd"]))
        return took_s


def outputs_are(pattern, count):
    def check(folder):
        assert len({path.read_text() for path in folder.glob(pattern)}) == count

    return check


def all_queued(bed, count):
    def check(folder):
        environment = home_in(folder) | bed.clusters["bench"].environment
        [submission] = json.loads(subprocess.check_output([JOBFERRY, "status", "--json"], env=environment))
        assert submission["states"] == {"queued": count}

    return check


def handover():
    ours = (JOBFERRY, "submit", "--each", "n=1..10000", "--time", "1m", "--", "echo", "{n}")
    with slurm(occupied=True) as bed:
        compare(
            "handing over 10,000 jobs: submitit",
            lambda: timed(bed, ["--here"], *ours, check=all_queued(bed, 10_000)),
            lambda: timed(bed, ["--here"], sys.executable, "-c", SUBMITIT),
            at_least=2,
        )


def different():
    loop = 'for n in $(seq 1000); do sbatch -t 1 -o /dev/null --wrap "/bin/echo $n"; done'
    with slurm(occupied=True) as bed, tempfile.NamedTemporaryFile("w", suffix=".xrsl") as request:
        jobs = (f"(&(executable=/bin/echo)(arguments={n})(jobname=job{n})(walltime=1))" for n in range(1000))
        print("+", *jobs, file=request, flush=True)
        how = ["-F", bed.ssh_config]
        compare(
            "1,000 different jobs over ssh: a loop of sbatch",
            lambda: timed(bed, how, JOBFERRY, "submit", request.name, check=all_queued(bed, 1000)),
            lambda: timed(bed, how, "ssh", *how, "bench", loop),
            at_least=3,
        )


def local():
    ours = (JOBFERRY, "run", "--each", "n=1..10000", "--", "/bin/echo", "{n}")
    compare(
        "running 10,000 jobs here: HyperQueue",
        lambda: timed(None, [], *ours, check=outputs_are("jobferry-out/1/*/stdout", 10_000)),
        lambda: timed(None, [], sys.executable, "-c", HYPERQUEUE, check=outputs_are("out/*.out", 10_000)),
        at_least=2,
    )


def short():
    ours = (JOBFERRY, "run", "--each", "n=1..1000", "--", "/bin/echo", "{n}")
    array = (
        "mkdir out && sbatch --wait --array=1-1000 -o out/%a --wrap '/bin/echo $SLURM_ARRAY_TASK_ID' >&2 && tar -c out"
    )
    with slurm(occupied=False) as bed:
        how = ["-F", bed.ssh_config]
        theirs = f"ssh {shlex.join(map(str, how))} bench {shlex.quote(f'cd && {array}')} | tar -x"
        compare(
            "running 1,000 jobs on Slurm over ssh: an array",
            lambda: timed(bed, how, *ours, check=outputs_are("jobferry-out/1/*/stdout", 1000)),
            lambda: timed(bed, how, "sh", "-c", theirs, check=outputs_are("out/*", 1000)),
            at_least=20,
            rounds=1,
        )


def million():
    def cost(jobs, options, *arguments):
        took_s, peak_mb = measured(JOBFERRY, *arguments, **options)
        return took_s / jobs * 1e6, peak_mb

    costs = {}
    with slurm(occupied=True) as bed:
        for jobs in (100_000, 1_000_000):
            with fresh(bed, "-F", bed.ssh_config) as options:
                costs["submit", jobs] = cost(jobs, options, "submit", "--each", f"n=1..{jobs}", "--", "echo", "{n}")
                costs["status", jobs] = cost(jobs, options, "status", "1")
                all_queued(bed, jobs)(options["cwd"])
    for command in ("submit", "status"):
        (small_us, _), (large_us, peak_mb) = costs[command, 100_000], costs[command, 1_000_000]
        report(f"{command}, {large_us:.1f} us a job for a million over {small_us:.1f}", large_us / small_us, at_most=1)
        report(f"{command} of a million, MB", peak_mb, at_most=1024)


if __name__ == "__main__":
    run_parts(handover, different, local, short, million)
