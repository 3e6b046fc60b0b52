"""The work that a set of nodes has before it, from as much as the site shows."""

import math
from bisect import insort
from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from jobferry.broker.timeline import Queued, Running, reservation
from jobferry.model.cluster import BatchJob, Cap, Cluster, Node, Queue, Resource, amount_of
from jobferry.model.units import DAY, HOUR

SHARE_OF_LIMIT = 0.65
"""How much of its time limit a job is expected to use."""

UNKNOWN_RUN_S = HOUR
NO_LIMIT_S = 365 * DAY

_LONGEST_TYPICAL_S = 6 * HOUR
_SHORTEST_REST_S = 5
_SHARE_OF_REST = 0.8  # Of a job that is running: those that fail do so early.
# Schedulers look only so far down the queue for jobs to backfill. Beyond it, only the sum of the work counts.
_DEEPEST = 400
_MOST_ENDS = 100
# A job beyond that depth counts against a resource if its share of it is at least this part of its largest share.
_PART_OF_LARGEST = 0.5


class Basis(StrEnum):
    """What a forecast rests on. Each value follows "from"."""

    JOBS = "the job list"
    HIDDEN = "CPUs in use, as others' jobs are hidden"
    TOTALS = "totals only"
    SCHEDULER = "the scheduler's own estimate"


class Load(Struct):
    """On one resource."""

    total: int
    free: int
    running: list[Running]  # In order of their ends.
    queue: list[Queued]
    further: float  # The work of waiting jobs that are not in `queue`: amounts times seconds.

    def latest_start_s(self) -> float | None:
        """Of the first waiting job, if every running one uses all its time. None if no such job is in its way."""
        if (wanted := self.queue[0][0]) <= self.free:
            return None
        start_s, _ = reservation(wanted, self.free, sorted([ending[1:] for ending in self.running]))
        return start_s if start_s > _SHORTEST_REST_S else None  # A job that is past its limit may be stuck.


class Backlog(Struct):
    basis: Basis
    loads: dict[Resource, Load]  # GPUs and memory where the picture tells of them, and last CPUs.
    promised: list[BatchJob]  # The user's waiting jobs for which the scheduler gives a start.
    has_mine: bool
    memory_mb_per_cpu: int  # What a job that asks for none is taken to get.


def given_time_s(queue: Queue) -> int | None:
    """The limit of a job that asks for none."""
    return queue.limits.default_walltime_s or queue.limits.max_walltime_s


