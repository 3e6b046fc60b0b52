"""Placing jobs one after another, with the specification's bookkeeping between them."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from itertools import islice
from random import Random

from msgspec import Struct, field, structs

from jobferry.broker.backlog import NO_LIMIT_S, UNKNOWN_RUN_S, given_time_s
from jobferry.broker.candidate import Candidate, candidate_for
from jobferry.broker.correction import SeenWait, correction_from
from jobferry.broker.explanations import Verdict, explain_refusal, waiting_helps
from jobferry.broker.filters import has_room
from jobferry.broker.matching import Match, Obstacle, Surroundings, Uploads, shape_of
from jobferry.broker.moving import MOST_MOVES, Stay, Waiting
from jobferry.broker.options import Options, Rankings
from jobferry.broker.packing import FEWEST_JOBS
from jobferry.broker.policies import Policy, policy_named, soonest
from jobferry.broker.rejection import Reason, Rejection
from jobferry.broker.supply import rounds_for
from jobferry.broker.target import Target, rate_speeds, targets_of
from jobferry.model.cluster import BatchJob, Cluster
from jobferry.model.job import Job
from jobferry.model.replicas import Catalogue

__all__ = ["Broker", "Placement", "Refusals", "SeenWait", "Uploads", "Waiting", "shape_of"]

Refusals = Mapping[str, Rejection]
"""By target label: those that refused this job when it was submitted."""

Packs = Callable[[Candidate], bool]

# Beyond this many choices, the rest of a sweep is placed in blocks.
_MOST_CHOICES = 1000
_MOST_KINDS = 500
# Of a sweep's jobs that have no time limit, until some have been seen to end.
_ASSUMED_RUN_S = 60
# The next of them may run this many times as long as those that were seen.
_RUN_MARGIN = 2


class Placement(Struct, eq=False):
    """Of `count` like jobs. With no candidate, `held` tells those that fit a full queue from those that fit none."""

    candidate: Candidate | None
    reason: str
    count: int = 1
    held: bool = False
    waiting_helps: bool = False
    packed: bool = False
    batch_jobs: int = 0
    running: int = 0
    with_cpus: int = 0
    expected_wait_s: int | None = None  # Of its first job, in the queue.
    forecast_s: int | None = None  # The same, before it was corrected by seen waits.
    basis: str = ""  # Of that forecast; it follows "from".


class _Choices(Struct):
    """For one kind of job with the same refusals."""

    match: Match
    tiers: list[Options] = field(default_factory=list)  # Each is used only when those before it are empty.
    unplaced: Placement | None = None


class Broker:
    """Clusters in `on_request` serve only the jobs that name them. `waits` are by target label, newest last."""

    def __init__(
        self,
        clusters: Sequence[Cluster],
        policy: Policy | str,
        random: Random,
        catalogue: Catalogue | None = None,
        on_request: Collection[str] = (),
        obstacle: Obstacle = lambda job, cluster: None,
        waits: Mapping[str, Sequence[SeenWait]] | None = None,
    ) -> None:
        self.targets = [target for cluster in clusters for target in targets_of(cluster)]
        rate_speeds(self.targets)
        for target in self.targets:
            if waits and (seen := waits.get(target.label)):
                target.correction = correction_from(seen)
        self._silent = [cluster for cluster in clusters if cluster.error]
        self._policy, self._random = policy_named(policy), random
        self._surroundings = Surroundings(self.targets, catalogue or {}, on_request, obstacle)
        self._rankings = Rankings(self.targets)
        self._matches: dict[Hashable, Match] = {}
        self._choices: dict[Hashable, _Choices] = {}
        self._booked: dict[Placement, Candidate] = {}
        self._packing: set[Target] = set()  # Packed jobs need no more room once they have a batch job.

    @property
    def moves_jobs(self) -> bool:
        return self._policy is soonest

    def place(self, job: Job, refusals: Refusals | None = None, uploads: Uploads | None = None) -> Placement:
        """Choose a target and count the job there."""
        return self.place_many(job, 1, refusals, uploads)[0]

    def place_many(
        self,
        job: Job,
        count: int,
        refusals: Refusals | None = None,
        uploads: Uploads | None = None,
        packs: Packs = lambda _: False,
        runtime_s: float | None = None,
    ) -> list[Placement]:
        """One placement for each target used, and last one for the jobs that found none.

        `runtime_s` is how long the sweep's finished jobs ran.
        """
        refusals = refusals or {}
        needed_s = UNKNOWN_RUN_S if runtime_s is None else _RUN_MARGIN * runtime_s
        choices = self._choices_for(job, refusals, uploads, _assumed(job, count >= FEWEST_JOBS, runtime_s), needed_s)
        placements: dict[Candidate, Placement] = {}
        block, lanes = math.ceil(count / _MOST_CHOICES), 0
        self._packing.clear()
        while count:
            if (options := _first_open(choices.tiers)) is None:
                return [*placements.values(), self._unplaced(choices, count, refusals)]
            chosen, reason = self._policy(options, self._random)
            most, rounds = min(count, block), None
            if count > 1 and len(list(islice(options, 2))) == 1:
                most = count
            elif count > 1 and self.moves_jobs:
                lanes = lanes or _lanes(options, count)
                most, rounds = _opening(chosen, count, lanes)
            count -= self._book(self._placement(placements, chosen, reason, packs), most, rounds)
        return list(placements.values())

    def reconsider(
        self,
        waiting: Waiting,
        refusals: Refusals | None = None,
        uploads: Uploads | None = None,
        packs: Packs = lambda _: False,
    ) -> list[Placement]:
        """Where the last so many of the jobs should go instead, booked like any placement. Empty if all should stay."""
        source = next((target for target in self.targets if target.label == waiting.label), None)
        if not self.moves_jobs or source is None or waiting.moves >= MOST_MOVES:
            return []
        runtime_s = _assumed(waiting.job, waiting.packed, waiting.runtime_s)
        needed_s = given_time_s(source.queue) or NO_LIMIT_S
        choices = self._choices_for(waiting.job, refusals or {}, uploads, runtime_s, needed_s, leaving=source)
        if here := choices.match.candidate(source):
            stay = Stay(waiting, here)
        else:
            bare = Job(waiting.job.name, (), waiting.job.resources)
            stay = Stay(waiting, candidate_for(bare, 0, source, {}, 0, runtime_s), stuck=_is_stuck(source))
        placements: dict[Candidate, Placement] = {}
        left, lanes, options = waiting.count, 0, choices.tiers[0]
        self._packing.clear()
        while left and options.refresh():
            chosen, reason = soonest(options, self._random)
            if not (worth := stay.worth_moving(left, chosen)):
                break
            lanes = lanes or _lanes(options, left)
            most, rounds = _opening(chosen, worth, lanes + stay.lanes)
            placement = self._placement(placements, chosen, f"moved from {source.label}: {reason}", packs)
            left -= self._book(placement, most, rounds)
        return list(placements.values())

    def _match(self, job: Job, uploads: Uploads | None, runtime_s: float | None) -> Match:
        kind = (shape_of(job), runtime_s, *(uploads or {}).items())
        if (match := self._matches.get(kind)) is None:
            if len(self._matches) >= _MOST_KINDS:
                self._matches.clear()
                self._choices.clear()
            match = self._matches[kind] = Match(job, uploads or {}, runtime_s, self._surroundings)
        return match

    def _choices_for(
        self,
        job: Job,
        refusals: Refusals,
        uploads: Uploads | None,
        runtime_s: float | None,
        needed_s: float,
        leaving: Target | None = None,
    ) -> _Choices:
        """Under `soonest`, the first tier gives a job that asks for no time at least `needed_s`."""
        match = self._match(job, uploads, runtime_s)
        key = (match, needed_s, leaving, *refusals.items())
        if (choices := self._choices.get(key)) is not None:
            return choices
        refused, left_pool = set(refusals), leaving and leaving.pool
        unbarred: list[bool] = []

        def is_open(target: Target) -> bool:
            return (target.room > 0 or target in self._packing) and target.label not in refused

        def trusted(target: Target) -> bool:
            return not (target.barred or target.last_resort or target.pool is left_pool) and is_open(target)

        def allowed(target: Target) -> bool:
            if target.barred and not unbarred:
                others = (other for other in self.targets if not other.barred and other.label not in refused)
                unbarred.append(any(map(match.candidate, others)))
            return not (target.barred and unbarred[0]) and is_open(target)

        def lasts(target: Target) -> bool:
            if (given_time_s(target.queue) or NO_LIMIT_S) >= needed_s:
                return trusted(target)
            return trusted(target) and bool((fit := match.candidate(target)) and fit.resources.walltime_s)

        tiers = [trusted, lambda target: not target.last_resort and allowed(target), allowed]
        if self.moves_jobs and not all(map(_has_time, job.forms)):
            tiers.insert(0, lasts)
        choices = self._choices[key] = _Choices(match, [Options(match, tier, self._rankings) for tier in tiers])
        return choices

    def _unplaced(self, choices: _Choices, count: int, refusals: Refusals) -> Placement:
        if choices.unplaced is None:
            verdicts = self._verdicts(choices.match, refusals, forecast=False)
            held = any(choices.match.candidate(target) for target in self.targets if target.label not in refusals)
            # A job that was refused is not kept waiting on the chance that some other queue opens.
            refused = any(rejection.reason is Reason.REFUSED for rejection in refusals.values())
            helps = not refused and (waiting_helps(verdicts) or bool(self._silent))
            choices.unplaced = Placement(None, explain_refusal(verdicts, self._silent), count, held, helps)
        return structs.replace(choices.unplaced, count=count)

    def _placement(
        self, placements: dict[Candidate, Placement], chosen: Candidate, reason: str, packs: Packs
    ) -> Placement:
        if chosen not in placements:
            placement = placements[chosen] = Placement(chosen, reason, count=0, packed=packs(chosen))
            self._booked[placement] = chosen
            if placement.packed:
                self._packing.add(chosen.target)
            if (forecast_s := chosen.forecast.wait_s()) is not None:
                placement.forecast_s, placement.basis = round(forecast_s), chosen.forecast.basis
                placement.expected_wait_s = round(chosen.expected_wait_s or 0)
        return placements[chosen]

    def _book(self, placement: Placement, most: int, rounds: int | None) -> int:
        """The specification's step 6, for up to `most` jobs. Returns how many were taken."""
        chosen = self._booked[placement]
        target, limit = chosen.target, chosen.target.queue.max_running
        startable = chosen.startable
        # Few batch systems cap running jobs; there a job runs if it finds CPUs.
        may_run = startable if limit is None else max(0, limit - target.running)
        count = min(most, startable or most, may_run or most, most if placement.packed else target.room)
        chosen.forecast.book(placement, count, rounds if count == most else None)
        if placement.count:
            self._count(placement, -1)
        placement.count += count
        placement.running += count if may_run else 0
        placement.with_cpus += count if startable else 0
        placement.batch_jobs = 1 if placement.packed else placement.count
        self._count(placement, 1)
        return count

    def release(self, placement: Placement) -> None:
        """Undo the bookkeeping for jobs that were not submitted after all."""
        if candidate := self._booked.pop(placement, None):
            self._count(placement, -1)
            candidate.forecast.release(placement)
        self._choices.clear()

    def set_batch_jobs(self, placement: Placement, batch_jobs: int) -> None:
        self._count(placement, -1)
        placement.batch_jobs = batch_jobs
        self._count(placement, 1)
        self._choices.clear()

    def _count(self, placement: Placement, sign: int) -> None:
        if not (candidate := placement.candidate):
            return
        target, queued = candidate.target, placement.count - placement.running
        target.running += sign * placement.running
        target.queued += sign * queued
        if placement.packed:
            target.packed_queued += sign * (queued - placement.batch_jobs)
        target.taken_cpus += sign * placement.with_cpus * candidate.resources.cpus
        target.taken_gpus += sign * placement.with_cpus * candidate.resources.gpus
        for allowance in target.allowances:
            allowance.used += sign * placement.batch_jobs
        self._rankings.changed(target)

    def picture_now(self, cluster: Cluster) -> Cluster:
        """The cluster with the jobs placed so far counted in."""
        targets = [target for target in self.targets if target.cluster is cluster]
        used = {allowance.name: allowance.used for target in targets for allowance in target.allowances}
        placed: list[BatchJob] = []
        for placement, candidate in self._booked.items() if cluster.jobs is not None else ():
            if candidate.target.cluster is cluster:
                placed += _as_listed(placement, candidate)
        return structs.replace(
            cluster,
            queues=tuple(target.queue_now() for target in targets),
            quotas=tuple(structs.replace(quota, used=used.get(quota.name, quota.used)) for quota in cluster.quotas),
            jobs=None if cluster.jobs is None else (*cluster.jobs, *placed),
        )

    def verdicts(self, job: Job, refusals: Refusals | None = None, uploads: Uploads | None = None) -> list[Verdict]:
        """Every queue's verdict as things stand, those that fit first."""
        return self._verdicts(self._match(job, uploads, None), refusals or {}, forecast=True)

    def _verdicts(self, match: Match, refusals: Refusals, forecast: bool) -> list[Verdict]:
        fitting, rejected = [], []
        for target in self.targets:
            refusal = refusals.get(target.label)
            if candidate := match.candidate(target):
                fitting.append(_fitting(candidate, refusal or has_room(target), forecast))
            elif target.cluster.name not in match.unasked:
                rejections = (*match.rejections(target), *filter(None, [refusal]))
                names = target.cluster.name, target.queue.name
                rejected.append(Verdict(*names, rejections, queued=target.queued, cpus=target.queue.cpus))
        return fitting + rejected


