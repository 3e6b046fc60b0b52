"""Which targets fit one kind of job. A target is tried only when someone asks about it."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from msgspec import Struct

from jobferry.broker.candidate import Candidate, candidate_for
from jobferry.broker.conditions import named_clusters
from jobferry.broker.explanations import distance
from jobferry.broker.filters import lasting_rejections, passes
from jobferry.broker.rejection import Reason, Rejection
from jobferry.broker.target import Target
from jobferry.model.cluster import Cluster
from jobferry.model.job import Job, Source
from jobferry.model.replicas import Catalogue

Uploads = Mapping[str, int]
"""By cluster: the bytes of the job's local inputs that it does not hold."""

Obstacle = Callable[[Job, Cluster], str | None]
"""Why a job cannot be sent to a cluster. It may look only at what `shape_of` holds."""

_ODD_CHARACTERS = re.compile(r"[^\w./-]+")


def shape_of(job: Job) -> Hashable:
    """All that matching looks at, so that like jobs are matched once. Of file names, that is their odd characters."""
    outputs, streams = job.outputs or (), job.streams
    names = [entry.name for entry in job.inputs] + [output.name for output in outputs]
    names += filter(None, (streams.stdin, streams.stdout, streams.stderr, job.log_folder))
    return (
        job.resources,
        job.requires,
        job.only_on,
        bool(job.chdir),
        bool(job.checkpoint or [output for output in outputs if output.keep]),
        frozenset(_ODD_CHARACTERS.findall("/".join(names))),
        *[
            entry.location if entry.source is Source.CATALOGUE else entry.location.partition(":")[0] + "://"
            for entry in job.inputs
            if entry.source is not Source.LOCAL
        ],
        tuple([output.url.partition(":")[0] for output in outputs if output.url]),
        *map(shape_of, job.alternatives),
    )


class Surroundings(Struct):
    """What is the same for every job."""

    targets: Sequence[Target]
    catalogue: Catalogue
    on_request: Collection[str]
    obstacle: Obstacle


class Match:
    def __init__(self, job: Job, uploads: Uploads, runtime_s: float | None, surroundings: Surroundings) -> None:
        self._forms = list(enumerate(job.forms))
        self._general = [(index, form) for index, form in self._forms if not form.only_on]
        self._uploads, self._runtime_s = dict(uploads), runtime_s
        self._catalogue, self._obstacle = surroundings.catalogue, surroundings.obstacle
        self._tried: dict[Target, Candidate | None] = {}
        self._rejections: dict[Target, list[Rejection]] = {}
        self._reads_catalogue = any(entry.source is Source.CATALOGUE for form in job.forms for entry in form.inputs)
        self.needs_data = self._reads_catalogue or bool(uploads)
        self.fewest_cpus = min(form.resources.cpus for form in job.forms)
        self.targets = surroundings.targets
        self.unasked = set(surroundings.on_request).difference(*(named_clusters(form.requires) for form in job.forms))

    def _forms_for(self, target: Target) -> list[tuple[int, Job]]:
        if len(self._general) == len(self._forms):
            return self._general
        return [(index, form) for index, form in self._forms if form.only_on == target.cluster.name] or self._general

    def candidate(self, target: Target) -> Candidate | None:
        if target not in self._tried:
            self._tried[target] = None if target.cluster.name in self.unasked else self._try(target)
        return self._tried[target]

    def _try(self, target: Target) -> Candidate | None:
        for index, form in self._forms_for(target):
            if passes(form, target, self._catalogue) and not self._obstacle(form, target.cluster):
                upload_bytes = self._uploads.get(target.cluster.name, 0)
                return candidate_for(form, index, target, self._catalogue, upload_bytes, self._runtime_s)
        return None

    def download_bytes(self, target: Target) -> int:
        """Without trying the target, where that is possible."""
        if self._reads_catalogue and (candidate := self.candidate(target)):
            return candidate.download_bytes
        return self._uploads.get(target.cluster.name, 0)

    def rejections(self, target: Target) -> list[Rejection]:
        """Of the form that comes nearest."""
        if target not in self._rejections:
            misses = []
            for _, form in self._forms_for(target):
                misses.append(lasting_rejections(form, target, self._catalogue))
                if obstacle := self._obstacle(form, target.cluster):
                    misses[-1].append(Rejection(Reason.OUT_OF_REACH, obstacle))
            self._rejections[target] = min(misses, key=distance)
        return self._rejections[target]
