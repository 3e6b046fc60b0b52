"""A pool's free CPUs over the time to come, found by playing its queue forward with backfilling.

What is said of CPUs here holds for anything else that jobs wait for, such as GPUs.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heappush
from operator import itemgetter

Running = tuple[float, float, int]
"""Seconds until it is expected to end, seconds until its limit, and CPUs."""

Queued = tuple[int, float, float, int]
"""CPUs, limit, expected run time, and its place in the cluster's list."""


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
        self.starts: dict[int, float] = {}  # Of the waiting jobs, by place.

    def copy(self) -> "Timeline":
        twin = Timeline()
        twin.times, twin.free, twin.starts = self.times[:], self.free[:], self.starts
        twin.reserved_at, twin.spare = self.reserved_at[:], self.spare[:]
        return twin

    def first_step(self, cpus: int, limit_s: float, not_before_s: float = 0) -> int:
        """In which a job that joins the end of the queue can start. The last step has every CPU free."""
        first, times, free = self.step_at(not_before_s), self.times, self.free
        last = len(times) - 1
        for step in range(first, last):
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


def play(free: int, running: Sequence[Running], waiting: Sequence[Queued], ready_s: Mapping[int, float]) -> Timeline:
    """No waiting job may be wider than the pool. Until it is ready, by its place, a job is in no one's way."""
    timeline, now = Timeline(), 0.0
    ends, queue = list(running), [job for job in waiting if not ready_s.get(job[3])]
    later = sorted([(ready_s[job[3]], job) for job in waiting if ready_s.get(job[3])], reverse=True) if ready_s else []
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
                timeline.starts[job[3]] = now
        timeline.times.append(now)
        timeline.free.append(free)
        timeline.reserved_at.append(reserved_at)
        timeline.spare.append(spare)
        if not ends and not later:
            return timeline
        now = ends[0][0] if ends else math.inf
        while later and later[-1][0] <= now:
            now, job = later.pop()
            insort(queue, job, key=itemgetter(3))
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
