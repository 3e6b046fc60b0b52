"""Placing jobs one after another, with the specification's bookkeeping between them."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from random import Random

from msgspec import Struct, structs

from jobferry.broker.candidate import Candidate, candidate_for
from jobferry.broker.conditions import named_clusters
from jobferry.broker.explanations import Verdict, distance, explain_refusal, waiting_helps
from jobferry.broker.filters import has_room, lasting_rejections
from jobferry.broker.policies import Policy
from jobferry.broker.rejection import Reason, Rejection
from jobferry.broker.target import Target, targets_of
from jobferry.model.cluster import Cluster
from jobferry.model.job import Job, Source
from jobferry.model.replicas import Catalogue

Refusals = Mapping[str, Rejection]
"""By target label: those that refused this job when it was submitted."""


Uploads = Mapping[str, int]
"""By cluster: the bytes of the job's local inputs that it does not hold."""

# Beyond this many choices, the rest of a sweep is placed in blocks.
_MOST_CHOICES = 1000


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


class _Match(Struct):
    candidates: list[Candidate]
    rejected: list[Verdict]


def shape_of(job: Job) -> Hashable:
    """All that matching looks at, so that like jobs are matched once."""
    return (
        job.resources,
        job.requires,
        job.only_on,
        bool(job.checkpoint or job.chdir or any(output.keep for output in job.outputs or ())),
        tuple(
            entry.location if entry.source is Source.CATALOGUE else entry.location.partition(":")[0] + "://"
            for entry in job.inputs
            if entry.source is not Source.LOCAL
        ),
        tuple(output.url.partition(":")[0] for output in job.outputs or () if output.url),
        tuple(map(shape_of, job.alternatives)),
    )


