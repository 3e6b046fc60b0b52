"""A simulated cluster: its scheduler, and the picture that it shows its users."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Hashable

from msgspec import Struct

from jobferry.broker.backlog import NO_LIMIT_S
from jobferry.broker.timeline import reservation
from jobferry.model.cluster import BatchJob, Cluster, Queue
from jobferry.model.units import WEEK
from jobferry.simulate.traces import TraceJob

SCHEDULERS = ("easy", "fcfs", "fairshare")
QUEUE = "main"

_HALF_LIFE_S = WEEK


class Request(Struct, eq=False, gc=False):
    """One submission of a job to one site."""

    job: TraceJob
    account: Hashable
    number: int  # Of the job, among all.
    brokered: bool
    batch_id: int = 0
    started_s: int = 0


class Site:
    """`easy` backfills behind one reservation; `fcfs` does not backfill; `fairshare` is `easy` with the queue in
    order of each user's recent use."""

    def __init__(self, name: str, cpus: int, scheduler: str, on_start: Callable[["Site", Request], None]) -> None:
        self.name, self.cpus, self._scheduler, self._on_start = name, cpus, scheduler, on_start
        self._free = cpus
        self._queue: list[Request] = []
        self._running: dict[Request, tuple[float, int]] = {}
        self._limits: list[tuple[float, int]] = []
        self._usage: defaultdict[Hashable, float] = defaultdict(float)
        self._usage_at_s = 0
        self._submitted = 0

    def submit(self, request: Request, now_s: int) -> None:
        request.batch_id = self._submitted = self._submitted + 1
        self._queue.append(request)
        self.schedule(now_s)

    def withdraw(self, request: Request) -> None:
        """The caller has the site schedule afterwards."""
        self._queue.remove(request)

    def finish(self, request: Request, now_s: int) -> None:
        """The caller has the site schedule afterwards."""
        self._limits.remove(self._running.pop(request))
        self._free += request.job.cpus
        if self._scheduler == "fairshare":
            if (age := (now_s - self._usage_at_s) / _HALF_LIFE_S) > 1:
                self._usage.update({account: used * 2**-age for account, used in self._usage.items()})
                self._usage_at_s, age = now_s, 0
            self._usage[request.account] += request.job.cpus * request.job.run_s * 2**age

    def schedule(self, now_s: int) -> None:
        if self._scheduler == "fairshare":
            self._queue.sort(key=lambda request: (self._usage[request.account], request.batch_id))
        reserved_at, spare, started = math.inf, 0, []
        for request in self._queue:
            if not self._free:
                break
            cpus, ends_by = request.job.cpus, now_s + (request.job.limit_s or NO_LIMIT_S)
            if cpus <= self._free and (ends_by <= reserved_at or cpus <= spare):
                spare -= cpus if ends_by > reserved_at else 0
                self._free -= cpus
                request.started_s, self._running[request] = now_s, (ends_by, cpus)
                insort(self._limits, (ends_by, cpus))
                started.append(request)
            elif self._scheduler == "fcfs":
                break
            elif reserved_at == math.inf:
                reserved_at, spare = reservation(cpus, self._free, self._limits)
        for request in started:
            self._queue.remove(request)
            self._on_start(self, request)

    def picture(self, now_s: int) -> Cluster:
        """What `squeue` and `sinfo` would show: no run times, and no plans."""
        jobs = [
            BatchJob(QUEUE, True, each.job.cpus, each.job.limit_s, now_s - each.started_s, each.brokered)
            for each in self._running
        ]
        for each in self._queue:
            batch_id = str(each.batch_id) if each.brokered else None
            jobs.append(BatchJob(QUEUE, False, each.job.cpus, each.job.limit_s, None, each.brokered, False, batch_id))
        queue = Queue(QUEUE, queued=len(self._queue), running=len(self._running), cpus=self.cpus, free_cpus=self._free)
        return Cluster(self.name, "slurm", queues=(queue,), jobs=tuple(jobs))
