"""The nodes that some queues share, with their backlog and the jobs that the broker has booked on them."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from msgspec import Struct

from jobferry.broker.backlog import Backlog, backlog_of
from jobferry.broker.timeline import Timeline, play
from jobferry.model.cluster import Cluster, Node, Queue

# Many jobs are booked in rounds, at most this part of what is left at a time, so that the lanes end together.
_PARTS = 4


class Booking(Struct, gc=False):
    count: int
    cpus: int
    limit_s: float
    run_s: float
    not_before_s: float
    rounds: int | None = None  # How many follow one another in each lane, where that is settled.


def rounds_for(count: int, lanes: int) -> int:
    return max(1, count // (_PARTS * max(1, lanes)))


class Pool:
    """Nothing is worked out until it is asked for."""

    def __init__(self, cluster: Cluster, queue: Queue, nodes: Sequence[Node]) -> None:
        self._cluster, self._queue, self._nodes = cluster, queue, nodes
        self._bookings: dict[Hashable, list[Booking]] = {}
        self._pending: list[Booking] | None = []  # Not yet in the timeline; None if it must be made anew.
        self._timeline: Timeline | None = None
        self.releases = 0  # Until this changes, starts only get later.

    @cached_property
    def backlog(self) -> Backlog | None:
        return backlog_of(self._cluster, self._queue, self._nodes, self._shares())

    def _shares(self) -> dict[str, float]:
        shares = {self._queue.name: 1.0}
        if self._queue.nodes and len(self._cluster.queues) > 1:
            own = set(self._queue.nodes)
            for other in self._cluster.queues:
                if other.nodes and (common := len(own.intersection(other.nodes))):
                    shares[other.name] = common / len(other.nodes)
        return shares

    @cached_property
    def as_pictured(self) -> Timeline:
        """Only of a pool with a backlog, as is `timeline`."""
        backlog = self.backlog
        assert backlog is not None
        timeline = play(backlog.free_cpus, backlog.running, backlog.queue)
        if backlog.further_cpu_s:
            timeline.absorb(backlog.further_cpu_s)
        return timeline

    @property
    def timeline(self) -> Timeline:
        if self._pending is None:
            self._timeline, self._pending = None, [each for owned in self._bookings.values() for each in owned]
        if self._pending:
            self._timeline = self._timeline or self.as_pictured.copy()
            for booking in self._pending:
                _enter(booking, self._timeline)
            self._pending.clear()
        return self._timeline or self.as_pictured

    def book(self, owner: Hashable, booking: Booking) -> None:
        self._bookings.setdefault(owner, []).append(booking)
        if self._pending is not None:
            self._pending.append(booking)

    def release(self, owner: Hashable) -> None:
        self._bookings.pop(owner, None)
        self._pending = None
        self.releases += 1


def _enter(booking: Booking, timeline: Timeline) -> None:
    left, cpus, limit_s, run_s = booking.count, booking.cpus, booking.limit_s, booking.run_s
    step = timeline.step_at(booking.not_before_s)
    while left:
        step = timeline.first_step(cpus, limit_s, timeline.times[step])
        lanes = min(left, timeline.lanes(step, cpus, limit_s))
        most = booking.rounds or rounds_for(left, timeline.free[-1] // cpus)
        rounds = timeline.rounds(step, limit_s, run_s, min(most, left // lanes))
        timeline.occupy(step, lanes * cpus, limit_s, rounds * run_s)
        left -= lanes * rounds
