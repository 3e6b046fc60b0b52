"""Small clusters and jobs for the broker's tests."""

from pathlib import Path
from random import Random

from jobferry.broker.placing import Broker
from jobferry.broker.policies import policy_named
from jobferry.describe.draft import Draft, finish
from jobferry.describe.read import describe
from jobferry.describe.xrsl.jobs import read_xrsl
from jobferry.model.cluster import BatchJob, Cluster, Gpus, Limits, Node, Queue


def cluster(name="a", nodes=(), **facts):
    """One queue; each fact goes to the cluster, the queue or its limits, whichever has the field."""
    of_limits = {key: facts.pop(key) for key in Limits.__struct_fields__ if key in facts}
    of_queue = {key: facts.pop(key) for key in Queue.__struct_fields__ if key in facts}
    machines = tuple(Node(f"n{number}", **{"cpus": 8, "free_cpus": 8} | node) for number, node in enumerate(nodes))
    names = tuple(node.name for node in machines) or None
    queue = Queue("q", limits=Limits(**of_limits), nodes=names, **of_queue)
    return Cluster(name, "slurm", queues=(queue,), nodes=machines, **facts)


def job(xrsl="", **flags):
    if not xrsl:
        return describe([], {"command": ("x",)} | flags, Path("/")).jobs[0]
    return finish(read_xrsl(f"&(executable=/x){xrsl}", "job", Path("/"), [])[0], Draft())


def broker(*clusters, policy="ngsub", seed=1, **options):
    return Broker(clusters, policy_named(policy), Random(seed), **options)


def places(chooser, count, wanted=None):
    placements = [chooser.place(wanted or job()) for _ in range(count)]
    return [placement.candidate and placement.candidate.target.cluster.name for placement in placements]


def running(cpus, limit_s, elapsed_s=0, **facts):
    return BatchJob("q", True, cpus, limit_s, elapsed_s, **facts)


def waiting(cpus, limit_s, **facts):
    return BatchJob("q", False, cpus, limit_s, **facts)


def listed(name, cpus, *jobs, **facts):
    """A cluster that shows its jobs."""
    started = [each.cpus for each in jobs if each.running]
    counts = {"free_cpus": cpus - sum(started), "running": len(started), "queued": len(jobs) - len(started)}
    return cluster(name, cpus=cpus, jobs=jobs, **counts, **facts)


def machine(name, *jobs, cpus=64, gpus=2, memory_mb=256_000, **facts):
    """The same, with one node."""
    sizes = {"cpus": cpus, "gpus": gpus, "memory_mb": memory_mb}
    free = {key: size - sum(getattr(each, key) for each in jobs if each.running) for key, size in sizes.items()}
    node = sizes | {
        "free_cpus": free["cpus"],
        "free_memory_mb": free["memory_mb"],
        "gpus": (Gpus(None, gpus, free["gpus"]),),
    }
    return listed(name, cpus, *jobs, nodes=[node], **facts)
