"""Placing jobs one after another, with the specification's bookkeeping between them."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from random import Random

from msgspec import Struct, structs

from jobferry.broker.candidate import Candidate, candidate_for
from jobferry.broker.conditions import named_clusters
from jobferry.broker.explanations import Verdict, distance, explain_refusal, waiting_helps
from jobferry.broker.filters import has_room, lasting_rejections
from jobferry.broker.policies import Policy
from jobferry.broker.rejection import Rejection
from jobferry.broker.target import Target, targets_of
from jobferry.model.cluster import Cluster
from jobferry.model.job import Job, Source
from jobferry.model.replicas import Catalogue

Refusals = Mapping[str, Rejection]
"""By target label: those that refused this job when it was submitted."""


class Placement(Struct, eq=False):
    """With no candidate, `held` tells a job that fits a full queue from one that fits none."""

    candidate: Candidate | None
    reason: str
    held: bool = False
    waiting_helps: bool = False
    runs_at_once: bool = False
    took_cpus: bool = False


class _Match(Struct):
    candidates: list[Candidate]
    rejected: list[Verdict]


def _shape(job: Job) -> Hashable:
    """All that matching looks at, so that like jobs are matched once."""
    return (
        job.resources,
        job.requires,
        job.only_on,
        tuple(
            entry.location if entry.source is Source.CATALOGUE else entry.location.partition(":")[0] + "://"
            for entry in job.inputs
            if entry.source is not Source.LOCAL
        ),
        tuple(output.url.partition(":")[0] for output in job.outputs or () if output.url),
        tuple(map(_shape, job.alternatives)),
    )


class Broker:
    """Clusters in `on_request` serve only the jobs that name them."""

    def __init__(
        self,
        clusters: Sequence[Cluster],
        policy: Policy,
        random: Random,
        catalogue: Catalogue | None = None,
        on_request: Collection[str] = (),
    ) -> None:
        self.targets = [target for cluster in clusters for target in targets_of(cluster)]
        self._silent = [cluster for cluster in clusters if cluster.error]
        self._policy, self._random = policy, random
        self._catalogue = catalogue or {}
        self._on_request = set(on_request)
        self._matches: dict[Hashable, _Match] = {}

    def place(self, job: Job, refusals: Refusals | None = None) -> Placement:
        """Choose a target and count the job there."""
        refusals = refusals or {}
        fitting = [c for c in self._match(job).candidates if c.target.label not in refusals]
        open_now = [candidate for candidate in fitting if not candidate.target.full]
        if not open_now:
            verdicts = self.verdicts(job, refusals)
            # A job that was refused is not kept waiting on the chance that some other queue opens.
            helps = not refusals and (waiting_helps(verdicts) or bool(self._silent))
            return Placement(None, explain_refusal(verdicts, self._silent), bool(fitting), helps)
        trusted = [candidate for candidate in open_now if not candidate.target.last_resort]
        chosen, reason = self._policy(trusted or open_now, self._random)
        target, free = chosen.target, chosen.free_cpus > 0
        # Few batch systems cap running jobs; there a job runs if it finds CPUs.
        limit = target.queue.max_running
        placement = Placement(
            chosen, reason, runs_at_once=free if limit is None else target.running < limit, took_cpus=free
        )
        self._count(placement, 1)
        return placement

    def release(self, placement: Placement) -> None:
        """Undo the bookkeeping for a job that was not submitted after all."""
        self._count(placement, -1)

    def _count(self, placement: Placement, step: int) -> None:
        if not (candidate := placement.candidate):
            return
        target = candidate.target
        if placement.runs_at_once:
            target.running += step
        else:
            target.queued += step
        if placement.took_cpus:
            target.taken_cpus += step * candidate.resources.cpus
            target.taken_gpus += step * candidate.resources.gpus
        for allowance in target.allowances:
            allowance.used += step

    def picture_now(self, cluster: Cluster) -> Cluster:
        """The cluster with the jobs placed so far counted in."""
        targets = [target for target in self.targets if target.cluster is cluster]
        used = {allowance.name: allowance.used for target in targets for allowance in target.allowances}
        return structs.replace(
            cluster,
            queues=tuple(target.queue_now() for target in targets),
            quotas=tuple(structs.replace(quota, used=used.get(quota.name, quota.used)) for quota in cluster.quotas),
        )

    def verdicts(self, job: Job, refusals: Refusals | None = None) -> list[Verdict]:
        """Every queue's verdict as things stand, those that fit first."""
        match = self._match(job)
        verdicts = []
        for candidate in match.candidates:
            target = candidate.target
            rejection = (refusals or {}).get(target.label) or has_room(target)
            verdicts.append(_verdict(target, [rejection] if rejection else [], candidate))
        for verdict in match.rejected:
            refusal = (refusals or {}).get(verdict.label)
            verdicts.append(structs.replace(verdict, rejections=(*verdict.rejections, refusal)) if refusal else verdict)
        return verdicts

    def _match(self, job: Job) -> _Match:
        shape = _shape(job)
        if (match := self._matches.get(shape)) is None:
            match = self._matches[shape] = _Match([], [])
            unasked = self._on_request.difference(*(named_clusters(form.requires) for form in job.forms))
            for target in self.targets:
                if target.cluster.name not in unasked:
                    self._try(job, target, match)
        return match

    def _try(self, job: Job, target: Target, match: _Match) -> None:
        forms = list(enumerate(job.forms))
        own = [(index, form) for index, form in forms if form.only_on == target.cluster.name]
        misses = []
        for index, form in own or [(index, form) for index, form in forms if not form.only_on]:
            if not (rejections := lasting_rejections(form, target, self._catalogue)):
                match.candidates.append(candidate_for(form, index, target, self._catalogue))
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
