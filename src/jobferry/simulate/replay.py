"""Running one workload under one policy."""

import math
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from random import Random

from msgspec import Struct, structs

from jobferry.broker.correction import SeenWait
from jobferry.broker.moving import Waiting
from jobferry.broker.placing import Broker, Placement
from jobferry.broker.policies import Policy
from jobferry.model.job import Job, Resources
from jobferry.simulate.site import QUEUE, Request, Site
from jobferry.simulate.traces import TraceJob

HOME, RACE = "home", "race"

_SHORTEST_ROUND_S = 30
# To save time, the broker is asked about a cluster where no job has ended only in every so many rounds.
_ROUNDS_TO_ALL = 15


class Arrival(Struct, frozen=True, gc=False):
    job: TraceJob
    home: int  # Position of its cluster.
    brokered: bool


class Workload(Struct, frozen=True):
    sizes: Sequence[int]  # CPUs of each cluster.
    arrivals: Sequence[Arrival]  # In order.


class _Sent(Struct):
    """A brokered job that has not started."""

    description: Job
    site: Site
    request: Request
    sent_s: int
    forecast_s: int | None
    moves: int


class Replay:
    """The brokered jobs share one journal. Every `stale_s` it takes a picture of all clusters and, if the policy moves
    jobs, reconsiders those that wait. Until the next picture it knows of nothing new but its own placements."""

    def __init__(self, workload: Workload, policy: Policy | str, scheduler: str, stale_s: int, seed: int) -> None:
        self._arrivals, self._policy, self._stale_s, self._random = workload.arrivals, policy, stale_s, Random(seed)
        self._sites = [Site(str(index), cpus, scheduler, self._started) for index, cpus in enumerate(workload.sizes)]
        self._now_s = 0
        self._ends: list[tuple[int, int, Site, Request]] = []
        self._unsettled: dict[Site, None] = {}  # Those that may be able to start something.
        self._changed: set[Site] = set()  # Since the last round.
        self._rounds = 0
        self._racing: dict[int, dict[Site, Request]] = {}
        self._sent: dict[int, _Sent] = {}
        self._seen: dict[str, list[SeenWait]] = {}
        self._broker: Broker | None = None
        self._pictured_s = self._reconsidered_s = -1
        self.waits_s: list[int] = []
        self.others_waits_s: list[int] = []
        self.submissions = 0

    def run(self) -> "Replay":
        brokered = self._policy not in (HOME, RACE)
        due = iter([arrival.job.submit_s for arrival in self._arrivals if arrival.brokered and brokered])
        due_s = next(due, None)
        for number, arrival in enumerate(self._arrivals):
            submit_s = arrival.job.submit_s
            # A picture that no job will see is not taken.
            if due_s is not None and self._pictured_s < (picture_s := due_s - due_s % (self._stale_s or 1)) <= submit_s:
                self._run_until(picture_s)
                self._broker, self._pictured_s = self._broker_for(self._sites), picture_s
            self._run_until(submit_s)
            request = Request(arrival.job, (arrival.home, arrival.job.user), number, arrival.brokered)
            if arrival.brokered and brokered:
                self._place(request)
                due_s = next(due, None)
            elif arrival.brokered and self._policy == RACE:
                self._race(request)
            else:
                self._submit(self._sites[arrival.home], request)
            self._settle()
        while self._ends:
            self._run_until(self._ends[0][0])
        return self

    def _run_until(self, until_s: int) -> None:
        ends, every_s = self._ends, max(self._stale_s, _SHORTEST_ROUND_S)
        while True:
            round_s = math.inf
            if self._sent and self._broker and self._broker.moves_jobs:
                round_s = max(-(-self._now_s // every_s) * every_s, self._reconsidered_s + every_s)
            if (next_s := min(round_s, ends[0][0] if ends else math.inf)) > until_s:
                break
            self._now_s = int(next_s)
            while ends and ends[0][0] == next_s:
                _, _, site, request = heappop(ends)
                site.finish(request, self._now_s)
                self._unsettled[site] = None
                self._changed.add(site)
            self._settle()
            if next_s == round_s:
                self._reconsider()
        self._now_s = until_s

    def _settle(self) -> None:
        while self._unsettled:
            self._unsettled.popitem()[0].schedule(self._now_s)

    def _submit(self, site: Site, request: Request) -> None:
        self.submissions += request.brokered
        site.submit(request, self._now_s)

    def _started(self, site: Site, request: Request) -> None:
        now_s, job = self._now_s, request.job
        heappush(self._ends, (now_s + job.run_s, request.number, site, request))
        (self.waits_s if request.brokered else self.others_waits_s).append(now_s - job.submit_s)
        for other, copy in self._racing.pop(request.number, {}).items():
            if other is not site:
                other.withdraw(copy)
                self._unsettled[other] = None
        if (sent := self._sent.pop(request.number, None)) and sent.forecast_s is not None:
            self._seen.setdefault(_label(site), []).append(SeenWait(sent.forecast_s, now_s - sent.sent_s))

    def _race(self, request: Request) -> None:
        fitting = [site for site in self._sites if site.cpus >= request.job.cpus]
        self._random.shuffle(fitting)
        self.submissions += len(fitting)
        copies = self._racing[request.number] = {}
        for site in fitting:
            if request.number in self._racing:
                copies[site] = structs.replace(request)
                site.submit(copies[site], self._now_s)

    def _broker_for(self, sites: Iterable[Site]) -> Broker:
        return Broker([site.picture(self._now_s) for site in sites], self._policy, self._random, waits=self._seen)

    def _place(self, request: Request) -> None:
        assert self._broker is not None
        cpus = request.job.cpus
        description = Job("job", (), Resources(cpus, tasks=cpus, walltime_s=request.job.limit_s))
        self._send(description, request, self._broker.place(description), moves=0)

    def _send(self, description: Job, request: Request, placement: Placement, moves: int) -> None:
        assert placement.candidate is not None  # A job fits its home at least.
        site = self._sites[int(placement.candidate.target.cluster.name)]
        self._sent[request.number] = _Sent(description, site, request, self._now_s, placement.forecast_s, moves)
        self._submit(site, request)

    def _reconsider(self) -> None:
        self._reconsidered_s = now_s = self._now_s
        self._rounds += 1
        changed, self._changed = self._changed, set()
        if self._rounds % _ROUNDS_TO_ALL == 0:
            changed = set(self._sites)
        sources = {sent.site for sent in self._sent.values()}
        if not changed or len(changed | sources) < 2:
            return
        broker = self._broker_for(site for site in self._sites if site in changed or site in sources)
        for number, sent in list(self._sent.items()):
            if number not in self._sent:
                continue
            batch_id, label = str(sent.request.batch_id), _label(sent.site)
            waiting = Waiting(sent.description, 1, label, "", batch_id, False, 0, now_s - sent.sent_s, sent.moves, None)
            for placement in broker.reconsider(waiting):
                sent.site.withdraw(sent.request)
                self._unsettled[sent.site] = None
                self._send(sent.description, sent.request, placement, sent.moves + 1)
                self._settle()


def _label(site: Site) -> str:
    return f"{site.name}/{QUEUE}"
