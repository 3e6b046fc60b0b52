"""One thing that jobs wait for, with the jobs that the broker has booked on it: CPUs, GPUs, memory or a user's cap."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

from msgspec import Struct, structs

from jobferry.broker.backlog import Load
from jobferry.broker.timeline import Timeline, play

# Many jobs are booked in rounds, at most this part of what is left at a time, so that the lanes end together.
_PARTS = 4


class Booking(Struct, gc=False):
    count: int
    limit_s: float
    run_s: float
    not_before_s: float
    rounds: int | None = None  # How many follow one another in each lane, where that is settled.


def rounds_for(count: int, lanes: int) -> int:
    return max(1, count // (_PARTS * max(1, lanes)))


class Supply:
    """A waiting job competes for it only once it has got those in `earlier`. Nothing is worked out in advance."""

    def __init__(self, load: Callable[[], Load], earlier: Sequence["Supply"] = ()) -> None:
        self._load, self._earlier = load, earlier
        self._bookings: dict[Hashable, list[tuple[Booking, int]]] = {}
        self._pending: list[tuple[Booking, int]] | None = []  # Not yet in the timeline; None if it must be made anew.
        self._timeline: Timeline | None = None
        self.releases = 0  # Until this changes, starts only get later.

    @cached_property
    def load(self) -> Load:
        return self._load()

    @cached_property
    def as_pictured(self) -> Timeline:
        ready_s: dict[int, float] = {}
        for supply in self._earlier:
            ready_s |= {place: max(at, ready_s.get(place, 0)) for place, at in supply.as_pictured.starts.items()}
        timeline = play(self.load.free, self.load.running, self.load.queue, ready_s)
        if self.load.further:
            timeline.absorb(self.load.further)
        return timeline

    @property
    def timeline(self) -> Timeline:
        if self._pending is None:
            self._timeline, self._pending = None, [each for owned in self._bookings.values() for each in owned]
        if self._pending:
            self._timeline = self._timeline or self.as_pictured.copy()
            for booking, amount in self._pending:
                _enter(booking, [(self._timeline, amount)])
            self._pending.clear()
        return self._timeline or self.as_pictured

    def book(self, owner: Hashable, booking: Booking, amount: int) -> None:
        self._bookings.setdefault(owner, []).append((booking, amount))
        if self._pending is not None:
            self._pending.append((booking, amount))

    def release(self, owner: Hashable) -> None:
        self._bookings.pop(owner, None)
        self._pending = None
        self.releases += 1


Wants = Sequence[tuple[Timeline, int]]
"""How much each job takes of each."""


def first_start_s(wants: Wants, limit_s: float, start_s: float) -> float:
    """From `start_s` on, when a job that joins the end of the queue finds all that it needs."""
    while True:
        earliest_s = start_s
        for timeline, amount in wants:
            start_s = timeline.times[timeline.first_step(amount, limit_s, start_s)]
        if start_s == earliest_s or len(wants) == 1:
            return start_s


def opening_at(start_s: float, wants: Wants, limit_s: float, run_s: float, most_rounds: int) -> tuple[int, int]:
    """How many such jobs can start side by side when one can, and how many such rounds can follow one another."""
    lanes, rounds = [], most_rounds
    for timeline, amount in wants:
        step = timeline.step_at(start_s)
        lanes.append(timeline.lanes(step, amount, limit_s))
        rounds = timeline.rounds(step, limit_s, run_s, rounds)
    return min(lanes), rounds


def book_together(needs: Sequence[tuple[Supply, int]], owner: Hashable, booking: Booking) -> None:
    """Jobs that need several supplies get them at the same times."""
    parts = [booking]
    if len(needs) > 1:
        parts = _enter(booking, [(supply.timeline.copy(), amount) for supply, amount in needs])
    for supply, amount in needs:
        for part in parts:
            supply.book(owner, part, amount)


def _enter(booking: Booking, wants: Wants) -> list[Booking]:
    """Returns the parts, each of jobs that start together and those that follow in their lanes."""
    left, limit_s, run_s, start_s = booking.count, booking.limit_s, booking.run_s, booking.not_before_s
    all_lanes, parts = min([timeline.free[-1] // amount for timeline, amount in wants]), []
    while left:
        start_s = first_start_s(wants, limit_s, start_s)
        lanes, rounds = opening_at(start_s, wants, limit_s, run_s, booking.rounds or rounds_for(left, all_lanes))
        lanes = min(left, lanes)
        rounds = min(rounds, left // lanes)
        for timeline, amount in wants:
            timeline.occupy(timeline.step_at(start_s), lanes * amount, limit_s, rounds * run_s)
        parts.append(structs.replace(booking, count=lanes * rounds, not_before_s=start_s, rounds=rounds))
        left -= lanes * rounds
    return parts
