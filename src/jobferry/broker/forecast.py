"""When jobs of one kind would start on one target."""

from collections.abc import Hashable

from jobferry.broker.backlog import NO_LIMIT_S, SHARE_OF_LIMIT, UNKNOWN_RUN_S, Backlog, Basis, Load, given_time_s
from jobferry.broker.nodes import side_by_side
from jobferry.broker.supply import Booking, Supply, Wants, book_together, first_start_s, opening_at
from jobferry.broker.target import Target
from jobferry.model.cluster import amount_of
from jobferry.model.job import Resources
from jobferry.model.units import counted

_SHORTEST_RUN_S = 0.01


class Forecast:
    """`idle_cpus` and `idle_gpus` are those that the job could use when the picture was taken.

    The job waits for each thing that it needs: CPUs, GPUs, memory, and room under the user's caps. These are counted
    for all the nodes together, so a job whose shape leaves some of the scarcest unusable counts as that much wider.
    """

    def __init__(
        self, target: Target, resources: Resources, idle_cpus: int, idle_gpus: int, runtime_s: float | None
    ) -> None:
        self._target, queue, limit_s = target, target.queue, resources.walltime_s
        self._limit_s = limit_s or given_time_s(queue) or NO_LIMIT_S
        if runtime_s is None:
            runtime_s = SHARE_OF_LIMIT * limit_s if limit_s else UNKNOWN_RUN_S
        self.run_s = max(_SHORTEST_RUN_S, runtime_s / target.speed)
        self.known = (backlog := target.pool.backlog) is not None
        self.lanes = 1  # How many the queue could run at once, if it were empty.
        self._needs: list[tuple[Supply, int]] = []
        if backlog is None:
            return
        at_once = idle_cpus // resources.cpus
        if resources.gpus:
            at_once = min(at_once, idle_gpus // resources.gpus)
        if queue.max_running:
            at_once = min(at_once, queue.max_running - (queue.running or 0))
        self._offered_cpus = at_once * resources.cpus if queue.free_cpus_for else 0
        self._idle_cpus, self._cpus, self._floor_s = at_once * resources.cpus, resources.cpus, 0.0
        self._basis = backlog.basis
        self._measure(resources, backlog, at_once)
        self._heed_the_scheduler(backlog)
        self._releases, self._start_s = -1, 0.0
        self._correction_s: float | None = None

    def _measure(self, resources: Resources, backlog: Backlog, at_once: int) -> None:
        """What each job takes: `_needs` of those that find room now, and `_later_needs` of the rest."""
        target, queue, cpus = self._target, self._target.queue, backlog.loads["cpus"]
        lanes = side_by_side(resources, target.working_kinds) if target.nodes else cpus.total // resources.cpus
        if queue.max_used_cpus:
            lanes = min(lanes, queue.max_used_cpus // resources.cpus)
        lanes = max(1, min(lanes, queue.max_running or lanes))
        needs = _needs_of(resources, backlog, target)
        (scarcest, amount), *others = needs + _caps_on(resources, target)
        load = scarcest.load
        wide = load.total // lanes if lanes < load.total // amount else amount
        narrow = max(amount, min(wide, load.free // at_once)) if at_once > 0 else amount
        self._needs, self._later_needs = [(scarcest, narrow), *others], [(scarcest, wide), *others]
        self.lanes, seems_to_fit = lanes, at_once <= 0 and queue.free_cpus is not None
        for supply, each in self._needs:
            self.lanes = min(self.lanes, supply.load.total // each)
            seems_to_fit = seems_to_fit and supply.load.free >= each
        if seems_to_fit and cpus.free >= resources.cpus:
            self._floor_s = _time_to_free(cpus, 1 / lanes)

    def _heed_the_scheduler(self, backlog: Backlog) -> None:
        """Where the queue cannot be seen, a job will not pass one of the user's that is no larger."""
        if backlog.basis is Basis.JOBS:
            return
        for job in backlog.promised:
            smaller = job.cpus <= self._cpus and (job.limit_s or NO_LIMIT_S) <= self._limit_s
            if smaller and (start_s := SHARE_OF_LIMIT * (job.starts_in_s or 0)) > self._floor_s:
                self._floor_s, self._basis = start_s, Basis.SCHEDULER

    @property
    def _next_needs(self) -> list[tuple[Supply, int]]:
        return self._needs if self._target.taken_cpus + self._cpus <= self._idle_cpus else self._later_needs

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

    def _start_over_if_released(self) -> None:
        releases = 0
        for supply, _ in self._needs:
            releases += supply.releases
        if self._releases != releases:
            self._releases, self._start_s, self._correction_s = releases, self._floor_s, None

    def _find_start(self) -> Wants:
        self._start_over_if_released()
        wants = [(supply.timeline, amount) for supply, amount in self._next_needs]
        self._start_s = first_start_s(wants, self._limit_s, self._start_s)
        return wants

    def wait_s(self) -> float | None:
        """Of the next job, uncorrected."""
        if not self.known:
            return None
        if self._offered:
            return 0.0
        self._find_start()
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
        wants = self._find_start()
        lanes, rounds = opening_at(self._start_s, wants, self._limit_s, self.run_s, most_rounds)
        return min(self.lanes, lanes), rounds

    def book(self, owner: Hashable, count: int, rounds: int | None = None) -> None:
        if self.known:
            self._start_over_if_released()
            book_together(self._next_needs, owner, Booking(count, self._limit_s, self.run_s, self._start_s, rounds))

    def release(self, owner: Hashable) -> None:
        for supply, _ in self._needs:
            supply.release(owner)


def _needs_of(resources: Resources, backlog: Backlog, target: Target) -> list[tuple[Supply, int]]:
    """Of the nodes, with that first of which the job takes the largest share."""
    needs = []
    for name, supply in target.pool.supplies.items():
        usual = backlog.memory_mb_per_cpu * resources.cpus if name == "memory_mb" else 0
        if amount := amount_of(name, resources) or usual:
            needs.append((supply, min(amount, supply.load.total)))
    if len(needs) > 1:
        needs.sort(key=lambda need: need[1] / need[0].load.total)
    return needs[::-1]


def _caps_on(resources: Resources, target: Target) -> list[tuple[Supply, int]]:
    return [
        (supply, min(amount, supply.load.total))
        for cap, supply in target.pool.caps
        if target.queue.name in cap.queues and (amount := amount_of(cap.resource, resources))
    ]


def _time_to_free(load: Load, share: float) -> float:
    """Until that share of the running work has ended."""
    wanted = share * (load.total - load.free)
    for end_s, _, cpus in load.running:
        wanted -= cpus
        if wanted <= 0:
            return end_s
    return UNKNOWN_RUN_S