def backlog_of(cluster: Cluster, queue: Queue, nodes: Sequence[Node], shares: Mapping[str, float]) -> Backlog | None:
    """`shares` says, by queue, what part of its work falls on these nodes. None if the queue's size is unknown."""
    cpus, free = _size(queue, nodes)
    if not cpus:
        return None
    jobs = [job for job in cluster.jobs or () if job.queue in shares]
    started = [job for job in jobs if job.running]
    moving = {other.name for other in cluster.queues if other.starts_jobs and other.name in shares}
    waiting = {place: job for place, job in enumerate(cluster.jobs or ()) if not job.running and job.queue in moving}
    hidden = 2 * sum([job.cpus for job in started]) < cpus - free and all(job.mine for job in cluster.jobs or ())
    basis = Basis.TOTALS if cluster.jobs is None else Basis.HIDDEN if hidden else Basis.JOBS
    limit_s = given_time_s(queue)
    typical_s = min(_LONGEST_TYPICAL_S, SHARE_OF_LIMIT * limit_s) if limit_s else UNKNOWN_RUN_S

    sizes = _other_sizes(nodes, jobs)
    sizes["cpus"] = cpus, free
    loads = {name: _load(name, *size, started, basis is Basis.JOBS, typical_s) for name, size in sizes.items()}
    _enqueue(waiting, shares, loads)
    sharing = [(other, shares[other.name]) for other in cluster.queues if other.name in moving]
    _add_unlisted(loads["cpus"], sharing, len(waiting), typical_s)
    if basis is Basis.HIDDEN and not free:
        loads["cpus"].further += cpus * typical_s / 2  # A full cluster seldom has an empty queue.
    promised = [job for job in waiting.values() if job.starts_in_s is not None]
    usual_mb = 0
    if memory := loads.get("memory_mb"):
        usual_mb = min(memory.total // cpus, *{job.memory_mb // max(1, job.cpus) for job in jobs})
    return Backlog(basis, loads, promised, any(job.mine for job in jobs), usual_mb)


def load_under(cap: Cap, cluster: Cluster) -> Load:
    """Of the user's own jobs."""
    if not cap.limit:
        return Load(1, 0, [(NO_LIMIT_S, NO_LIMIT_S, 1)], [], 0)
    shares = dict.fromkeys(cap.queues, 1.0)
    mine = {place: job for place, job in enumerate(cluster.jobs or ()) if job.mine and job.queue in shares}
    started = [job for job in mine.values() if job.running]
    load = _load(cap.resource, cap.limit, max(0, cap.limit - cap.used), started, True, UNKNOWN_RUN_S)
    _enqueue({place: job for place, job in mine.items() if not job.running}, shares, {cap.resource: load})
    return load


def _other_sizes(nodes: Sequence[Node], jobs: Sequence[BatchJob]) -> dict[Resource, tuple[int, int]]:
    """The total and what is free, of each resource whose use the listed jobs can account for."""
    sizes: dict[Resource, tuple[int, int]] = {}
    working = [node for node in nodes if node.up]
    if total := sum([gpus.count for node in working for gpus in node.gpus]):
        free = sum([gpus.free for node in working for gpus in node.gpus])
        if free >= total or any(job.gpus for job in jobs):
            sizes["gpus"] = total, min(total, free)
    if working and all(node.memory_mb for node in working) and any(job.memory_mb for job in jobs):
        total = sum([node.memory_mb or 0 for node in working])
        free = sum([node.free_memory_mb or 0 for node in working])
        if any(node.free_memory_mb is None for node in working):
            free = total - sum([job.memory_mb for job in jobs if job.running])
        sizes["memory_mb"] = total, max(0, min(total, free))
    return sizes


def _load(name: Resource, total: int, free: int, started: Sequence[BatchJob], scaled: bool, typical_s: float) -> Load:
    ends = [_ending(job, amount) for job in started if (amount := amount_of(name, job))]
    running = _running(sorted(ends), total - free, scaled)
    running += _unseen(total - free - sum([ending[2] for ending in running]), typical_s)
    return Load(total, free, sorted(running), [], 0)


def _add_unlisted(load: Load, sharing: Sequence[tuple[Queue, float]], listed: int, typical_s: float) -> None:
    """Waiting jobs that are only counted are taken to be as wide as the average running one."""
    unlisted = max(0, round(sum([(queue.queued or 0) * share for queue, share in sharing])) - listed)
    running = round(sum([(queue.running or 0) * share for queue, share in sharing]))
    width = max(1, (load.total - load.free) // (running or load.total))
    if starting := min(unlisted, load.free // width):
        insort(load.running, (typical_s, NO_LIMIT_S, starting * width))
        load.free -= starting * width
    load.further += (unlisted - starting) * width * typical_s


def _size(queue: Queue, nodes: Sequence[Node]) -> tuple[int, int]:
    """Working CPUs, and those free."""
    if nodes:
        cpus, free = sum([node.cpus for node in nodes if node.up]), sum([node.free_cpus for node in nodes if node.up])
        return cpus, max(0, min(cpus, free))
    offered = max([queue.free_cpus or 0, *(cpus for cpus, _ in queue.free_cpus_for)])
    used = queue.used_cpus or queue.running or 0
    cpus = max(0, queue.cpus or queue.max_running or (offered and offered + used))
    return cpus, max(0, min(cpus, cpus - used if queue.free_cpus is None and not queue.free_cpus_for else offered))


def _running(ends: list[Running], busy_cpus: int, scaled: bool) -> list[Running]:
    """The list does not say on which nodes a job runs, so its CPUs are scaled to those that are in use here."""
    listed_cpus = sum([ending[2] for ending in ends])
    if len(ends) <= _MOST_ENDS and (listed_cpus == busy_cpus or (listed_cpus < busy_cpus and not scaled)):
        return ends
    total = busy_cpus if scaled else min(busy_cpus, listed_cpus)
    merged, so_far, given, size = [], 0, 0, math.ceil(len(ends) / _MOST_ENDS) or 1
    for first in range(0, len(ends), size):
        group = ends[first : first + size]
        so_far += sum([ending[2] for ending in group])
        if cpus := so_far * total // max(1, listed_cpus) - given:
            merged.append((group[len(group) // 2][0], max([ending[1] for ending in group]), cpus))
            given += cpus
    return merged


def _ending(job: BatchJob, amount: int) -> Running:
    elapsed_s = job.elapsed_s or 0
    if not job.limit_s:
        return max(UNKNOWN_RUN_S, elapsed_s), NO_LIMIT_S, amount
    rest_s = max(_SHORTEST_REST_S, job.limit_s - elapsed_s)
    return _SHARE_OF_REST * rest_s, rest_s, amount


def _unseen(cpus: int, typical_s: float) -> list[Running]:
    """Busy CPUs with no job to show for them fall free at an even rate. The first few matter most."""
    ends: list[Running] = []
    freed = 0
    while freed < cpus:
        more = min(cpus - freed, max(1, min(freed, cpus // 4)))
        freed += more
        ends.append((typical_s * freed / cpus, NO_LIMIT_S, more))
    return ends


def _enqueue(jobs: Mapping[int, BatchJob], shares: Mapping[str, float], loads: Mapping[Resource, Load]) -> None:
    """A job that is held, or could never fit, is left out."""
    depth = 0
    wants_of: dict[tuple[int, int, int], list[tuple[Load, int, bool]]] = {}
    for place, job in jobs.items():
        if (wants := wants_of.get(size := (job.cpus, job.gpus, job.memory_mb))) is None:
            wants = wants_of[size] = _wants(job, loads)
        if job.held or not wants:
            continue
        run_s = shares[job.queue] * (SHARE_OF_LIMIT * job.limit_s if job.limit_s else UNKNOWN_RUN_S)
        depth += 1
        for load, amount, scarce in wants:
            if depth <= _DEEPEST:
                load.queue.append((amount, job.limit_s or NO_LIMIT_S, run_s, place))
            elif scarce:
                load.further += amount * run_s


def _wants(job: BatchJob, loads: Mapping[Resource, Load]) -> list[tuple[Load, int, bool]]:
    """How much of each resource, and whether it is one that such jobs use up. Nothing if the job can never fit."""
    wants, largest = [], 0.0
    for name, load in loads.items():
        if amount := amount_of(name, job):
            wants.append((load, amount))
            largest = max(largest, amount / load.total)
    if largest > 1:
        return []
    return [(load, amount, amount / load.total >= _PART_OF_LARGEST * largest) for load, amount in wants]
