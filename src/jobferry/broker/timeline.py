"""A pool's free CPUs over the time to come, found by playing its queue forward with backfilling."""

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

Running = tuple[float, float, int]
"""Seconds until it is expected to end, seconds until its limit, and CPUs."""

Queued = tuple[int, float, float, str | None]
"""CPUs, limit, expected run time, and the batch id if its start is of interest."""


class Timeline:
    """Steps, each lasting until the next. Times are seconds from now.

    In each step the first waiting job holds a reservation at `reserved_at`. A later job may pass it if its limit ends
    by then, or if it needs no more than the `spare` CPUs that the reservation leaves.
    """

    def __init__(self) -> None:
        self.times: list[float] = []
        self.free: list[int] = []
        self.reserved_at: list[float] = []
        self.spare: list[int] = []
        self.starts: dict[str, float] = {}  # By batch id, of its first waiting job.

    def copy(self) -> "Timeline":
        twin = Timeline()
        twin.times, twin.free, twin.starts = self.times[:], self.free[:], self.starts
        twin.reserved_at, twin.spare = self.reserved_at[:], self.spare[:]
        return twin

    def first_step(self, cpus: int, limit_s: float, not_before_s: float = 0) -> int:
        """In which a job that joins the end of the queue can start. The last step has every CPU free."""
        times, free = self.times, self.free
        last = len(times) - 1
        for step in range(bisect_left(times, not_before_s), last):
            if free[step] >= cpus and (times[step] + limit_s <= self.reserved_at[step] or self.spare[step] >= cpus):
                return step
        return last

    def lanes(self, step: int, cpus: int, limit_s: float) -> int:
        """How many such jobs can start side by side in a step where one can."""
        passes = self.times[step] + limit_s <= self.reserved_at[step]
        return max(1, (self.free[step] if passes else min(self.free[step], self.spare[step])) // cpus)

    def rounds(self, step: int, limit_s: float, run_s: float, most: int) -> int:
        """How many of them can follow one another there before a reservation is in the way."""
        slack_s = self.reserved_at[step] - self.times[step] - limit_s
        return most if slack_s < 0 or slack_s >= most * run_s else int(slack_s / run_s) + 1

    def occupy(self, step: int, cpus: int, limit_s: float, run_s: float) -> None:
        start_s = self.times[step]
        end = self.step_at(start_s + run_s)
        self.free[step:end] = [free - cpus for free in self.free[step:end]]
        if start_s + limit_s > self.reserved_at[step]:
            self.spare[step:end] = [spare - cpus for spare in self.spare[step:end]]
        earlier = step - 1
        while earlier >= 0 and self.reserved_at[earlier] == math.inf:
            self.reserved_at[earlier], self.spare[earlier] = start_s, self.free[step]
            earlier -= 1

    def step_at(self, time_s: float) -> int:
        """Splits a step if none begins then."""
        step = bisect_left(self.times, time_s)
        if step == len(self.times) or self.times[step] != time_s:
            self.times.insert(step, time_s)
            self.free.insert(step, self.free[step - 1])
            self.reserved_at.insert(step, self.reserved_at[step - 1])
            self.spare.insert(step, self.spare[step - 1])
        return step

    def absorb(self, work_cpu_s: float) -> None:
        """Let jobs of unknown shape take every free CPU until that much work is done."""
        times, free, step = self.times, self.free, 0
        while step + 1 < len(times) and (room := free[step] * (times[step + 1] - times[step])) < work_cpu_s:
            work_cpu_s -= room
            step += 1
        end = self.step_at(times[step] + work_cpu_s / free[step])
        free[:end] = [0] * end


def play(free: int, running: Sequence[Running], waiting: Sequence[Queued]) -> Timeline:
    """No waiting job may be wider than the pool."""
    timeline, now = Timeline(), 0.0
    ends, queue = list(running), list(waiting)
    heapify(ends)
    limits = sorted([(limit_s, cpus) for _, limit_s, cpus in running])
    while True:
        reserved_at, spare = math.inf, 0
        for job in queue[:]:
            cpus = job[0]
            if cpus > free:
                if reserved_at == math.inf:
                    reserved_at, spare = reservation(cpus, free, limits)
                    if not free:
                        break
            elif (limit_s := now + job[1]) <= reserved_at or cpus <= spare:
                free -= cpus
                spare -= cpus if limit_s > reserved_at else 0
                heappush(ends, (now + job[2], limit_s, cpus))
                insort(limits, (limit_s, cpus))
                queue.remove(job)
                if job[3]:
                    timeline.starts.setdefault(job[3], now)
        timeline.times.append(now)
        timeline.free.append(free)
        timeline.reserved_at.append(reserved_at)
        timeline.spare.append(spare)
        if not ends:
            return timeline
        now = ends[0][0]
        while ends and ends[0][0] == now:
            _, limit_s, cpus = heappop(ends)
            limits.remove((limit_s, cpus))
            free += cpus


def reservation(wanted: int, free: int, limits: list[tuple[float, int]]) -> tuple[float, int]:
    """Schedulers plan by limits, as they do not know run times either."""
    at = 0.0
    for limit_s, cpus in limits:
        if free >= wanted and limit_s > at:
            break
        at, free = limit_s, free + cpus
    return at, free - wanted
