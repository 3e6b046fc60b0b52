"""Arithmetic that every survey needs."""

from collections import Counter
from collections.abc import Iterable

from jobferry.model.cluster import BatchJob, Cap, Resource, amount_of


class Tally:
    """Jobs counted by queue, in one pass."""

    def __init__(self, jobs: Iterable[BatchJob]) -> None:
        self.running: Counter[str] = Counter()
        self.waiting: Counter[str] = Counter()
        self.used_cpus: Counter[str] = Counter()
        for job in jobs:
            if job.running:
                self.running[job.queue] += 1
                self.used_cpus[job.queue] += job.cpus
            else:
                self.waiting[job.queue] += 1


def own_cap(resource: Resource, limit: int, jobs: Iterable[BatchJob], queues: tuple[str, ...]) -> Cap:
    """With what the user has running of these jobs counted against it."""
    return Cap(resource, limit, sum(amount_of(resource, job) for job in jobs if job.mine and job.running), queues)


def free_under(caps: Iterable[Cap], queue: str, free_cpus: int) -> int:
    """How many of the queue's free CPUs the user may take."""
    for cap in caps:
        if queue in cap.queues and (cap.resource == "cpus" or (cap.resource == "jobs" and cap.used >= cap.limit)):
            free_cpus = max(0, min(free_cpus, cap.limit - cap.used))
    return free_cpus


def least(*limits: int | None) -> int | None:
    """The strictest of those that are set."""
    return min((limit for limit in limits if limit is not None), default=None)


def first(*values: int | None) -> int | None:
    return next((value for value in values if value is not None), None)
