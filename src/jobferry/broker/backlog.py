"""The work that a set of nodes has before it, from as much as the site shows."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from jobferry.broker.timeline import Queued, Running
from jobferry.model.cluster import BatchJob, Cluster, Node, Queue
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


class Basis(StrEnum):
    """What a forecast rests on. Each value follows "from"."""

    JOBS = "the job list"
    HIDDEN = "CPUs in use, as others' jobs are hidden"
    TOTALS = "totals only"
    SCHEDULER = "the scheduler's own estimate"


class Backlog(Struct):
    basis: Basis
    cpus: int
    free_cpus: int
    running: list[Running]  # In order of their ends.
    queue: list[Queued]
    further_cpu_s: float  # Of waiting jobs that are not in `queue`.
    promised: list[BatchJob]  # The user's waiting jobs for which the scheduler gives a start.
    has_mine: bool


def backlog_of(cluster: Cluster, queue: Queue, nodes: Sequence[Node], shares: Mapping[str, float]) -> Backlog | None:
    """`shares` says, by queue, what part of its work falls on these nodes. None if the queue's size is unknown."""
    cpus, free = _size(queue, nodes)
    if not cpus:
        return None
    jobs = [job for job in cluster.jobs or () if job.queue in shares]
    started = [job for job in jobs if job.running]
    stopped = {other.name for other in cluster.queues if not other.starts_jobs}
    waiting = [job for job in jobs if not job.running and job.queue not in stopped]
    listed_cpus = sum([job.cpus for job in started])
    hidden = 2 * listed_cpus < cpus - free and all(job.mine for job in cluster.jobs or ())
    basis = Basis.TOTALS if cluster.jobs is None else Basis.HIDDEN if hidden else Basis.JOBS
    limit_s = queue.limits.default_walltime_s or queue.limits.max_walltime_s
    typical_s = min(_LONGEST_TYPICAL_S, SHARE_OF_LIMIT * limit_s) if limit_s else UNKNOWN_RUN_S

    moving = shares.keys() - stopped
    sharing = [(other, shares[other.name]) for other in cluster.queues if other.name in moving]
    unlisted = max(0, round(sum([(other.queued or 0) * share for other, share in sharing])) - len(waiting))
    width = max(1, (cpus - free) // (round(sum([(other.running or 0) * share for other, share in sharing])) or cpus))
    starting = min(unlisted, free // width)
    running = _running(started, cpus - free, scaled=basis is Basis.JOBS)
    running += _unseen(cpus - free - sum([ending[2] for ending in running]), typical_s)
    running += [(typical_s, NO_LIMIT_S, starting * width)] if starting else []
    ahead, further_cpu_s = _queued(waiting, shares, cpus)
    further_cpu_s += (unlisted - starting) * width * typical_s
    if basis is Basis.HIDDEN and not free:
        further_cpu_s += cpus * typical_s / 2  # A full cluster seldom has an empty queue.
    promised = [job for job in waiting if job.starts_in_s is not None]
    has_mine = any(job.mine for job in jobs)
    return Backlog(basis, cpus, free - starting * width, sorted(running), ahead, further_cpu_s, promised, has_mine)


def _size(queue: Queue, nodes: Sequence[Node]) -> tuple[int, int]:
    """Working CPUs, and those free."""
    if nodes:
        cpus, free = sum([node.cpus for node in nodes if node.up]), sum([node.free_cpus for node in nodes if node.up])
        return cpus, max(0, min(cpus, free))
    offered = max([queue.free_cpus or 0, *(cpus for cpus, _ in queue.free_cpus_for)])
    used = queue.used_cpus or queue.running or 0
    cpus = max(0, queue.cpus or queue.max_running or (offered and offered + used))
    return cpus, max(0, min(cpus, cpus - used if queue.free_cpus is None and not queue.free_cpus_for else offered))


def _running(jobs: Sequence[BatchJob], busy_cpus: int, scaled: bool) -> list[Running]:
    """The list does not say on which nodes a job runs, so its CPUs are scaled to those that are in use here."""
    ends = sorted([_ending(job) for job in jobs])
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


def _ending(job: BatchJob) -> Running:
    elapsed_s = job.elapsed_s or 0
    if not job.limit_s:
        return max(UNKNOWN_RUN_S, elapsed_s), NO_LIMIT_S, job.cpus
    rest_s = max(_SHORTEST_REST_S, job.limit_s - elapsed_s)
    return _SHARE_OF_REST * rest_s, rest_s, job.cpus


def _unseen(cpus: int, typical_s: float) -> list[Running]:
    """Busy CPUs with no job to show for them fall free at an even rate. The first few matter most."""
    ends: list[Running] = []
    freed = 0
    while freed < cpus:
        more = min(cpus - freed, max(1, min(freed, cpus // 4)))
        freed += more
        ends.append((typical_s * freed / cpus, NO_LIMIT_S, more))
    return ends


def _queued(jobs: Sequence[BatchJob], shares: Mapping[str, float], cpus: int) -> tuple[list[Queued], float]:
    ahead: list[Queued] = []
    further_cpu_s = 0.0
    for job in jobs:
        if not job.held and job.cpus <= cpus:
            run_s = shares[job.queue] * (SHARE_OF_LIMIT * job.limit_s if job.limit_s else UNKNOWN_RUN_S)
            if len(ahead) < _DEEPEST:
                ahead.append((job.cpus, job.limit_s or NO_LIMIT_S, run_s, job.batch_id))
            else:
                further_cpu_s += job.cpus * run_s
    return ahead, further_cpu_s
