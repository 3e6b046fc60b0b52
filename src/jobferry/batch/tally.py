"""Arithmetic that every survey needs."""

from collections import Counter
from collections.abc import Iterable

from jobferry.model.cluster import BatchJob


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


def least(*limits: int | None) -> int | None:
    """The strictest of those that are set."""
    return min((limit for limit in limits if limit is not None), default=None)


def first(*values: int | None) -> int | None:
    return next((value for value in values if value is not None), None)
