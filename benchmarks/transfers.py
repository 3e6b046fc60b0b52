"""Going to a cluster and back, beside plain ssh: one job, round trips, and files in both directions.

Run it from the checkout: python -m benchmarks.transfers [one_job] [round_trips] [staging] [fetching] [many_jobs]
Both sides use a connection that is open already. It needs Slurm, sshd and GNU time.
"""

import contextlib
import itertools
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.sweeps import fresh, slurm
from benchmarks.timing import JOBFERRY, in_turns, report, run_parts, seconds
from testbed.latency import far_away

LARGE_MB, SMALL_FILES = 1024, 50_000


@contextlib.contextmanager
def reached(bed, round_trip_ms):
    """Flags for `clusters add`, and the ssh command of someone who does without jobferry."""
    port = bed.clusters["bench"].ssh_port
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        config = Path(folder, "config")
        far = stack.enter_context(far_away(port, round_trip_ms / 1000)) if round_trip_ms else port
        config.write_text(f"Host bench\nPort {far}\nHostKeyAlias [127.0.0.1]:{port}\n{bed.ssh_config.read_text()}")
        ssh = ["ssh", "-F", str(config), "-o", f"ControlPath={folder}/socket"]
        subprocess.run([*ssh, "-MNf", "bench"], check=True)
        stack.callback(subprocess.run, [*ssh, "-qO", "exit", "bench"], check=False)
        yield ["-F", config], shlex.join([*ssh, "bench"])


def each_distance(occupied):
    with slurm(occupied) as bed:
        for round_trip_ms in (0, 50):
            with reached(bed, round_trip_ms) as (how, ssh):
                yield bed, how, ssh, f"{round_trip_ms} ms away"


def one_job():
    for bed, how, ssh, where in each_distance(occupied=False):
        with fresh(bed, *how) as options:
            theirs = f"{ssh} 'sbatch --wait -o out --wrap \"echo hello\" && cat out'"
            ours_s, theirs_s = in_turns(
                lambda: seconds(JOBFERRY, "run", "--", "echo", "hello", **options),
                lambda theirs=theirs: seconds("sh", "-c", theirs, **options),
                rounds=9,
            )
        report(
            f"one job {where}, {ours_s:.2f} s over ssh sbatch --wait's {theirs_s:.2f} s", ours_s / theirs_s, at_most=1
        )


def round_trips():
    queues = ("main", "second", "third")
    cases = {
        "one job": [],
        "10,000 jobs": ["--each", "n=1..10000"],
        "new small inputs": ["--input", "small"],
        "those again": ["--input", "small"],
        "new large inputs too": ["--input", "other", "--input", "large", "--input", "larger"],
    }
    cases = {what: [*flags, "--", "true"] for what, flags in cases.items()}
    cases["three job files for three queues, each with a new input"] = [f"{queue}.toml" for queue in queues]
    with slurm(occupied=True) as bed, fresh(bed, "-F", bed.ssh_config) as options:
        folder = Path(options["cwd"])
        for queue in queues:
            if queue != "main":
                bed.clusters["bench"].run("scontrol", "create", f"PartitionName={queue}", "Nodes=n1")
            (folder / queue).write_text(queue)
            (folder / f"{queue}.toml").write_text(f'command = "true"\nqueue = "{queue}"\ninputs = ["{queue}"]\n')
        seconds(JOBFERRY, "clusters", **options)
        small_files(folder / "small", 100)
        small_files(folder / "other", 100)
        large_file(folder / "large", 20)
        large_file(folder / "larger", 40)
        (folder / "ssh").write_text(f'#!/bin/sh\necho >>{folder}/calls\nexec {shutil.which("ssh")} "$@"\n')
        (folder / "ssh").chmod(0o755)
        options["env"]["PATH"] = f"{folder}:{os.environ['PATH']}"
        for what, arguments in cases.items():
            (folder / "calls").write_text("")
            seconds(JOBFERRY, "submit", *arguments, **options)
            report(f"calls of ssh to submit {what}", len((folder / "calls").read_text()), at_most=4)


def large_file(path, size_mb=LARGE_MB):
    with path.open("wb") as file:
        file.writelines(os.urandom(2**20) for _ in range(size_mb))


def small_files(path, count=SMALL_FILES):
    for number in range(count):
        (path / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (path / str(number // 1000) / str(number)).write_bytes(os.urandom(2000))


DATA = {f"a file of {LARGE_MB} MB": large_file, f"{SMALL_FILES:,} files of 2 kB": small_files}


def each_kind_of_data(occupied):
    for what, make in DATA.items():
        with tempfile.TemporaryDirectory() as folder:
            make(Path(folder, "data"))
            for bed, how, ssh, where in each_distance(occupied):
                yield bed, how, ssh, folder, f"{what}, {where}"


def against_tar(what, ours, theirs):
    bound_by_the_link = f"{LARGE_MB} MB, 50 ms" in what  # It is slow, and steady.
    ours_s, theirs_s = in_turns(ours, theirs, rounds=1 if bound_by_the_link else 3)
    report(f"{what}, {ours_s:.2f} s over tar's {theirs_s:.2f} s", ours_s / theirs_s, at_most=1.5)


def staging():
    """Each round has a new journal and an empty cache, so every file is hashed and sent."""

    def compare(bed, how, ssh, source, what):
        def ours():
            with fresh(bed, *how) as options:
                return seconds(JOBFERRY, "submit", "--input", f"{source}/data", "--", "true", **options)

        def theirs():
            with tempfile.TemporaryDirectory() as there:
                return seconds("sh", "-c", f"tar -cC {source} data | {ssh} tar -xC {there}")

        against_tar(f"staging {what}", ours, theirs)

    for case in each_kind_of_data(occupied=True):
        compare(*case)


def fetching():
    def compare(bed, how, ssh, source, what):
        def ours():
            with fresh(bed, *how) as options:
                seconds(JOBFERRY, "submit", "--", "cp", "-r", f"{source}/data", ".", **options)
                seconds(JOBFERRY, "wait", 1, **options)
                took_s = seconds(JOBFERRY, "fetch", 1, **options)
                seconds("diff", "-r", f"{source}/data", "jobferry-out/1/1/data", **options)
                return took_s

        def theirs():
            with tempfile.TemporaryDirectory() as here:
                return seconds("sh", "-c", f"{ssh} tar -cC {source} data | tar -xC {here}")

        against_tar(f"fetching {what}", ours, theirs)

    for case in each_kind_of_data(occupied=False):
        compare(*case)


def many_jobs():
    """tar takes the jobs' folders as they lie on the cluster."""
    for bed, how, ssh, where in each_distance(occupied=False):
        with fresh(bed, *how) as options:
            seconds(JOBFERRY, "submit", "--each", "n=1..10000", "--time", "1m", "--", "echo", "{n}", **options)
            seconds(JOBFERRY, "wait", 1, **options)
            places = (tempfile.mkdtemp(dir=options["cwd"]) for _ in itertools.count())
            theirs = f"{ssh} 'cd {options['cwd']}/work && tar -c */*/jobs' | tar -xC $0"
            against_tar(
                f"fetching the output of 10,000 jobs, {where}",
                lambda: seconds(JOBFERRY, "fetch", 1, "--to", next(places), **options),  # noqa: B023
                lambda: seconds("sh", "-c", theirs, next(places)),  # noqa: B023
            )


if __name__ == "__main__":
    run_parts(one_job, round_trips, staging, fetching, many_jobs)
