"""Packing: a few batch jobs, each running many short jobs of a sweep in lanes side by side."""

import math

from msgspec import Struct, structs

from jobferry.broker.candidate import Candidate
from jobferry.broker.filters import FILTERS
from jobferry.broker.nodes import usable
from jobferry.model.job import Job, Resources

FEWEST_JOBS = 32
LONGEST_JOB_S = 300
LARGEST_CHUNK = 100
MOST_BATCH_JOBS = 1000

_ASSUMED_JOB_S = 60
_ASSUMED_QUEUE_CPUS = 64
_BATCH_JOB_S = 3600
_MARGIN_S = 60
_WORTH_A_LANE_S = 2
_MOST_LANES_IN_ALL = 1000
_LANES_WHEN_FREE, _LANES_WHEN_BUSY = 16, 4
_FEWEST_FOR_UNKNOWN_JOBS, _MOST_FOR_UNKNOWN_JOBS = 16, 100
_CHUNKS_PER_LANE = 4


class Layout(Struct, frozen=True):
    batch_jobs: int
    lanes: int  # In each.
    resources: Resources  # Of each.
    budget_s: int | None  # How long each may run.
    chunks: list[int]  # The number of jobs on each ticket.


def packable(job: Job) -> bool:
    """MPI jobs, and others that want a batch job to themselves, are not."""
    alone = job.resources.exclusive or job.wishes.notices or job.checkpoint or job.script
    return not (job.resources.task_count > 1 or alone)


def packs(job: Job, candidate: Candidate, count: int, observed_s: float | None) -> bool:
    """Jobs of unknown length are packed: a lane stops taking more when it sees that they are long.

    The lanes claim their jobs from one folder, which all must see.
    """
    if count < FEWEST_JOBS or not candidate.target.cluster.shares_files or not packable(job.forms[candidate.form]):
        return False
    limit_s, longest_s = candidate.resources.walltime_s, candidate.target.queue.limits.max_walltime_s
    if limit_s and longest_s and 2 * limit_s > longest_s:
        return False
    return (limit_s or 0 if observed_s is None else observed_s) <= LONGEST_JOB_S


def lay_out(candidate: Candidate, count: int, observed_s: float | None, room: int) -> Layout:
    """At most `room` batch jobs, and as far as that allows enough of them to finish unattended."""
    resources, target = candidate.resources, candidate.target
    slots = min(count, _MOST_LANES_IN_ALL, max(1, (target.queue.cpus or _ASSUMED_QUEUE_CPUS) // resources.cpus))
    if observed_s is not None:
        slots = min(slots, max(_LANES_WHEN_FREE, math.ceil(count * observed_s / _WORTH_A_LANE_S)))
    if target.cluster.system == "local":
        # Its batch jobs cost nothing and have no time limit, and each is pinned to its own CPUs.
        return Layout(min(slots, room), 1, structs.replace(resources, walltime_s=None), None, _chunks(count, slots))
    lanes = _lanes(candidate, slots, room)
    filling = math.ceil(slots / lanes)
    limit_s, limits = resources.walltime_s, target.queue.limits
    work_s = count * (limit_s or _ASSUMED_JOB_S if observed_s is None else max(1, 2 * observed_s))
    walltime_s = None
    if limit_s:
        needed_s = math.ceil(work_s / (min(filling, room) * lanes)) + limit_s + _MARGIN_S
        walltime_s = min(needed_s, max(_BATCH_JOB_S, 4 * limit_s), limits.max_walltime_s or needed_s)
    budget_s = walltime_s or limits.default_walltime_s or limits.max_walltime_s
    # A lane takes no job that it might not finish, so the end of its time goes unused.
    useful_s = budget_s and (budget_s - limit_s if limit_s else budget_s / 2)
    wanted = max(filling, math.ceil(work_s / (useful_s * lanes)) if useful_s else 0)
    if budget_s and not limit_s and observed_s is None:
        wanted = max(filling, min(max(wanted, _FEWEST_FOR_UNKNOWN_JOBS), _MOST_FOR_UNKNOWN_JOBS))
    batch_jobs = min(wanted, MOST_BATCH_JOBS, room, math.ceil(count / lanes))
    chunks = _chunks(count, min(batch_jobs, filling) * lanes)
    return Layout(batch_jobs, lanes, structs.replace(_times(resources, lanes), walltime_s=walltime_s), budget_s, chunks)


def _times(resources: Resources, lanes: int) -> Resources:
    memory_mb = resources.memory_mb and resources.memory_mb * lanes
    return structs.replace(resources, cpus=resources.cpus * lanes, memory_mb=memory_mb)


def _lanes(candidate: Candidate, slots: int, room: int) -> int:
    """As wide as can start now; modest where it must queue; wider where few batch jobs are allowed."""
    resources, target = candidate.resources, candidate.target
    if resources.gpus:
        return 1  # So that no GPU is shared.

    def widest(most: int, free: bool) -> int:
        for lanes in range(min(most, slots), 1, -1):
            wide = _times(resources, lanes)
            kinds = target.free_kinds if free else target.working_kinds
            if usable(wide, kinds) and not any(test(wide, target) for test in FILTERS):
                return lanes
        return 1

    lanes = widest(_LANES_WHEN_FREE, free=True) if candidate.idle_cpus else widest(_LANES_WHEN_BUSY, free=False)
    return lanes if lanes * room >= slots else widest(math.ceil(slots / room), free=False)


def _chunks(count: int, lanes: int) -> list[int]:
    """Large at first and single at the end, so that the lanes finish together however long a job takes."""
    sizes = []
    while count:
        sizes.append(min(LARGEST_CHUNK, max(1, count // (_CHUNKS_PER_LANE * lanes))))
        count -= sizes[-1]
    return sizes
