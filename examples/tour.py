"""Brokers examples/wordcount and shows the results. It touches none of your own configuration.

Where Slurm and sshd are installed it starts three private clusters on loopback; elsewhere, or with
--local, the jobs run on this machine.
"""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed import slurm
from testbed.daemons import missing

EXAMPLE = Path(__file__).with_name("wordcount")


def jobferry(*arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"\n$ jobferry {shlex.join(words)}", flush=True)
    subprocess.run([sys.executable, "-m", "jobferry", *words], cwd=EXAMPLE, check=True)


def add_clusters(bed: slurm.SlurmBed) -> None:
    print("Starting three Slurm clusters: one idle, one small and one busy.")
    bed.start(idle={"cpus": 2}, small={"cpus": 1}, busy={"cpus": 8})
    bed.clusters["busy"].occupy(waiting=2)
    for name in bed.clusters:
        jobferry("clusters", "add", name, "-F", bed.ssh_config)


def main() -> None:
    with contextlib.ExitStack() as stack:
        os.environ["JOBFERRY_HOME"] = home = stack.enter_context(tempfile.TemporaryDirectory())
        if absent := missing(slurm.PROGRAMS):
            print(f"Not installed: {', '.join(absent)}. The jobs will run on this machine.")
        elif "--local" not in sys.argv:
            add_clusters(stack.enter_context(slurm.SlurmBed()))
        jobferry("plan", "--explain", "--seed", 1, "request.xrsl")
        jobferry("run", "--seed", 1, "--to", results := Path(home, "results"), "request.xrsl")
        jobferry("status", 1)
        for folder in sorted(results.glob("1/*")):
            print(f"\n{(folder / 'stdout').read_text()}{(folder / 'top.txt').read_text()}", end="")


if __name__ == "__main__":
    main()
