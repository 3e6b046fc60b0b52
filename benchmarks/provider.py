"""glue-ce beside ARC's CEinfo.pl on one real Slurm cluster, and alone on large made-up clusters.

Run it from the checkout: python -m benchmarks.provider [peer] [scale]
It needs GNU time, and for `peer` Slurm and Debian's nordugrid-arc-arex. It exits with 1 if a target is missed.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from testbed.slurm import SlurmBed
from tests.recordings.replay import Replay

GLUE_CE = Path(sys.executable).with_name("glue-ce")
CE_INFO = "/usr/share/arc/CEinfo.pl"
LEAST_RATIO_BY_WAITING_JOBS = {0: 3, 10_000: 8}
SIZES = [(50_000, 2_500), (100_000, 5_000), (200_000, 10_000)]
MOST_GROWTH = 5  # Over a fourfold size, with room for noise.


def measure(command, environment=None):
    """CPU seconds of it and all its children, the peak megabytes of the largest of them, and its output."""
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as stdout:
        # Through time, since a direct child would be charged with this process's memory.
        child = subprocess.Popen(["time", "-f", "%M", "-o", peak.name, *command], stdout=stdout, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{command[0]} failed")
        stdout.seek(0)
        return usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024, stdout.read()


def medians(runs):
    return statistics.median(run[0] for run in runs), statistics.median(run[1] for run in runs)


def arc_configuration(folder):
    for name in ("control/accepting", "control/processing", "control/finished", "control/restarting", "session"):
        (folder / name).mkdir(parents=True)
    (folder / "arc.conf").write_text(f"""\
