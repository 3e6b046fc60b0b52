"""glue-ce in each format beside ARC's CEinfo.pl: on real Slurm and HTCondor, and on stand-ins for every system.

Run it from the checkout: python -m benchmarks.provider [real_slurm] [real_condor] [stand_ins]
It needs GNU time, Debian's nordugrid-arc-arex, and the two servers. Times are of CPU, with every command that is run.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.listings import LISTINGS, QUEUES, Site
from benchmarks.timing import JOBFERRY, report, run_parts
from jobferry.provider.formats import FORMATS
from testbed.condor import CondorPool
from testbed.daemons import until
from testbed.slurm import SlurmBed
from tests.recordings.replay import Replay

GLUE_CE = JOBFERRY.with_name("glue-ce")
CE_INFO = "/usr/share/arc/CEinfo.pl"
ROUNDS_BY_JOBS = {1: 3, 1000: 3, 10_000: 1, 100_000: 1}
LEAST_RATIO_ON_SLURM = {1: 3, 1000: 3, 10_000: 8}
WAITING = re.compile(r'(?:CEState|ComputingShare)WaitingJobs"?: (\d+)')


class Run(NamedTuple):
    cpu_s: float
    peak_mb: float  # Of the largest process.

    def __str__(self):
        return f"{self.cpu_s:.2f} s, {self.peak_mb:.0f} MB"


def measure(command, environment, is_right):
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as stdout:
        # Through time, since a direct child would be charged with this process's memory.
        child = subprocess.Popen(["time", "-f", "%M", "-o", peak.name, *command], stdout=stdout, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        if child.returncode or not is_right(stdout.read()):
            sys.exit(f"{command} failed, or miscounted the waiting jobs")
        return Run(usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


def arc_configuration(folder, system, queues, bin_path, environment):
    for name in ("control/accepting", "control/processing", "control/finished", "control/restarting", "session"):
        (folder / name).mkdir(parents=True)
    blocks = "".join(f"[queue:{name}]\n" for name in queues)
    (folder / "arc.conf").write_text(f"""\
[common]
hostname = localhost
[mapping]
[lrms]
lrms = {system} main
{system}_bin_path = {bin_path}
lsf_profile_path = /dev/null
condor_config = {environment.get("CONDOR_CONFIG", "/dev/null")}
[arex]
controldir = {folder}/control
sessiondir = {folder}/session
[infosys]
logfile = {folder}/infoprovider.log
loglevel = 0
[infosys/glue2]
admindomain_name = SITE
[infosys/cluster]
{blocks}""")
    return folder / "arc.conf"


def print_heading(title):
    print(f"| {title} | Jobs | {' | '.join(FORMATS)} | CEinfo.pl | Ratio |\n{'|---' * (len(FORMATS) + 4)}|")


def compare(system, jobs, bin_path, environment, waiting, arc_waiting, queues=("main",)):
    """Prints a row. Returns the slowest format's median and the peer's."""

    def ours(name):
        command = [GLUE_CE, "-lrms", system, "-cluster-batch-system-bin-path", bin_path, "-format", name]
        return measure(command, environment, lambda text: sum(map(int, WAITING.findall(text))) == waiting)

    def theirs():
        return measure(peer, environment, lambda text: f"<WaitingJobs>{arc_waiting}</WaitingJobs>" in text)

    with tempfile.TemporaryDirectory() as folder:
        peer = [CE_INFO, "--config", arc_configuration(Path(folder), system, queues, bin_path, environment)]
        turns = [[*map(ours, FORMATS), theirs()] for _ in range(ROUNDS_BY_JOBS[jobs])]
    row = [Run(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)]
    slowest, arc = max(row[:-1]), row[-1]
    print(f"| {system} | {jobs:,} | {' | '.join(map(str, row))} | {arc.cpu_s / slowest.cpu_s:.1f} |", flush=True)
    return slowest, arc


def real_slurm():
    print_heading("Real")
    random, queued, rows = Random(1), 0, {}
    with SlurmBed() as bed:
        bed.start(bench={"extra": "MaxJobCount=20000\nSchedulerParameters=defer"})
        cluster = bed.clusters["bench"]
        for jobs in LEAST_RATIO_ON_SLURM:
            # Single jobs, as ARC counts an array as one.
            sizes = [("-c", random.randint(1, 4), "-t", random.randint(1, 60)) for _ in range(jobs - queued)]
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda size: cluster.run("sbatch", "--hold", *size, "--wrap", "true"), sizes))
            queued, rows[jobs] = jobs, compare("slurm", jobs, "/usr/bin", cluster.environment, jobs, jobs)
    for jobs, (ours, arc) in rows.items():
        report(f"Slurm at {jobs:,}, ratio", arc.cpu_s / ours.cpu_s, at_least=LEAST_RATIO_ON_SLURM[jobs])
        report(f"Slurm at {jobs:,}, memory over CEinfo.pl's", ours.peak_mb / arc.peak_mb, at_most=1)


def real_condor():
    print_heading("Real")
    queued, rows = 0, {}
    # With no negotiator, every job waits.
    with CondorPool("main", cpus=1, extra="DAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD") as pool:
        for jobs in ROUNDS_BY_JOBS:
            while count := min(10_000, jobs - queued):
                pool.submit(f"request_memory = $RANDOM_INTEGER(100,900)\nqueue {count}")
                queued += count
            until(
                lambda: pool.column("condor_status", "-submitters", "-af", "Name"), "the collector to know of the jobs"
            )
            rows[jobs] = compare("condor", jobs, pool.bin_path, pool.environment, jobs, jobs)[0]
    report_growth("HTCondor", rows)


def waiting_for_arc(system, site):
    """In the queue `main`. It counts LSF's slots as jobs, and scales HTCondor's jobs by the slots for each CPU."""
    if system == "condor":
        slots = len(site.nodes) + site.running.total()
        return int(site.waiting.total() * (slots / sum(node.cpus for node in site.nodes)))
    return sum(job.cpus if system == "lsf" else 1 for job in site.jobs if job.queue == "main" and not job.node)


def stand_ins():
    print_heading("Stand-in")
    sites, rows = {jobs: Site(jobs) for jobs in ROUNDS_BY_JOBS}, {system: {} for system in LISTINGS}
    for system, listing in LISTINGS.items():
        for jobs, site in sites.items():
            queues = ["main"] if system == "condor" else QUEUES
            cluster = Replay()
            cluster.answers = listing(site)
            with tempfile.TemporaryDirectory() as name:
                folder = cluster.install(Path(name))
                rows[system][jobs], _ = compare(
                    system, jobs, folder, os.environ, site.waiting.total(), waiting_for_arc(system, site), queues
                )
    for system, slowest in rows.items():
        report_growth(system, slowest)


def report_growth(what, rows):
    report(f"{what}, ten times the jobs", rows[100_000].cpu_s / rows[10_000].cpu_s, at_most=12)


if __name__ == "__main__":
    run_parts(real_slurm, real_condor, stand_ins)
