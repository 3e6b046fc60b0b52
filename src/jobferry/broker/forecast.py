"""When jobs of one kind would start on one target."""

from collections.abc import Hashable

from jobferry.broker.backlog import NO_LIMIT_S, SHARE_OF_LIMIT, UNKNOWN_RUN_S, Backlog, Basis
from jobferry.broker.nodes import side_by_side
from jobferry.broker.pool import Booking
from jobferry.broker.target import Target
from jobferry.model.job import Resources
from jobferry.model.units import counted

_SHORTEST_RUN_S = 0.01


class Forecast:
    """`idle_cpus` and `idle_gpus` are those that the job could use when the picture was taken.

    The timeline counts only CPUs. A job whose memory, GPUs or shape leave CPUs unusable counts there as that wide.
    """

    def __init__(
        self, target: Target, resources: Resources, idle_cpus: int, idle_gpus: int, runtime_s: float | None
    ) -> None:
        self._target, self._pool, queue = target, target.pool, target.queue
        limit_s = resources.walltime_s
        self._limit_s = limit_s or queue.limits.default_walltime_s or queue.limits.max_walltime_s or NO_LIMIT_S
        if runtime_s is None:
            runtime_s = SHARE_OF_LIMIT * limit_s if limit_s else UNKNOWN_RUN_S
        self.run_s = max(_SHORTEST_RUN_S, runtime_s / target.speed)
        self.known = (backlog := self._pool.backlog) is not None
        self.lanes = 1  # How many the queue could run at once, if it were empty.
        if backlog is None:
            return
        self._basis = backlog.basis
        lanes = side_by_side(resources, target.working_kinds) if target.nodes else backlog.cpus // resources.cpus
        self.lanes = max(1, min(lanes, queue.max_running or lanes))
        self._wide = self._narrow = min(backlog.cpus, resources.cpus)
        if self.lanes < backlog.cpus // resources.cpus:
            self._wide = backlog.cpus // self.lanes
        at_once = idle_cpus // resources.cpus
        if resources.gpus:
            at_once = min(at_once, idle_gpus // resources.gpus)
        if queue.max_running:
            at_once = min(at_once, queue.max_running - (queue.running or 0))
        self._offered_cpus = at_once * resources.cpus if queue.free_cpus_for else 0
        self._idle_cpus, self._cpus, self._floor_s = at_once * resources.cpus, resources.cpus, 0.0
        if at_once > 0:
            self._narrow = max(self._narrow, min(self._wide, backlog.free_cpus // at_once))
        elif queue.free_cpus is not None and backlog.free_cpus >= resources.cpus:
            self._floor_s = _time_to_free(backlog, 1 / self.lanes)
        self._heed_the_scheduler(backlog)
        self._releases, self._start_s = -1, 0.0
        self._correction_s: float | None = None

    def _heed_the_scheduler(self, backlog: Backlog) -> None:
        """Where the queue cannot be seen, a job will not pass one of the user's that is no larger."""
        if backlog.basis is Basis.JOBS:
            return
        for job in backlog.promised:
            smaller = job.cpus <= self._cpus and (job.limit_s or NO_LIMIT_S) <= self._limit_s
            if smaller and (start_s := SHARE_OF_LIMIT * (job.starts_in_s or 0)) > self._floor_s:
                self._floor_s, self._basis = start_s, Basis.SCHEDULER

    @property
    def _width(self) -> int:
        return self._narrow if self._target.taken_cpus + self._cpus <= self._idle_cpus else self._wide

    @property
    def _offered(self) -> int:
        """How many more the site itself says that it would start now."""
        return self._offered_cpus and max(0, self._offered_cpus - self._target.taken_cpus) // self._cpus

    @property
    def basis(self) -> str:
        if not self.known:
            return ""
        basis, waits = Basis.SCHEDULER if self._offered else self._basis, self._target.correction.waits
        return f"{basis} and {counted(waits, 'earlier wait')}" if waits else basis.value

    def _step(self) -> int:
        timeline = self._pool.timeline
        if self._releases != self._pool.releases:
            self._releases, self._start_s, self._correction_s = self._pool.releases, self._floor_s, None
        step = timeline.first_step(self._width, self._limit_s, self._start_s)
        self._start_s = max(self._floor_s, timeline.times[step])
        return step

    def wait_s(self) -> float | None:
        """Of the next job, uncorrected."""
        if not self.known:
            return None
        if self._offered:
            return 0.0
        self._step()
        return self._start_s

    def expected_wait_s(self) -> float | None:
        """Seen waits tell of other people's jobs, so a sweep's wait for its own earlier jobs is not scaled."""
        if (wait_s := self.wait_s()) is None:
            return None
        if self._correction_s is None:
            self._correction_s = self._target.correction.applied(wait_s) - wait_s
        return wait_s + self._correction_s

    def opening(self, most_rounds: int = 1) -> tuple[int, int]:
        """How many jobs can start side by side with the next, and how many such rounds can follow one another."""
        if not self.known or self._offered:
            return (self._offered if self.known else 1), 1
        step, timeline = self._step(), self._pool.timeline
        lanes = min(self.lanes, timeline.lanes(step, self._width, self._limit_s))
        return lanes, timeline.rounds(step, self._limit_s, self.run_s, most_rounds)

    def book(self, owner: Hashable, count: int, rounds: int | None = None) -> None:
        if self.known:
            not_before_s = self._start_s if self._releases == self._pool.releases else self._floor_s
            self._pool.book(owner, Booking(count, self._width, self._limit_s, self.run_s, not_before_s, rounds))


def _time_to_free(backlog: Backlog, share: float) -> float:
    """Until that share of the running work has ended."""
    wanted = share * (backlog.cpus - backlog.free_cpus)
    for end_s, _, cpus in backlog.running:
        wanted -= cpus
        if wanted <= 0:
            return end_s
    return UNKNOWN_RUN_S