def _has_time(job: Job) -> bool:
    return bool(job.resources.walltime_s or job.resources.cputime_s or job.resources.references)


def _assumed(job: Job, swept: bool, runtime_s: float | None) -> float | None:
    return _ASSUMED_RUN_S if runtime_s is None and swept and not _has_time(job) else runtime_s


def _first_open(tiers: Sequence[Options]) -> Options | None:
    for options in tiers:
        if options.refresh():
            return options
    return None


def _is_stuck(target: Target) -> bool:
    """Of a queue that would not take the job now. One that only drains still starts those that it has."""
    return not (target.queue.closed and target.queue.starts_jobs and not target.queue.takes_jobs)


def _lanes(options: Options, count: int) -> int:
    """How many such jobs all the queues could run at once, or enough of that to tell that `count` is few."""
    lanes = 0
    for candidate in options:
        if (lanes := lanes + candidate.forecast.lanes) >= count:
            break
    return lanes


def _opening(chosen: Candidate, count: int, all_lanes: int) -> tuple[int, int]:
    """How many jobs to book at one go, and in how many rounds."""
    lanes, rounds = chosen.forecast.opening(rounds_for(count, all_lanes))
    return min(count, lanes * rounds), rounds


def _as_listed(placement: Placement, candidate: Candidate) -> list[BatchJob]:
    """Where nodes are listed, they still show their CPUs free, so the jobs are listed as about to start."""
    target, resources = candidate.target, candidate.resources
    queued = BatchJob(target.queue.name, False, resources.cpus, resources.walltime_s, mine=True)
    queued = structs.replace(queued, gpus=resources.gpus, memory_mb=resources.memory_mb or 0)
    started = structs.replace(queued, running=not target.nodes)
    return [started] * placement.with_cpus + [queued] * (placement.batch_jobs - placement.with_cpus)


def _fitting(candidate: Candidate, rejection: Rejection | None, forecast: bool) -> Verdict:
    target = candidate.target
    wait_s = candidate.expected_wait_s if forecast and not rejection else None
    return Verdict(
        target.cluster.name,
        target.queue.name,
        (rejection,) if rejection else (),
        free_cpus=candidate.free_cpus,
        queued=target.queued,
        cpus=target.queue.cpus,
        download_bytes=candidate.download_bytes,
        expected_wait_s=None if wait_s is None else round(wait_s),
        basis="" if wait_s is None else candidate.forecast.basis,
    )