[common]
hostname = localhost
[mapping]
[lrms]
lrms = slurm main
[arex]
controldir = {folder}/control
sessiondir = {folder}/session
[infosys]
logfile = {folder}/infoprovider.log
loglevel = 0
[infosys/glue2]
admindomain_name = SITE
[infosys/cluster]
[queue:main]
""")
    return folder / "arc.conf"


def beside_peer():
    met = True
    print("| Waiting jobs | glue-ce | CEinfo.pl | CPU ratio | Target |\n|---|---|---|---|---|")
    with SlurmBed() as bed:
        bed.start(bench={"extra": "MaxJobCount=20000\nSchedulerParameters=defer"})
        cluster = bed.clusters["bench"]
        peer = [CE_INFO, "--config", arc_configuration(bed.top / "arc")]
        for waiting, least_ratio in LEAST_RATIO_BY_WAITING_JOBS.items():
            # Single jobs, as ARC counts an array as one.
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda _: cluster.run("sbatch", "--hold", "--wrap", "true"), range(waiting)))
            runs = [
                [measure(command, cluster.environment) for command in ([GLUE_CE, "-lrms", "slurm"], peer)]
                for _ in range(9)
            ]
            ours, theirs = zip(*runs, strict=True)
            assert f"GlueCEStateWaitingJobs: {waiting}\n" in ours[0][2]
            assert f"<WaitingJobs>{waiting}</WaitingJobs>" in theirs[0][2]
            (our_s, our_mb), (their_s, their_mb) = medians(ours), medians(theirs)
            met &= their_s / our_s >= least_ratio and our_mb <= their_mb
            figures = f"{our_s:.3f} s, {our_mb:.0f} MB | {their_s:.3f} s, {their_mb:.0f} MB"
            print(f"| {waiting} | {figures} | {their_s / our_s:.1f} | {least_ratio} |", flush=True)
    return met


def repeated(template, count):
    """With each @@ replaced by a number that counts up."""
    return "".join(template.replace("@@", str(number)) for number in range(count))


def large_slurm(jobs, nodes):
    cluster = Replay()
    node = (
        "NodeName=n@@ Arch=x86_64 CoresPerSocket=16 CPUAlloc=4 CPUEfctv=32 CPUTot=32 CPULoad=8.62 Gres=(null) "
        "NodeAddr=n@@ NodeHostName=n@@ Version=24.11.7 OS=Linux 6.1.0 #1 SMP RealMemory=15867 AllocMem=8192 "
        "Sockets=2 Boards=1 State=MIXED ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A Partitions=main "
        "BootTime=2026-07-24T16:41:28 CfgTRES=cpu=32,mem=15867M,billing=32 AllocTRES=cpu=4,mem=8G CurrentWatts=0\n"
    )
    cluster.answers = {
        "scontrol show config": "SLURM_VERSION = 24.11.7\n",
        "scontrol -a -o show partition": "PartitionName=main MaxTime=1-00:00:00 State=UP\n",
        "scontrol -a -o -d show node": repeated(node, nodes),
        # No two lines alike, which is the slowest case.
        "squeue -a -h -r -o %P|%t|%C|%l|%M": repeated("main|R|1|9-00:00:00|@@:00\nmain|PD|1|@@:00|0:00\n", jobs // 2),
    }
    return cluster


def large_pbs(jobs, nodes):
    cluster = Replay("openpbs")
    node = cluster.result("pbsnodes -a").stdout.split("\n\n")[1].replace("wn02", "n@@") + "\n\n"
    cluster.answers["pbsnodes -a"] = repeated(node, nodes)
    cluster.answers["qstat -t"] = repeated("15[@@].ce01      arr       alice       0 Q atlas    \n", jobs)
    return cluster


def large_lsf(jobs, nodes):
    cluster = Replay("openlava")
    for command, count in (
        ("bhosts -w", nodes),
        ("lshosts -w", nodes),
        ("bjobs -u all", jobs),
        ("bjobs -u all -a -W", jobs),
    ):
        heading, _, line, *_ = cluster.result(command).stdout.splitlines(keepends=True)
        template = re.sub(r"^107", "107@@", re.sub(r"^wn01", "wn0@@", line))
        cluster.answers[command] = heading + repeated(template, count)
    return cluster


def large_condor(jobs, nodes):
    cluster = Replay("condor")
    slot = 'Machine = "n@@"\nName = "slot1@n@@"\nArch = "X86_64"\nOpSysName = "Debian"\nCpus = 3\nTotalSlotCpus = 12\n'
    slots = f'{slot}State = "Unclaimed"\nMemory = 4096\n\n' + f'{slot}State = "Claimed"\nSlotType = "Dynamic"\n\n' * 10
    job = '{\n"JobStatus": 2,\n"Owner": "alice",\n"RequestCpus": 1,\n"JobCurrentStartDate": 1@@,\n"ServerTime": 2@@\n}'
    cluster.answers["condor_status -long"] = repeated(slots, nodes)
    cluster.answers["condor_q -global -allusers -json"] = "[\n" + repeated(f"{job}\n,\n", jobs)[:-2] + "]\n"
    return cluster


def at_scale():
    met = True
    print("| System | " + " | ".join(f"{jobs} jobs, {nodes} nodes" for jobs, nodes in SIZES) + " | Commands |")
    print("|---" * (len(SIZES) + 2) + "|")
    for system, make in {"slurm": large_slurm, "pbs": large_pbs, "lsf": large_lsf, "condor": large_condor}.items():
        figures, calls = [], set()
        for jobs, nodes in SIZES:
            with tempfile.TemporaryDirectory() as name:
                folder = make(jobs, nodes).install(Path(name))
                options = ["-lrms", system, "-cluster-batch-system-bin-path", folder, "-subclusters", "many"]
                runs = [measure([GLUE_CE, *options, "-format", "json"]) for _ in range(3)]
                assert max(ce["GlueCEStateTotalJobs"] for ce in json.loads(runs[0][2])["computing_elements"]) >= jobs
                figures.append(medians(runs))
                calls.add(len((folder / "calls").read_text().splitlines()) // len(runs))
        met &= len(calls) == 1 and all(
            last <= MOST_GROWTH * first for first, last in zip(figures[0], figures[-1], strict=True)
        )
        cells = " | ".join(f"{cpu_s:.2f} s, {peak_mb:.0f} MB" for cpu_s, peak_mb in figures)
        print(f"| {system} | {cells} | {', '.join(map(str, sorted(calls)))} |", flush=True)
    return met


if __name__ == "__main__":
    parts = {"peer": beside_peer, "scale": at_scale}
    verdicts = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(0 if all(verdicts) else "a target was missed")