class Broker:
    """Clusters in `on_request` serve only the jobs that name them. `obstacle` says why a job cannot be sent."""

    def __init__(
        self,
        clusters: Sequence[Cluster],
        policy: Policy,
        random: Random,
        catalogue: Catalogue | None = None,
        on_request: Collection[str] = (),
        obstacle: Callable[[Job, Cluster], str | None] = lambda job, cluster: None,
    ) -> None:
        self._obstacle = obstacle
        self.targets = [target for cluster in clusters for target in targets_of(cluster)]
        self._silent = [cluster for cluster in clusters if cluster.error]
        self._policy, self._random = policy, random
        self._catalogue = catalogue or {}
        self._on_request = set(on_request)
        self._matches: dict[Hashable, _Match] = {}

    def place(self, job: Job, refusals: Refusals | None = None, uploads: Uploads | None = None) -> Placement:
        """Choose a target and count the job there."""
        return self.place_many(job, 1, refusals, uploads)[0]

    def place_many(
        self,
        job: Job,
        count: int,
        refusals: Refusals | None = None,
        uploads: Uploads | None = None,
        packs: Callable[[Candidate], bool] = lambda _: False,
    ) -> list[Placement]:
        """One placement for each target used, and last one for the jobs that found none."""
        refusals = refusals or {}
        fitting = [c for c in self._match(job, uploads).candidates if c.target.label not in refusals]
        fitting = [candidate for candidate in fitting if not candidate.target.barred] or fitting
        placements: dict[Candidate, Placement] = {}
        block = math.ceil(count / _MOST_CHOICES)
        while count:
            # Packed jobs need no more room once they have a batch job.
            open_now = [c for c in fitting if c.target.room > 0 or (c in placements and placements[c].packed)]
            if not open_now:
                return [*placements.values(), self._unplaced(job, count, refusals, held=bool(fitting))]
            trusted = [candidate for candidate in open_now if not candidate.target.last_resort]
            chosen, reason = self._policy(trusted or open_now, self._random)
            if chosen not in placements:
                placements[chosen] = Placement(chosen, reason, count=0, packed=packs(chosen))
            count -= self._book(placements[chosen], chosen, count if len(open_now) == 1 else min(count, block))
        return list(placements.values())

    def _unplaced(self, job: Job, count: int, refusals: Refusals, held: bool) -> Placement:
        verdicts = self.verdicts(job, refusals)
        # A job that was refused is not kept waiting on the chance that some other queue opens.
        refused = any(rejection.reason is Reason.REFUSED for rejection in refusals.values())
        helps = not refused and (waiting_helps(verdicts) or bool(self._silent))
        return Placement(None, explain_refusal(verdicts, self._silent), count, held, helps)

    def _book(self, placement: Placement, chosen: Candidate, most: int) -> int:
        """The specification's step 6, for up to `most` jobs. Returns how many were taken."""
        target, limit = chosen.target, chosen.target.queue.max_running
        startable = chosen.startable
        # Few batch systems cap running jobs; there a job runs if it finds CPUs.
        may_run = startable if limit is None else max(0, limit - target.running)
        count = min(most, startable or most, may_run or most, most if placement.packed else target.room)
        self.release(placement)
        placement.count += count
        placement.running += count if may_run else 0
        placement.with_cpus += count if startable else 0
        placement.batch_jobs = 1 if placement.packed else placement.count
        self._count(placement, 1)
        return count

    def release(self, placement: Placement) -> None:
        """Undo the bookkeeping for jobs that were not submitted after all."""
        self._count(placement, -1)

    def set_batch_jobs(self, placement: Placement, batch_jobs: int) -> None:
        self.release(placement)
        placement.batch_jobs = batch_jobs
        self._count(placement, 1)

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

    def picture_now(self, cluster: Cluster) -> Cluster:
        """The cluster with the jobs placed so far counted in."""
        targets = [target for target in self.targets if target.cluster is cluster]
        used = {allowance.name: allowance.used for target in targets for allowance in target.allowances}
        return structs.replace(
            cluster,
            queues=tuple(target.queue_now() for target in targets),
            quotas=tuple(structs.replace(quota, used=used.get(quota.name, quota.used)) for quota in cluster.quotas),
        )

    def verdicts(self, job: Job, refusals: Refusals | None = None, uploads: Uploads | None = None) -> list[Verdict]:
        """Every queue's verdict as things stand, those that fit first."""
        match = self._match(job, uploads)
        verdicts = []
        for candidate in match.candidates:
            target = candidate.target
            rejection = (refusals or {}).get(target.label) or has_room(target)
            verdicts.append(_verdict(target, [rejection] if rejection else [], candidate))
        for verdict in match.rejected:
            refusal = (refusals or {}).get(verdict.label)
            verdicts.append(structs.replace(verdict, rejections=(*verdict.rejections, refusal)) if refusal else verdict)
        return verdicts

    def _match(self, job: Job, uploads: Uploads | None) -> _Match:
        uploads = uploads or {}
        shape = (shape_of(job), *uploads.items())
        if (match := self._matches.get(shape)) is None:
            match = self._matches[shape] = _Match([], [])
            unasked = self._on_request.difference(*(named_clusters(form.requires) for form in job.forms))
            for target in self.targets:
                if target.cluster.name not in unasked:
                    self._try(job, target, match, uploads.get(target.cluster.name, 0))
        return match

    def _try(self, job: Job, target: Target, match: _Match, upload_bytes: int) -> None:
        forms = list(enumerate(job.forms))
        own = [(index, form) for index, form in forms if form.only_on == target.cluster.name]
        misses = []
        for index, form in own or [(index, form) for index, form in forms if not form.only_on]:
            rejections = lasting_rejections(form, target, self._catalogue)
            if obstacle := self._obstacle(form, target.cluster):
                rejections.append(Rejection(Reason.OUT_OF_REACH, obstacle))
            if not rejections:
                match.candidates.append(candidate_for(form, index, target, self._catalogue, upload_bytes))
                return
            misses.append(rejections)
        match.rejected.append(_verdict(target, min(misses, key=distance)))


def _verdict(target: Target, rejections: list[Rejection], candidate: Candidate | None = None) -> Verdict:
    return Verdict(
        target.cluster.name,
        target.queue.name,
        tuple(rejections),
        free_cpus=candidate.free_cpus if candidate else None,
        queued=target.queued,
        cpus=target.queue.cpus,
        download_bytes=candidate.download_bytes if candidate else None,
    )
