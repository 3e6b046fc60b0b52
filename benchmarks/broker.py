"""Start-up time, reading xRSL beside ARC's parser, placing beside ARC's broker, and forecasting.

Run it from the checkout: python -m benchmarks.broker [startup] [xrsl] [placing] [forecast]
`xrsl` and `placing` need Debian's python3-nordugrid-arc and nordugrid-arc-plugins-needed, and some minutes for ARC.
"""

import gc
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from benchmarks.timing import JOBFERRY, home_in, medians, report, run_parts, seconds
from jobferry.broker.placing import Broker
from jobferry.cli.process import collect_rarely
from jobferry.model.cluster import BatchJob, Cluster, Limits, Node, Queue
from jobferry.model.job import Job, Resources

ARC_PARSER = """
import arc, sys
jobs = arc.JobDescriptionList()
assert arc.JobDescription.Parse(open(sys.argv[1]).read(), jobs) and len(jobs) == int(sys.argv[2])
"""
OUR_READER = """
import pathlib, sys
from jobferry.cli.process import collect_rarely
from jobferry.describe.read import describe
collect_rarely()
assert len(describe([pathlib.Path(sys.argv[1])], {}).jobs) == int(sys.argv[2])
"""
ARC_BROKER = """
import arc, json, sys, time
queues, jobs = json.load(sys.stdin)
config = arc.UserConfig(arc.initializeCredentialsType(arc.initializeCredentialsType.SkipCredentials))
targets = []
for number, queue in enumerate(queues):
    target = arc.ExecutionTarget()
    target.ComputingEndpoint.URLString = f"https://c{number}.invalid/arex"
    target.ComputingEndpoint.HealthState = "ok"
    share = target.ComputingShare
    share.Name, share.WaitingJobs, share.FreeSlots = "q", queue["queued"], queue["free"]
    share.MaxWallTime, share.MaxMainMemory = arc.Period(queue["limit_s"]), queue["memory_mb"]
    target.ComputingManager.TotalSlots = queue["cpus"]
    targets.append(target)
broker = arc.Broker(config, "FastestQueue")
began = time.process_time()
for cpus, memory_mb, limit_s in jobs:
    job = arc.JobDescription()
    job.Resources.SlotRequirement.NumberOfSlots = cpus
    job.Resources.IndividualPhysicalMemory.max = memory_mb // cpus
    job.Resources.IndividualWallTime.range.max = limit_s
    sorter = arc.ExecutionTargetSorter(broker, job)
    for target in targets:
        sorter.addEntity(target)
    sorter.reset()
    assert not sorter.endOfList()
print((time.process_time() - began) / len(jobs))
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


def grid(random):
    """A thousand queues of unlike sizes and limits, half of them full."""
    for _ in range(1000):
        cpus, full = 16 * random.randint(2, 32), random.random() < 0.5
        yield {
            "cpus": cpus,
            "free": 0 if full else random.randrange(cpus // 4),
            "queued": random.randrange(40) if full else 0,
            "limit_s": 3600 * random.randint(4, 96),
            "memory_mb": 1024 * random.randint(16, 128),
        }


def as_cluster(name, queue, random):
    """With its nodes and jobs listed, as a survey over ssh has them."""
    free, memory_mb = queue["free"], queue["memory_mb"]
    nodes = [Node(f"n{n}", 16, min(16, max(0, free - 16 * n)), memory_mb=memory_mb) for n in range(queue["cpus"] // 16)]
    running = [
        BatchJob("q", True, node.cpus - node.free_cpus, queue["limit_s"], random.randrange(queue["limit_s"]))
        for node in nodes
        if node.free_cpus < node.cpus
    ]
    waiting = [BatchJob("q", False, random.randint(1, 16), random.randint(600, 14400)) for _ in range(queue["queued"])]
    facts = {"queued": len(waiting), "running": len(running), "cpus": queue["cpus"], "free_cpus": free}
    only = Queue("q", limits=Limits(queue["limit_s"]), nodes=tuple(node.name for node in nodes), **facts)
    return Cluster(name, "slurm", queues=(only,), nodes=tuple(nodes), jobs=(*running, *waiting))


def cpu_s_per_job(clusters, policy, shapes):
    jobs = [Job("j", ("x",), Resources(cpus, memory_mb=mb, walltime_s=limit_s)) for cpus, mb, limit_s in shapes]
    gc.collect()
    began = time.process_time()
    broker = Broker(clusters, policy, Random(1))
    assert all(broker.place(job).candidate for job in jobs)
    return (time.process_time() - began) / len(jobs)


def placing():
    """In CPU time. The jobs come one at a time, their shapes mixed."""
    collect_rarely()
    random = Random(1)
    queues = list(grid(random))
    clusters = [as_cluster(f"c{number}", queue, random) for number, queue in enumerate(queues)]
    unlike = [(random.choice((1, 2, 4, 8)), 1000 + 10 * n, random.randint(600, 86400)) for n in range(2000)]
    few = random.choices(unlike[::20], k=100_000)
    given = json.dumps([queues, few[:100]])
    arc_s = float(subprocess.check_output(["/usr/bin/python3", "-c", ARC_BROKER], input=given, text=True))
    for policy in ("ngsub", "soonest"):
        for what, shapes, times in (("100,000 jobs of 100 shapes", few, 50), ("2,000 unlike jobs", unlike, 2)):
            ours_s = cpu_s_per_job(clusters, policy, shapes)
            figures = f"ARC's broker, {arc_s * 1000:.1f} ms a job, over {policy}, {ours_s * 1000:.3f} ms"
            report(f"{what}: {figures}", arc_s / ours_s, at_least=times)


def forecast():
    random = Random(1)
    queue = {"cpus": 80_000, "free": 40, "queued": 50_000, "limit_s": 86400, "memory_mb": 65536}
    cluster = as_cluster("big", queue, random)
    report("A forecast behind 50,000 jobs, seconds", cpu_s_per_job([cluster], "soonest", [(8, 1000, 3600)]), at_most=1)


if __name__ == "__main__":
    run_parts(startup, xrsl, placing, forecast)
